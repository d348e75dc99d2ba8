//! Who a request comes from, behind trusted proxies or not.

use std::io;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use http::{HeaderMap, HeaderName};
use ppp::v2::{Addresses, Command, Header, PROTOCOL_PREFIX};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::ListenSettings;
use super::activity::Activity;

static X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

#[derive(Clone)]
pub struct Peer {
    pub(super) socket_ip: IpAddr,
    pub(super) client_ip: IpAddr,
    pub(super) activity: Arc<Activity>,
}

impl Peer {
    /// The other end of the TCP connection. An IPv4 address is never in its IPv6-mapped form.
    pub fn socket_ip(&self) -> IpAddr {
        self.socket_ip
    }

    /// The nearest address that is not a trusted proxy's.
    pub fn client_ip(&self) -> IpAddr {
        self.client_ip
    }

    /// Puts this connection last in line when some must be closed to make room.
    pub fn mark_authenticated(&self) {
        self.activity.mark_authenticated();
    }
}

/// What per-peer limits count by: an IPv4 address, or the first address of an IPv6 /64.
pub fn peer_key(ip: IpAddr) -> IpAddr {
    match ip.to_canonical() {
        IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() & (u128::MAX << 64)).into(),
        v4 => v4,
    }
}

/// Follows `X-Forwarded-For` from the right for as long as a trusted proxy wrote the entry.
/// Whatever lies further left is the client's own invention.
pub fn forwarded_client(nearest: IpAddr, headers: &HeaderMap, settings: &ListenSettings) -> IpAddr {
    let lines = headers.get_all(&X_FORWARDED_FOR).iter().rev();
    let mut entries = lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b','));
    let mut client = nearest;
    while settings.trusts(client)
        && let Some(previous) = entries.next().and_then(parse_entry)
    {
        client = previous;
    }
    client
}

/// Some balancers append the client's port.
fn parse_entry(entry: &[u8]) -> Option<IpAddr> {
    let entry = str::from_utf8(entry.trim_ascii()).ok()?;
    let ip = entry.parse().or_else(|_| entry.parse().map(|address: SocketAddr| address.ip()));
    ip.ok().map(|ip| ip.to_canonical())
}

/// Consumes a PROXY protocol v2 header, and not a byte more.
/// There is no client when the proxy speaks for itself, as in a health check.
pub async fn read_proxy_header(io: &mut (impl AsyncRead + Unpin)) -> io::Result<Option<IpAddr>> {
    let mut fixed = [0; 16];
    io.read_exact(&mut fixed).await?;
    if !fixed.starts_with(PROTOCOL_PREFIX) {
        return Err(io::Error::other("no PROXY protocol v2 header"));
    }
    let rest_bytes = u16::from_be_bytes([fixed[14], fixed[15]]);
    let mut bytes = fixed.to_vec();
    io.take(rest_bytes.into()).read_to_end(&mut bytes).await?;
    let header = Header::try_from(&bytes[..]).map_err(io::Error::other)?;
    Ok(match (header.command, header.addresses) {
        (Command::Proxy, Addresses::IPv4(pair)) => Some(pair.source_address.into()),
        (Command::Proxy, Addresses::IPv6(pair)) => Some(pair.source_address.to_canonical()),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use http::HeaderValue;

    use super::*;

    fn ip(text: &str) -> IpAddr {
        text.parse().unwrap()
    }

    fn client(nearest: &str, lines: &[&[u8]]) -> String {
        let trusted_proxies = vec!["10.0.0.0/8".parse().unwrap()];
        let settings = ListenSettings { trusted_proxies, ..ListenSettings::default() };
        let line = |line: &&[u8]| (X_FORWARDED_FOR.clone(), HeaderValue::from_bytes(line).unwrap());
        forwarded_client(ip(nearest), &lines.iter().map(line).collect(), &settings).to_string()
    }

    #[test]
    fn the_rightmost_untrusted_entry_is_the_client() {
        assert_eq!(client("10.0.0.1", &[b"192.0.2.9, 192.0.2.1, 10.0.0.2"]), "192.0.2.1");
        assert_eq!(client("10.0.0.1", &[b"192.0.2.9", b"192.0.2.1", b"10.0.0.2"]), "192.0.2.1");
        assert_eq!(client("10.0.0.1", &[b"\xff\xfe,192.0.2.1:4711"]), "192.0.2.1");
        assert_eq!(client("10.0.0.1", &[b"[2001:db8::1]:4711, ::ffff:10.0.0.2"]), "2001:db8::1");
    }

    #[test]
    fn the_header_means_nothing_from_an_untrusted_peer() {
        assert_eq!(client("192.0.2.1", &[b"10.0.0.2"]), "192.0.2.1");
    }

    #[test]
    fn an_unreadable_entry_ends_the_chain() {
        assert_eq!(client("10.0.0.1", &[b"192.0.2.9, unknown, 10.0.0.2"]), "10.0.0.2");
        assert_eq!(client("10.0.0.1", &[]), "10.0.0.1");
    }

    #[test]
    fn one_ipv6_network_is_one_peer() {
        assert_eq!(peer_key(ip("2001:db8:0:1:a:b:c:d")), ip("2001:db8:0:1::"));
        assert_ne!(peer_key(ip("2001:db8:0:1::1")), peer_key(ip("2001:db8:0:2::1")));
        assert_eq!(peer_key(ip("::ffff:192.0.2.1")), ip("192.0.2.1"));
    }
}
