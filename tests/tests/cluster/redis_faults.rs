//! With the spool off, a failing Redis means 503 and no lock, and recovery needs no restart.

use iosor_tests::proxy::{Fault, Proxy};
use iosor_tests::{Gateway, Redis, message, wait_until};
use nix::sys::signal::Signal;

use crate::{LANE, accept, assert_rows_and_debits, numbered, on, readiness, start};

async fn without_spool(url: &str) -> Gateway {
    start(on(url).settings("queue.spool = false")).await
}

#[tokio::test]
async fn a_redis_that_could_lose_messages_is_refused_with_the_setting_to_change() {
    for (options, named) in [
        (["--maxmemory-policy", "volatile-lru", ""], "maxmemory-policy noeviction"),
        (["--appendfsync", "everysec", ""], "appendfsync always"),
        (["--appendonly", "no", ""], "appendonly yes"),
        (["--rename-command", "CONFIG", "HIDDEN"], "let CONFIG GET show"),
    ] {
        let options: Vec<_> = options.into_iter().filter(|word| !word.is_empty()).collect();
        let redis = Redis::start_with(&options).await;
        let refusal = on(&redis.url()).try_start().await.err().unwrap();
        assert!(refusal.contains(named), "{refusal}");
        let by_choice = on(&redis.url()).settings("queue.durability = 'memory'").try_start().await;
        assert_eq!(by_choice.is_ok(), !named.contains("noeviction"), "{named}");
    }
}

#[tokio::test]
async fn a_failed_append_leaves_no_lock_and_harms_no_other_lane() {
    let redis = Redis::start().await;
    let gateway = without_spool(&redis.url()).await;
    redis.query::<()>(&["SET", LANE, "not a stream"]).await;
    assert_eq!(gateway.send(&numbered(0)).await.status, 503);
    assert_eq!(gateway.send(&message("another lane", "STOP")).await.result(), "accepted");
    redis.query::<()>(&["DEL", LANE]).await;
    accept(&gateway, 0..1).await;
    assert_rows_and_debits(&gateway, 2).await;
}

#[tokio::test]
async fn a_lost_reply_is_a_503_and_then_one_entry() {
    let redis = Redis::start().await;
    let proxy = Proxy::start(redis.address).await;
    let gateway = without_spool(&format!("redis://{}", proxy.address)).await;
    accept(&gateway, 0..1).await;
    proxy.set(Fault::LoseReplies);
    assert_eq!(gateway.send(&numbered(1)).await.status, 503);
    proxy.set(Fault::None);
    assert_eq!(gateway.send_until_acknowledged(&numbered(1)).await.result(), "duplicate");
    assert_rows_and_debits(&gateway, 2).await;
}

#[tokio::test]
async fn a_gateway_killed_mid_request_leaves_one_entry_for_the_resend() {
    let mut redis = Redis::start().await;
    let mut gateway = without_spool(&redis.url()).await;
    accept(&gateway, 0..1).await;
    redis.process.signal(Signal::SIGSTOP);
    let pending = tokio::spawn(gateway.request("main", &numbered(1)).send());
    let is_waiting = async || pending.is_finished() || gateway.get("/v1/drain").await["left"] == 1;
    wait_until("the commit to begin", is_waiting).await;
    gateway.kill();
    assert!(!pending.await.unwrap().is_ok_and(|response| response.status().is_success()));
    redis.process.signal(Signal::SIGCONT);
    gateway.restart().await;
    gateway.send_until_acknowledged(&numbered(1)).await;
    assert_rows_and_debits(&gateway, 2).await;
}

#[tokio::test]
async fn a_full_redis_refuses_without_a_lock_and_can_still_be_drained() {
    let redis = Redis::start().await;
    let mut gateway =
        start(on(&redis.url()).settings("queue.spool = false").roles("gateway")).await;
    accept(&gateway, 0..3).await;
    redis.query::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;
    assert_eq!(gateway.send(&numbered(3)).await.status, 503);
    wait_until("unreadiness", async || readiness(&gateway).await == 503).await;
    gateway.restart_with(|setup| setup.roles("gateway,worker")).await;
    assert_rows_and_debits(&gateway, 3).await;
    redis.query::<()>(&["CONFIG", "SET", "maxmemory", "0"]).await;
    accept(&gateway, 3..4).await;
}

#[tokio::test]
async fn a_dead_redis_is_a_503_and_loses_nothing_that_was_acknowledged() {
    let mut redis = Redis::start().await;
    let mut gateway =
        start(on(&redis.url()).settings("queue.spool = false").roles("gateway")).await;
    accept(&gateway, 0..20).await;
    redis.process.kill();
    assert_eq!((gateway.send(&numbered(20)).await.status, readiness(&gateway).await), (503, 503));
    redis.restart().await;
    wait_until("readiness", async || readiness(&gateway).await == 200).await;
    accept(&gateway, 20..21).await;
    gateway.restart_with(|setup| setup.roles("gateway,worker")).await;
    assert_rows_and_debits(&gateway, 21).await;
}

#[tokio::test]
async fn closed_connections_and_flushed_scripts_cost_no_request() {
    let redis = Redis::start_with(&["--timeout", "1"]).await;
    let gateway = without_spool(&redis.url()).await;
    accept(&gateway, 0..1).await;
    tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    accept(&gateway, 1..2).await;
    redis.query::<()>(&["SCRIPT", "FLUSH"]).await;
    accept(&gateway, 2..3).await;
    redis.query::<()>(&["CLIENT", "KILL", "TYPE", "normal"]).await;
    accept(&gateway, 3..4).await;
    assert_rows_and_debits(&gateway, 4).await;
}

#[tokio::test]
async fn deleted_and_damaged_entries_are_counted_and_block_nothing() {
    let redis = Redis::start().await;
    let mut gateway =
        start(on(&redis.url()).settings("queue.spool = false").roles("gateway")).await;
    accept(&gateway, 0..3).await;
    let entries: Vec<(String, redis::Value)> = redis.query(&["XRANGE", LANE, "-", "+"]).await;
    redis.query::<()>(&["XDEL", LANE, &entries[1].0]).await;
    redis.query::<()>(&["XADD", LANE, "*", "count", "1", "work", "damaged"]).await;
    redis.query::<()>(&["HINCRBY", "iosor:{0}:backlog", "normal:acme", "1"]).await;

    gateway.restart_with(|setup| setup.roles("gateway,worker")).await;
    assert_rows_and_debits(&gateway, 2).await;
    assert_eq!(gateway.metric("iosor_queue_vanished_total").await, 1.0);
    assert_eq!(gateway.metric("iosor_settled_total{outcome=\"set_aside\"").await, 1.0);
    assert_eq!(redis.query::<u64>(&["XLEN", LANE]).await, 0, "a drained stream shrinks");
}

#[tokio::test]
async fn locks_that_redis_lost_are_rebuilt_from_the_ledger() {
    let redis = Redis::start().await;
    let mut gateway = without_spool(&redis.url()).await;
    accept(&gateway, 0..5).await;
    gateway.settled().await;
    redis.query::<()>(&["FLUSHALL"]).await;
    wait_until("the locks", async || gateway.status().await["queue"]["locks"] == 5).await;
    gateway.restart().await;
    assert_eq!(gateway.send(&numbered(4)).await.result(), "duplicate");
}
