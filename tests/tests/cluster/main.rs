//! The gateway on a Redis that fails, moves and is replaced.

mod access;
mod failover;
mod redis_faults;
mod spool;
mod switching;

use iosor_tests::{Gateway, QueueKind, Setup, TO, message};
use serde_json::Value;

const LANE: &str = "iosor:{0}:lane:normal:acme";

fn on(url: &str) -> Setup {
    Setup::new(QueueKind::Embedded).settings(&format!("queue.url = '{url}'"))
}

/// A gateway whose tenant `acme` holds [`TO`].
async fn start(setup: Setup) -> Gateway {
    let gateway = setup.start().await;
    gateway.add_tenant("acme", TO).await;
    gateway
}

/// Sends each once, from senders that reach every partition.
async fn accept(gateway: &Gateway, numbers: std::ops::Range<usize>) {
    for number in numbers {
        assert_eq!(gateway.send(&numbered(number)).await.result(), "accepted", "{number}");
    }
}

fn numbered(number: usize) -> Value {
    let mut message = message(&number.to_string(), "YES");
    message["from"] = format!("+1202555{number:04}").into();
    message
}

async fn assert_rows_and_debits(gateway: &Gateway, count: usize) {
    iosor_tests::wait_until("the node to be empty", async || {
        gateway.get("/v1/drain").await["left"] == 0
    })
    .await;
    assert_eq!((gateway.messages().await.len(), gateway.debits().await.len()), (count, count));
}

async fn readiness(gateway: &Gateway) -> u16 {
    gateway.call("GET", "/readyz", Value::Null).await.status
}
