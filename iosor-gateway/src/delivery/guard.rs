//! Keeps a tenant's URL from reaching the operator's own network.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use url::{Host, Url};

const fn v4(octets: [u8; 4], prefix_bits: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::from_octets(octets), prefix_bits)
}

const fn v6(first: u16, second: u16, prefix_bits: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(first, second, 0, 0, 0, 0, 0, 0), prefix_bits)
}

const SPECIAL_V4: [Ipv4Net; 15] = [
    v4([0, 0, 0, 0], 8),        // this network
    v4([10, 0, 0, 0], 8),       // private
    v4([100, 64, 0, 0], 10),    // carrier-grade NAT
    v4([127, 0, 0, 0], 8),      // loopback
    v4([168, 63, 129, 16], 32), // Azure's host agent, which only looks public
    v4([169, 254, 0, 0], 16),   // link-local, with the clouds' metadata services
    v4([172, 16, 0, 0], 12),    // private
    v4([192, 0, 0, 0], 24),     // protocol assignments
    v4([192, 0, 2, 0], 24),     // documentation
    v4([192, 88, 99, 0], 24),   // 6to4 relays
    v4([192, 168, 0, 0], 16),   // private
    v4([198, 18, 0, 0], 15),    // benchmarking
    v4([198, 51, 100, 0], 24),  // documentation
    v4([203, 0, 113, 0], 24),   // documentation
    v4([224, 0, 0, 0], 3),      // multicast, reserved and broadcast
];

const GLOBAL_V6: Ipv6Net = v6(0x2000, 0, 3);
const SPECIAL_V6: [Ipv6Net; 4] = [
    v6(0x2001, 0, 23),     // protocol assignments, with Teredo
    v6(0x2001, 0xdb8, 32), // documentation
    v6(0x2002, 0, 16),     // 6to4, which wraps any IPv4 address
    v6(0x3fff, 0, 20),     // documentation
];
const NAT64: Ipv6Net = v6(0x64, 0xff9b, 96);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0} is not a public address: to deliver there, add it to delivery.allow_networks")]
pub struct Forbidden(IpAddr);

#[derive(Clone, Debug)]
pub struct Guard {
    allowed: Vec<IpNet>,
}

impl Guard {
    pub fn new(allowed: &[IpNet]) -> Self {
        Self { allowed: allowed.into() }
    }

    fn check(&self, address: IpAddr) -> Result<(), Forbidden> {
        let reached = unwrap_v4(address);
        let is_allowed = self.allowed.iter().any(|network| network.contains(&reached));
        if is_allowed || is_public(reached) { Ok(()) } else { Err(Forbidden(reached)) }
    }

    /// Checks a host that is an address. A name passes, and is checked as it is resolved.
    pub fn check_url(&self, url: &Url) -> Result<(), Forbidden> {
        match url.host() {
            Some(Host::Ipv4(address)) => self.check(address.into()),
            Some(Host::Ipv6(address)) => self.check(address.into()),
            Some(Host::Domain(_)) | None => Ok(()),
        }
    }

    /// The addresses of a name that may be connected to. An error if it has only others.
    pub fn filter(&self, mut addresses: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, Forbidden> {
        let first = addresses.first().map(|address| self.check(address.ip()));
        addresses.retain(|address| self.check(address.ip()).is_ok());
        match first {
            Some(Err(forbidden)) if addresses.is_empty() => Err(forbidden),
            _ => Ok(addresses),
        }
    }
}

/// The IPv4 address that an IPv6 one stands for, if it does.
fn unwrap_v4(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(v6) if NAT64.contains(&v6) => Ipv4Addr::from_bits(v6.to_bits() as u32).into(),
        other => other.to_canonical(),
    }
}

fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => !SPECIAL_V4.iter().any(|network| network.contains(&v4)),
        IpAddr::V6(v6) => {
            GLOBAL_V6.contains(&v6) && !SPECIAL_V6.iter().any(|network| network.contains(&v6))
        }
    }
}

/// These tests open no socket: every address is only a value.
#[cfg(test)]
mod tests {
    use super::*;

    fn passes(guard: &Guard, host: &str) -> bool {
        guard.check_url(&Url::parse(&format!("http://{host}/hook")).unwrap()).is_ok()
    }

    #[test]
    fn only_public_addresses_pass_by_default() {
        let guard = Guard::new(&[]);
        let public = "1.2.3.4 9.255.255.255 11.0.0.0 100.128.0.0 172.32.0.0 223.255.255.255 \
                      [2600::1] [2001:200::1] [::ffff:1.2.3.4] [64:ff9b::1.2.3.4]";
        let special = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 168.63.129.16 169.254.169.254 \
                       172.31.255.255 192.0.0.192 192.168.0.1 198.19.0.1 224.0.0.1 255.255.255.255 \
                       [::] [::1] [fe80::1] [fd00:ec2::254] [fec0::1] [ff02::1] [2001:db8::1] [2001::1]";
        public.split_whitespace().for_each(|host| assert!(passes(&guard, host), "{host}"));
        special.split_whitespace().for_each(|host| assert!(!passes(&guard, host), "{host}"));
    }

    #[test]
    fn no_spelling_of_a_private_address_passes() {
        let spellings = "2130706433 0x7f.1 0177.0.0.1 127.1 127.0.0.1. %31%32%37.0.0.1 0 ①②⑦.0.0.1 \
                         1.2.3.4@127.0.0.1 [::ffff:7f00:1] [::127.0.0.1] [64:ff9b::10.0.0.1] \
                         [64:ff9b:1::a00:1] [2002:7f00:1::]";
        for host in spellings.split_whitespace() {
            assert!(!passes(&Guard::new(&[]), host), "{host}");
        }
    }

    #[test]
    fn an_allowed_network_passes_and_no_other() {
        let guard = Guard::new(&["10.1.0.0/16".parse().unwrap()]);
        assert!(passes(&guard, "10.1.2.3") && passes(&guard, "[::ffff:10.1.2.3]"));
        assert!(!passes(&guard, "10.2.0.1") && !passes(&guard, "127.0.0.1"));
    }

    #[test]
    fn a_name_keeps_only_its_permitted_addresses() {
        let [private, public] = ["10.0.0.1:0", "1.2.3.4:0"].map(|text| text.parse().unwrap());
        let guard = Guard::new(&[]);
        assert_eq!(guard.filter(vec![private, public]), Ok(vec![public]));
        let refusal = guard.filter(vec![private]).unwrap_err().to_string();
        assert!(refusal.contains("10.0.0.1") && refusal.contains("delivery.allow_networks"));
    }
}
