//! What a tenant receives, and where.

use std::sync::Arc;

use iosor_tests::receiver::{Answer, Received, Receiver};
use iosor_tests::{FROM, TO, message};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::{SECRET, WEBHOOK, add_tenant, column, drained, endpoint_shows, post, setup, start};

const TENANT: &str = "/v1/tenants/acme";

#[tokio::test]
async fn a_message_and_its_twin_make_one_webhook_that_the_reference_library_verifies() {
    let receiver = Receiver::start().await;
    let gateway = start("", &receiver).await;
    gateway.ok("PUT", TENANT, json!({"keywords": ["YES"]})).await;
    let text = " yes, שלום \0 🎉\r\n";
    let reply = gateway.send(&message("m-1", text)).await;
    assert_eq!(gateway.send(&message("m-1", text)).await.result(), "duplicate");
    drained(&gateway).await;

    let [webhook] = &receiver.received()[..] else { panic!("{:?}", receiver.received()) };
    assert!(webhook.verifies_with(SECRET));
    assert_eq!((webhook.key(), webhook.header("content-type")), (reply.key(), "application/json"));
    let body = webhook.json();
    assert_eq!(body["type"], "message.received");
    assert_eq!(body["timestamp"], gateway.messages().await[0]["received_at"]);
    let expected = json!({
        "key": reply.key(), "id": "m-1", "from": FROM, "to": TO, "text": text, "keyword": "YES",
        "source": "main", "class": "normal", "opt_out": false, "media": [],
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&body["data"][field], value, "{field}");
    }
    let attempts = gateway.export(&format!("{WEBHOOK}/attempts?key={}", reply.key())).await;
    assert_eq!(column(&attempts, "status"), json!([200]));
    assert!(attempts[0]["duration_ms"].is_u64());
    assert_eq!(gateway.metric("iosor_delivery_attempts_total").await, 1.0);
}

#[tokio::test]
async fn both_secrets_verify_during_a_rotation_and_a_leaked_one_ends_at_once() {
    let receiver = Receiver::start().await;
    let gateway = start("", &receiver).await;
    let mut secrets = vec![SECRET.to_owned()];
    let rotations =
        [(json!({}), vec![true, true]), (json!({"overlap_seconds": 0}), vec![false, false, true])];
    for (round, (rotation, expected)) in rotations.into_iter().enumerate() {
        let answer = gateway.ok("POST", &format!("{WEBHOOK}/rotate-secret"), rotation).await;
        secrets.push(answer["webhook_secret"].as_str().unwrap().into());
        gateway.send(&message(&round.to_string(), "hi")).await;
        let webhook = &receiver.requests(round + 1).await[round];
        let verifying: Vec<_> =
            secrets.iter().map(|secret| webhook.verifies_with(secret)).collect();
        assert_eq!(verifying, expected);
    }
    let shown = [
        gateway.get(TENANT).await.to_string(),
        gateway.get(WEBHOOK).await.to_string(),
        gateway.log(),
    ];
    assert!(shown.iter().all(|text| !text.contains("whsec_")));
}

#[tokio::test]
async fn a_tenant_without_a_secret_is_given_one_and_can_test_its_endpoint() {
    let receiver = Receiver::start().await;
    let gateway = setup("").start().await;
    let tenant = gateway.ok("PUT", TENANT, json!({"webhook_url": receiver.url()})).await;
    let test = post(&gateway, &format!("{WEBHOOK}/test")).await;
    assert_eq!((&test["ok"], &test["status"]), (&json!(true), &json!(200)));
    let webhook = &receiver.received()[0];
    assert!(webhook.verifies_with(tenant["webhook_secret"].as_str().unwrap()));
    assert_eq!(webhook.json()["type"], "endpoint.test");

    receiver.answer(|_| Answer::Status(401));
    let test = post(&gateway, &format!("{WEBHOOK}/test")).await;
    assert_eq!((&test["ok"], &test["status"]), (&json!(false), &json!(401)));
}

fn texts(received: &[Received]) -> Vec<Value> {
    let mut texts: Vec<_> =
        received.iter().map(|hook| hook.json()["data"]["text"].take()).collect();
    texts.sort_by_key(Value::to_string);
    texts
}

#[tokio::test]
async fn a_keyword_has_its_own_endpoint_until_that_is_removed() {
    let (main, joins) = (Receiver::start().await, Receiver::start().await);
    let gateway = start("", &main).await;
    let (path, own) = (format!("{WEBHOOK}/keywords/join"), json!({"url": joins.url()}));
    assert_eq!(gateway.call("PUT", &path, own.clone()).await.status, 409);
    gateway.ok("PUT", TENANT, json!({"keywords": ["Join", "YES"]})).await;
    gateway.ok("PUT", &path, own.clone()).await;
    gateway.ok("PUT", &format!("{WEBHOOK}/keywords/STOP"), own).await;
    for text in ["JOIN now", "stop", "yes", "other"] {
        gateway.send(&message(text, text)).await;
    }
    assert_eq!(texts(&joins.requests(2).await), ["JOIN now", "stop"]);
    assert_eq!(texts(&main.requests(2).await), ["other", "yes"]);
    assert!(joins.received()[0].verifies_with(SECRET));

    joins.answer(|_| Answer::Status(410));
    gateway.send(&message("waits", "join waits")).await;
    let shown = format!("{WEBHOOK}?endpoint=keyword:join");
    endpoint_shows(&gateway, &shown, json!({"state": "disabled", "pending": 1})).await;
    gateway.ok("DELETE", &path, Value::Null).await;
    gateway.send(&message("later", "join later")).await;
    assert_eq!(texts(&main.requests(4).await), ["join later", "join waits", "other", "yes"]);
}

