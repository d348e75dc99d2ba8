//! What is refused leaves no lock, and what is not stored gets no 2xx.

use iosor_tests::{QueueKind, Reply, SOURCE_TOKEN, Setup, TO, message, on_both_queues, wait_until};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{start, twilio_request, twilio_source};

on_both_queues!(
    a_bad_signature_takes_no_lock_and_is_not_quiet,
    a_malformed_or_oversized_body_gets_a_clear_4xx,
    at_the_backlog_cap_new_work_is_refused_and_none_is_trimmed,
);

async fn a_bad_signature_takes_no_lock_and_is_not_quiet(queue: QueueKind) {
    let gateway = start(Setup::new(queue).settings(&twilio_source("twilio"))).await;
    let real = twilio_request("twilio", "SM1", TO, "YES");
    let mut forged = real.clone();
    forged.body = String::from_utf8_lossy(&real.body).replace("YES", "NO").into();
    assert_eq!(gateway.send_raw("twilio", &forged).await.status, 403);
    let source = async || gateway.get("/v1/sources").await["sources"][1].clone();
    let (before, url) = (source().await, "https://sms.example.com/in/twilio");
    let rejection = &before["recent_rejections"][0];
    assert_eq!([&rejection["reason"], &rejection["url"]], ["bad_signature", url]);
    assert!(before["last_accepted_at"].is_null());

    assert_eq!(gateway.send_raw("twilio", &real).await.result(), "accepted");
    assert!(source().await["last_accepted_at"].is_string());
    assert_eq!(gateway.messages().await[0]["text"], "YES");
    assert!(gateway.log().contains("bad_signature") && gateway.log().contains("#rc="));
}

async fn a_malformed_or_oversized_body_gets_a_clear_4xx(queue: QueueKind) {
    let mut gateway = start(Setup::new(queue)).await;
    let cases = [
        ("{\"id\": \"m-1\", \"text\": \"only copy".to_owned(), 400),
        (json!({"id": "m-1", "to": TO}).to_string(), 400),
        ("[".repeat(100_000), 400),
        (message("m-1", &"x".repeat(1 << 20)).to_string(), 413),
    ];
    for (body, status) in &cases {
        let request = gateway.http.post(gateway.url("/in/main")).bearer_auth(SOURCE_TOKEN);
        let reply = Reply::of(request.body(body.clone())).await.unwrap();
        assert_eq!(
            (reply.status, reply.header("content-type")),
            (*status, "application/problem+json")
        );
        assert!(reply.json()["detail"].as_str().unwrap().len() > 10);
    }
    assert_eq!(gateway.send_to("nowhere", &message("m-1", "YES")).await.status, 404);
    assert_eq!(gateway.send(&message("m-1", "YES")).await.result(), "accepted");

    gateway.restart().await;
    let kept = gateway.export("/v1/unparsed/export").await;
    assert_eq!((kept.len(), &kept[0]["body"]), (3, &json!(cases[0].0)));
    assert!(!json!(kept).to_string().contains(SOURCE_TOKEN));
    assert!(!gateway.log().contains("only copy"));
}

async fn at_the_backlog_cap_new_work_is_refused_and_none_is_trimmed(queue: QueueKind) {
    let setup =
        Setup::new(queue).roles("gateway").settings("queue = { max_backlog = 100, spool = false }");
    let mut gateway = start(setup).await;
    for number in 0..150 {
        let reply = gateway.send(&message(&number.to_string(), "YES")).await;
        assert_eq!(reply.status, if number < 100 { 200 } else { 503 });
    }
    assert_eq!(gateway.status().await["shed"], 50);
    assert_eq!(gateway.send(&message("stop", "STOP")).await.result(), "accepted", "the reserve");

    gateway.restart_with(|setup| setup.roles("gateway,worker")).await;
    assert_eq!(gateway.messages().await.len(), 101);
    assert_eq!(gateway.send(&message("149", "YES")).await.result(), "accepted");
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_full_disk_never_yields_a_2xx_for_what_is_not_stored() {
    // The small disk exists only in the gateway's own mount namespace.
    let folder = TempDir::new().unwrap();
    let disk = folder.path().display();
    let script = format!(
        "mount -t tmpfs -o size=24m tmpfs {disk} && head -c 18m /dev/zero > {disk}/ballast && exec \"$@\""
    );
    let setup = Setup::new(QueueKind::Embedded).settings(&format!("data_dir = '{disk}/data'"));
    let gateway = start(setup.wrapped_in(&["unshare", "--mount", "sh", "-c", &script, "sh"])).await;

    let text = "x".repeat(20_000);
    let (mut acknowledged, mut refused) = (Vec::new(), Vec::new());
    while refused.len() < 20 {
        let id = (acknowledged.len() + refused.len()).to_string();
        match gateway.send(&message(&id, &text)).await.status {
            200 => acknowledged.push(id),
            503 => refused.push(id),
            other => panic!("{other}"),
        }
    }
    assert!(!acknowledged.is_empty());
    assert_eq!(gateway.call("GET", "/healthz", Value::Null).await.status, 200);

    std::fs::remove_file(format!("/proc/{}/root{disk}/ballast", gateway.pid())).unwrap();
    wait_until("readiness", async || {
        gateway.call("GET", "/readyz", Value::Null).await.is_success()
    })
    .await;
    let stored: Vec<_> = gateway.messages().await.iter().map(|row| row["id"].clone()).collect();
    assert_eq!(stored, acknowledged);
    for id in refused {
        assert_eq!(gateway.send(&message(&id, "again")).await.result(), "accepted");
    }
}
