//! Which messages matter most, and which get in when not all can.

mod bucket;
mod limits;
mod pacing;
mod sessions;
mod tenants;
mod tuning;

use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use governor::Quota;
use hashbrown::HashMap;
use parking_lot::Mutex;
use prometheus::IntCounter;

use self::bucket::{Bucket, KeyedBuckets};
pub use self::limits::{GatewayLimits, Limits};
pub use self::pacing::Pacer;
pub use self::sessions::Sessions;
use self::tenants::Offered;
pub use self::tuning::Tuning;
use crate::message::Class;
use crate::metrics::counters_by_class;

/// A tenant above the average is shed this much of the way before its class's threshold.
const HEAVY_TENANT_MARGIN: f64 = 0.25;

static WOULD_SHED: LazyLock<[IntCounter; 3]> = LazyLock::new(|| {
    counters_by_class("iosor_would_shed_total", "Messages admitted only because of observe_only")
});

/// How busy the way into the queue is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub in_flight: usize,
    pub commit_delay: Duration,
}

#[derive(Clone, Copy, Debug)]
pub struct Applicant<'a> {
    pub class: Class,
    pub tenant: &'a Arc<str>,
    pub tenant_rate: Option<NonZeroU32>,
}

struct Policy {
    limits: GatewayLimits,
    node: Option<Arc<Bucket>>,
    senders: Arc<KeyedBuckets<String>>,
    peers: Arc<KeyedBuckets<IpAddr>>,
}

pub struct Admission {
    pub pacer: Pacer,
    policy: ArcSwap<Policy>,
    /// Only tenants that have a rate.
    tenant_buckets: Mutex<HashMap<Arc<str>, Arc<Bucket>>>,
    offered: Mutex<Offered>,
}

impl Policy {
    /// Keeps the buckets of `old` whose rates have not changed, so that tuning grants no burst.
    fn new(limits: GatewayLimits, old: Option<&Self>) -> Self {
        fn keyed<K: Eq + std::hash::Hash>(
            quota: Quota,
            old: Option<&Arc<KeyedBuckets<K>>>,
        ) -> Arc<KeyedBuckets<K>> {
            let kept = old.filter(|old| old.quota == quota).cloned();
            kept.unwrap_or_else(|| Arc::new(KeyedBuckets::new(quota)))
        }
        let node = limits.messages_per_second.map(|rate| {
            let quota = bucket::quota(rate, limits.burst);
            let kept = old.and_then(|old| old.node.clone()).filter(|old| old.quota == quota);
            kept.unwrap_or_else(|| Arc::new(Bucket::new(quota)))
        });
        let promotions = Quota::per_minute(limits.sender_promotions_per_minute);
        let failures =
            bucket::quota(limits.peer_failures_per_second, Some(limits.peer_failure_burst));
        Self {
            senders: keyed(promotions, old.map(|old| &old.senders)),
            peers: keyed(failures, old.map(|old| &old.peers)),
            node,
            limits,
        }
    }

    /// The share in use of the node's fullest limit.
    fn pressure(&self, load: Load) -> f64 {
        let in_flight = load.in_flight as f64 / f64::from(self.limits.max_in_flight.get());
        let max_delay_secs = f64::from(self.limits.max_commit_delay_ms.get()) / 1000.0;
        let rate = self.node.as_deref().map_or(0.0, Bucket::used);
        in_flight.max(load.commit_delay.as_secs_f64() / max_delay_secs).max(rate)
    }

    /// Where a class is shed, and where its heavy tenants are.
    fn thresholds(&self, class: Class) -> Option<(f64, f64)> {
        let (below, shed_at) = match class {
            Class::Critical => return None,
            Class::Normal => (self.limits.shed_bulk_at, self.limits.shed_normal_at),
            Class::Bulk => (0.0, self.limits.shed_bulk_at),
        };
        Some((shed_at, shed_at - (shed_at - below) * HEAVY_TENANT_MARGIN))
    }
}

impl Admission {
    pub fn new(limits: GatewayLimits) -> Self {
        LazyLock::force(&WOULD_SHED);
        Self {
            pacer: Pacer::default(),
            policy: ArcSwap::from_pointee(Policy::new(limits, None)),
            tenant_buckets: Mutex::default(),
            offered: Mutex::new(Offered::new(Instant::now())),
        }
    }

    fn set_limits(&self, limits: GatewayLimits) {
        self.policy.store(Arc::new(Policy::new(limits, Some(&self.policy.load()))));
    }

    pub fn pressure(&self, load: Load) -> f64 {
        self.policy.load().pressure(load)
    }

    /// Spends one of a sender's promotions to critical, if it has one left.
    pub fn promote(&self, sender: &str) -> bool {
        self.policy.load().senders.take(sender.into())
    }

    /// Spends one of a peer's failed verifications, if it has one left.
    pub fn tolerate_failure(&self, peer: IpAddr) -> bool {
        self.policy.load().peers.take(peer)
    }

    /// Whether a new message gets in now. One that does not spends nothing.
    pub fn admit(&self, applicant: Applicant, load: Load) -> bool {
        let policy = self.policy.load();
        let has_room = self.has_room(&policy, applicant, load);
        if !has_room && policy.limits.observe_only {
            WOULD_SHED[applicant.class as usize].inc();
            return true;
        }
        has_room
    }

    fn has_room(&self, policy: &Policy, applicant: Applicant, load: Load) -> bool {
        let own = applicant.tenant_rate.map(|rate| self.tenant_bucket(applicant.tenant, rate));
        let is_shed = match policy.thresholds(applicant.class) {
            // A slow queue is no reason to refuse a critical message: it has nowhere better to go.
            None => load.in_flight >= policy.limits.max_in_flight.get() as usize,
            Some((shed_at, heavy_shed_at)) => {
                let pressure = policy.pressure(load);
                // Weighing tenants takes a lock, so it starts only as shedding comes near.
                let is_heavy = pressure >= heavy_shed_at / 2.0
                    && self.offered.lock().note(applicant.tenant, Instant::now());
                pressure >= if is_heavy { heavy_shed_at } else { shed_at }
                    || own.as_ref().is_some_and(|own| own.used() >= shed_at)
            }
        };
        !is_shed && own.iter().chain(&policy.node).all(|bucket| bucket.take())
    }

    fn tenant_bucket(&self, tenant: &Arc<str>, rate: NonZeroU32) -> Arc<Bucket> {
        let quota = bucket::quota(rate, None);
        let mut buckets = self.tenant_buckets.lock();
        if let Some(bucket) = buckets.get(tenant).filter(|bucket| bucket.quota == quota) {
            return Arc::clone(bucket);
        }
        let bucket = Arc::new(Bucket::new(quota));
        buckets.insert(Arc::clone(tenant), Arc::clone(&bucket));
        bucket
    }
}

#[cfg(test)]
mod tests;
