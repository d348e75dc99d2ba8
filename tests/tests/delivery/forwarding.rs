//! iosor in front of an application, with no tenant, number, wallet or `allow_networks`.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, Mac};
use iosor::message::{RawRequest, Time};
use iosor_tests::receiver::{Answer, Received, Receiver};
use iosor_tests::{FROM, Gateway, QueueKind, SOURCE_TOKEN, Setup, TO, message, on_both_queues};
use serde_json::{Value, json};
use standardwebhooks::Webhook;

use crate::{SECRET, endpoint_shows, post};

const FORWARDING: &str = "/v1/sources/main/forwarding";
const AUTH_TOKEN: &str = "test-auth-token";
const PUBLIC_URL: &str = "https://sms.example.com/hook";

fn twilio_signature(url: &str, body: &[u8]) -> String {
    let mut fields: Vec<_> = form_urlencoded::parse(body).collect();
    fields.sort();
    let mut mac = Hmac::<sha1::Sha1>::new_from_slice(AUTH_TOKEN.as_bytes()).unwrap();
    mac.update(url.as_bytes());
    fields.iter().for_each(|(name, value)| mac.update(format!("{name}{value}").as_bytes()));
    BASE64_STANDARD.encode(mac.finalize().into_bytes())
}

/// Checks the signature as an application behind a proxy does, from the request alone.
fn twilio_application(request: &Received) -> Answer {
    let (scheme, host) = (request.header("x-forwarded-proto"), request.header("host"));
    let expected = twilio_signature(&format!("{scheme}://{host}{}", request.uri), &request.body);
    Answer::Status(if request.header("x-twilio-signature") == expected { 200 } else { 403 })
}

fn from_twilio(method: &str, fields: &[(&str, &str)]) -> RawRequest {
    let mut form = form_urlencoded::Serializer::new(String::new());
    let form = form.extend_pairs([("From", FROM), ("To", TO)]).extend_pairs(fields).finish();
    let (query, body) =
        if method == "GET" { (form, String::new()) } else { ("shop=7".into(), form) };
    let signature = twilio_signature(&format!("{PUBLIC_URL}?{query}"), body.as_bytes());
    let headers = [
        ("content-type", "application/x-www-form-urlencoded"),
        ("user-agent", "TwilioProxy/1.1"),
        ("x-twilio-signature", &signature),
    ];
    let headers = headers.map(|(name, value)| (name.into(), value.into())).into();
    RawRequest { method: method.into(), query, headers, body: body.into() }
}

fn twilio(queue: QueueKind, forwarding: &str) -> Setup {
    Setup::new(queue).settings(&format!(
        "delivery.lease = '2m'\n[sources.main]\nprovider = 'twilio'\nsecret = '{AUTH_TOKEN}'\n\
         public_url = '{PUBLIC_URL}'\n{forwarding}"
    ))
}

async fn drained(gateway: &Gateway, endpoint: &str) {
    gateway.settled().await;
    endpoint_shows(gateway, &format!("{FORWARDING}?endpoint={endpoint}"), json!({"pending": 0}))
        .await;
}

on_both_queues!(an_application_checks_twilios_signature_as_before_and_gets_no_twin);

async fn an_application_checks_twilios_signature_as_before_and_gets_no_twin(queue: QueueKind) {
    let application = Receiver::answering(twilio_application).await;
    let gateway = twilio(queue, &format!("forward_to = '{}'", application.url())).start().await;
    for (count, method) in (1..).zip(["POST", "GET"]) {
        let sent = from_twilio(method, &[("MessageSid", method), ("Body", " it's a+b & 🎉 ")]);
        let reply = gateway.send_raw("main", &sent).await;
        assert_eq!(reply.result(), "accepted");
        assert_eq!(gateway.send_raw("main", &sent).await.result(), "duplicate");
        drained(&gateway, "messages").await;

        let mut received = application.received();
        assert_eq!(received.len(), count);
        let got = received.pop().unwrap();
        assert_eq!((got.status, got.method.as_str(), got.key()), (Some(200), method, reply.key()));
        assert_eq!((got.uri.query(), &got.body), (Some(&*sent.query), &sent.body));
        assert_eq!(got.header("user-agent"), "TwilioProxy/1.1");
    }
    assert_eq!(gateway.debits().await, [Value::Null; 0]);
}

#[tokio::test]
async fn a_request_outlasts_the_applications_outage_and_a_kill() {
    let application = Receiver::answering(|_| Answer::Status(410)).await;
    let mut gateway = twilio(QueueKind::Embedded, &format!("forward_to = '{}'", application.url()))
        .settings(&format!("delivery = {{ lease = '1s', retry_after = {:?} }}", ["200ms"; 500]))
        .start()
        .await;
    let sent = from_twilio("POST", &[("MessageSid", "SM1"), ("Body", "hi")]);
    let key = gateway.send_raw("main", &sent).await.key().to_owned();
    application.requests(2).await;
    gateway.kill();
    application.answer(twilio_application);
    gateway.restart().await;
    assert_eq!(application.accepted_keys(1).await, [key].into());
}

