//! The listener inside the real binary, with its default limits.

use iosor::listener::raise_open_file_limit;
use iosor_tests::{Gateway, QueueKind, SOURCE_TOKEN, Setup, message, wait_until};
use nix::sys::signal::Signal;
use tokio::net::TcpStream;

use crate::fixture::Client;

const HALF_A_HEADER: &str = "POST /in/main HTTP/1.1\r\nhost: te";
const STALLED_BODY: &str = "POST /in/main HTTP/1.1\r\ncontent-length: 900\r\n\r\n{\"id\": ";

async fn connect(gateway: &Gateway, opening: &str) -> Client {
    let mut client = Client::new(TcpStream::connect(gateway.webhooks).await.unwrap());
    client.write(opening).await;
    client
}

fn request(id: &str) -> String {
    let body = message(id, "hello").to_string();
    let head = format!("authorization: Bearer {SOURCE_TOKEN}\r\ncontent-length: {}", body.len());
    format!("POST /in/main HTTP/1.1\r\n{head}\r\n\r\n{body}")
}

fn peak_memory_bytes(pid: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    kibibytes.trim_end_matches("kB").trim().parse::<u64>().unwrap() * 1024
}

async fn refusals(gateway: &Gateway, reason: &str) -> f64 {
    let labels = format!(r#"port="webhooks",reason="{reason}""#);
    gateway.metric(&format!("iosor_listener_refusals_total{{{labels}")).await
}

#[tokio::test]
async fn ten_thousand_slow_connections_keep_no_message_out_and_cost_under_200_mb() {
    assert!(raise_open_file_limit() > 11_000, "this test needs a higher `ulimit -Hn`");
    let never = "[listen]\nsilence_timeout = '1h'\nheader_timeout = '1h'\nbody_timeout = '1h'";
    let gateway = Setup::new(QueueKind::Embedded).settings(never).start().await;
    let mut provider = connect(&gateway, "").await;
    assert_eq!(provider.ask(request("before")).await.status / 100, 2);

    let mut slow = Vec::new();
    for opening in ["", HALF_A_HEADER, STALLED_BODY, STALLED_BODY].iter().cycle().take(10_000) {
        slow.push(connect(&gateway, opening).await.0.into_inner());
    }
    assert_eq!(gateway.send(&message("new", "hello")).await.result(), "accepted");
    assert_eq!(provider.ask(request("after")).await.status / 100, 2);
    assert_eq!(gateway.messages().await.len(), 3);
    let peak = peak_memory_bytes(gateway.pid());
    assert!(peak < 200_000_000, "{peak} bytes");
}

#[tokio::test]
async fn each_slow_client_is_closed_and_counted() {
    let brief = "[listen]\nsilence_timeout = '2s'\nheader_timeout = '2s'\nbody_timeout = '2s'";
    let gateway = Setup::new(QueueKind::Embedded).settings(brief).start().await;
    let mut slow = Vec::new();
    for opening in ["", HALF_A_HEADER, STALLED_BODY] {
        slow.push(connect(&gateway, opening).await);
    }
    assert_eq!(gateway.send(&message("a", "hello")).await.result(), "accepted");
    for (mut client, reason) in slow.into_iter().zip(["silence", "header", "body"]) {
        client.closed().await;
        let reason = format!("{reason}_timeout");
        wait_until(&reason, async || refusals(&gateway, &reason).await == 1.0).await;
    }
}

#[tokio::test]
async fn sigterm_stores_what_is_in_flight_despite_slow_clients() {
    let mut gateway = Gateway::start(QueueKind::Embedded).await;
    let request = request("in-flight");
    let (start, rest) = request.split_at(request.len() - 5);
    let mut clients = Vec::new();
    for opening in [start, HALF_A_HEADER, STALLED_BODY, ""] {
        clients.push(connect(&gateway, opening).await);
    }
    gateway.process.signal(Signal::SIGTERM);
    clients[3].closed().await;
    assert_eq!(clients[0].ask(rest).await.status / 100, 2);
    assert!(gateway.process.exited().await.success());
    gateway.restart().await;
    assert_eq!(gateway.messages().await[0]["id"], "in-flight");
}

#[tokio::test]
async fn a_low_open_file_limit_keeps_no_message_out() {
    let setup = Setup::new(QueueKind::Embedded).wrapped_in(&["prlimit", "--nofile=256:256"]);
    let gateway = setup.start().await;
    let mut silent = Vec::new();
    for _ in 0..600 {
        silent.push(connect(&gateway, "").await);
    }
    assert_eq!(gateway.send(&message("a", "hello")).await.result(), "accepted");
    assert_eq!(gateway.messages().await.len(), 1);
    assert!(refusals(&gateway, "max_connections").await > 0.0);
}
