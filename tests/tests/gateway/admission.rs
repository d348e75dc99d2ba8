//! Under overload, critical messages get through and the rest is refused visibly or deferred.

use std::time::Duration;

use futures_util::future::join_all;
use iosor_tests::proxy::{Fault, Proxy};
use iosor_tests::{
    FROM, Gateway, QueueKind, Redis, Reply, Setup, TO, eventually, message, on_both_queues,
};
use serde_json::{Value, json};

use crate::{start, twilio_request, twilio_source};

const OTP: &str = "+12025550101";
const BULK: &str = "+12025550102";

on_both_queues!(
    bulk_at_ten_times_the_rate_is_shed_and_every_critical_message_gets_in,
    a_source_that_never_retries_loses_nothing,
);

async fn with_classes(setup: Setup) -> Gateway {
    let gateway = start(setup).await;
    for (number, class) in [(OTP, "critical"), (BULK, "bulk")] {
        let allocation = json!({"tenant": "acme", "class": class});
        gateway.ok("PUT", &format!("/v1/numbers/{number}"), allocation).await;
    }
    gateway
}

/// Admits nothing but critical messages.
async fn only_critical() -> Gateway {
    let limits = "limits = { shed_bulk_at = 0, shed_normal_at = 0 }";
    with_classes(Setup::new(QueueKind::Embedded).settings(limits)).await
}

fn to(number: &str, id: &str) -> Value {
    json!({"id": id, "from": FROM, "to": number, "text": "hello"})
}

const RATE: &str = "limits = { messages_per_second = 20, burst = 100 }\n";

/// 200 bulk and 10 critical messages a second, for three seconds.
async fn spike(send: impl AsyncFn(&str, String) -> Reply) -> Vec<(&'static str, String, Reply)> {
    let one = async |number: u64| {
        tokio::time::sleep(Duration::from_micros(number * 1_000_000 / 210)).await;
        let recipient = if number.is_multiple_of(21) { OTP } else { BULK };
        (recipient, number.to_string(), send(recipient, number.to_string()).await)
    };
    join_all((0..630).map(one)).await
}

async fn bulk_at_ten_times_the_rate_is_shed_and_every_critical_message_gets_in(queue: QueueKind) {
    let gateway = with_classes(Setup::new(queue).settings(RATE)).await;
    let replies = spike(async |number, id| gateway.send(&to(number, &id)).await).await;
    let refused: Vec<_> = replies.iter().filter(|(.., reply)| !reply.is_success()).collect();
    assert!(refused.len() > 200, "{} refused", refused.len());
    for (number, _, reply) in &refused {
        assert_eq!((*number, reply.status, reply.header("retry-after")), (BULK, 503, "1"));
    }
    assert_eq!(gateway.status().await["shed"], refused.len());
    assert_eq!(gateway.metric("iosor_shed_total{class=\"bulk\"").await, refused.len() as f64);
    assert_eq!(gateway.messages().await.len(), replies.len() - refused.len());

    gateway.ok("PATCH", "/v1/limits", json!({"messages_per_second": null})).await;
    for (number, id, _) in refused {
        assert_eq!(gateway.send_until_acknowledged(&to(number, id)).await.result(), "accepted");
    }
    assert_eq!(gateway.debits().await.len(), replies.len());
}

async fn a_source_that_never_retries_loses_nothing(queue: QueueKind) {
    let gateway =
        with_classes(Setup::new(queue).settings(RATE).settings(&twilio_source("twilio"))).await;
    let send = async |number: &str, id: String| {
        gateway.send_raw("twilio", &twilio_request("twilio", &id, number, "hello")).await
    };
    let replies = spike(send).await;
    assert!(replies.iter().all(|(.., reply)| reply.result() == "accepted"));
    let status = gateway.status().await;
    assert!(status["shed"] == 0 && status["deferred"].as_u64() > Some(200), "{status}");
    assert_eq!(gateway.debits().await.len(), replies.len());
}

#[tokio::test]
async fn a_storm_of_twins_spends_none_of_the_budget() {
    let limits = "limits = { messages_per_second = 1, burst = 5 }";
    let gateway = start(Setup::new(QueueKind::Embedded).settings(limits)).await;
    let copy = message("m-1", "YES");
    gateway.send(&copy).await;
    let storm = join_all((0..300).map(|_| gateway.send(&copy))).await;
    assert!(storm.iter().all(|reply| reply.result() == "duplicate"));
    assert_eq!(gateway.send(&message("m-2", "YES")).await.result(), "accepted");
}

