//! Slow clients are closed, and nobody else is.

use std::time::Instant;

use iosor::listener::ListenSettings;
use tokio::time::sleep;

use crate::fixture::{Port, SHORT, http2_client, patient, post};

const HTTP2_OPENING: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";

#[tokio::test]
async fn a_silent_connection_is_closed() {
    let port = Port::open(&ListenSettings { silence_timeout: SHORT, ..patient() });
    let start = Instant::now();
    let (mut silent, mut silent_http2) = (port.connect().await, port.connect().await);
    silent_http2.write(HTTP2_OPENING).await;
    port.connect().await.assert_served().await;
    silent.closed().await;
    silent_http2.closed().await;
    assert!(start.elapsed() >= SHORT);
}

#[tokio::test]
async fn trickling_does_not_extend_the_header_deadline() {
    let port = Port::open(&ListenSettings { header_timeout: SHORT, ..patient() });
    let (mut first, mut later) = (port.connect().await, port.connect().await);
    later.assert_served().await;
    for client in [&mut first, &mut later] {
        let start = Instant::now();
        client.write("POST / HTTP/1.1\r\nx-slow: ").await;
        client.trickle_until_closed().await;
        assert!(start.elapsed() >= SHORT);
    }
}

#[tokio::test]
async fn a_stalled_body_gets_408() {
    let port = Port::open(&ListenSettings { body_timeout: SHORT, ..patient() });
    let mut stalled = port.connect().await;
    let answer = stalled.ask("POST / HTTP/1.1\r\ncontent-length: 100\r\n\r\nhalf").await;
    assert_eq!(answer.status, 408);
    assert!(answer.head.contains("application/problem+json"), "{}", answer.head);
    assert!(answer.body.contains("did not arrive within 700ms"), "{}", answer.body);
    stalled.closed().await;
}

#[tokio::test]
async fn an_idle_connection_lasts_until_the_keep_alive_deadline_and_no_other() {
    let impatient = ListenSettings { header_timeout: SHORT, send_timeout: SHORT, ..patient() };
    let mut kept = Port::open(&impatient).connect().await;
    kept.assert_served().await;
    let port = Port::open(&ListenSettings { keep_alive_timeout: 2 * SHORT, ..patient() });
    let mut expired = port.connect().await;
    expired.assert_served().await;
    expired.closed().await;
    kept.assert_served().await;
}

#[tokio::test]
async fn a_client_that_takes_no_answer_is_closed() {
    let port = Port::open(&ListenSettings { send_timeout: SHORT, ..patient() });
    let mut client = port.connect().await;
    assert_eq!(client.ask(post("/endless", "")).await.status, 200);
    client.trickle_until_closed().await;
}

#[tokio::test]
async fn a_slow_handler_or_export_is_not_held_against_the_client() {
    let settings = ListenSettings { send_timeout: SHORT, keep_alive_timeout: SHORT, ..patient() };
    let port = Port::open(&settings);
    let mut held = port.hold().await;
    let fetch = async |client: reqwest::Client| {
        client.get(port.url("/slow-stream")).send().await.unwrap().text().await.unwrap()
    };
    let http1 = reqwest::Client::builder().no_proxy().build().unwrap();
    assert_eq!(<[_; 2]>::from(tokio::join!(fetch(http1), fetch(http2_client()))), ["at last"; 2]);
    port.echo.release.cancel();
    assert_eq!(held.read().await.body, "held");
}

/// Between requests a pause frees the connection's buffers, wherever in the bytes it falls.
#[tokio::test]
async fn pauses_lose_no_byte() {
    let port = Port::open(&patient());
    let requests = post("/", "one") + &post("/", "two") + &post("/", "three");
    let split_at = async |at: usize| {
        let mut client = port.connect().await;
        client.write(&requests[..at]).await;
        sleep(SHORT).await;
        client.write(&requests[at..]).await;
        for expected in ["one", "two", "three"] {
            assert_eq!(client.read().await.body, expected, "paused at byte {at}");
        }
    };
    futures_util::future::join_all((0..requests.len()).map(split_at)).await;
}
