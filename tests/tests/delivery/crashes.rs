//! Workers that die, stall, or share a ledger.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use iosor_tests::receiver::{Answer, Receiver};
use iosor_tests::{Gateway, PATIENCE, QueueKind, Redis, TO, message, on_both_queues, wait_until};
use nix::sys::signal::Signal;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::json;
use tempfile::TempDir;

use crate::{WEBHOOK, add_tenant, drained, endpoint_shows, keys, send_many, setup, start};

on_both_queues!(through_kills_every_message_is_delivered_under_one_id_and_charged_once);

async fn through_kills_every_message_is_delivered_under_one_id_and_charged_once(queue: QueueKind) {
    const KILLS: usize = 6;
    const PER_KILL: usize = 400;
    let receiver = Receiver::answering(|_| Answer::After(Duration::from_millis(10))).await;
    let mut setup = setup("lease = '1s'\ntenant_concurrency = 8");
    let redis = if queue == QueueKind::Redis { Some(Redis::start().await) } else { None };
    if let Some(redis) = &redis {
        setup = setup.redis(redis);
    }
    let mut gateway = setup.start().await;
    add_tenant(&gateway, "acme", TO, &receiver.url()).await;

    let mut rng = StdRng::seed_from_u64(3);
    for round in 0..KILLS {
        let (client, before) = (gateway.client(), receiver.received().len());
        let numbers = round * PER_KILL..(round + 1) * PER_KILL;
        let killing = async {
            if round % 2 == 0 {
                // Amid deliveries.
                receiver.requests(before + rng.random_range(1..100)).await;
            } else {
                // Amid storing and settling.
                tokio::time::sleep(Duration::from_millis(rng.random_range(5..60))).await;
            }
            gateway.restart().await;
        };
        tokio::join!(send_many(&client, TO, numbers), killing);
    }
    let total = KILLS * PER_KILL;
    let delivered = receiver.accepted_keys(total).await;
    assert_eq!(drained(&gateway).await["dead_letters"], 0);

    let mut webhook_ids = BTreeMap::<_, BTreeSet<_>>::new();
    for webhook in receiver.received() {
        let id = webhook.json()["data"]["id"].to_string();
        webhook_ids.entry(id).or_default().insert(webhook.key().to_owned());
    }
    assert_eq!(webhook_ids.len(), total);
    assert!(webhook_ids.values().all(|ids| ids.len() == 1));
    let debits = gateway.debits().await;
    assert_eq!((debits.len(), keys(&debits)), (total, delivered));
}

async fn two_workers(delivery: &str, receiver: &Receiver) -> ([Gateway; 2], TempDir) {
    let folder = TempDir::new().unwrap();
    let setup = setup(delivery).ledger(&folder.path().join("ledger.db"));
    let workers = [setup.clone().start().await, setup.start().await];
    add_tenant(&workers[0], "acme", TO, &receiver.url()).await;
    (workers, folder)
}

#[tokio::test]
async fn workers_that_share_a_ledger_send_each_delivery_once() {
    let receiver = Receiver::start().await;
    let ([first, second], _folder) = two_workers("", &receiver).await;
    tokio::join!(send_many(&first, TO, 0..1000), send_many(&second, TO, 500..1500));
    second.settled().await;
    drained(&first).await;
    assert_eq!((receiver.accepted_keys(1500).await.len(), receiver.received().len()), (1500, 1500));
}

#[tokio::test]
async fn a_stalled_workers_endpoint_is_taken_over_and_it_does_not_carry_on() {
    let receiver = Receiver::answering(|_| Answer::Hang).await;
    let ([mut first, mut second], folder) =
        two_workers("lease = '2s'\ntimeout = '10m'\ntenant_concurrency = 1", &receiver).await;
    assert!(second.stop().await.success());
    send_many(&first, TO, 0..20).await;
    receiver.requests(1).await;
    first.settled().await;

    // Stopped while it holds SQLite's write lock, it would stall every other worker too.
    let lock = lock_ledger(&folder.path().join("ledger.db"));
    first.process.signal(Signal::SIGSTOP);
    let state = format!("/proc/{}/status", first.pid());
    wait_until("a stop", async || std::fs::read_to_string(&state).unwrap().contains("(stopped)"))
        .await;
    drop(lock);

    receiver.answer(|_| Answer::Status(200));
    second.restart().await;
    receiver.accepted_keys(20).await;
    drained(&second).await;
    let requests = receiver.received().len();
    first.process.signal(Signal::SIGCONT);
    wait_until("a lost lease", async || first.metric("iosor_delivery_leases_lost").await > 0.0)
        .await;
    assert_eq!(receiver.received().len(), requests);

    second.kill();
    first.send(&message("later", "hi")).await;
    receiver.accepted_keys(21).await;
}

#[tokio::test]
async fn a_lone_worker_waits_a_stalled_ledger_out_and_keeps_its_results() {
    let receiver = Receiver::answering(|_| Answer::After(Duration::from_millis(10))).await;
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("ledger.db");
    let gateway = setup("lease = '1s'\ntenant_concurrency = 1").ledger(&file).start().await;
    add_tenant(&gateway, "acme", TO, &receiver.url()).await;
    send_many(&gateway, TO, 0..150).await;
    gateway.settled().await;
    let lock = lock_ledger(&file);
    tokio::time::sleep(Duration::from_secs(2)).await;
    drop(lock);
    drained(&gateway).await;
    // Only a request that is in flight as the lease lapses is repeated, and a busy machine adds lapses.
    assert!((150..160).contains(&receiver.received().len()), "{}", receiver.received().len());
    assert_eq!(gateway.export(&format!("{WEBHOOK}/attempts")).await.len(), 150);
    assert_eq!(gateway.metric("iosor_delivery_leases_lost").await, 0.0);
}

/// Nobody else can write until the connection is dropped.
fn lock_ledger(file: &Path) -> rusqlite::Connection {
    let connection = rusqlite::Connection::open(file).unwrap();
    connection.busy_timeout(PATIENCE).unwrap();
    connection.execute_batch("BEGIN IMMEDIATE").unwrap();
    connection
}

#[tokio::test]
async fn a_shutdown_finishes_and_records_the_requests_in_flight() {
    let receiver = Receiver::answering(|_| Answer::After(Duration::from_millis(200))).await;
    let mut gateway = start("", &receiver).await;
    send_many(&gateway, TO, 0..100).await;
    receiver.requests(1).await;
    assert!(gateway.stop().await.success());
    gateway.restart().await;
    gateway.settled().await;
    endpoint_shows(&gateway, WEBHOOK, json!({"pending": 0})).await;
    assert_eq!(receiver.received().len(), 100);
}
