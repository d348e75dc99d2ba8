//! Sizes, connection counts and memory.

use std::sync::atomic::Ordering;

use iosor::listener::ListenSettings;
use tokio::io::AsyncWriteExt;

use crate::fixture::{Client, Port, http2_client, patient, post, soon, until};

async fn authenticated(port: &Port) -> Client {
    let mut client = port.connect().await;
    assert_eq!(client.ask(post("/authenticate", "")).await.status, 200);
    client
}

#[tokio::test]
async fn a_body_may_reach_the_limit_but_not_pass_it() {
    let port = Port::open(&patient());
    let full = "x".repeat(patient().max_body_bytes);
    assert!(port.connect().await.ask(post("/", &full)).await.body == full);

    // The client sends all of it before it reads, and must still get the answer.
    let declared = port.connect().await.ask(post("/", &full.repeat(8))).await;
    assert_eq!(declared.status, 413);
    assert!(declared.body.contains("longer than 1048576 bytes"), "{}", declared.body);

    let chunked = |last: &str| {
        let head = "POST / HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n";
        format!("{head}{:x}\r\n{full}\r\n{last}0\r\n\r\n", full.len())
    };
    assert!(port.connect().await.ask(chunked("")).await.body == full);
    assert_eq!(port.connect().await.ask(chunked("1\r\nx\r\n")).await.status, 413);

    let send = |body: String| http2_client().post(port.url("/")).body(body).send();
    assert!(send(full.clone()).await.unwrap().text().await.unwrap() == full);
    assert_eq!(send(full + "x").await.unwrap().status(), 413);
}

#[tokio::test]
async fn a_client_that_asks_first_is_told_whether_to_send() {
    let port = Port::open(&ListenSettings { max_body_bytes: 5, ..patient() });
    let ask = |bytes| {
        format!("POST / HTTP/1.1\r\nexpect: 100-continue\r\ncontent-length: {bytes}\r\n\r\n")
    };
    let mut client = port.connect().await;
    assert_eq!(client.ask(ask(5)).await.status, 100);
    assert_eq!(client.ask("hello").await.body, "hello");
    assert_eq!(client.ask(ask(6)).await.status, 413);
}

#[tokio::test]
async fn an_oversized_header_gets_431() {
    let port = Port::open(&ListenSettings { max_header_bytes: 4096, ..patient() });
    for (bytes, status) in [(3000, 200), (5000, 431), (500_000, 431)] {
        let request = format!("GET / HTTP/1.1\r\nx-long: {}\r\n\r\n", "x".repeat(bytes));
        assert_eq!(port.connect().await.ask(request).await.status, status, "{bytes} bytes");
    }
    let request = http2_client().get(port.url("/")).header("x-long", "x".repeat(5000));
    assert_eq!(request.send().await.unwrap().status(), 431);
}

#[tokio::test]
async fn what_is_not_http_gets_400() {
    let port = Port::open(&patient());
    let bad_chunk = "POST / HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\nzz\r\n";
    for request in ["\x16\x03\x01 hello\r\n\r\n", "PRI * nonsense\r\n\r\n", bad_chunk] {
        assert_eq!(port.connect().await.ask(request).await.status, 400, "{request:?}");
    }
}

#[tokio::test]
async fn a_body_that_is_cut_short_never_reaches_the_handler() {
    let port = Port::open(&patient());
    let mut client = port.connect().await;
    client.write("POST /hold HTTP/1.1\r\ncontent-length: 100\r\n\r\nhalf").await;
    client.0.shutdown().await.unwrap();
    assert_eq!(client.read().await.status, 400);
    assert_eq!(port.echo.held.load(Ordering::SeqCst), 0);
}

#[tokio::test]
async fn hanging_up_does_not_cancel_a_request() {
    let port = Port::open(&patient());
    drop(port.hold().await);
    port.connect().await.assert_served().await;
    port.echo.release.cancel();
    until(|| port.echo.finished.load(Ordering::SeqCst) == 1).await;
}

#[tokio::test]
async fn the_idlest_stranger_gives_way_to_a_new_connection() {
    let port = Port::open(&ListenSettings { max_connections: 4, ..patient() });
    let (mut provider, mut busy) = (authenticated(&port).await, port.hold().await);
    let (mut idlest, mut idle) = (port.connect_from(2).await, port.connect_from(3).await);
    port.connect_from(4).await.assert_served().await;
    idlest.closed().await;
    idle.assert_served().await;
    provider.assert_served().await;
    port.echo.release.cancel();
    assert_eq!(busy.read().await.body, "held");
}

#[tokio::test]
async fn a_peer_over_its_limit_displaces_only_itself() {
    let port = Port::open(&ListenSettings { max_connections_per_peer: 2, ..patient() });
    let mut other = port.connect_from(2).await;
    let (mut first, mut second) = (port.connect().await, port.connect().await);
    port.connect().await.assert_served().await;
    first.closed().await;
    second.assert_served().await;
    other.assert_served().await;
}

#[tokio::test]
async fn a_new_connection_is_refused_only_when_all_are_being_served() {
    let port = Port::open(&ListenSettings { max_connections: 2, ..patient() });
    let mut idle_provider = authenticated(&port).await;
    let held = [port.hold().await, port.hold().await];
    idle_provider.closed().await;
    port.connect().await.closed().await;
    port.echo.release.cancel();
    for mut client in held {
        assert_eq!(client.read().await.body, "held");
    }
    port.connect().await.assert_served().await;
}

#[tokio::test]
async fn unfinished_bodies_cannot_fill_the_memory_even_after_authenticating() {
    let port = Port::open(&ListenSettings { max_buffered_bytes: 8 << 20, ..patient() });
    let mut light = port.connect().await;
    let request = post("/", &"x".repeat(1 << 20));
    let mut heavy = tokio::task::JoinSet::new();
    for _ in 0..12 {
        let mut client = authenticated(&port).await;
        let unfinished = request[..request.len() - 1].to_owned();
        heavy.spawn(async move {
            client.0.write_all(unfinished.as_bytes()).await.ok();
            client.closed().await;
        });
    }
    for _ in 0..8 {
        soon(heavy.join_next()).await.unwrap().unwrap();
    }
    light.assert_served().await;
}
