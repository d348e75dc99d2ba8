//! Turns what requests say about their peers into learned peers and the shed lease.

use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::time::Duration;

use aya::maps::MapError;
use iosor_common::{MAX_LEARNED, Range, Reason};
use lru::LruCache;
use parking_lot::Mutex;
use tracing::{info, warn};

use super::XdpLimits;
use super::lease::Lease;
use super::notes::{Batch, Notes};
use super::program::{Program, now_ns};

/// A busy peer's standing is renewed this often, or twice in its lifetime if that is shorter.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(60);
const LEARNED_CAPACITY: NonZeroUsize = NonZeroUsize::new(MAX_LEARNED as usize).unwrap();

pub struct Steering {
    pub program: Program,
    pub notes: Notes,
    port: u16,
    syn_only: bool,
    state: Mutex<State>,
}

struct State {
    limits: XdpLimits,
    lease: Lease,
    was_shedding: bool,
    throttled_so_far: u64,
    /// The kernel's map of expiries, in order of renewal.
    learned: LruCache<IpAddr, u64>,
    renewed_at_ns: u64,
}

#[derive(Default)]
pub struct Standing {
    pub observe_only: bool,
    pub shedding: bool,
    pub learned_peers: usize,
}

impl Steering {
    pub fn new(
        program: Program,
        limits: &XdpLimits,
        port: u16,
        syn_only: bool,
    ) -> Result<Self, MapError> {
        let state = Mutex::new(State {
            limits: limits.clone(),
            lease: Lease::default(),
            was_shedding: false,
            throttled_so_far: 0,
            learned: LruCache::new(LEARNED_CAPACITY),
            renewed_at_ns: 0,
        });
        let steering = Self { program, notes: Notes::new(), port, syn_only, state };
        steering.set_limits(limits)?;
        Ok(steering)
    }

    pub fn set_limits(&self, limits: &XdpLimits) -> Result<(), MapError> {
        let mut state = self.state.lock();
        state.limits = limits.clone();
        self.publish(&state)?;
        self.program.set_ranges(limits)
    }

    pub fn standing(&self) -> Standing {
        let state = self.state.lock();
        Standing {
            observe_only: state.limits.xdp_observe_only,
            shedding: state.lease.holds(now_ns()),
            learned_peers: state.learned.len(),
        }
    }

    pub fn tick(&self, now_ns: u64) -> Result<(), MapError> {
        self.program.flush_log();
        let (batch, state) = (self.notes.take(), &mut *self.state.lock());
        self.sweep(state, now_ns)?;
        for peer in &batch.accepted {
            self.learn(state, *peer, now_ns)?;
        }
        self.steer_lease(state, &batch, now_ns)
    }

    fn publish(&self, state: &State) -> Result<(), MapError> {
        let mut policy = state.limits.policy(self.port, self.syn_only);
        policy.shed_until_ns = state.lease.until_ns;
        self.program.set_policy(&policy)
    }

    fn sweep(&self, state: &mut State, now_ns: u64) -> Result<(), MapError> {
        while state.learned.peek_lru().is_some_and(|(_, until_ns)| *until_ns <= now_ns) {
            self.forget_oldest(state)?;
        }
        let interval = RENEWAL_INTERVAL.min(state.limits.xdp_learned_for / 2);
        if now_ns >= state.renewed_at_ns + interval.as_nanos() as u64 {
            state.renewed_at_ns = now_ns;
            self.notes.forget_recent();
        }
        Ok(())
    }

    fn learn(&self, state: &mut State, peer: IpAddr, now_ns: u64) -> Result<(), MapError> {
        if matches!(self.program.range(peer)?, Range::Bulk | Range::Denied) {
            return Ok(());
        }
        if state.learned.len() == LEARNED_CAPACITY.get() && !state.learned.contains(&peer) {
            self.forget_oldest(state)?;
        }
        let until_ns = now_ns + state.limits.xdp_learned_for.as_nanos() as u64;
        self.program.learn(peer, until_ns)?;
        state.learned.put(peer, until_ns);
        Ok(())
    }

    fn forget_oldest(&self, state: &mut State) -> Result<(), MapError> {
        state.learned.pop_lru().map_or(Ok(()), |(peer, _)| self.program.forget(peer))
    }

