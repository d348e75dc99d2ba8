//! IPv4 and IPv6 addresses as one map key.

use core::net::{IpAddr, Ipv6Addr};

/// An IPv6 address, or an IPv4 address mapped into IPv6, in network order.
///
/// Held in words, so that the program copies and compares four bytes at a time.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, Eq, PartialOrd, Ord)]
pub struct Address(pub [u32; 4]);

const IPV4_MARK: u32 = 0xffff_u32.to_be();

impl Address {
    /// 0.0.0.0.
    pub(crate) const UNSPECIFIED: Self = Self([0, 0, IPV4_MARK, 0]);

    /// The IPv4 address that starts at `header[at]`.
    #[inline(always)]
    pub(crate) fn read_v4(header: &[u8], at: usize) -> Self {
        Self([0, 0, IPV4_MARK, word(header, at)])
    }

    /// The IPv6 address that starts at `header[at]`.
    #[inline(always)]
    pub(crate) fn read_v6(header: &[u8], at: usize) -> Self {
        Self([word(header, at), word(header, at + 4), word(header, at + 8), word(header, at + 12)])
    }

    #[inline(always)]
    pub fn is_ipv4(self) -> bool {
        matches!(self.0, [0, 0, IPV4_MARK, _])
    }

    /// What limits are kept by: the IPv4 address, or the IPv6 /64, which one host usually owns.
    #[inline(always)]
    pub fn source(self) -> Self {
        if self.is_ipv4() { self } else { Self([self.0[0], self.0[1], 0, 0]) }
    }

    #[inline(always)]
    pub fn octets(self) -> [u8; 16] {
        let words = self.0.map(u32::to_ne_bytes);
        core::array::from_fn(|at| words[at / 4][at % 4])
    }
}

#[inline(always)]
fn word(bytes: &[u8], at: usize) -> u32 {
    u32::from_ne_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}

// The derived comparison calls `memcmp`, which goes byte by byte in the kernel program.
impl PartialEq for Address {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.0, other.0);
        (ours[0] ^ theirs[0])
            | (ours[1] ^ theirs[1])
            | (ours[2] ^ theirs[2])
            | (ours[3] ^ theirs[3])
            == 0
    }
}

impl From<IpAddr> for Address {
    fn from(address: IpAddr) -> Self {
        match address {
            IpAddr::V4(address) => Self::read_v4(&address.octets(), 0),
            IpAddr::V6(address) => Self::read_v6(&address.octets(), 0),
        }
    }
}

impl From<Address> for IpAddr {
    fn from(address: Address) -> Self {
        Ipv6Addr::from(address.octets()).to_canonical()
    }
}
