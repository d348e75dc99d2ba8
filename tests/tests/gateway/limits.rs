//! Thresholds change live, whole or not at all, and stay changed.

use iosor_tests::{QueueKind, Redis, Setup, message, wait_until};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::start;

#[tokio::test]
async fn a_change_applies_at_once_survives_a_restart_and_wins_until_it_is_reset() {
    let mut gateway =
        start(Setup::new(QueueKind::Embedded).settings("limits.shed_normal_at = 0.7")).await;
    let change = json!({"shed_bulk_at": 0, "shed_normal_at": 0, "xdp_source_syn_burst": 7});
    let limits = gateway.ok("PATCH", "/v1/limits", change.clone()).await;
    assert_eq!([&limits["xdp_source_syn_burst"], &limits["max_in_flight"]], [7, 4096]);
    assert_eq!(gateway.send(&message("a", "YES")).await.status, 503);

    gateway.restart().await;
    assert_eq!(gateway.get("/v1/limits/saved").await, change);
    assert_eq!(gateway.send(&message("a", "YES")).await.status, 503);
    assert_eq!(
        gateway.ok("DELETE", "/v1/limits/shed_normal_at", Value::Null).await["shed_normal_at"],
        0.7
    );
    assert_eq!(gateway.send(&message("a", "YES")).await.result(), "accepted");
    assert_eq!(gateway.ok("DELETE", "/v1/limits", Value::Null).await["xdp_source_syn_burst"], 200);
}

#[tokio::test]
async fn a_bad_value_is_refused_whole_with_the_reason() {
    let gateway = start(Setup::new(QueueKind::Embedded)).await;
    let before = gateway.get("/v1/limits").await;
    for (key, value) in [
        ("shed_bulk_at", json!(0.9)),
        ("shed_normal_at", json!(80)),
        ("max_in_flight", json!(0)),
        ("messages_per_second", json!("many")),
        ("xdp_source_syn_per_second", json!(-1)),
        ("typo", json!(1)),
    ] {
        let reply = gateway.call("PATCH", "/v1/limits", json!({"burst": 5, key: value})).await;
        assert!(
            reply.status == 400 && reply.json()["detail"].as_str().unwrap().contains(key),
            "{reply:?}"
        );
    }
    assert_eq!(gateway.get("/v1/limits").await, before);
    assert_eq!(gateway.ok("PATCH", "/v1/limits", before.clone()).await, before);
}

#[tokio::test]
async fn observe_only_counts_what_it_would_shed() {
    let limits = "limits = { shed_bulk_at = 0, shed_normal_at = 0, observe_only = true }";
    let gateway = start(Setup::new(QueueKind::Embedded).settings(limits)).await;
    assert_eq!(gateway.send(&message("a", "YES")).await.result(), "accepted");
    assert_eq!(gateway.metric("iosor_would_shed_total").await, 1.0);
}

#[tokio::test]
async fn a_change_reaches_every_node() {
    let (redis, folder) = (Redis::start().await, TempDir::new().unwrap());
    let setup =
        Setup::new(QueueKind::Redis).redis(&redis).ledger(&folder.path().join("ledger.sqlite"));
    let (one, other) = (setup.clone().start().await, setup.start().await);
    one.ok("PATCH", "/v1/limits", json!({"max_in_flight": 9})).await;
    wait_until("the other node", async || other.get("/v1/limits").await["max_in_flight"] == 9)
        .await;
}