#[tokio::test]
async fn a_twin_that_outlives_its_lock_is_not_forwarded() {
    let application = Receiver::start().await;
    let forwarding = format!("forward_to = '{}'\nwindow = '1s'", application.url());
    let gateway = twilio(QueueKind::Embedded, &forwarding).start().await;
    let sent = from_twilio("POST", &[("MessageSid", "SM1"), ("Body", "hi")]);
    iosor_tests::wait_until("a late twin", async || {
        gateway.send_raw("main", &sent).await;
        gateway.metric("iosor_late_twins_total").await > 0.0
    })
    .await;
    drained(&gateway, "messages").await;
    assert_eq!(application.received().len(), 1);
}

#[tokio::test]
async fn each_state_of_a_receipt_is_forwarded_once_while_messages_go_to_tenants() {
    let application = Receiver::answering(twilio_application).await;
    let forwarding = format!("forward_events_to = '{}'", application.url());
    let gateway = twilio(QueueKind::Embedded, &forwarding).start().await;
    gateway.add_tenant("acme", TO).await;
    for state in ["sent", "delivered", "sent"] {
        let receipt = from_twilio("POST", &[("MessageSid", "SM1"), ("MessageStatus", state)]);
        assert_eq!(gateway.send_raw("main", &receipt).await.result(), "ignored");
    }
    gateway.send_raw("main", &from_twilio("POST", &[("MessageSid", "SM2"), ("Body", "hi")])).await;
    drained(&gateway, "events").await;
    assert_eq!((application.accepted_keys(2).await.len(), application.received().len()), (2, 2));
    assert_eq!(gateway.debits().await.len(), 1);
}

#[tokio::test]
async fn a_batch_is_forwarded_as_one_request_for_each_new_item() {
    let application = Receiver::start().await;
    let source = format!(
        "provider = 'generic'\ntoken = '{SOURCE_TOKEN}'\nforward_to = '{}'",
        application.url()
    );
    let setup = Setup::new(QueueKind::Embedded)
        .settings(&format!("delivery.lease = '2m'\n[sources.main]\n{source}"));
    let gateway = setup.start().await;
    let [a, b, c] = ["a", "b", "c"].map(|id| message(id, id));
    gateway.send(&json!([a, b])).await;
    gateway.send(&json!([b, c])).await;
    drained(&gateway, "messages").await;
    let received = application.received();
    let mut bodies: Vec<_> = received.iter().map(Received::json).collect();
    bodies.sort_by_key(Value::to_string);
    assert_eq!(bodies, [json!([a]), json!([b]), json!([c])]);
    assert_eq!(received[0].header("authorization"), format!("Bearer {SOURCE_TOKEN}"));
}

#[tokio::test]
async fn a_signature_that_expires_is_renewed_and_forwarding_can_be_paused_and_tested() {
    let application = Receiver::start().await;
    let source = format!(
        "provider = 'standard-webhooks'\nsecret = '{SECRET}'\nforward_to = '{}?token=hidden'",
        application.url()
    );
    let gateway = Setup::new(QueueKind::Embedded)
        .settings(&format!("[sources.main]\n{source}"))
        .start()
        .await;
    let shown = post(&gateway, &format!("{FORWARDING}/pause")).await;
    assert_eq!(shown["endpoints"][0]["url"], application.url());

    let body = json!({"type": "sms.received", "data": message("m-1", "hi")}).to_string();
    let signed_at = (Time::now() - Duration::from_secs(200)).secs();
    let signature =
        Webhook::new(SECRET).unwrap().sign("msg_1", signed_at, body.as_bytes()).unwrap();
    let headers = [
        ("webhook-id", "msg_1"),
        ("webhook-timestamp", &signed_at.to_string()),
        ("webhook-signature", &signature),
    ];
    let headers = headers.map(|(name, value)| (name.into(), value.into())).into();
    let sent =
        RawRequest { method: "POST".into(), query: String::new(), headers, body: body.into() };
    assert_eq!(gateway.send_raw("main", &sent).await.result(), "accepted");
    endpoint_shows(&gateway, FORWARDING, json!({"state": "paused", "pending": 1})).await;
    assert_eq!(post(&gateway, &format!("{FORWARDING}/test")).await["status"], 200);

    post(&gateway, &format!("{FORWARDING}/resume")).await;
    let received = application.requests(2).await;
    assert_eq!([received[0].method.as_str(), received[1].method.as_str()], ["HEAD", "POST"]);
    assert!(received[1].verifies_with(SECRET) && received[1].header("webhook-id") == "msg_1");
    assert!(received[1].header("webhook-timestamp").parse::<i64>().unwrap() >= signed_at + 200);
}
