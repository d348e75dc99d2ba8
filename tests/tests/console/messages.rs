//! What support does: find a message, read its story, look at its tenant.

use iosor_tests::receiver::{Answer, Receiver};
use iosor_tests::{Gateway, QueueKind, Setup, TO, message};
use serde_json::json;

use crate::browser::Browser;

const HTML: &str = r#"<img src=x onerror="window.ran=1"><script>window.ran=1</script><b>&amp;</b>"#;

#[tokio::test]
async fn an_sms_that_is_html_stays_text_from_search_to_replay() {
    let settings = "delivery = { allow_networks = ['127.0.0.0/8'], retry_after = ['1s'] }";
    let gateway = Setup::new(QueueKind::Embedded).settings(settings).start().await;
    let receiver = Receiver::answering(|_| Answer::Status(500)).await;
    gateway.add_tenant("acme", TO).await;
    gateway.ok("PUT", "/v1/tenants/acme", json!({"webhook_url": receiver.url()})).await;
    let sms = message("<i>id</i>", HTML);
    let key = gateway.send(&sms).await.key().to_owned();
    assert_eq!(gateway.send(&sms).await.result(), "duplicate");
    gateway.settled().await;

    let browser = Browser::signed_in(&gateway).await;
    let assert_inert = async || {
        browser.sees(HTML).await;
        let live = "[window.ran, document.querySelector('main img, main script, bdi *')]";
        assert_eq!(browser.evaluate(live).await, json!([null, null]));
    };
    browser.press("Messages").await;
    browser.submit("[name=q]", "no-such-id").await;
    browser.sees("No message matches").await;
    browser.submit("[name=q]", "<i>id</i>").await;
    assert_inert().await;
    browser.find("tbody a").await.click().await.unwrap();
    for part in [&key, "<i>id</i>", "Arrived", "Twin stopped", "Debited $0.0001", "status 500"] {
        browser.sees(part).await;
    }
    assert_inert().await;
    browser.sees("it is a dead letter").await;

    browser.press("acme").await;
    browser.sees("Every attempt failed").await;
    browser.assert_fits_a_phone().await;
    browser.press(&key).await;
    receiver.answer(|_| Answer::Status(200));
    browser.press("Replay").await;
    browser.sees("Delivered to acme").await;
    browser.assert_fits_a_phone().await;
    assert_eq!(gateway.debits().await.len(), 1);
}

#[tokio::test]
async fn a_tenant_shows_its_money_numbers_and_held_messages() {
    let gateway = Gateway::start(QueueKind::Embedded).await;
    let browser = Browser::signed_in(&gateway).await;
    browser.press("Messages").await;
    browser.sees("No message has arrived yet").await;
    browser.press("Tenants").await;
    browser.sees("There are no tenants yet").await;
    browser.submit("[name=id]", "nobody").await;
    browser.sees("there is no tenant").await;

    gateway.add_tenant("acme", TO).await;
    let terms = json!({"price_micros": 2_000_000, "monthly_limit_micros": 3_000_000});
    gateway.ok("PUT", "/v1/tenants/acme", terms).await;
    for index in 0..53 {
        gateway.send(&message(&format!("m-{index}"), &format!("text {index}."))).await;
    }
    gateway.settled().await;
    browser.press("Tenants").await;
    browser.sees("$2.00 of $3.00").await;
    browser.press("acme").await;
    for part in ["at its monthly limit", "$998.00", TO, "text 52."] {
        browser.sees(part).await;
    }
    assert!(!browser.text().await.contains("text 1."));
    browser.press("Show more").await;
    browser.sees("text 1.").await;
    assert!(!browser.text().await.contains("text 0."), "the first was paid for");
}