    fn steer_lease(&self, state: &mut State, batch: &Batch, now_ns: u64) -> Result<(), MapError> {
        let refused = self.refusals_that_shedding_would_stop(state, batch, now_ns)?;
        let count = self.program.count(Reason::SourcePacketRate)?;
        let so_far = count.enforced + count.observed;
        let throttled = so_far - std::mem::replace(&mut state.throttled_so_far, so_far);
        if state.lease.observe(refused, throttled, &state.limits, now_ns) {
            self.publish(state)?;
        }
        let shedding = state.lease.holds(now_ns);
        match (std::mem::replace(&mut state.was_shedding, shedding), shedding) {
            (false, true) => warn!("XDP guard started shedding unknown and bulk sources"),
            (true, false) => info!("XDP guard stopped shedding"),
            _ => {}
        }
        Ok(())
    }

    fn refusals_that_shedding_would_stop(
        &self,
        state: &State,
        batch: &Batch,
        now_ns: u64,
    ) -> Result<u64, MapError> {
        let mut refused = batch.rejected_from_others;
        for (peer, count) in &batch.rejected {
            let is_learned = state.learned.peek(peer).is_some_and(|until_ns| now_ns < *until_ns);
            if !is_learned && self.program.range(*peer)? != Range::Provider {
                refused += count;
            }
        }
        for (peer, count) in &batch.shed {
            if self.program.range(*peer)? == Range::Bulk {
                refused += count;
            }
        }
        Ok(refused)
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use serde_json::{from_value, json};

    use super::*;

    fn steering() -> Steering {
        let ranges =
            json!({"provider_ranges": ["192.0.2.0/24"], "bulk_ranges": ["203.0.113.0/24"]});
        let proxies = ["2001:db8::/32".parse().unwrap()];
        let program = Program::load(&from_value(ranges).unwrap(), &proxies).unwrap();
        Steering::new(program, &XdpLimits::default(), 80, false).unwrap()
    }

    #[test]
    #[ignore = "needs root"]
    fn only_refusals_that_shedding_would_stop_start_the_lease() {
        let (rejected, shed): (fn(&Notes, IpAddr), _) = (Notes::rejected, Notes::shed);
        for (peer, note, starts) in [
            ("198.51.100.1", rejected, true),
            ("198.51.100.1", shed, false),
            ("198.51.100.2", rejected, false),
            ("192.0.2.1", rejected, false),
            ("2001:db8::1", rejected, false),
            ("203.0.113.1", rejected, true),
            ("203.0.113.1", shed, true),
        ] {
            let steering = steering();
            steering.notes.accepted("198.51.100.2".parse().unwrap());
            steering.notes.accepted("203.0.113.1".parse().unwrap());
            (0..1000).for_each(|_| note(&steering.notes, peer.parse().unwrap()));
            steering.tick(1).unwrap();
            assert_eq!(steering.state.lock().lease.holds(1), starts, "{peer}");
            assert_eq!(steering.standing().learned_peers, 1, "a bulk range is never learned");
        }
    }

    #[test]
    #[ignore = "needs root"]
    fn ranges_in_the_limits_override_the_file_until_they_are_taken_out() {
        use Range::{Denied, Provider, Unlisted};
        let steering = steering();
        let ranges = || {
            ["192.0.2.1", "198.51.100.1", "2001:db8::1"]
                .map(|peer| steering.program.range(peer.parse().unwrap()).unwrap())
        };
        let limits = json!({
            "xdp_allowed_ranges": ["198.51.100.1/32"],
            "xdp_denied_ranges": ["192.0.2.0/24", "2001:db8::/32"],
        });
        steering.set_limits(&from_value(limits).unwrap()).unwrap();
        assert_eq!(ranges(), [Denied, Provider, Provider]);
        steering.set_limits(&XdpLimits::default()).unwrap();
        assert_eq!(ranges(), [Provider, Unlisted, Provider]);
    }

    #[test]
    #[ignore = "needs root"]
    fn a_full_table_forgets_the_oldest_peer_and_all_expire() {
        let steering = steering();
        let peer = |number: u32| IpAddr::from(Ipv4Addr::from(0x0a00_0000 + number));
        for number in 0..=MAX_LEARNED {
            steering.notes.accepted(peer(number));
            steering.tick(1).unwrap();
        }
        assert_eq!(steering.standing().learned_peers, MAX_LEARNED as usize);
        assert!(steering.program.forget(peer(0)).is_err());

        steering.tick(1 + XdpLimits::default().xdp_learned_for.as_nanos() as u64).unwrap();
        assert_eq!(steering.standing().learned_peers, 0);
        assert!(steering.program.forget(peer(MAX_LEARNED)).is_err());
    }
}
