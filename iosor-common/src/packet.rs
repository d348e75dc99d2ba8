//! Finds the port that an Ethernet frame is aimed at.

use crate::Address;

const MAX_VLAN_TAGS: usize = 2;
const MAX_EXTENSION_HEADERS: usize = 6;

const IPV4: u16 = 0x0800;
const IPV6: u16 = 0x86dd;
const VLAN: u16 = 0x8100;
const PROVIDER_VLAN: u16 = 0x88a8;

const HOP_BY_HOP: u8 = 0;
const TCP: u8 = 6;
const UDP: u8 = 17;
const ROUTING: u8 = 43;
const FRAGMENT: u8 = 44;
const AUTHENTICATION: u8 = 51;
const DESTINATION_OPTIONS: u8 = 60;

const FIN: u8 = 0x01;
const SYN: u8 = 0x02;
const RST: u8 = 0x04;
const ACK: u8 = 0x10;

/// The bytes of a frame, which a driver may have split over several buffers.
pub trait Frame {
    /// `None` if the frame ends too soon.
    fn read<const N: usize>(&self, offset: u32) -> Option<[u8; N]>;
}

impl Frame for [u8] {
    fn read<const N: usize>(&self, offset: u32) -> Option<[u8; N]> {
        self.get(offset as usize..)?.first_chunk().copied()
    }
}

/// Where a packet's TCP or UDP header is, and whom it is from.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub sender: Address,
    pub is_ipv6: bool,
    pub ip_offset: u32,
    pub transport_offset: u32,
    pub(crate) is_first_fragment: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Contents {
    /// Neither TCP nor UDP.
    Other,
    /// Might be TCP, and does not show its port.
    Unreadable,
    /// An IP header that no stack accepts.
    Malformed,
    Tcp,
    Udp,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TcpRole {
    Opens,
    Continues,
    Malformed,
}

impl Segment {
    /// Not all zeros, which the kernel program would write with a slow `memset`.
    pub(crate) const UNREAD: Self = Self {
        sender: Address::UNSPECIFIED,
        is_ipv6: false,
        ip_offset: 14,
        transport_offset: 34,
        is_first_fragment: false,
    };

    /// Walks the headers before the transport's, filling in `self` as far as it gets.
    #[inline(always)]
    pub(crate) fn locate(&mut self, frame: &(impl Frame + ?Sized)) -> Contents {
        let mut type_offset = 12;
        for _ in 0..=MAX_VLAN_TAGS {
            let Some(ether_type) = frame.read(type_offset) else { break };
            self.ip_offset = type_offset + 2;
            match u16::from_be_bytes(ether_type) {
                IPV4 => return self.locate_in_ipv4(frame),
                IPV6 => return self.locate_in_ipv6(frame),
                VLAN | PROVIDER_VLAN => type_offset += 4,
                _ => return Contents::Other,
            }
        }
        Contents::Unreadable
    }

    #[inline(always)]
    fn locate_in_ipv4(&mut self, frame: &(impl Frame + ?Sized)) -> Contents {
        let Some(header) = frame.read::<20>(self.ip_offset) else { return Contents::Unreadable };
        self.sender = Address::read_v4(&header, 12);
        let header_bytes = u32::from(header[0] & 0x0f) * 4;
        if header[0] >> 4 != 4 || header_bytes < 20 {
            return Contents::Malformed;
        }
        let fragment = u16::from_be_bytes([header[6], header[7]]);
        if fragment & 0x1fff != 0 {
            return if header[9] == TCP { Contents::Unreadable } else { Contents::Other };
        }
        self.is_first_fragment = fragment & 0x2000 != 0;
        self.transport_offset = self.ip_offset + header_bytes;
        transport(header[9])
    }

    #[inline(always)]
    fn locate_in_ipv6(&mut self, frame: &(impl Frame + ?Sized)) -> Contents {
        let Some(header) = frame.read::<40>(self.ip_offset) else { return Contents::Unreadable };
        self.sender = Address::read_v6(&header, 8);
        self.is_ipv6 = true;

        if header[0] >> 4 != 6 {
            return Contents::Malformed;
        }
        self.transport_offset = self.ip_offset + 40;
        let mut next = header[6];
        for _ in 0..MAX_EXTENSION_HEADERS {
            if !is_extension(next) {
                break;
            }
            let Some(extension) = frame.read::<4>(self.transport_offset) else { break };
            let length = u32::from(extension[1]);
            self.transport_offset += match next {
                FRAGMENT => 8,
                AUTHENTICATION => (length + 2) * 4,
                _ => (length + 1) * 8,
            };
            if next == FRAGMENT {
                let fragment = u16::from_be_bytes([extension[2], extension[3]]);
                if fragment >> 3 != 0 {
                    let may_be_tcp = extension[0] == TCP || is_extension(extension[0]);
                    return if may_be_tcp { Contents::Unreadable } else { Contents::Other };
                }
                self.is_first_fragment |= fragment & 1 != 0;
            }
            next = extension[0];
        }
        if is_extension(next) { Contents::Unreadable } else { transport(next) }
    }

    #[inline(always)]
    pub(crate) fn port(&self, frame: &(impl Frame + ?Sized)) -> Option<u16> {
        frame.read(self.transport_offset + 2).map(u16::from_be_bytes)
    }

    #[inline(always)]
    pub(crate) fn tcp_role(&self, frame: &(impl Frame + ?Sized)) -> TcpRole {
        // The last eight bytes of the fixed header: reading them proves that it is whole.
        match frame.read::<8>(self.transport_offset + 12) {
            Some([words, flags, ..]) if words >> 4 >= 5 => match flags & (FIN | SYN | RST | ACK) {
                SYN => TcpRole::Opens,
                flags if flags & SYN != 0 && flags & (FIN | RST) != 0 => TcpRole::Malformed,
                flags if flags & (ACK | RST) == 0 => TcpRole::Malformed,
                _ => TcpRole::Continues,
            },
            _ => TcpRole::Malformed,
        }
    }
}

#[inline(always)]
fn is_extension(protocol: u8) -> bool {
    matches!(protocol, HOP_BY_HOP | ROUTING | FRAGMENT | AUTHENTICATION | DESTINATION_OPTIONS)
}

#[inline(always)]
fn transport(protocol: u8) -> Contents {
    match protocol {
        TCP => Contents::Tcp,
        UDP => Contents::Udp,
        _ => Contents::Other,
    }
}
