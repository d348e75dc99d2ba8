//! A broker in trouble only makes the backlog grow.

use iosor_tests::TO;
use nix::sys::signal::Signal;

use crate::*;

#[tokio::test]
async fn nothing_is_lost_while_the_broker_is_paused_or_killed() {
    let mut server = fixture::alone().await;
    let mut gateway = setup(&server.fresh_url()).start().await;
    let mut bystander = setup(&server.fresh_url()).start().await;
    gateway.add_tenant("acme", TO).await;
    send_many(&gateway, TO, 0..10).await;
    gateway.settled().await;

    server.rabbit.process.signal(Signal::SIGSTOP);
    send_many(&gateway, TO, 10..20).await;
    broker_is_up(&gateway, false).await;
    assert!(bystander.stop().await.success());
    server.rabbit.process.signal(Signal::SIGCONT);
    each_is_settled_once(&gateway, 20).await;

    send_many(&gateway, TO, 20..2000).await;
    server.rabbit.process.kill();
    send_many(&gateway, TO, 2000..2100).await;
    error_is_counted(&gateway, "failed").await;
    assert_ne!(gateway.status().await["backlog"], 0);
    bystander.restart().await;
    bystander.add_tenant("acme", TO).await;
    send_many(&bystander, TO, 0..5).await;

    server.rabbit.restart().await;
    each_is_settled_once(&gateway, 2100).await;
    each_is_settled_once(&bystander, 5).await;
    assert!(gateway.stop().await.success());
}

#[tokio::test]
async fn a_memory_alarm_holds_messages_back_until_it_clears() {
    let server = fixture::alone().await;
    let gateway = setup(&server.fresh_url()).start().await;
    gateway.add_tenant("acme", TO).await;
    send_many(&gateway, TO, 0..1).await;
    gateway.settled().await;

    server.rabbit.control(&["set_vm_memory_high_watermark", "absolute", "1MB"]).await;
    // The broker blocks a connection only when it publishes.
    let mut sent = 1;
    wait_until("the block", async || {
        send_many(&gateway, TO, sent..sent + 1).await;
        sent += 1;
        gateway.status().await["broker"]["up"] == false
    })
    .await;
    error_is_counted(&gateway, "blocked").await;
    send_many(&gateway, TO, sent..sent + 50).await;
    assert!(gateway.status().await["backlog"].as_u64().is_none_or(|backlog| backlog >= 50));

    server.rabbit.control(&["set_vm_memory_high_watermark", "0.4"]).await;
    each_is_settled_once(&gateway, sent + 50).await;
}

#[tokio::test]
async fn only_a_new_queues_first_messages_are_kept_and_published_again() {
    let server = fixture::shared().await;
    let gateway = setup(&server.fresh_url()).start().await;
    gateway.add_tenant("acme", TO).await;
    send_many(&gateway, TO, 0..10).await;
    each_is_settled_once(&gateway, 10).await;
    assert_eq!(gateway.metric("iosor_settled_total{outcome=\"repeated\"}").await, 10.0);

    send_many(&gateway, TO, 10..20).await;
    each_is_settled_once(&gateway, 20).await;
    assert_eq!(gateway.metric("iosor_worker_entries_total").await, 30.0);
}
