//! The address guard. Every URL here names a receiver that the test itself has started.

use iosor_tests::receiver::{Answer, Receiver};
use iosor_tests::{Gateway, QueueKind, TO, message};
use serde_json::json;

use crate::{WEBHOOK, add_tenant, column, drained, post, setup, start};

#[tokio::test]
async fn by_default_a_tenant_cannot_reach_loopback_by_address_or_by_name() {
    let receiver = Receiver::start().await;
    let gateway = Gateway::start(QueueKind::Embedded).await;
    add_tenant(&gateway, "acme", TO, &receiver.url()).await;
    let names_the_setting = |outcome: &serde_json::Value| {
        outcome["error"].as_str().is_some_and(|error| error.contains("delivery.allow_networks"))
    };
    for host in ["127.0.0.1", "2130706433", "[::ffff:127.0.0.1]", "localhost"] {
        let url = format!("http://{host}:{}/hook", receiver.address.port());
        gateway.ok("PUT", "/v1/tenants/acme", json!({"webhook_url": url})).await;
        let test = post(&gateway, &format!("{WEBHOOK}/test")).await;
        assert!(names_the_setting(&test), "{host}: {test}");
    }
    gateway.send(&message("m-1", "hi")).await;
    let first_attempt = async || gateway.export(&format!("{WEBHOOK}/attempts")).await.pop();
    assert!(names_the_setting(&iosor_tests::eventually("an attempt", first_attempt).await));
    assert!(receiver.received().is_empty());
}

#[tokio::test]
async fn a_redirect_is_a_failure_and_is_not_followed() {
    let elsewhere = Receiver::start().await;
    let location = elsewhere.url();
    let receiver =
        Receiver::answering(move |_| Answer::WithHeader(307, "location", location.clone())).await;
    let gateway = start("retry_after = []", &receiver).await;
    gateway.send(&message("m-1", "hi")).await;
    assert_eq!(drained(&gateway).await["dead_letters"], 1);
    assert_eq!(
        column(&gateway.export(&format!("{WEBHOOK}/attempts")).await, "status"),
        json!([307])
    );
    assert!(elsewhere.received().is_empty());
}

#[tokio::test]
async fn proxies_in_the_environment_are_ignored() {
    let (proxy, receiver) = (Receiver::start().await, Receiver::start().await);
    let mut setup = setup("").env("NO_PROXY", "").env("no_proxy", "");
    for name in ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"] {
        setup = setup.env(name, format!("http://{}", proxy.address));
    }
    let gateway = setup.start().await;
    add_tenant(&gateway, "acme", TO, &receiver.url()).await;
    gateway.send(&message("m-1", "hi")).await;
    drained(&gateway).await;
    assert_eq!((receiver.received().len(), proxy.received().len()), (1, 0));
}
