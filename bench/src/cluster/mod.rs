//! The whole arrangement on loopback, for someone who wants to try it.

pub mod nodes;

use anyhow::{Result, ensure};
use http::Method;
use iosor_tests::postgres::Postgres;
use iosor_tests::rabbitmq::{self, RabbitMq};
use iosor_tests::{Gateway, Reply, Sentinel, TO, message};
use serde_json::json;

use self::nodes::Nodes;
use crate::kit::table::Table;

const TENANT: &str = "demo";

/// Never returns unless it fails. Dropping it stops everything.
pub async fn run() -> Result<()> {
    eprintln!("Starting Redis under Sentinel, PostgreSQL and RabbitMQ...");
    let [admin_token, source_token, redis_password, broker_password] =
        std::array::from_fn(|_| hex::encode(rand::random::<[u8; 16]>()));
    let (redis, postgres, broker) =
        tokio::join!(Sentinel::start(1), Postgres::start(), RabbitMq::start());
    redis.require_password(&redis_password).await;
    broker.control(&["change_password", "iosor", &broker_password]).await;

    let queue_url = redis.url().replace("://", &format!("://:{redis_password}@"));
    let ledger_url = postgres.database().await;
    let broker_url = broker.url().replace(rabbitmq::PASSWORD, &broker_password);
    let settings = format!(
        "admin.token = '{admin_token}'\nqueue.sentinel_password = '{redis_password}'\n\
         sources.main = {{ provider = 'generic', token = '{source_token}' }}"
    );
    let nodes = Nodes::start(&queue_url, &ledger_url, &broker_url, &settings).await?;
    add_tenant(&nodes.gateways[0], &admin_token).await?;

    let mut table = Table::new(["What", "Process", "Address"]);
    for (name, node) in nodes.named() {
        table.row([name, node.pid().to_string(), format!("http://{} (admin)", node.admin)]);
    }
    table.row(["Sentinel".into(), redis.sentinel.pid().to_string(), queue_url]);
    for (name, server) in ["Redis primary", "Redis replica"].into_iter().zip(&redis.servers) {
        table.row([name.into(), server.pid().to_string(), server.address.to_string()]);
    }
    table.row(["PostgreSQL".into(), postgres.pid().to_string(), ledger_url]);
    table.row(["RabbitMQ".into(), broker.pid().to_string(), broker_url]);
    println!("{table}");
    print_lines_to_try(&nodes, &source_token, &admin_token);
    println!(
        "\nThen kill the Redis primary, and send another id. Ctrl-C stops and deletes it all."
    );
    std::future::pending().await
}

async fn add_tenant(node: &Gateway, admin_token: &str) -> Result<()> {
    let credit = json!({"amount_micros": 100_000_000, "reference": "opening"});
    for (method, path, body) in [
        (Method::PUT, format!("tenants/{TENANT}"), json!({"price_micros": 5000})),
        (Method::POST, format!("tenants/{TENANT}/credits"), credit),
        (Method::PUT, format!("numbers/{TO}"), json!({"tenant": TENANT})),
    ] {
        let request = node.http.request(method, format!("http://{}/v1/{path}", node.admin));
        let reply = Reply::of(request.bearer_auth(admin_token).json(&body)).await?;
        ensure!(reply.is_success(), "{path}: {}", reply.body);
    }
    Ok(())
}

fn print_lines_to_try(nodes: &Nodes, source_token: &str, admin_token: &str) {
    println!(
        "Send one message through both gateways. The second says `iosor-result: duplicate`.\n"
    );
    for gateway in &nodes.gateways {
        let (url, body) = (gateway.url("/in/main"), message("m-1", "YES"));
        println!("curl -i {url} -H 'Authorization: Bearer {source_token}' --json '{body}'");
    }
    println!("\nSee its one row, its one debit, and a node's health.\n");
    for path in ["messages/export", "ledger/export", "status"] {
        let admin = nodes.gateways[0].admin;
        println!("curl http://{admin}/v1/{path} -H 'Authorization: Bearer {admin_token}'");
    }
    let folder = nodes.gateways[0].folder().display();
    println!("\nThe first gateway's settings and log are in {folder}.");
}
