//! While Redis fails, the node stores messages itself, stays ready, and drains afterwards.

use iosor_tests::{Gateway, Redis, wait_until};
use nix::sys::signal::Signal;

use crate::{LANE, accept, assert_rows_and_debits, numbered, on, readiness, start};

async fn spooled(gateway: &Gateway) -> f64 {
    gateway.metric("iosor_spool_waiting").await
}

#[tokio::test]
async fn a_node_starts_and_restarts_while_redis_is_down_and_drains_by_itself() {
    let mut redis = Redis::start().await;
    redis.process.kill();
    let mut gateway = start(on(&redis.url())).await;
    accept(&gateway, 0..10).await;
    gateway.restart().await;
    assert_eq!(gateway.send(&numbered(9)).await.result(), "duplicate");
    let status = gateway.status().await;
    assert!(status["spool"]["waiting"] == 10 && status["queue"]["up"] == false, "{status}");
    assert_eq!((spooled(&gateway).await, readiness(&gateway).await), (10.0, 200));

    redis.restart().await;
    assert_rows_and_debits(&gateway, 10).await;
    wait_until("health", async || gateway.status().await["queue"]["up"] == true).await;
}

#[tokio::test]
async fn a_hanging_redis_is_bypassed_and_a_twin_from_before_it_hung_is_stopped_later() {
    let mut redis = Redis::start().await;
    let mut gateway = start(on(&redis.url())).await;
    accept(&gateway, 0..1).await;
    // The new process does not remember message 0, and cannot ask.
    gateway.restart().await;
    redis.process.signal(Signal::SIGSTOP);
    accept(&gateway, 0..50).await;
    assert_eq!((spooled(&gateway).await, readiness(&gateway).await), (50.0, 200));
    redis.process.signal(Signal::SIGCONT);
    assert_rows_and_debits(&gateway, 50).await;
}

#[tokio::test]
async fn what_redis_refuses_arrives_once_after_the_repair() {
    let redis = Redis::start().await;
    let gateway = start(on(&redis.url())).await;
    let faults: [(&[&str], &[&str]); 2] = [
        (&["SET", LANE, "not a stream"], &["DEL", LANE]),
        (&["CONFIG", "SET", "maxmemory", "1"], &["CONFIG", "SET", "maxmemory", "0"]),
    ];
    for (round, (fault, repair)) in faults.into_iter().enumerate() {
        redis.query::<()>(fault).await;
        accept(&gateway, round * 5..round * 5 + 5).await;
        assert_eq!(spooled(&gateway).await, 5.0);
        redis.query::<()>(repair).await;
        assert_rows_and_debits(&gateway, round * 5 + 5).await;
    }
}

#[tokio::test]
async fn a_full_spool_refuses() {
    let mut redis = Redis::start().await;
    let gateway = start(on(&redis.url()).settings("queue.max_backlog = 3")).await;
    redis.process.kill();
    accept(&gateway, 0..3).await;
    assert_eq!(gateway.send(&numbered(3)).await.status, 503);
}

#[tokio::test]
async fn drain_stops_intake_and_waits_until_the_spool_is_empty() {
    let mut redis = Redis::start().await;
    let gateway = start(on(&redis.url())).await;
    redis.process.kill();
    accept(&gateway, 0..3).await;
    assert_eq!(gateway.run(&["drain", "--timeout", "1s"]).await.status.code(), Some(1));
    assert_eq!((gateway.send(&numbered(3)).await.status, readiness(&gateway).await), (503, 503));

    redis.restart().await;
    assert!(gateway.run(&["drain"]).await.status.success());
    assert_eq!(spooled(&gateway).await, 0.0);
    assert!(gateway.run(&["drain", "--cancel"]).await.status.success());
    accept(&gateway, 3..4).await;
    assert_rows_and_debits(&gateway, 4).await;
}
