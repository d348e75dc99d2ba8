//! The guard's surroundings as plain collections, so that the verdict runs without a kernel.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::ops::Deref;
use std::rc::Rc;

use iosor::xdp::XdpSettings;
use iosor_common::{
    Address, BUDGETS, Bucket, Budget, Frame, Host, Policy, Range, Reason, Segment, Socket,
    SourceBuckets, decide,
};
use iosor_tests::namespace::{GATEWAY_V4, GATEWAY_V6};

#[derive(Default)]
pub struct Model {
    pub settings: XdpSettings,
    pub policy: Policy,
    pub learned: BTreeMap<Address, u64>,
    pub connected: Vec<SocketAddr>,
    pub sources: RefCell<BTreeMap<Address, Rc<SourceBuckets>>>,
    budgets: [Bucket; BUDGETS as usize],
    frame: Vec<u8>,
}

impl Model {
    pub fn decide(&mut self, frame: &[u8]) -> Reason {
        self.frame = frame.to_vec();
        decide(frame, &self.policy, self).0
    }
}

impl Host for Model {
    fn now_ns(&self) -> u64 {
        self.policy.fixed_clock_ns
    }

    fn range(&self, sender: &Address) -> Range {
        let sender = IpAddr::from(*sender);
        let holding = self.settings.ranges().filter(|(prefix, _)| prefix.contains(&sender));
        holding.max_by_key(|(prefix, _)| prefix.prefix_len()).map_or(Range::Unlisted, |best| best.1)
    }

    fn learned_until_ns(&self, sender: &Address) -> u64 {
        self.learned.get(sender).copied().unwrap_or_default()
    }

    fn is_nonessential(&self, port: u16) -> bool {
        self.settings.nonessential_ports.contains(&port)
    }

    fn budget(&self, budget: Budget) -> Option<&Bucket> {
        self.budgets.get(budget as usize)
    }

    fn source(&self, source: Address) -> Option<impl Deref<Target = SourceBuckets>> {
        self.sources.borrow().get(&source).cloned()
    }

    fn add_source(&self, source: Address) {
        self.sources.borrow_mut().entry(source).or_default();
    }

    fn socket(&self, segment: &Segment) -> Socket {
        let frame = self.frame.as_slice();
        let listening = if segment.is_ipv6 {
            frame.read(segment.ip_offset + 24) == Some(GATEWAY_V6.octets())
        } else {
            frame.read(segment.ip_offset + 16) == Some(GATEWAY_V4.octets())
        };
        let from_port = u16::from_be_bytes(frame.read(segment.transport_offset).unwrap());
        if !listening {
            Socket::None
        } else if self.connected.contains(&SocketAddr::new(segment.sender.into(), from_port)) {
            Socket::Connection
        } else {
            Socket::Listener
        }
    }
}