#[tokio::test]
async fn a_session_makes_its_pair_critical_until_it_ends() {
    let mut gateway = only_critical().await;
    assert_eq!(gateway.send(&to(BULK, "before")).await.status, 503);
    let opening = json!({"from": "1 (202) 555-0143", "to": BULK, "ttl_seconds": 600});
    let session = gateway.ok("POST", "/v1/sessions", opening).await;
    let path = format!("/v1/sessions/{}", session["token"].as_str().unwrap());
    assert_eq!(gateway.send(&to(BULK, "during")).await.result(), "accepted");
    assert_eq!(gateway.send(&to(TO, "another number")).await.status, 503);

    gateway.restart().await;
    let extended = gateway.ok("PATCH", &path, json!({"ttl_seconds": 900})).await;
    assert!(extended["expires_at"].as_str() > session["expires_at"].as_str());
    assert_eq!(gateway.send(&to(BULK, "after a restart")).await.result(), "accepted");
    gateway.ok("DELETE", &path, Value::Null).await;
    assert_eq!(gateway.send(&to(BULK, "after")).await.status, 503);
    assert_eq!(gateway.call("PATCH", &path, json!({"ttl_seconds": 9})).await.status, 404);
    assert!(gateway.messages().await.iter().all(|row| row["class"] == "critical"));
}

#[tokio::test]
async fn a_session_ends_by_itself() {
    let gateway = only_critical().await;
    gateway.ok("PATCH", "/v1/limits", json!({"sender_promotions_per_minute": 1_000_000})).await;
    gateway.ok("POST", "/v1/sessions", json!({"from": FROM, "to": BULK, "ttl_seconds": 1})).await;
    let mut count = 0;
    let refusal = eventually("the session to end", async || {
        count += 1;
        Some(gateway.send(&to(BULK, &count.to_string())).await).filter(|reply| !reply.is_success())
    });
    assert_eq!(refusal.await.status, 503);
}

#[tokio::test]
async fn opt_outs_are_critical_within_a_senders_budget_and_nothing_else_raises_priority() {
    let gateway = only_critical().await;
    gateway.ok("PATCH", "/v1/limits", json!({"sender_promotions_per_minute": 1})).await;
    let forged = gateway.http.post(gateway.url("/in/main")).json(&message("forged", "STOP"));
    assert_eq!(Reply::of(forged).await.unwrap().status, 401);
    let mut pushy = message("pushy", "hello");
    pushy["class"] = json!("critical");
    let pushy =
        gateway.request("main", &pushy).header("iosor-class", "critical").header("priority", "u=0");
    assert_eq!(Reply::of(pushy).await.unwrap().status, 503);

    assert_eq!(gateway.send(&message("a", " Stop.")).await.result(), "accepted");
    assert_eq!(gateway.send(&message("b", "STOP")).await.status, 503);
    let other = json!({"id": "c", "from": "+12025550144", "to": TO, "text": "STOP"});
    assert_eq!(gateway.send(&other).await.result(), "accepted");
}

#[tokio::test]
async fn a_tenant_over_its_rate_delays_no_other() {
    let gateway = start(Setup::new(QueueKind::Embedded)).await;
    gateway.add_tenant("other", OTP).await;
    gateway.ok("PUT", "/v1/tenants/acme", json!({"messages_per_second": 1})).await;
    let batch = |number| Value::from_iter((0..100).map(|id| to(number, &id.to_string())));
    assert_eq!(gateway.send(&batch(TO)).await.status, 503);
    assert_eq!(gateway.send(&batch(OTP)).await.result(), "accepted");
}

#[tokio::test]
async fn a_peer_that_keeps_failing_is_limited_and_still_heard_when_it_verifies() {
    let limits = "limits = { peer_failures_per_second = 1, peer_failure_burst = 3 }";
    let gateway = start(Setup::new(QueueKind::Embedded).settings(limits)).await;
    let forge = |number: usize| {
        let request = gateway.http.post(gateway.url("/in/main")).bearer_auth("wrong");
        Reply::of(
            request.header("x-forwarded-for", format!("192.0.2.{number}")).json(&message("a", "")),
        )
    };
    let statuses: Vec<_> =
        join_all((0..100).map(forge)).await.into_iter().map(|r| r.unwrap().status).collect();
    assert!(statuses.contains(&401) && statuses.contains(&429), "{statuses:?}");
    assert_eq!(gateway.send(&message("a", "YES")).await.result(), "accepted");
}

#[tokio::test]
async fn slow_commits_shed_bulk_untuned_and_recover_by_themselves() {
    let redis = Redis::start().await;
    let slow = Proxy::start(redis.address).await;
    let queue = format!("queue = {{ url = 'redis://{}', spool = false }}", slow.address);
    let gateway = with_classes(Setup::new(QueueKind::Embedded).settings(&queue)).await;
    slow.set(Fault::DelayReplies(Duration::from_millis(600)));
    let mut count = 0;
    let refusal = eventually("shedding", async || {
        count += 1;
        assert_eq!(gateway.send(&to(OTP, &count.to_string())).await.result(), "accepted");
        Some(gateway.send(&to(BULK, &count.to_string())).await).filter(|reply| !reply.is_success())
    });
    assert!(refusal.await.body.contains("overloaded"));
    slow.set(Fault::None);
    assert_eq!(gateway.send_until_acknowledged(&to(BULK, "later")).await.result(), "accepted");
}
