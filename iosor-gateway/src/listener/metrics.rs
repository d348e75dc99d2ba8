//! What the listener counts.

use std::sync::LazyLock;

use prometheus::{IntCounterVec, IntGaugeVec, register_int_counter_vec, register_int_gauge_vec};

pub static CONNECTIONS: LazyLock<IntGaugeVec> = LazyLock::new(|| {
    register_int_gauge_vec!("iosor_listener_connections", "Open connections", &["port"])
        .expect("a valid, unique metric")
});

pub static BUFFERED_BYTES: LazyLock<IntGaugeVec> = LazyLock::new(|| {
    let help = "Estimated memory that counts towards max_buffered_bytes";
    register_int_gauge_vec!("iosor_listener_buffered_bytes", help, &["port"])
        .expect("a valid, unique metric")
});

pub static REFUSALS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let help = "Connections closed and requests refused before they reached a handler";
    register_int_counter_vec!("iosor_listener_refusals_total", help, &["port", "reason"])
        .expect("a valid, unique metric")
});

pub static TLS_RELOADS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let help = "Changes of the certificate or key file";
    register_int_counter_vec!("iosor_listener_tls_reloads_total", help, &["result"])
        .expect("a valid, unique metric")
});

#[derive(Clone, Copy)]
pub enum Reason {
    HandshakeTimeout,
    SilenceTimeout,
    HeaderTimeout,
    BodyTimeout,
    SendTimeout,
    HeaderTooLarge,
    BodyTooLarge,
    Malformed,
    BadHandshake,
    BadProxyHeader,
    MaxConnections,
    MaxConnectionsPerPeer,
    MaxBufferedBytes,
    AllBusy,
}

impl Reason {
    pub fn label(self) -> &'static str {
        match self {
            Self::HandshakeTimeout => "handshake_timeout",
            Self::SilenceTimeout => "silence_timeout",
            Self::HeaderTimeout => "header_timeout",
            Self::BodyTimeout => "body_timeout",
            Self::SendTimeout => "send_timeout",
            Self::HeaderTooLarge => "max_header_bytes",
            Self::BodyTooLarge => "max_body_bytes",
            Self::Malformed => "malformed",
            Self::BadHandshake => "bad_handshake",
            Self::BadProxyHeader => "bad_proxy_header",
            Self::MaxConnections => "max_connections",
            Self::MaxConnectionsPerPeer => "max_connections_per_peer",
            Self::MaxBufferedBytes => "max_buffered_bytes",
            Self::AllBusy => "all_busy",
        }
    }
}
