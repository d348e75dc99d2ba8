//! Delivery to tenants and forwarding, through the real binary to receivers on loopback.

mod crashes;
mod forwarding;
mod guard;
mod isolation;
mod retries;
mod webhooks;

use std::collections::BTreeSet;
use std::ops::Range;

use iosor_tests::receiver::Receiver;
use iosor_tests::{Client, FROM, Gateway, QueueKind, Setup, TO, eventually};
use serde_json::{Value, json};

const SECRET: &str = "whsec_YSB0ZXN0IHNlY3JldCBvZiAzMiBieXRlcyBpbiBhbGw=";
const WEBHOOK: &str = "/v1/tenants/acme/webhook";

/// Lets tenants be on loopback. The lease is long, so that a stalled machine repeats nothing.
fn setup(delivery: &str) -> Setup {
    Setup::new(QueueKind::Embedded)
        .settings("delivery = { allow_networks = ['127.0.0.0/8'], lease = '2m' }")
        .settings(&format!("[delivery]\n{delivery}"))
}

async fn add_tenant(gateway: &Client, id: &str, number: &str, url: &str) {
    gateway.add_tenant(id, number).await;
    let endpoint = json!({"webhook_url": url, "webhook_secret": SECRET});
    gateway.ok("PUT", &format!("/v1/tenants/{id}"), endpoint).await;
}

/// A gateway whose tenant `acme` holds [`TO`] and is delivered to `receiver`.
async fn start(delivery: &str, receiver: &Receiver) -> Gateway {
    let gateway = setup(delivery).start().await;
    add_tenant(&gateway, "acme", TO, &receiver.url()).await;
    gateway
}

/// Sends a message for each number, which is also its id.
async fn send_many(gateway: &Client, to: &str, numbers: Range<usize>) {
    let one =
        |number: usize| json!({"id": number.to_string(), "from": FROM, "to": to, "text": "hi"});
    for batch in numbers.map(one).collect::<Vec<_>>().chunks(100) {
        gateway.send_until_acknowledged(&json!(batch)).await;
    }
}

async fn post(gateway: &Client, path: &str) -> Value {
    gateway.ok("POST", path, Value::Null).await
}

/// Waits until the first endpoint under `path` shows every field of `wanted`.
async fn endpoint_shows(gateway: &Client, path: &str, wanted: Value) -> Value {
    eventually(&format!("an endpoint with {wanted}"), async || {
        let shown = gateway.get(path).await["endpoints"][0].take();
        let matches = wanted.as_object()?.iter().all(|(field, value)| shown[field] == *value);
        matches.then_some(shown)
    })
    .await
}

/// Waits until the queue and `acme`'s endpoint have nothing left to do.
async fn drained(gateway: &Client) -> Value {
    gateway.settled().await;
    endpoint_shows(gateway, WEBHOOK, json!({"pending": 0})).await
}

fn column(rows: &[Value], field: &str) -> Value {
    rows.iter().map(|row| row[field].clone()).collect()
}

fn keys(rows: &[Value]) -> BTreeSet<String> {
    rows.iter().map(|row| row["key"].as_str().unwrap().to_owned()).collect()
}
