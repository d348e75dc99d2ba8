//! What an operator on call does: sign in, read the overview, change a limit.

use iosor_tests::{ADMIN_TOKEN, Gateway, QueueKind, Reply, Setup, message, wait_until};
use serde_json::json;

use crate::browser::Browser;

#[tokio::test]
async fn the_page_is_open_under_a_strict_policy_and_its_data_is_not() {
    let gateway = Gateway::start(QueueKind::Embedded).await;
    let get = async |path: &str| {
        Reply::of(gateway.http.get(format!("http://{}{path}", gateway.admin))).await.unwrap()
    };
    let page = get("/").await;
    let policy = page.header("content-security-policy");
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
    for path in ["/v1/activity", "/v1/messages"] {
        assert_eq!(get(path).await.status, 401);
    }
}

#[tokio::test]
async fn the_overview_says_what_is_turned_away_and_when_it_is_out_of_date() {
    let limits = "limits = { messages_per_second = 1, burst = 1 }";
    let mut gateway = Setup::new(QueueKind::Embedded).settings(limits).start().await;
    let browser = Browser::start(&gateway).await;
    browser.submit("[name=token]", "wrong").await;
    browser.sees("This token is not accepted").await;
    browser.submit("[name=token]", ADMIN_TOKEN).await;
    browser.sees("All is well").await;
    browser.sees("Nothing was turned away").await;
    browser.find(".chart canvas").await;

    let burst = json!(Vec::from_iter((0..9).map(|id| message(&id.to_string(), "hello"))));
    assert_eq!(gateway.send(&burst).await.status, 503);
    let unsigned = gateway.http.post(gateway.url("/in/main")).json(&burst);
    assert_eq!(Reply::of(unsigned).await.unwrap().status, 401);
    browser.sees("A limit or backlog cap was reached").await;
    browser.sees(", at source main").await;
    browser.assert_fits_a_phone().await;

    gateway.kill();
    browser.sees("iosor does not answer. What you see is from before.").await;
    assert!(!browser.text().await.contains("All is well"));
    gateway.restart().await;
    browser.sees("Nothing was turned away").await;
    browser.press("Sign out").await;
    browser.sees("Admin token").await;
    assert_eq!(browser.evaluate("sessionStorage.length").await, 0);
}

#[tokio::test]
async fn a_limit_changes_only_when_applied_and_a_bad_one_is_explained() {
    let gateway = Gateway::start(QueueKind::Embedded).await;
    let browser = Browser::signed_in(&gateway).await;
    let saved = async || gateway.get("/v1/limits/saved").await;
    browser.press("Limits").await;
    browser.fill("#shed_bulk_at", "0.9").await;
    browser.sees("0.5 → 0.9").await;
    browser.press("Apply").await;
    browser.sees("must not be above shed_normal_at").await;
    assert_eq!(saved().await, json!({}));
    browser.press("Discard").await;

    browser.fill("#messages_per_second", "1").await;
    browser.find("#observe_only").await.send_keys(" ").await.unwrap();
    browser.fill("[name=range]", "192.0.2.7").await;
    browser.press("Deny").await;
    browser.sees("denied, once applied").await;
    browser.press("Apply").await;
    browser.sees("3 changes in force").await;
    let denied = ["192.0.2.7/32"];
    let all = json!({"messages_per_second": 1, "observe_only": true, "xdp_denied_ranges": denied});
    assert_eq!(saved().await, all);
    browser.assert_fits_a_phone().await;

    browser.sees("Would shed 0 critical, 0 normal, 0 bulk").await;
    let burst = json!(Vec::from_iter((0..50).map(|id| message(&id.to_string(), "hello"))));
    assert_eq!(gateway.send(&burst).await.status, 200);
    let shows_some = async || !browser.text().await.contains("0 critical, 0 normal, 0 bulk");
    wait_until("what would be shed", shows_some).await;
    browser.press("Reset").await;
    browser.sees("observe_only follows the settings file again").await;
    assert_eq!(gateway.get("/v1/limits").await["observe_only"], false);
}
