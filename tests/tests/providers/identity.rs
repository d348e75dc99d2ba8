//! Which requests are one message, and which are two.

use iosor_tests::{FROM, QueueKind, SOURCE_TOKEN, Setup, TO, message, on_both_queues};
use serde_json::json;

use crate::{get, post, row, start};

on_both_queues!(different_messages_are_never_merged, a_new_id_is_a_new_message_unless_opted_out);

async fn different_messages_are_never_merged(queue: QueueKind) {
    let other = format!("sources.other = {{ provider = 'generic', token = '{SOURCE_TOKEN}' }}");
    let gateway = Setup::new(queue).settings(&other).start().await;
    let at = |id: &str, text: &str, second: u8| {
        let timestamp = format!("2027-01-01T12:00:0{second}Z");
        json!({"id": id, "from": FROM, "to": TO, "text": text, "timestamp": timestamp})
    };
    let different = [
        ("main", at("a", "YES", 0)),
        ("main", at("b", "YES", 2)),
        ("main", at("", "one", 4)),
        ("main", at("", "two", 4)),
        ("other", at("a", "YES", 0)),
        ("main", json!({"id": "a", "from": FROM, "to": "+12025550101", "text": "YES"})),
        ("main", message("", "three")),
        ("main", message("", "four")),
    ];
    for result in ["accepted", "duplicate"] {
        for (source, body) in &different {
            assert_eq!(gateway.send_to(source, body).await.result(), result, "{body}");
        }
    }
    assert_eq!(gateway.messages().await.len(), different.len());
}

async fn a_new_id_is_a_new_message_unless_opted_out(queue: QueueKind) {
    let settings = "
        [sources.by-id]
        provider = 'generic'
        open = true
        mapping = { id = 'sms.id', from = 'sms.from', to = 'sms.to', text = 'sms.text', timestamp = 'sms.at' }
        [sources.by-content]
        provider = 'generic'
        open = true
        content_key = true
        mapping = { id = 'sms.id', from = 'sms.from', to = 'sms.to', text = 'sms.text', timestamp = 'sms.at' }";
    let gateway = Setup::new(queue).settings(settings).start().await;
    for (source, envelope, id, at, result) in [
        ("by-id", 1, "a", 1_798_804_800, "accepted"),
        ("by-id", 2, "a", 1_798_804_800, "duplicate"),
        ("by-id", 3, "b", 1_798_804_800, "accepted"),
        ("by-content", 4, "a", 1_798_804_800, "accepted"),
        ("by-content", 5, "b", 1_798_804_800, "duplicate"),
        ("by-content", 6, "c", 1_798_804_802, "accepted"),
    ] {
        let sms = json!({"id": id, "from": FROM, "to": TO, "text": "YES", "at": at});
        let reply = gateway.send_raw(source, &post(json!({"id": envelope, "sms": sms}))).await;
        assert_eq!(reply.result(), result, "envelope {envelope}");
    }
    assert_eq!(gateway.messages().await.len(), 4);
}

#[tokio::test]
async fn every_spelling_of_a_number_is_one_sender() {
    let gateway =
        start("sources.k = { provider = 'kannel', open = true, default_country = 'US' }").await;
    gateway.add_tenant("acme", TO).await;
    let spellings = ["+15555550100", "%2B15555550100", "15555550100", "(555)+555-0100"];
    for (copy, from) in spellings.into_iter().enumerate() {
        let raw = get(&format!("id=1&from={from}&to=2025550100&text=a+b"));
        let result = if copy == 0 { "accepted" } else { "duplicate" };
        assert_eq!(gateway.send_raw("k", &raw).await.result(), result, "{from}");
    }
    let rows = gateway.messages().await;
    let stored = ["from", "to", "text", "state"].map(|field| row(&rows, "1")[field].clone());
    assert_eq!(stored, ["+15555550100", TO, "a b", "billed"]);
}

#[tokio::test]
async fn named_senders_and_short_codes_are_delivered_unchanged() {
    let gateway = start("delivery.allow_networks = ['127.0.0.0/8']").await;
    let receiver = iosor_tests::receiver::Receiver::start().await;
    gateway.add_tenant("acme", "55501").await;
    gateway.ok("PUT", "/v1/tenants/acme", json!({"webhook_url": receiver.url()})).await;
    for from in ["54321", "MYBANK"] {
        let body = json!({"id": from, "from": from, "to": "55501", "text": "a"});
        assert_eq!(gateway.send(&body).await.result(), "accepted");
    }
    let delivered: Vec<_> =
        receiver.requests(2).await.iter().map(|r| r.json()["data"].take()).collect();
    for from in ["54321", "MYBANK"] {
        let data = row(&delivered, from);
        assert_eq!([&data["from"], &data["to"]], [from, "55501"]);
    }
}

#[tokio::test]
async fn a_batch_is_locked_item_by_item_and_a_bad_item_loses_no_other() {
    let gateway = start("sources.b = { provider = 'bandwidth', open = true }").await;
    gateway.add_tenant("acme", TO).await;
    let event = |kind: &str, id: &str| json!({"type": kind, "message": {"id": id, "from": FROM, "owner": TO, "text": id}});
    let [a, b, c] = ["a", "b", "c"].map(|id| event("message-received", id));
    let send = async |batch| gateway.send_raw("b", &post(batch)).await;
    assert_eq!(send(json!([a, a, event("message-delivered", "b")])).await.result(), "accepted");
    assert_eq!(send(json!([a, b])).await.result(), "accepted");
    assert_eq!(send(json!([b, a])).await.result(), "duplicate");
    let refused = send(json!([{"type": "message-received"}, c])).await;
    assert!(refused.status == 400 && refused.body.contains("item 0"), "{refused:?}");

    assert_eq!(gateway.debits().await.len(), 3);
    assert_eq!(row(&gateway.messages().await, "c")["text"], "c");
    assert_eq!(gateway.export("/v1/unparsed/export").await.len(), 1);
}
