//! Frames to order, including ones that no stack would send.

use std::net::IpAddr;

use etherparse::{IpFragOffset, IpNumber, Ipv4Header, Ipv6Header, TcpHeader};
use iosor_tests::namespace::{GATEWAY_V4, GATEWAY_V6, PORT};

pub const FIN: u8 = 0x01;
pub const SYN: u8 = 0x02;
pub const RST: u8 = 0x04;
pub const ACK: u8 = 0x10;
/// The sender's port on connections that are really open.
pub const CONNECTED_PORT: u16 = 4000;

#[derive(Clone, Debug)]
pub struct Packet {
    pub from: IpAddr,
    pub from_port: u16,
    pub port: u16,
    pub protocol: IpNumber,
    pub flags: u8,
    /// The types of the VLAN tags, outermost first.
    pub tags: Vec<u16>,
    /// IPv4 only.
    pub option_words: usize,
    /// IPv6 only.
    pub extensions: Vec<IpNumber>,
    /// The offset in units of 8 bytes, and whether more fragments follow.
    pub fragment: Option<(u16, bool)>,
    pub payload_bytes: usize,
}

pub fn syn(from: &str) -> Packet {
    Packet {
        from: from.parse().unwrap(),
        from_port: 5000,
        port: PORT,
        protocol: IpNumber::TCP,
        flags: SYN,
        tags: Vec::new(),
        option_words: 0,
        extensions: Vec::new(),
        fragment: None,
        payload_bytes: 0,
    }
}

pub fn stray(from: &str) -> Packet {
    Packet { flags: ACK, ..syn(from) }
}

pub fn data(from: &str) -> Packet {
    Packet { from_port: CONNECTED_PORT, payload_bytes: 100, ..stray(from) }
}

impl Packet {
    pub fn bytes(&self) -> Vec<u8> {
        let mut frame = vec![2; 12];
        for tag in &self.tags {
            frame.extend([tag.to_be_bytes(), [0, 7]].as_flattened());
        }
        // Other protocols get the same bytes: UDP has its ports in the same place, and in an ICMP
        // message or a later fragment they are a trap for a careless parser.
        let mut transport = TcpHeader::new(self.from_port, self.port, 1, 1000).to_bytes().to_vec();
        transport[13] = self.flags;
        transport.resize(transport.len() + self.payload_bytes, 0);
        frame.extend(match self.from {
            IpAddr::V4(from) => self.ipv4(from.octets(), transport),
            IpAddr::V6(from) => self.ipv6(from.octets(), transport),
        });
        frame
    }

    fn ipv4(&self, from: [u8; 4], transport: Vec<u8>) -> Vec<u8> {
        let mut header = Ipv4Header::new(0, 64, self.protocol, from, GATEWAY_V4.octets()).unwrap();
        header.options = vec![1; self.option_words * 4].as_slice().try_into().unwrap();
        header.set_payload_len(transport.len()).unwrap();
        let (offset, more) = self.fragment.unwrap_or_default();
        header.fragment_offset = IpFragOffset::try_new(offset).unwrap();
        (header.more_fragments, header.dont_fragment) = (more, false);
        [&[0x08, 0x00][..], &header.to_bytes(), &transport].concat()
    }

    fn ipv6(&self, from: [u8; 16], mut payload: Vec<u8>) -> Vec<u8> {
        let mut next = self.protocol;
        let fragment = self.fragment.map(|_| IpNumber::IPV6_FRAGMENTATION_HEADER);
        for kind in self.extensions.iter().copied().chain(fragment).rev() {
            // Each kind states its length in its own way.
            let mut extension = match kind {
                IpNumber::IPV6_FRAGMENTATION_HEADER => {
                    let (offset, more) = self.fragment.unwrap_or_default();
                    let [high, low] = (offset << 3 | u16::from(more)).to_be_bytes();
                    vec![0, 0, high, low, 0, 0, 0, 1]
                }
                IpNumber::AUTHENTICATION_HEADER => [&[0, 4][..], &[0; 22]].concat(),
                // A few of these reach past what the program reads directly.
                IpNumber::IPV6_ROUTE_HEADER => [&[0, 7][..], &[0; 62]].concat(),
                _ => [&[0, 1][..], &[0; 14]].concat(),
            };
            extension[0] = next.0;
            (payload, next) = ([extension, payload].concat(), kind);
        }
        let header = Ipv6Header {
            payload_length: payload.len() as u16,
            next_header: next,
            hop_limit: 64,
            source: from,
            destination: GATEWAY_V6.octets(),
            ..Ipv6Header::default()
        };
        [&[0x86, 0xdd][..], &header.to_bytes(), &payload].concat()
    }
}
