//! The real binary with a real RabbitMQ between its queue and its workers.

mod connecting;
mod faults;
mod fixture;
mod routes;
mod workers;

use std::ops::Range;

use iosor_tests::{Client, FROM, QueueKind, Setup, wait_until};
use serde_json::json;

const OTHER_NUMBER: &str = "+12025550101";
const ACME_QUEUE: &str = "iosor.tenant.acme:normal";

fn setup(url: &str) -> Setup {
    Setup::new(QueueKind::Embedded).settings(&format!("broker.url = '{url}'"))
}

/// Sends a message for each number, which is also its id.
async fn send_many(gateway: &Client, to: &str, numbers: Range<usize>) {
    let one = |id: usize| json!({"id": id.to_string(), "from": FROM, "to": to, "text": "hi"});
    for batch in numbers.map(one).collect::<Vec<_>>().chunks(100) {
        assert_eq!(gateway.send(&json!(batch)).await.result(), "accepted");
    }
}

/// Without waiting for the backlog.
async fn rows(gateway: &Client) -> usize {
    gateway.export("/v1/messages/export").await.len()
}

async fn each_is_settled_once(gateway: &Client, count: usize) {
    assert_eq!((gateway.messages().await.len(), gateway.debits().await.len()), (count, count));
}

async fn error_is_counted(gateway: &Client, kind: &str) {
    let metric = format!("iosor_broker_errors_total{{kind=\"{kind}\"");
    wait_until(&metric, async || gateway.metric(&metric).await > 0.0).await;
}

async fn broker_is_up(gateway: &Client, up: bool) {
    let what = format!("broker.up to be {up}");
    wait_until(&what, async || gateway.status().await["broker"]["up"] == up).await;
}
