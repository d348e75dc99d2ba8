//! The `[listen]` settings.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct ListenSettings {
    pub webhooks: SocketAddr,
    pub admin: SocketAddr,
    /// For the webhook port. Absent: plain HTTP.
    pub tls: Option<TlsSettings>,
    /// Load balancers, whose word on the client's address counts.
    pub trusted_proxies: Vec<IpNet>,
    /// Trusted proxies begin each connection with a PROXY protocol v2 header.
    pub proxy_protocol: bool,
    pub max_body_bytes: usize,
    pub max_header_bytes: usize,
    pub max_connections: usize,
    pub max_connections_per_peer: usize,
    /// Memory for connections that never authenticated and for bodies still arriving.
    pub max_buffered_bytes: usize,
    #[serde(with = "humantime_serde")]
    pub handshake_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub silence_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub header_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub body_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub send_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub keep_alive_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub shutdown_timeout: Duration,
}

/// Paths of PEM files.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct TlsSettings {
    /// The server's certificate, then its intermediates.
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Default for ListenSettings {
    fn default() -> Self {
        Self {
            webhooks: (Ipv4Addr::UNSPECIFIED, 8080).into(),
            admin: (Ipv4Addr::LOCALHOST, 8081).into(),
            tls: None,
            trusted_proxies: Vec::new(),
            proxy_protocol: false,
            max_body_bytes: 1 << 20,
            // Some providers put a whole long message, percent-encoded, in the URL.
            max_header_bytes: 64 << 10,
            max_connections: 24_000,
            max_connections_per_peer: 12_000,
            max_buffered_bytes: 112 << 20,
            handshake_timeout: Duration::from_secs(10),
            silence_timeout: Duration::from_secs(10),
            header_timeout: Duration::from_secs(10),
            body_timeout: Duration::from_secs(15),
            send_timeout: Duration::from_secs(60),
            // Balancers commonly keep an idle connection for 60 s, and must be the first to close.
            keep_alive_timeout: Duration::from_secs(75),
            // Container runtimes commonly kill 10 s after SIGTERM.
            shutdown_timeout: Duration::from_secs(5),
        }
    }
}

impl ListenSettings {
    pub fn mistakes(&self) -> Vec<String> {
        let zeros = [
            ("max_body_bytes", self.max_body_bytes == 0),
            ("max_connections", self.max_connections == 0),
            ("max_connections_per_peer", self.max_connections_per_peer == 0),
            ("handshake_timeout", self.handshake_timeout.is_zero()),
            ("silence_timeout", self.silence_timeout.is_zero()),
            ("header_timeout", self.header_timeout.is_zero()),
            ("body_timeout", self.body_timeout.is_zero()),
            ("send_timeout", self.send_timeout.is_zero()),
            ("keep_alive_timeout", self.keep_alive_timeout.is_zero()),
        ];
        let mut mistakes: Vec<_> = zeros
            .iter()
            .filter(|(_, is_zero)| *is_zero)
            .map(|(key, _)| format!("listen.{key} must be above zero"))
            .collect();
        if !(1 << 10..=1 << 20).contains(&self.max_header_bytes) {
            mistakes.push("listen.max_header_bytes must be from 1024 to 1048576".into());
        }
        if self.max_buffered_bytes / 8 < self.max_body_bytes.max(1 << 20) {
            mistakes.push(
                "listen.max_buffered_bytes must be at least 8 MiB and eight times max_body_bytes"
                    .into(),
            );
        }
        if self.proxy_protocol && self.trusted_proxies.is_empty() {
            mistakes.push("listen.proxy_protocol needs listen.trusted_proxies".into());
        }
        if self.webhooks == self.admin && self.admin.port() != 0 {
            mistakes.push("listen.webhooks and listen.admin must differ".into());
        }
        mistakes
    }

    pub(super) fn trusts(&self, ip: IpAddr) -> bool {
        self.trusted_proxies.iter().any(|network| network.contains(&ip))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_are_valid_and_outlast_a_balancer() {
        let settings = ListenSettings::default();
        assert_eq!(settings.mistakes(), [""; 0]);
        assert!(settings.keep_alive_timeout > Duration::from_secs(60));
    }

    #[test]
    fn all_mistakes_are_named_together() {
        let settings = ListenSettings {
            body_timeout: Duration::ZERO,
            max_header_bytes: 10,
            max_body_bytes: 1 << 30,
            proxy_protocol: true,
            ..ListenSettings::default()
        };
        let mistakes = settings.mistakes();
        let keys: Vec<_> =
            mistakes.iter().filter_map(|text| text.split(['.', ' ']).nth(1)).collect();
        assert_eq!(
            keys,
            ["body_timeout", "max_header_bytes", "max_buffered_bytes", "proxy_protocol"]
        );
    }
}
