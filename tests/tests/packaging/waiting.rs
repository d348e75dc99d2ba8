//! The metrics of what waits in the ledger rise and fall with it.

use iosor_tests::postgres::Postgres;
use iosor_tests::receiver::Receiver;
use iosor_tests::{FROM, QueueKind, Setup, TO, message, wait_until};
use serde_json::{Value, json};

const OLDEST: &str = "iosor_oldest_undelivered_critical_seconds";

async fn only_an_undelivered_critical_message_ages(setup: Setup) {
    let receiver = Receiver::start().await;
    let gateway = setup.settings("delivery.allow_networks = ['127.0.0.0/8']").start().await;
    for (tenant, number) in [("acme", TO), ("other", "+12025550101")] {
        gateway.add_tenant(tenant, number).await;
        let path = format!("/v1/tenants/{tenant}");
        gateway.ok("PUT", &path, json!({"webhook_url": receiver.url()})).await;
        gateway.ok("POST", &format!("{path}/webhook/pause"), Value::Null).await;
    }
    gateway.send(&json!({"id": "normal", "from": FROM, "to": "+12025550101", "text": "hi"})).await;
    gateway.send(&message("critical", "STOP")).await;
    wait_until("it to age", async || gateway.metric(OLDEST).await >= 1.0).await;

    // The normal message is older, and still waits.
    gateway.ok("POST", "/v1/tenants/acme/webhook/resume", Value::Null).await;
    wait_until("nothing critical to wait", async || gateway.metric(OLDEST).await == 0.0).await;
}

#[tokio::test]
async fn only_an_undelivered_critical_message_ages_in_sqlite() {
    only_an_undelivered_critical_message_ages(Setup::new(QueueKind::Embedded)).await;
}

#[tokio::test]
async fn only_an_undelivered_critical_message_ages_in_postgres() {
    let postgres = Postgres::start().await;
    let url = format!("ledger.url = '{}'", postgres.database().await);
    only_an_undelivered_critical_message_ages(Setup::new(QueueKind::Embedded).settings(&url)).await;
}

#[tokio::test]
async fn unrouted_messages_and_entries_set_aside_are_counted() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("ledger.sqlite");
    let gateway = Setup::new(QueueKind::Embedded).ledger(&file).start().await;
    gateway.add_tenant("acme", TO).await;
    gateway.send(&message("routed", "YES")).await;
    gateway.send(&json!({"id": "astray", "from": FROM, "to": "+12025550199", "text": "hi"})).await;
    gateway.settled().await;
    assert_eq!(gateway.metric("iosor_unrouted_total").await, 1.0);

    assert_eq!(gateway.metric("iosor_set_aside_entries").await, 0.0);
    let insert = "INSERT INTO set_aside (digest, data, reason, at) VALUES (x'01', x'01', 'bad', 0)";
    rusqlite::Connection::open(&file).unwrap().execute(insert, []).unwrap();
    wait_until("the entry", async || gateway.metric("iosor_set_aside_entries").await == 1.0).await;
}
