//! Endpoints that fail, and what an operator can do about them.

use std::time::Duration;

use iosor::message::Time;
use iosor_tests::receiver::{Answer, Receiver};
use iosor_tests::{TO, eventually, message, wait_until};
use serde_json::{Value, json};

use crate::{WEBHOOK, column, drained, endpoint_shows, keys, post, send_many, start};

#[tokio::test]
async fn attempts_are_counted_across_a_restart_and_end_in_a_dead_letter_that_replays_for_free() {
    let receiver = Receiver::answering(|_| Answer::Status(500)).await;
    let mut gateway = start("retry_after = ['2s', '100ms']", &receiver).await;
    let key = gateway.send(&message("m-1", "hi")).await.key().to_owned();
    receiver.requests(1).await;
    assert!(gateway.stop().await.success());
    gateway.restart().await;
    endpoint_shows(&gateway, WEBHOOK, json!({"pending": 0, "dead_letters": 1})).await;

    let attempts = gateway.export(&format!("{WEBHOOK}/attempts")).await;
    assert_eq!(column(&attempts, "number"), json!([1, 2, 3]));
    assert_eq!(column(&attempts, "status"), json!([500, 500, 500]));
    let received = receiver.received();
    assert_eq!(received.iter().map(|request| request.key()).collect::<Vec<_>>(), [&key; 3]);
    assert!(received[1].at - received[0].at > Duration::from_millis(1990));
    let dead = &gateway.export(&format!("{WEBHOOK}/dead-letters")).await[0];
    assert_eq!(
        json!([dead["key"], dead["attempts"], dead["reason"]]),
        json!([key, 3, "exhausted"])
    );

    receiver.answer(|_| Answer::Status(204));
    post(&gateway, &format!("{WEBHOOK}/dead-letters/{key}/replay")).await;
    assert_eq!(receiver.accepted_keys(1).await, [key].into());
    assert_eq!(drained(&gateway).await["dead_letters"], 0);
    assert_eq!(gateway.debits().await.len(), 1);
}

#[tokio::test]
async fn dead_letters_are_replayed_by_time_range_and_can_be_discarded() {
    let receiver = Receiver::answering(|_| Answer::Status(400)).await;
    let gateway = start("retry_after = []", &receiver).await;
    for count in 1..=4 {
        send_many(&gateway, TO, count..count + 1).await;
        endpoint_shows(&gateway, WEBHOOK, json!({"dead_letters": count})).await;
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    let path = format!("{WEBHOOK}/dead-letters");
    let dead = gateway.export(&path).await;
    receiver.answer(|_| Answer::Status(200));
    let range = json!({"since": dead[1]["created_at"], "until": dead[3]["created_at"]});
    assert_eq!(gateway.ok("POST", &format!("{path}/replay"), range).await["replayed"], 2);
    assert_eq!(receiver.accepted_keys(2).await, keys(&dead[1..3]));

    gateway
        .ok("DELETE", &format!("{path}/{}", dead[0]["key"].as_str().unwrap()), Value::Null)
        .await;
    assert_eq!(gateway.export(&path).await, dead[3..]);
    let csv = gateway.call("GET", &format!("{path}?format=csv"), Value::Null).await.body;
    assert!(csv.starts_with("endpoint,key,") && csv.ends_with(",exhausted\r\n"), "{csv}");
    assert_eq!(gateway.debits().await.len(), 4);
}

#[tokio::test]
async fn retry_after_is_honoured() {
    let receiver =
        Receiver::answering(|_| Answer::WithHeader(429, "retry-after", "2".into())).await;
    let gateway = start("retry_after = ['10ms']", &receiver).await;
    gateway.send(&message("m-1", "hi")).await;
    let attempts = format!("{WEBHOOK}/attempts");
    wait_until("an attempt", async || !gateway.export(&attempts).await.is_empty()).await;
    receiver.answer(|_| Answer::Status(200));
    gateway.send(&message("m-2", "hi")).await;
    let received = receiver.requests(3).await;
    for later in &received[1..] {
        assert!(later.at - received[0].at > Duration::from_millis(1990));
    }
}

#[tokio::test]
async fn a_410_disables_the_endpoint_and_loses_nothing() {
    let receiver = Receiver::answering(|_| Answer::Status(410)).await;
    let gateway = start("retry_after = ['10ms']", &receiver).await;
    send_many(&gateway, TO, 0..1).await;
    endpoint_shows(&gateway, WEBHOOK, json!({"state": "disabled"})).await;
    send_many(&gateway, TO, 1..5).await;
    endpoint_shows(&gateway, WEBHOOK, json!({"pending": 5, "dead_letters": 0})).await;

    receiver.answer(|_| Answer::Status(200));
    assert_eq!(
        post(&gateway, &format!("{WEBHOOK}/resume")).await["endpoints"][0]["state"],
        "active"
    );
    drained(&gateway).await;
    let statuses: Vec<_> =
        receiver.received().iter().filter_map(|request| request.status).collect();
    assert_eq!(statuses, [410, 200, 200, 200, 200, 200]);
}

#[tokio::test]
async fn a_failing_endpoint_is_probed_and_catches_up_by_itself() {
    let receiver = Receiver::answering(|_| Answer::Status(503)).await;
    let gateway = start("retry_after = ['1h']\ntenant_concurrency = 4", &receiver).await;
    send_many(&gateway, TO, 0..500).await;
    let is_failing =
        async || !gateway.get(WEBHOOK).await["endpoints"][0]["failing_since"].is_null();
    wait_until("a failing endpoint", is_failing).await;
    // Five failures trip it, with at most three more in flight. Whatever follows is a probe.
    let received = receiver.requests(9).await;
    assert!(received[8].at - received[0].at > Duration::from_millis(990));

    receiver.answer(|_| Answer::Status(200));
    assert_eq!(receiver.accepted_keys(500).await.len(), 500, "also those due only in an hour");
    assert_eq!(drained(&gateway).await["failing_since"], Value::Null);
    assert!(receiver.received().len() < 520);
}

#[tokio::test]
async fn messages_that_the_endpoint_always_refuses_do_not_block_the_rest() {
    let receiver = Receiver::answering(|request| {
        Answer::Status(if request.json()["data"]["text"] == "good" { 200 } else { 422 })
    })
    .await;
    let gateway = start("retry_after = ['1h']", &receiver).await;
    send_many(&gateway, TO, 0..200).await;
    let good = gateway.send(&message("last", "good")).await;
    assert_eq!(receiver.accepted_keys(1).await, [good.key().to_owned()].into());
}

#[tokio::test]
async fn a_new_url_gets_what_was_waiting_for_the_old_one() {
    let (old, new) = (Receiver::answering(|_| Answer::Hang).await, Receiver::start().await);
    let gateway = start("retry_after = ['1h']\ntimeout = '3s'", &old).await;
    let sent_at = Time::now();
    send_many(&gateway, TO, 0..3).await;
    let attempts = eventually("three timeouts", async || {
        Some(gateway.export(&format!("{WEBHOOK}/attempts?since={sent_at}")).await)
            .filter(|all| all.len() == 3)
    })
    .await;
    assert!(attempts[0]["error"].as_str().unwrap().contains("delivery.timeout"));
    assert!(attempts[0]["duration_ms"].as_u64().unwrap() >= 3000);
    gateway.ok("PUT", "/v1/tenants/acme", json!({"webhook_url": new.url()})).await;
    assert_eq!(new.accepted_keys(3).await, keys(&attempts));
}
