//! What an operator sees and runs.

use std::process::Command;

use iosor_tests::{
    ADMIN_TOKEN, Gateway, Process, QueueKind, Reply, SOURCE_TOKEN, Setup, binary, loopback_address,
    message, on_both_queues, wait_until,
};
use serde_json::Value;
use tempfile::TempDir;

use crate::{start, twilio_source};

on_both_queues!(the_drill_proves_one_event_and_charges_no_real_tenant);

async fn the_drill_proves_one_event_and_charges_no_real_tenant(queue: QueueKind) {
    let mut gateway = start(Setup::new(queue).settings(&twilio_source("twilio"))).await;
    for source in ["main", "twilio"] {
        let drill = gateway.run(&["drill", "--source", source]).await;
        assert!(drill.status.success(), "{drill:?}");
        let twin = gateway.twins().await.pop().unwrap();
        assert!(String::from_utf8_lossy(&drill.stdout).contains(twin["key"].as_str().unwrap()));
    }
    assert!(gateway.debits().await.iter().all(|debit| debit["tenant"] == "iosor-drill"));
    gateway.stop().await;
    assert_eq!(gateway.run(&["drill"]).await.status.code(), Some(6));
}

#[tokio::test]
async fn only_health_and_metrics_are_open() {
    let gateway = Gateway::start(QueueKind::Embedded).await;
    let get = async |address, path: &str, token: &str| {
        let request = gateway.http.get(format!("http://{address}{path}")).bearer_auth(token);
        Reply::of(request).await.unwrap()
    };
    for path in ["/healthz", "/readyz", "/metrics"] {
        assert_eq!(get(gateway.admin, path, "none").await.status, 200, "{path}");
    }
    for path in ["/v1/status", "/v1/messages/export", "/v1/limits", "/v1/nothing"] {
        let reply = get(gateway.admin, path, SOURCE_TOKEN).await;
        assert_eq!((reply.status, reply.header("content-type")), (401, "application/problem+json"));
    }
    for (path, status) in [("/readyz", 200), ("/metrics", 404), ("/v1/status", 404)] {
        assert_eq!(get(gateway.webhooks, path, ADMIN_TOKEN).await.status, status, "{path}");
    }
}

#[tokio::test]
async fn logs_are_structured_and_hold_no_text_or_secret() {
    let mut gateway = start(Setup::new(QueueKind::Redis).settings("log.level = 'debug'")).await;
    for _ in 0..2 {
        gateway.send(&message("a", "my private words")).await;
    }
    gateway.settled().await;
    assert_eq!(gateway.status().await["xdp"]["mode"], "off");
    gateway.stop().await;
    let log = gateway.log();
    assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{log}");
    assert_eq!(log.matches("XDP guard is off").count(), 1);
    for private in ["private words", SOURCE_TOKEN, ADMIN_TOKEN] {
        assert!(!log.contains(private), "{private}");
    }
}

#[tokio::test]
async fn one_process_owns_a_data_folder() {
    let gateway = Gateway::start(QueueKind::Embedded).await;
    let shared = format!("data_dir = '{}/data'", gateway.folder().display());
    let refusal =
        Setup::new(QueueKind::Embedded).settings(&shared).try_start().await.err().unwrap();
    assert!(refusal.contains("another iosor is using"), "{refusal}");
}

#[tokio::test]
async fn without_a_token_in_the_settings_one_is_generated_and_kept() {
    let folder = TempDir::new().unwrap();
    let (webhooks, admin) = (loopback_address(), loopback_address());
    let settings = format!("listen = {{ webhooks = '{webhooks}', admin = '{admin}' }}");
    std::fs::write(folder.path().join("iosor.toml"), settings).unwrap();
    let mut tokens = Vec::new();
    for _ in 0..2 {
        let mut serve = Command::new(binary());
        let _process =
            Process::spawn(serve.arg("serve").current_dir(&folder), &folder.path().join("log"));
        let token =
            || std::fs::read_to_string(folder.path().join("data/admin-token")).unwrap_or_default();
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        wait_until("the token to work", async || {
            let request = http.get(format!("http://{admin}/v1/status")).bearer_auth(token().trim());
            Reply::of(request).await.is_ok_and(|reply| reply.is_success())
        })
        .await;
        tokens.push(token());
    }
    assert!(tokens[0] == tokens[1] && tokens[0].len() > 32);
}