#[tokio::test]
async fn a_tenant_hears_of_its_wallet_and_gets_held_messages_after_a_credit() {
    let receiver = Receiver::start().await;
    let gateway = start("", &receiver).await;
    // USD 1,000 pays for two of these, which reaches 80% of the monthly limit.
    let terms = json!({"price_micros": 500_000_000, "monthly_limit_micros": 1_250_000_000});
    gateway.ok("PUT", TENANT, terms).await;
    for id in ["1", "2", "3"] {
        gateway.send(&message(id, id)).await;
    }
    let types = async || {
        drained(&gateway).await;
        let mut types: Vec<_> =
            receiver.received().iter().map(|hook| hook.json()["type"].take()).collect();
        types.sort_by_key(Value::to_string);
        types
    };
    let received = "message.received";
    assert_eq!(types().await, ["balance.low", "hold.started", "limit.near", received, received]);

    gateway.ok("PUT", TENANT, json!({"monthly_limit_micros": 9_000_000_000_i64})).await;
    let credit = json!({"amount_micros": 5_000_000_000_i64, "reference": "more"});
    gateway.ok("POST", &format!("{TENANT}/credits"), credit).await;
    receiver.accepted_keys(7).await;
    assert_eq!(
        types().await[1..],
        ["hold.ended", "hold.started", "limit.near", received, received, received]
    );
    assert!(receiver.received().iter().all(|webhook| webhook.verifies_with(SECRET)));
}

#[tokio::test]
async fn an_erased_message_is_not_delivered() {
    let receiver = Receiver::start().await;
    let gateway = start("", &receiver).await;
    post(&gateway, &format!("{WEBHOOK}/pause")).await;
    gateway.send(&message("m-1", "private")).await;
    gateway.settled().await;
    gateway.ok("DELETE", &format!("/v1/senders/{FROM}"), Value::Null).await;
    post(&gateway, &format!("{WEBHOOK}/resume")).await;
    drained(&gateway).await;
    let dead = gateway.export(&format!("{WEBHOOK}/dead-letters")).await;
    assert_eq!((column(&dead, "reason"), receiver.received().len()), (json!(["erased"]), 0));
}

#[tokio::test]
async fn mistaken_calls_are_refused_clearly() {
    let receiver = Receiver::start().await;
    let gateway = start("", &receiver).await;
    let no_key = "0".repeat(32);
    for (method, path, body, status) in [
        ("GET", "/v1/tenants/nobody/webhook".into(), Value::Null, 404),
        ("POST", "/v1/sources/main/forwarding/pause".into(), Value::Null, 404),
        ("POST", format!("{WEBHOOK}/pause?endpoint=other"), Value::Null, 404),
        ("POST", format!("{WEBHOOK}/pause?endpiont=main"), Value::Null, 400),
        ("POST", format!("{WEBHOOK}/dead-letters/{no_key}/replay"), Value::Null, 404),
        ("POST", format!("{WEBHOOK}/dead-letters/nonsense/replay"), Value::Null, 400),
        ("POST", format!("{WEBHOOK}/dead-letters/replay"), json!({"since": "noon"}), 400),
        ("POST", format!("{WEBHOOK}/rotate-secret"), json!({"webhook_secret": "short"}), 400),
        ("PUT", TENANT.into(), json!({"webhook_url": "not a URL"}), 400),
    ] {
        let reply = gateway.call(method, &path, body).await;
        let shown = (reply.status, reply.header("content-type"));
        assert_eq!(shown, (status, "application/problem+json"), "{path}: {reply:?}");
    }
    endpoint_shows(&gateway, WEBHOOK, json!({"state": "active", "url": receiver.url()})).await;
    let without_token = gateway.http.get(format!("http://{}{WEBHOOK}", gateway.admin)).send();
    assert_eq!(without_token.await.unwrap().status(), 401);
}

/// Puts TLS in front of `receiver`. Returns its URL and its certificate.
async fn behind_tls(receiver: &Receiver) -> (String, String) {
    let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let key = PrivateKeyDer::try_from(identity.signing_key.serialize_der()).unwrap();
    #[expect(deprecated, reason = "it picks ring, the provider that the workspace builds")]
    let config = ServerConfig::builder().with_no_client_auth();
    let config = config.with_single_cert(vec![identity.cert.der().clone()], key).unwrap();
    let (acceptor, behind) = (TlsAcceptor::from(Arc::new(config)), receiver.address);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://localhost:{}/hook", listener.local_addr().unwrap().port());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let handshake = acceptor.accept(socket);
            tokio::spawn(async move {
                let (mut outer, mut inner) = (handshake.await?, TcpStream::connect(behind).await?);
                tokio::io::copy_bidirectional(&mut outer, &mut inner).await
            });
        }
    });
    (url, identity.cert.pem())
}

#[tokio::test]
async fn https_needs_a_trusted_certificate() {
    let receiver = Receiver::start().await;
    let ((trusted, certificate), (untrusted, _)) =
        (behind_tls(&receiver).await, behind_tls(&receiver).await);
    let roots = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&roots, certificate).unwrap();
    let gateway = setup("").env("SSL_CERT_FILE", roots.path()).start().await;
    add_tenant(&gateway, "acme", TO, &untrusted).await;
    let test = post(&gateway, &format!("{WEBHOOK}/test")).await;
    assert!(test["error"].as_str().unwrap().contains("certificate"), "{test}");
    assert!(receiver.received().is_empty());

    gateway.ok("PUT", TENANT, json!({"webhook_url": trusted})).await;
    gateway.send(&message("m-1", "hi")).await;
    assert!(receiver.requests(1).await[0].verifies_with(SECRET));
}
