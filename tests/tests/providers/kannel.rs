//! A real Kannel, fed by its fake SMSC, in front of the real binary.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use http::{StatusCode, Uri};
use iosor_tests::{FROM, Gateway, Process, TO, eventually, loopback_address, wait_until};
use serde_json::Value;
use tempfile::TempDir;

use crate::{report, start};

struct Kannel {
    _boxes: [Process; 2],
    smsc: SocketAddr,
    folder: TempDir,
}

impl Kannel {
    /// `service` has the `sms-service` group's URL lines.
    async fn start(service: &str) -> Self {
        let [admin, smsbox, smsc] = [(); 3].map(|()| loopback_address());
        let host = smsc.ip();
        let settings = format!(
            "group = core\nadmin-interface = {host}\nadmin-port = {}\nadmin-password = test\n\
             smsbox-interface = {host}\nsmsbox-port = {}\nsms-combine-concatenated-mo = false\n\n\
             group = smsc\nsmsc = fake\nour-host = {host}\nport = {}\n\n\
             group = smsbox\nbearerbox-host = {host}\nhttp-request-retry = 360\nhttp-queue-delay = 1\n\n\
             group = sms-service\nkeyword = default\ncatch-all = true\nmax-messages = 0\n{service}\n",
            admin.port(),
            smsbox.port(),
            smsc.port(),
        );
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("kannel.conf"), settings).unwrap();
        let bearerbox =
            run(&folder, "/usr/sbin/bearerbox", &["kannel.conf"], "Start-up done").await;
        let smsbox =
            run(&folder, "/usr/sbin/smsbox", &["kannel.conf"], "Connected to bearerbox").await;
        Self { _boxes: [bearerbox, smsbox], smsc, folder }
    }

    /// `message` is its type and data, as the fake SMSC takes them.
    async fn receive(&self, message: &str) {
        let (host, port) = (self.smsc.ip().to_string(), self.smsc.port().to_string());
        let arguments = ["-H", &host, "-r", &port, "-m", "1", &format!("{FROM} {TO} {message}")];
        run(&self.folder, "/usr/lib/kannel/test/fakesmsc", &arguments, "sent message 1").await;
    }
}

/// Returns once the program has logged `sign`.
async fn run(folder: &TempDir, program: &str, arguments: &[&str], sign: &str) -> Process {
    let log = folder.path().join(format!("{:x}.log", rand::random::<u64>()));
    let process = Process::spawn(Command::new(program).args(arguments).current_dir(folder), &log);
    wait_until(sign, async || process.log().contains(sign)).await;
    process
}

async fn gateway() -> Gateway {
    let gateway = start("sources.kannel = { provider = 'kannel', token = 'TOKEN' }").await;
    gateway.add_tenant("acme", TO).await;
    gateway
}

/// The `get-url` line that iosor tells the operator to enter.
async fn get_url(gateway: &Gateway, address: SocketAddr) -> String {
    let report = report(gateway, "kannel").await;
    let url = report["setup"].as_str().unwrap().split('"').nth(1).unwrap();
    format!("get-url = \"{}\"", url.replace("https://HOST", &format!("http://{address}")))
}

async fn billed_rows(gateway: &Gateway, count: usize) -> Vec<Value> {
    eventually("the messages to be billed", async || {
        let rows = gateway.messages().await;
        (rows.iter().filter(|row| row["state"] == "billed").count() >= count).then_some(rows)
    })
    .await
}

async fn plain_unicode_binary_and_long_messages_arrive(gateway: &Gateway, service: &str) {
    let kannel = Kannel::start(service).await;
    let (first, second) = ("x".repeat(153), "y".repeat(20));
    for message in [
        "text  1+1=2 &  50% off ",
        "ucs2 %05%E9%00%E9%D8%3D%DC%4D",
        "data %00%FF",
        &format!("udh-text %05%00%03%14%02%02 {second}"),
        &format!("udh-text %05%00%03%14%02%01 {first}"),
    ] {
        kannel.receive(message).await;
    }
    let rows = billed_rows(gateway, 4).await;
    assert!(rows.iter().all(|row| row["from"] == FROM && row["sent_at"].is_string()), "{rows:#?}");
    let content = |row: &Value| row["text"].as_str().or(row["data_hex"].as_str()).map(String::from);
    let mut contents: Vec<_> = rows.iter().filter_map(content).collect();
    contents.sort();
    assert_eq!(contents, [" 1+1=2 &  50% off ", "00ff", &(first + &second), "שé👍"]);
    assert_eq!(gateway.debits().await.len(), 4);
}

#[tokio::test]
async fn messages_arrive_by_get() {
    let gateway = gateway().await;
    let service = get_url(&gateway, gateway.webhooks).await;
    plain_unicode_binary_and_long_messages_arrive(&gateway, &service).await;
}

#[tokio::test]
async fn messages_arrive_by_post() {
    let gateway = gateway().await;
    let url = gateway.url("/in/kannel?token=TOKEN&id=%I");
    let service = format!("post-url = \"{url}\"\nsend-sender = true");
    plain_unicode_binary_and_long_messages_arrive(&gateway, &service).await;
}

#[tokio::test]
async fn a_retry_after_a_lost_acknowledgement_is_a_twin() {
    let gateway = gateway().await;
    let (client, has_failed) = (gateway.client(), Arc::new(AtomicBool::new(false)));
    let lose_the_first_answer = async move |uri: Uri| {
        let answer = client.http.get(client.url(&uri.to_string())).send().await.unwrap();
        if has_failed.swap(true, Relaxed) { answer.status() } else { StatusCode::BAD_GATEWAY }
    };
    let proxy = tokio::net::TcpListener::bind(loopback_address()).await.unwrap();
    let service = get_url(&gateway, proxy.local_addr().unwrap()).await;
    tokio::spawn(
        axum::serve(proxy, axum::Router::new().fallback(lose_the_first_answer)).into_future(),
    );

    let kannel = Kannel::start(&service).await;
    kannel.receive("text YES").await;
    wait_until("Kannel's retry", async || gateway.twins().await.len() == 1).await;
    assert_eq!(billed_rows(&gateway, 1).await.len(), 1);
    assert_eq!(gateway.debits().await.len(), 1);
}
