//! The way of a message through the exchanges.

use iosor::message::Work;
use iosor::queue::codec;
use iosor_tests::receiver::Receiver;
use iosor_tests::{SOURCE_TOKEN, TO, message, wait_until};
use lapin::options::{BasicGetOptions, QueueDeclareOptions};
use lapin::types::FieldTable;

use crate::*;

#[tokio::test]
async fn each_message_passes_once_through_its_tenants_exchange() {
    let server = fixture::shared().await;
    let url = server.fresh_url();
    let gateway = setup(&url).start().await;
    gateway.add_tenant("acme", TO).await;
    gateway.add_tenant("other", OTHER_NUMBER).await;
    send_many(&gateway, TO, 0..1).await;
    gateway.settled().await;

    let (channel, none) = (fixture::channel(&url).await, FieldTable::default);
    channel.queue_declare("tap".into(), QueueDeclareOptions::exclusive(), none()).await.unwrap();
    let (exchange, key) = ("iosor.tenant.acme".into(), "normal:acme".into());
    channel.queue_bind("tap".into(), exchange, key, Default::default(), none()).await.unwrap();
    let original = gateway.send(&message("m-1", "YES")).await;
    assert_eq!(gateway.send(&message("m-1", "YES")).await.result(), "duplicate");
    send_many(&gateway, OTHER_NUMBER, 0..5).await;
    each_is_settled_once(&gateway, 7).await;

    let tapped =
        channel.basic_get("tap".into(), BasicGetOptions::default()).await.unwrap().unwrap();
    assert_eq!((tapped.message_count, *tapped.delivery.properties.delivery_mode()), (0, Some(2)));
    let work: Work = codec::decode(&tapped.delivery.data).unwrap();
    assert_eq!(work.key.to_string(), original.key());
}

#[tokio::test]
async fn unrouted_and_forwarded_messages_have_queues_of_their_own() {
    let (server, receiver) = (fixture::shared().await, Receiver::start().await);
    let (url, application) = (server.fresh_url(), receiver.url());
    let source =
        format!("provider = 'generic', token = '{SOURCE_TOKEN}', forward_to = '{application}'");
    let gateway = setup(&url).settings(&format!("sources.app = {{ {source} }}")).start().await;
    gateway.send(&message("m-1", "to nobody")).await;
    gateway.send_to("app", &message("m-2", "onward")).await;
    assert_eq!(receiver.requests(1).await[0].json()["text"], "onward");
    assert_eq!(gateway.messages().await[0]["state"], "unrouted");
    let channel = fixture::channel(&url).await;
    for queue in ["iosor.unrouted:normal", "iosor.forward.app:normal"] {
        assert_eq!(fixture::waiting(&channel, queue).await, 0);
    }
}

#[tokio::test]
async fn a_missing_binding_keeps_only_that_tenants_messages_pending() {
    let server = fixture::shared().await;
    let url = server.fresh_url();
    let gateway = setup(&url).settings("broker.repair_after = '1h'").start().await;
    gateway.add_tenant("acme", TO).await;
    gateway.add_tenant("other", OTHER_NUMBER).await;
    send_many(&gateway, TO, 0..1).await;
    gateway.settled().await;

    let (channel, none) = (fixture::channel(&url).await, FieldTable::default);
    let (exchange, key) = ("iosor.tenant.acme", "normal:acme");
    channel.queue_unbind(ACME_QUEUE.into(), exchange.into(), key.into(), none()).await.unwrap();
    // One request, so that both tenants are in one batch and their confirmations mingle.
    let one = |id: usize| {
        let to = if id < 40 { OTHER_NUMBER } else { TO };
        json!({"id": format!("m-{id}"), "from": FROM, "to": to, "text": "hi"})
    };
    gateway.send(&(0..70).map(one).collect()).await.result();
    error_is_counted(&gateway, "returned").await;
    wait_until("the other tenant's rows", async || rows(&gateway).await == 41).await;
    wait_until("a backlog of 30", async || gateway.status().await["backlog"] == 30).await;

    let options = Default::default();
    channel
        .queue_bind(ACME_QUEUE.into(), exchange.into(), key.into(), options, none())
        .await
        .unwrap();
    each_is_settled_once(&gateway, 71).await;
}

#[tokio::test]
async fn a_deleted_queue_and_exchange_are_declared_again() {
    let server = fixture::shared().await;
    let url = server.fresh_url();
    let gateway = setup(&url).settings("broker.repair_after = '1s'").start().await;
    gateway.add_tenant("acme", TO).await;
    send_many(&gateway, TO, 0..1).await;
    gateway.settled().await;
    let channel = fixture::channel(&url).await;
    channel.queue_delete(ACME_QUEUE.into(), Default::default()).await.unwrap();
    channel.exchange_delete("iosor.tenant.acme".into(), Default::default()).await.unwrap();
    send_many(&gateway, TO, 1..10).await;
    each_is_settled_once(&gateway, 10).await;
}

#[tokio::test]
async fn more_lanes_than_seats_are_all_served() {
    let server = fixture::shared().await;
    let gateway = setup(&server.fresh_url()).start().await;
    let numbers: Vec<_> = (10..34).map(|tenant| format!("+120255502{tenant}")).collect();
    for (tenant, number) in numbers.iter().enumerate() {
        gateway.add_tenant(&format!("t{tenant}"), number).await;
    }
    gateway.add_tenant("acme", TO).await;
    send_many(&gateway, TO, 0..3000).await;
    for number in &numbers {
        send_many(&gateway, number, 0..2).await;
    }
    each_is_settled_once(&gateway, 3048).await;
}
