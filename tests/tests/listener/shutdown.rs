//! A shutdown answers what is in flight, and always ends.

use std::sync::atomic::Ordering;

use iosor::listener::{self, ListenSettings};
use tokio::net::TcpStream;

use crate::fixture::{Port, SHORT, http2_client, patient, post, soon, until};

#[tokio::test]
async fn requests_in_flight_are_answered_and_idle_connections_closed() {
    let port = Port::open(&patient());
    let (mut silent, mut idle) = (port.connect().await, port.connect().await);
    idle.assert_served().await;
    let request = post("/", "late");
    let mut unfinished = Vec::new();
    for at in [10, request.len() - 2] {
        let mut client = port.connect().await;
        client.write(&request[..at]).await;
        unfinished.push((client, &request[at..]));
    }
    let mut held = port.hold().await;
    let http2 = http2_client();
    let held_http2 = tokio::spawn(http2.post(port.url("/hold")).body("held").send());
    until(|| port.echo.held.load(Ordering::SeqCst) == 2).await;

    port.shutdown.cancel();
    silent.closed().await;
    idle.closed().await;
    assert!(TcpStream::connect(port.address).await.is_err());
    port.echo.release.cancel();

    let answer = held.read().await;
    assert_eq!(answer.body, "held");
    assert!(answer.head.contains("connection: close"), "{}", answer.head);
    assert_eq!(held_http2.await.unwrap().unwrap().text().await.unwrap(), "held");
    for (mut client, rest) in unfinished {
        assert_eq!(client.ask(rest).await.body, "late");
    }
    soon(port.served).await.unwrap().unwrap();
}

#[tokio::test]
async fn nothing_holds_a_shutdown_up() {
    let port = Port::open(&ListenSettings { shutdown_timeout: SHORT, ..patient() });
    let mut clients = vec![port.hold().await];
    let stalled_body = "POST / HTTP/1.1\r\ncontent-length: 9\r\n\r\nhalf";
    for bytes in ["", "POST / HT", stalled_body, &post("/endless", "")] {
        let mut client = port.connect().await;
        client.write(bytes).await;
        clients.push(client);
    }
    port.connect().await.assert_served().await;
    port.shutdown.cancel();
    soon(port.served).await.unwrap().unwrap();
    for mut client in clients {
        client.closed().await;
    }
    listener::bind(port.address).expect("the port is free at once");
}
