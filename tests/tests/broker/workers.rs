//! Several nodes on one broker.

use iosor_tests::{Redis, TO, eventually};
use lapin::Channel;
use lapin::options::{BasicGetOptions, BasicRejectOptions};
use tempfile::TempDir;

use crate::*;

async fn publish(channel: &Channel, body: &[u8]) {
    channel.confirm_select(Default::default()).await.unwrap();
    let (options, properties) = Default::default();
    let sent = channel.basic_publish("".into(), ACME_QUEUE.into(), options, body, properties);
    assert!(sent.await.unwrap().await.unwrap().is_ack());
}

#[tokio::test]
async fn what_a_dead_worker_held_is_counted_and_found_by_another() {
    let (server, redis) = (fixture::shared().await, Redis::start().await);
    let (url, folder) = (server.fresh_url(), TempDir::new().unwrap());
    let ledger = folder.path().join("ledger.db");
    let node = |role| setup(&url).redis(&redis).ledger(&ledger).roles(role).start();
    let (gateway, mut worker) = (node("gateway").await, node("worker").await);
    gateway.add_tenant("acme", TO).await;
    send_many(&gateway, TO, 0..1).await;
    each_is_settled_once(&gateway, 1).await;

    let stall = rusqlite::Connection::open(&ledger).unwrap();
    stall.execute_batch("BEGIN IMMEDIATE").unwrap();
    send_many(&gateway, TO, 1..21).await;
    let channel = fixture::channel(&url).await;
    let in_broker = async |node: &Client, count: u32| {
        let status = node.status().await;
        status["broker"]["backlog"] == count && status["backlog"] == count
    };
    wait_until("the worker to hold them all", async || in_broker(&worker, 20).await).await;
    wait_until("none to wait", async || fixture::waiting(&channel, ACME_QUEUE).await == 0).await;
    assert_ne!(gateway.status().await["backlog"], 0);

    send_many(&gateway, TO, 21..601).await;
    let past_the_prefetch = async || fixture::waiting(&channel, ACME_QUEUE).await == 600 - 512;
    wait_until("the worker to hold no more than its prefetch", past_the_prefetch).await;
    wait_until("all to be released", async || in_broker(&worker, 600).await).await;

    worker.kill();
    wait_until("them to go back", async || in_broker(&gateway, 600).await).await;
    drop(stall);
    let _another = node("worker").await;
    each_is_settled_once(&gateway, 601).await;
}

#[tokio::test]
async fn a_damaged_message_does_not_block_its_lane() {
    let server = fixture::shared().await;
    let url = server.fresh_url();
    let gateway = setup(&url).start().await;
    gateway.add_tenant("acme", TO).await;
    send_many(&gateway, TO, 0..1).await;
    gateway.settled().await;
    let channel = fixture::channel(&url).await;
    publish(&channel, b"not a record").await;
    publish(&channel, b"").await;
    send_many(&gateway, TO, 1..3).await;
    each_is_settled_once(&gateway, 3).await;
    assert_eq!(fixture::waiting(&channel, ACME_QUEUE).await, 0);
}

#[tokio::test]
async fn no_message_is_dropped_for_being_redelivered() {
    let server = fixture::shared().await;
    let url = server.fresh_url();
    let mut gateway = setup(&url).start().await;
    gateway.add_tenant("acme", TO).await;
    send_many(&gateway, TO, 0..1).await;
    gateway.settled().await;
    gateway.stop().await;
    let channel = fixture::channel(&url).await;
    publish(&channel, b"the only one").await;
    // RabbitMQ 4 would by default drop it at its twentieth return.
    for _ in 0..25 {
        let get = async || channel.basic_get(ACME_QUEUE.into(), BasicGetOptions::default()).await;
        let taken = eventually("a message", async || get().await.unwrap()).await;
        taken.delivery.acker.reject(BasicRejectOptions { requeue: true }).await.unwrap();
    }
}
