//! A source's settings at work: who may send, and what is said to the operator.

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, Mac};
use iosor::message::{Body, RawRequest, Time};
use iosor_tests::{QueueKind, Setup, TO, message, on_both_queues};

use crate::{get, post, provider, report, row, sms, start};

const TWILIO: &str = "
    [sources.t]
    provider = 'twilio'
    secret = 'auth-token'
    public_url = 'https://sms.example.com:8443/hooks/sms'";

/// Signs by hand, so that this does not rest on iosor's own composing.
fn from_twilio(url: &str, id: &str) -> RawRequest {
    let mut mac = Hmac::<sha1::Sha1>::new_from_slice(b"auth-token").unwrap();
    mac.update(format!("{url}Bodypay 10  From 12025550143MessageSid{id}To{TO}ToCity").as_bytes());
    let form = format!("ToCity=&Body=pay+10++&To=%2B12025550100&MessageSid={id}&From=+12025550143");
    let mut raw = post(form);
    raw.set_header("x-twilio-signature", BASE64_STANDARD.encode(mac.finalize().into_bytes()));
    raw
}

on_both_queues!(twilio_is_verified_against_the_public_url_and_a_forgery_leaves_no_lock);

async fn twilio_is_verified_against_the_public_url_and_a_forgery_leaves_no_lock(queue: QueueKind) {
    let gateway = Setup::new(queue).settings(TWILIO).start().await;
    for (id, host) in [("SM1", "sms.example.com:8443"), ("SM2", "sms.example.com")] {
        let real = from_twilio(&format!("https://{host}/hooks/sms"), id);
        let body = str::from_utf8(&real.body).unwrap().replace("pay+10", "pay+99").into();
        assert_eq!(gateway.send_raw("t", &RawRequest { body, ..real.clone() }).await.status, 403);
        assert_eq!(gateway.send_raw("t", &real).await.result(), "accepted");
        let rows = gateway.messages().await;
        assert_eq!(
            [&row(&rows, id)["text"], &row(&rows, id)["from"]],
            ["pay 10  ", "+12025550143"]
        );
    }
    let mut for_another_host = from_twilio("http://other.example.com/in/t", "SM3");
    for_another_host.set_header("host", "other.example.com");
    for_another_host.set_header("x-forwarded-host", "other.example.com");
    assert_eq!(gateway.send_raw("t", &for_another_host).await.status, 403);
}

#[tokio::test]
async fn the_start_shows_twilios_retry_fragment_and_no_secret() {
    let gateway = start(TWILIO).await;
    let url = "https://sms.example.com:8443/hooks/sms#rc=3&rp=ct,rt,5xx";
    assert!(gateway.log().contains(url) && !gateway.log().contains("auth-token"));
    assert!(report(&gateway, "t").await["setup"].as_str().unwrap().contains(url));
}

#[tokio::test]
async fn a_secret_is_rotated_without_refusing_a_message() {
    let source = "provider = 'twilio'\npublic_url = 'https://sms.example.com/in/t'";
    let gateway =
        start(&format!("[sources.t]\n{source}\nsecret = 'new'\nprevious_secret = 'old'")).await;
    for (secret, status) in [("old", 200), ("new", 200), ("other", 403)] {
        let twilio = provider(&format!("{source}\nsecret = '{secret}'"));
        let raw = twilio.compose(&sms(secret, Body::default()), Time::now()).unwrap();
        assert_eq!(gateway.send_raw("t", &raw).await.status, status, "{secret}");
    }
    assert_eq!(gateway.messages().await.len(), 2);
}

#[tokio::test]
async fn a_source_without_credentials_does_not_start() {
    let setup = Setup::new(QueueKind::Embedded).settings("sources.k.provider = 'kannel'");
    let Err(log) = setup.try_start().await else { panic!("it started") };
    assert!(log.contains("sources.k: needs credentials"), "{log}");
}

#[tokio::test]
async fn a_source_can_be_open_or_restricted_to_networks() {
    let gateway = start(
        "sources.open = { provider = 'generic', open = true }
         sources.near = { provider = 'generic', allow_networks = ['127.0.0.0/8'] }
         sources.far = { provider = 'generic', allow_networks = ['192.0.2.0/24'] }",
    )
    .await;
    for (source, status) in [("open", 200), ("near", 200), ("far", 403)] {
        let mut raw = post(message(source, "a"));
        // It counts only from a trusted proxy.
        raw.set_header("x-forwarded-for", "192.0.2.1");
        assert_eq!(gateway.send_raw(source, &raw).await.status, status, "{source}");
    }
    assert_eq!(report(&gateway, "far").await["recent_rejections"][0]["reason"], "network");
}

#[tokio::test]
async fn a_mapped_source_reads_json_and_forms_and_replies_as_it_is_told() {
    let gateway = start(
        "[sources.m]
         provider = 'generic'
         token = 'key-1'
         token_header = 'X-Api-Key'
         [sources.m.mapping]
         id = 'smsId'
         from = 'Sender.Number'
         to = 'query:line'
         text = 'Content'
         timestamp = 'sentAt'
         reply_status = 202
         reply_content_type = 'application/json'
         reply_body = '{\"ok\":true}'",
    )
    .await;
    let form = "smsId=7&Sender.Number=54321&Content=a+b&sentAt=1798804800";
    let json = r#"{"smsId":7,"Sender":{"Number":"54321"},"Content":"a b","sentAt":1798804800000}"#;
    for (body, result) in [(form, "accepted"), (json, "duplicate")] {
        let mut raw = RawRequest { query: "line=55501".into(), ..post(body) };
        assert_eq!(gateway.send_raw("m", &raw).await.status, 401);
        raw.set_header("x-api-key", "key-1");
        let reply = gateway.send_raw("m", &raw).await;
        let answer = (reply.status, reply.header("content-type"), &*reply.body, reply.result());
        assert_eq!(answer, (202, "application/json", r#"{"ok":true}"#, result));
    }
    let in_query = get(&format!("token=key-1&line=55501&{form}"));
    assert_eq!(gateway.send_raw("m", &in_query).await.result(), "duplicate");
    let rows = gateway.messages().await;
    let stored = ["from", "to", "text", "sent_at"].map(|field| row(&rows, "7")[field].clone());
    assert_eq!(stored, ["54321", "55501", "a b", "2027-01-01T12:00:00.000Z"]);
}
