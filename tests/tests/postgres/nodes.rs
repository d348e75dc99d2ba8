use std::collections::BTreeSet;

use futures_util::future::join_all;
use iosor_tests::postgres::{Postgres, query};
use iosor_tests::receiver::Receiver;
use iosor_tests::{FROM, Redis, TO, wait_until};
use serde_json::Value;

use super::*;

#[tokio::test]
async fn nodes_that_start_together_charge_and_deliver_each_message_once() {
    let (server, redis, receiver) =
        tokio::join!(Postgres::shared(), Redis::start(), Receiver::start());
    let delivery = "delivery = { allow_networks = ['127.0.0.0/8'], lease = '2m' }";
    let node = setup(&server.database().await).redis(&redis).settings(delivery);
    let nodes = join_all([(); 4].map(|()| node.clone().start())).await;
    nodes[0].add_tenant("acme", TO).await;
    nodes[1].ok("PUT", "/v1/tenants/acme", json!({"webhook_url": receiver.url()})).await;
    let shares = nodes.iter().zip(0..).map(|(node, n)| send_many(node, n * 100..n * 100 + 200));
    join_all(shares).await;

    assert_each_charged_once(&nodes[2], 500).await;
    receiver.accepted_keys(500).await;
    wait_until("nothing pending", async || {
        nodes[3].get("/v1/tenants/acme/webhook").await["endpoints"][0]["pending"] == 0
    })
    .await;
    assert_eq!(receiver.received().len(), 500);
}

#[tokio::test]
async fn numbers_sessions_and_limits_reach_every_node() {
    let (server, redis) = tokio::join!(Postgres::shared(), Redis::start());
    let node = setup(&server.schema().await).redis(&redis);
    let (changed, other) = tokio::join!(node.clone().start(), node.roles("gateway").start());
    let mut probes = 0;
    // The counter shows the class that the gateway chose, which the worker may still change.
    let mut await_class = async |class: &str| {
        let counter = format!("iosor_accepted_total{{class=\"{class}\"");
        let before = other.metric(&counter).await;
        wait_until(class, async || {
            probes += 1;
            other.send(&message(&probes.to_string(), "hi")).await;
            other.metric(&counter).await > before
        })
        .await;
    };
    changed.add_tenant("acme", TO).await;
    let number = format!("/v1/numbers/{TO}");
    changed.ok("PUT", &number, json!({"tenant": "acme", "class": "bulk"})).await;
    await_class("bulk").await;
    let session = json!({"from": FROM, "to": TO, "ttl_seconds": 600});
    let session = changed.ok("POST", "/v1/sessions", session).await;
    await_class("critical").await;
    let path = format!("/v1/sessions/{}", session["token"].as_str().unwrap());
    assert!(changed.call("DELETE", &path, Value::Null).await.is_success());
    changed.ok("DELETE", &number, Value::Null).await;
    await_class("normal").await;

    changed.ok("PATCH", "/v1/limits", json!({"max_in_flight": 1234})).await;
    wait_until("the limit", async || other.get("/v1/limits").await["max_in_flight"] == 1234).await;
}

#[tokio::test]
async fn a_running_node_that_meets_a_newer_format_stops() {
    let server = Postgres::shared().await;
    let url = server.schema().await;
    let mut node = setup(&url).start().await;
    query(&url, "UPDATE ledger SET format = 2").await;
    assert_eq!(node.process.exited().await.code(), Some(1));
    assert_has(&node.log(), "format 2");
    assert!(node.try_restart_with(|setup| setup).await.is_err());
    assert_has(&run(&node, &["audit"]).await.unwrap_err(), "format 2");
}

#[tokio::test]
async fn two_installations_share_a_database_by_schema() {
    let server = Postgres::shared().await;
    let urls = [server.schema().await, server.schema().await];
    let nodes = join_all(urls.map(|url| setup(&url).start())).await;
    let mut ids = BTreeSet::new();
    for node in &nodes {
        node.add_tenant("acme", TO).await;
        send_many(node, 0..3).await;
        assert_each_charged_once(node, 3).await;
        assert!(ids.insert(node.status().await["ledger"]["id"].to_string()));
    }
}
