//! TLS, credentials, and whose broker it is.

use iosor_tests::TO;
use iosor_tests::rabbitmq::PASSWORD;

use crate::*;

#[tokio::test]
async fn amqps_needs_a_trusted_certificate_and_no_password_is_logged() {
    let server = fixture::shared().await;
    let url = server.fresh_url().replace("amqp:", "amqps:");
    let url = url.replace(&server.rabbit.address.to_string(), &server.tls_address.to_string());
    let mut gateway = setup(&url).settings("log.level = 'trace'").start().await;
    gateway.add_tenant("acme", TO).await;
    send_many(&gateway, TO, 0..3).await;
    wait_until("a refused certificate", async || gateway.log().contains("UnknownIssuer")).await;
    assert_eq!(rows(&gateway).await, 0);

    let trust = format!("broker.ca_file = {:?}", server.certificate);
    let wrong = format!("broker.url = '{}'", url.replace(PASSWORD, &format!("{PASSWORD}-not")));
    gateway.restart_with(|setup| setup.settings(&trust).settings(&wrong)).await;
    wait_until("a refused password", async || gateway.log().contains("ACCESS_REFUSED")).await;

    gateway.restart_with(|setup| setup.settings(&format!("broker.url = '{url}'"))).await;
    each_is_settled_once(&gateway, 3).await;
    assert!(!gateway.log().contains(PASSWORD));
}

#[tokio::test]
async fn a_virtual_host_serves_one_ledger() {
    let server = fixture::shared().await;
    let url = server.fresh_url();
    let first = setup(&url).start().await;
    broker_is_up(&first, true).await;
    let reason = "in use with another ledger";
    match setup(&url).try_start().await {
        Err(log) => assert!(log.contains(reason), "{log}"),
        // The broker was too slow for the check at start, so it is refused later.
        Ok(second) => wait_until("the refusal", async || second.log().contains(reason)).await,
    }
}

#[tokio::test]
async fn a_node_leaves_its_broker_only_after_stopping_with_it_empty() {
    let server = fixture::shared().await;
    let (old, new) = (server.fresh_url(), server.fresh_url());
    let to = |url: &str| {
        let text = format!("broker.url = '{url}'");
        move |setup: Setup| setup.settings(&text)
    };
    let mut gateway = setup(&old).start().await;
    gateway.add_tenant("acme", TO).await;
    send_many(&gateway, TO, 0..3).await;
    let log = gateway.try_restart_with(to(&new)).await.unwrap_err();
    assert!(log.contains("may still hold work") && !log.contains(PASSWORD), "{log}");

    gateway.restart_with(to(&old)).await;
    gateway.settled().await;
    assert!(gateway.stop().await.success());
    gateway.restart_with(to(&new)).await;
    send_many(&gateway, TO, 3..6).await;
    each_is_settled_once(&gateway, 6).await;
}
