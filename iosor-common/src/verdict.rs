//! The guard's decision about one frame.

use core::ops::Deref;

use crate::packet::{Contents, TcpRole};
use crate::{
    Address, Bucket, Budget, Frame, Policy, Range, Rate, Reason, Segment, SourceBuckets,
    UnknownRates,
};

/// All that the verdict knows of the machine: the clock, the maps and the sockets.
pub trait Host {
    fn now_ns(&self) -> u64;
    fn range(&self, sender: &Address) -> Range;
    /// Zero for an address that was never learned.
    fn learned_until_ns(&self, sender: &Address) -> u64;
    fn is_nonessential(&self, port: u16) -> bool;
    fn budget(&self, budget: Budget) -> Option<&Bucket>;
    fn source(&self, source: Address) -> Option<impl Deref<Target = SourceBuckets>>;
    /// Gives `source` full buckets, unless it has some.
    fn add_source(&self, source: Address);
    fn socket(&self, segment: &Segment) -> Socket;
}

/// What a TCP segment that is not a SYN belongs to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Socket {
    None,
    Connection,
    /// Only the listener matches, but the segment carries a valid SYN cookie.
    Cookie,
    Listener,
}

/// Decides about `frame`, charges the buckets if it passes, and names its sender.
///
/// The sender is 0.0.0.0 if the frame shows none.
#[inline(always)]
pub fn decide(
    frame: &(impl Frame + ?Sized),
    policy: &Policy,
    host: &impl Host,
) -> (Reason, Address) {
    let mut segment = Segment::UNREAD;
    let reason = match segment.locate(frame) {
        Contents::Other => Reason::Other,
        Contents::Malformed => Reason::Malformed,
        Contents::Unreadable => Case::new(policy, host, &segment).unreadable(),
        transport => match (transport, segment.port(frame)) {
            (Contents::Tcp, None) => Case::new(policy, host, &segment).unreadable(),
            (Contents::Tcp, Some(port)) if port == policy.port => {
                Case::new(policy, host, &segment).protected(segment.tcp_role(frame))
            }
            (_, Some(port))
                if host.is_nonessential(port)
                    && host.now_ns() < policy.shed_until_ns
                    && (transport == Contents::Udp
                        || segment.tcp_role(frame) == TcpRole::Opens) =>
            {
                Reason::NonessentialPort
            }
            _ => Reason::Other,
        },
    };
    (reason, segment.sender)
}

/// A frame that is, or might be, aimed at the protected port.
struct Case<'a, H> {
    policy: &'a Policy,
    host: &'a H,
    segment: &'a Segment,
    range: Range,
    now_ns: u64,
}

impl<'a, H: Host> Case<'a, H> {
    #[inline(always)]
    fn new(policy: &'a Policy, host: &'a H, segment: &'a Segment) -> Self {
        Self { policy, host, segment, range: host.range(&segment.sender), now_ns: host.now_ns() }
    }

    #[inline(always)]
    fn unreadable(&self) -> Reason {
        if self.range == Range::Denied {
            return Reason::Denied;
        }
        let outcomes = (Reason::Unreadable, Reason::UnreadableBudget);
        self.spend(Budget::UnknownStray, &self.policy.stray, outcomes)
    }

    #[inline(always)]
    fn protected(&self, role: TcpRole) -> Reason {
        match role {
            _ if self.range == Range::Denied => Reason::Denied,
            _ if self.segment.is_first_fragment => Reason::Fragment,
            TcpRole::Malformed => Reason::Malformed,
            TcpRole::Opens => self.syn(),
            TcpRole::Continues if self.policy.syn_only != 0 => Reason::Unchecked,
            TcpRole::Continues => match self.host.socket(self.segment) {
                Socket::None => Reason::NoSocket,
                Socket::Listener => self.stray(),
                Socket::Cookie => self.connected(Reason::Cookie),
                Socket::Connection => self.connected(Reason::Connection),
            },
        }
    }

    #[inline(always)]
    fn syn(&self) -> Reason {
        if self.range == Range::Provider {
            let outcomes = (Reason::ProviderSyn, Reason::ProviderCeiling);
            let reason = self.spend(Budget::ProviderSyn, &self.policy.provider_syn, outcomes);
            // Anyone can forge a published range. Its real senders still have the learned ceiling.
            if !reason.drops() || !self.is_learned() {
                return reason;
            }
        } else if !self.is_learned() {
            return self.unknown_syn();
        }
        let outcomes = (Reason::LearnedSyn, Reason::LearnedCeiling);
        self.spend(Budget::LearnedSyn, &self.policy.learned_syn, outcomes)
    }

    /// Nothing is charged or stored unless both limits admit. So the budget bounds the churn in
    /// the table of sources, and one noisy source cannot drain the budget.
    #[inline(always)]
    fn unknown_syn(&self) -> Reason {
        let rates = self.unknown_rates();
        let Some(total) = self.host.budget(Budget::UnknownSyn) else { return Reason::Failure };
        if !total.admits(&rates.total_syn, self.now_ns) {
            return Reason::UnknownBudget;
        }
        let Some(source) = self.source() else {
            total.charge(&rates.total_syn, self.now_ns);
            return Reason::Failure;
        };
        if source.syn_window_ns.get() != rates.source_syn.window_ns {
            source.syn_window_ns.set(rates.source_syn.window_ns);
            source.syn.refill();
        }
        if !source.syn.take(&rates.source_syn, self.now_ns) {
            return Reason::SourceSynRate;
        }
        total.charge(&rates.total_syn, self.now_ns);
        Reason::UnknownSyn
    }

    #[inline(always)]
    fn connected(&self, passed: Reason) -> Reason {
        if self.range == Range::Provider || self.is_learned() {
            return passed;
        }
        let Some(source) = self.source() else { return Reason::Failure };
        let admitted = source.packets.take(&self.unknown_rates().source_packets, self.now_ns);
        if admitted { passed } else { Reason::SourcePacketRate }
    }

    #[inline(always)]
    fn stray(&self) -> Reason {
        let budget = match self.range {
            Range::Provider => Budget::ProviderStray,
            _ if self.is_learned() => Budget::LearnedStray,
            _ => Budget::UnknownStray,
        };
        self.spend(budget, &self.policy.stray, (Reason::Stray, Reason::StrayBudget))
    }

    #[inline(always)]
    fn spend(&self, budget: Budget, rate: &Rate, (passed, dropped): (Reason, Reason)) -> Reason {
        match self.host.budget(budget) {
            Some(bucket) if bucket.take(rate, self.now_ns) => passed,
            Some(_) => dropped,
            None => Reason::Failure,
        }
    }

    #[inline(always)]
    fn source(&self) -> Option<impl Deref<Target = SourceBuckets>> {
        let source = self.segment.sender.source();
        self.host.source(source).or_else(|| {
            self.host.add_source(source);
            self.host.source(source)
        })
    }

    #[inline(always)]
    fn is_learned(&self) -> bool {
        self.range != Range::Bulk && self.now_ns < self.host.learned_until_ns(&self.segment.sender)
    }

    #[inline(always)]
    fn unknown_rates(&self) -> &'a UnknownRates {
        let policy = self.policy;
        if self.now_ns < policy.shed_until_ns { &policy.shedding } else { &policy.normal }
    }
}
