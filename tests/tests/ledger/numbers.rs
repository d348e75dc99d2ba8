use iosor::message::Time;
use iosor_tests::receiver::Receiver;
use iosor_tests::{Gateway, QueueKind, Setup, TO, message, on_both_queues};
use serde_json::{Value, json};

use crate::assert_audit_passes;

on_both_queues!(a_number_that_moves_while_a_provider_retries_gives_nobody_the_others_message);

async fn a_number_that_moves_while_a_provider_retries_gives_nobody_the_others_message(
    queue: QueueKind,
) {
    let settings = "billing.quarantine = '0s'\ndelivery.allow_networks = ['127.0.0.0/8']";
    let mut gateway = Setup::new(queue).settings(settings).roles("gateway").start().await;
    let (old, new) = (Receiver::start().await, Receiver::start().await);
    for (tenant, number, receiver) in [("old", TO, &old), ("new", "54321", &new)] {
        gateway.add_tenant(tenant, number).await;
        let webhook = json!({"webhook_url": receiver.url()});
        gateway.ok("PUT", &format!("/v1/tenants/{tenant}"), webhook).await;
    }
    // Its first attempt never arrives.
    let mut retried = message("retried", "for old");
    retried["timestamp"] = json!(Time::now());
    let queued = message("queued", "for old");
    gateway.send(&queued).await;

    tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    let path = format!("/v1/numbers/{TO}");
    gateway.ok("DELETE", &path, Value::Null).await;
    gateway.ok("PUT", &path, json!({"tenant": "new"})).await;
    for body in [&retried, &queued, &message("fresh", "for new")] {
        assert!(gateway.send(body).await.is_success());
    }
    gateway.restart_with(|setup| setup.roles("gateway,worker")).await;

    for (tenant, receiver, count) in [("old", &old, 2), ("new", &new, 1)] {
        let debits = gateway.debits().await;
        assert_eq!(debits.iter().filter(|debit| debit["tenant"] == tenant).count(), count);
        receiver.accepted_keys(count).await;
        let text = format!("for {tenant}");
        assert!(receiver.received().iter().all(|request| request.json()["data"]["text"] == text));
    }
    assert_audit_passes(&gateway).await;
}

#[tokio::test]
async fn a_released_number_is_quarantined_and_its_late_replies_reach_no_stranger() {
    let gateway = Gateway::start(QueueKind::Embedded).await;
    gateway.add_tenant("old", "+1%20(202)%20555-0100").await;
    gateway.add_tenant("new", "54321").await;
    gateway.ok("DELETE", "/v1/numbers/12025550100", Value::Null).await;
    gateway.send(&message("late", "for old")).await;
    let path = format!("/v1/numbers/{TO}");
    let refused = gateway.call("PUT", &path, json!({"tenant": "new"})).await;
    assert!(refused.status == 409 && refused.body.contains("quarantine"), "{refused:?}");
    assert_eq!(gateway.messages().await[0]["state"], "unrouted");

    let since = &gateway.get(&path).await["items"][0]["until"];
    gateway.ok("PUT", &path, json!({"tenant": "old", "since": since})).await;
    let routed = &gateway.messages().await[0];
    assert_eq!([&routed["tenant"], &routed["state"]], ["old", "billed"]);
}
