//! `X-Forwarded-For` and the PROXY protocol count only from trusted proxies.

use std::net::SocketAddr;

use iosor::listener::ListenSettings;
use ppp::v2::{Addresses, Builder, Command, Protocol, Type, Version};

use crate::fixture::{Port, SHORT, patient};

/// The last byte of the proxy's loopback address.
pub const PROXY: u8 = 9;
pub const WHO: &str = "GET /who HTTP/1.1\r\nx-forwarded-for: 192.0.2.66, 192.0.2.1\r\n\r\n";

pub fn behind_proxy(proxy_protocol: bool) -> ListenSettings {
    let trusted_proxies = vec![format!("127.0.0.{PROXY}/32").parse().unwrap()];
    ListenSettings { trusted_proxies, proxy_protocol, ..patient() }
}

pub fn proxy_header(command: Command, client: &str) -> Vec<u8> {
    let client: SocketAddr = client.parse().unwrap();
    let addresses = Addresses::from((client, client));
    let header = Builder::with_addresses(Version::Two | command, Protocol::Stream, addresses);
    header.write_tlv(Type::NoOp, &[0; 300]).unwrap().build().unwrap()
}

#[tokio::test]
async fn forwarded_for_counts_only_from_a_trusted_proxy() {
    let port = Port::open(&behind_proxy(false));
    assert_eq!(port.connect().await.ask(WHO).await.body, "127.0.0.1 127.0.0.1");
    let mut proxy = port.connect_from(PROXY).await;
    assert_eq!(proxy.ask(WHO).await.body, "127.0.0.9 192.0.2.1");
    assert_eq!(proxy.ask("GET /who HTTP/1.1\r\n\r\n").await.body, "127.0.0.9 127.0.0.9");
}

#[tokio::test]
async fn the_proxy_header_names_the_client_whose_own_forwarded_for_is_ignored() {
    let port = Port::open(&behind_proxy(true));
    for (command, client, expected) in [
        (Command::Proxy, "198.51.100.7:4711", "127.0.0.9 198.51.100.7"),
        (Command::Proxy, "[2001:db8::7]:4711", "127.0.0.9 2001:db8::7"),
        (Command::Local, "198.51.100.7:4711", "127.0.0.9 192.0.2.1"),
    ] {
        let request = [proxy_header(command, client), WHO.into()].concat();
        assert_eq!(port.connect_from(PROXY).await.ask(request).await.body, expected);
    }
}

#[tokio::test]
async fn only_trusted_proxies_may_and_must_send_the_proxy_header() {
    let port = Port::open(&behind_proxy(true));
    let forged = [proxy_header(Command::Proxy, "198.51.100.7:4711"), WHO.into()].concat();
    assert_eq!(port.connect().await.ask(&forged).await.status, 400);
    assert_eq!(port.connect().await.ask(WHO).await.body, "127.0.0.1 127.0.0.1");

    let mut bare = port.connect_from(PROXY).await;
    bare.write(WHO).await;
    bare.closed().await;

    let unasked = Port::open(&behind_proxy(false));
    assert_eq!(unasked.connect_from(PROXY).await.ask(&forged).await.status, 400);
}

#[tokio::test]
async fn a_proxy_has_no_per_peer_limit_and_may_connect_ahead_of_need() {
    let strict = ListenSettings {
        max_connections_per_peer: 1,
        silence_timeout: SHORT,
        ..behind_proxy(false)
    };
    let port = Port::open(&strict);
    let pool = [port.connect_from(PROXY).await, port.connect_from(PROXY).await];
    port.connect().await.closed().await;
    for mut proxy in pool {
        proxy.assert_served().await;
    }
}
