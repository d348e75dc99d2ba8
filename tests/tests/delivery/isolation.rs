//! One tenant's trouble is its own, and within a tenant critical messages come first.

use std::time::Duration;

use iosor_tests::receiver::{Answer, Receiver};
use iosor_tests::{TO, message, wait_until};
use serde_json::json;

use crate::{WEBHOOK, add_tenant, drained, endpoint_shows, post, send_many, start};

const OTHER_NUMBER: &str = "+12025550101";

#[tokio::test]
async fn a_hanging_tenant_with_every_shared_slot_does_not_stop_another() {
    let (hanging, healthy) = (Receiver::answering(|_| Answer::Hang).await, Receiver::start().await);
    let gateway = start("timeout = '10m'\ntenant_concurrency = 8\nconcurrency = 7", &hanging).await;
    add_tenant(&gateway, "other", OTHER_NUMBER, &healthy.url()).await;
    send_many(&gateway, TO, 0..10_000).await;
    endpoint_shows(&gateway, WEBHOOK, json!({"pending": 10_000})).await;
    hanging.requests(8).await;

    send_many(&gateway, OTHER_NUMBER, 0..200).await;
    assert_eq!(healthy.accepted_keys(200).await.len(), 200);
    assert_eq!(hanging.received().len(), 8, "its concurrency is bounded");
}

#[tokio::test]
async fn a_failing_endpoints_backlog_is_capped_and_the_excess_can_be_replayed() {
    let receiver = Receiver::answering(|_| Answer::Status(502)).await;
    let gateway = start("retry_after = ['50ms', '1h']\nmax_backlog = 100", &receiver).await;
    post(&gateway, &format!("{WEBHOOK}/pause")).await;
    send_many(&gateway, TO, 0..1500).await;
    endpoint_shows(&gateway, WEBHOOK, json!({"pending": 1500})).await;
    post(&gateway, &format!("{WEBHOOK}/resume")).await;
    endpoint_shows(&gateway, WEBHOOK, json!({"pending": 100, "dead_letters": 1400})).await;
    let overflowed = "iosor_delivery_dead_letters_total{reason=\"overflow\"";
    wait_until("the count", async || gateway.metric(overflowed).await == 1400.0).await;

    receiver.answer(|_| Answer::Status(200));
    receiver.accepted_keys(100).await;
    let replay = post(&gateway, &format!("{WEBHOOK}/dead-letters/replay")).await;
    assert_eq!(replay["replayed"], 1400);
    assert_eq!(receiver.accepted_keys(1500).await.len(), 1500);
}

#[tokio::test]
async fn a_critical_message_passes_its_tenants_backlog() {
    let receiver = Receiver::answering(|_| Answer::After(Duration::from_millis(20))).await;
    let gateway = start("tenant_concurrency = 1", &receiver).await;
    send_many(&gateway, TO, 0..2000).await;
    // By now the lane has just read 64 more into memory, which must be passed too.
    receiver.requests(60).await;
    let stop = gateway.send(&message("urgent", "STOP")).await;
    gateway.settled().await;
    let settled_at = receiver.received().len();
    let received =
        receiver.until("the opt-out", |all| all.iter().any(|hook| hook.key() == stop.key())).await;
    let position = received.iter().position(|hook| hook.key() == stop.key()).unwrap();
    assert!(position <= settled_at + 30, "{position} after {settled_at}");
    assert_eq!(received[position].json()["data"]["opt_out"], true);
}

#[tokio::test]
async fn a_paused_endpoint_gets_nothing_until_it_is_resumed() {
    let (paused, other) = (Receiver::start().await, Receiver::start().await);
    let mut gateway = start("", &paused).await;
    add_tenant(&gateway, "other", OTHER_NUMBER, &other.url()).await;
    post(&gateway, &format!("{WEBHOOK}/pause")).await;
    send_many(&gateway, TO, 0..50).await;
    assert!(gateway.stop().await.success());
    gateway.restart().await;
    endpoint_shows(&gateway, WEBHOOK, json!({"state": "paused", "pending": 50})).await;
    send_many(&gateway, OTHER_NUMBER, 0..1).await;
    other.requests(1).await;
    assert!(paused.received().is_empty());

    post(&gateway, &format!("{WEBHOOK}/resume")).await;
    drained(&gateway).await;
    assert_eq!(paused.received().len(), 50);
}
