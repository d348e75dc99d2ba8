//! Settings that would abandon work are refused until it is drained.

use iosor_tests::proxy::Proxy;
use iosor_tests::{Gateway, QueueKind, Redis, Setup};

use crate::{accept, assert_rows_and_debits, numbered, on, start};

async fn refusal(gateway: &mut Gateway, settings: &str) -> String {
    let log = gateway.try_restart_with(|setup| setup.settings(settings)).await.unwrap_err();
    log.lines().last().unwrap().into()
}

async fn drain_and_stop(gateway: &mut Gateway) {
    assert!(gateway.run(&["drain", "--all"]).await.status.success());
    assert!(gateway.stop().await.success());
}

#[tokio::test]
async fn the_embedded_queue_is_left_only_when_drained_and_its_twins_stay_twins() {
    let mut gateway = start(Setup::new(QueueKind::Embedded).roles("gateway")).await;
    accept(&gateway, 0..3).await;
    let redis = Redis::start().await;
    let mut moved = format!("data_dir = '{}/data'", gateway.folder().display());
    moved += &format!("\nqueue.url = '{}'", redis.url());
    gateway.kill();
    let refusal = Setup::new(QueueKind::Embedded).settings(&moved).try_start().await.err().unwrap();
    assert!(refusal.contains("queue.db still holds work"), "{refusal}");

    gateway.restart_with(|setup| setup.roles("gateway,worker")).await;
    drain_and_stop(&mut gateway).await;
    gateway.restart_with(|setup| setup.settings(&moved)).await;
    assert_eq!(gateway.send(&numbered(0)).await.result(), "duplicate");
    assert_rows_and_debits(&gateway, 3).await;
}

#[tokio::test]
async fn a_redis_is_left_only_when_drained_and_may_change_its_address() {
    let (old, new) = (Redis::start().await, Redis::start().await);
    let mut gateway = start(on(&old.url()).roles("gateway")).await;
    accept(&gateway, 0..3).await;
    let to_new = format!("queue.url = '{}'", new.url());
    assert!(refusal(&mut gateway, &to_new).await.contains("may still hold work"));

    let same = Proxy::start(old.address).await;
    let to_same = format!("queue.url = 'redis://{}'", same.address);
    gateway.restart_with(|setup| setup.settings(&to_same).roles("gateway,worker")).await;
    drain_and_stop(&mut gateway).await;
    gateway.restart_with(|setup| setup.settings(&to_new)).await;
    assert_eq!(gateway.send(&numbered(0)).await.result(), "duplicate");
}

#[tokio::test]
async fn neither_the_spool_nor_the_partitions_can_be_changed_from_under_work() {
    let mut redis = Redis::start().await;
    let mut gateway = start(on(&redis.url())).await;
    assert!(refusal(&mut gateway, "queue.partitions = 4").await.contains("in 1 partitions"));
    redis.process.kill();
    gateway.restart_with(|setup| setup.settings("queue.partitions = 1")).await;
    accept(&gateway, 0..1).await;
    assert!(
        refusal(&mut gateway, "queue.spool = false").await.contains("spool.db still holds work")
    );
}
