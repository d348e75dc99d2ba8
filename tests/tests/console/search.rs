//! The search's calls, at a size where its index is in use.

use iosor_tests::receiver::Receiver;
use iosor_tests::{FROM, QueueKind, Setup, TO, message};
use serde_json::{Value, json};

#[tokio::test]
async fn an_old_message_and_its_attempt_are_found_among_thousands() {
    let settings = "delivery.allow_networks = ['127.0.0.0/8']";
    let gateway = Setup::new(QueueKind::Embedded).settings(settings).start().await;
    let receiver = Receiver::start().await;
    gateway.add_tenant("acme", TO).await;
    gateway.ok("PUT", "/v1/tenants/acme", json!({"webhook_url": receiver.url()})).await;
    let key = gateway.send(&message("first", "hello")).await.key().to_owned();
    for batch in 0..22 {
        let messages = (0..100).map(|index| message(&format!("{batch}-{index}"), "hello"));
        gateway.send_until_acknowledged(&messages.collect()).await;
    }
    receiver.requests(2201).await;

    for q in ["first", &key] {
        let page = gateway.get(&format!("/v1/messages?q={q}")).await;
        assert_eq!((&page["items"][0]["key"], &page["next"]), (&json!(key), &Value::Null));
    }
    let story = gateway.get(&format!("/v1/messages/{key}")).await;
    assert_eq!(story["debit"]["amount_micros"], 100);
    assert_eq!((&story["attempts"][0]["number"], &story["deliveries"]), (&json!(1), &json!([])));

    let by_sender = format!("/v1/messages?limit=1000&q={}", FROM.replace('+', "%2B"));
    assert_eq!(gateway.get(&by_sender).await["items"].as_array().unwrap().len(), 1000);
    let unknown = format!("/v1/messages/{}", "0".repeat(32));
    for (path, status) in [
        ("/v1/messages?limit=0", 400),
        ("/v1/messages?sender=1", 400),
        ("/v1/messages?tenant=nobody", 404),
        ("/v1/messages/not-a-key", 400),
        (&unknown, 404),
    ] {
        assert_eq!(gateway.call("GET", path, Value::Null).await.status, status, "{path}");
    }
}
