//! governor's token buckets: one that can say how full it is, and a bounded table of them.

use std::hash::Hash;
use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use governor::middleware::StateInformationMiddleware;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use lru::LruCache;
use parking_lot::Mutex;

/// About 10 MB when full. Eviction only ever hands a key a fresh budget.
const MAX_KEYS: NonZeroUsize = NonZeroUsize::new(65_536).expect("above zero");

pub struct Bucket {
    pub quota: Quota,
    limiter: DefaultDirectRateLimiter<StateInformationMiddleware>,
    epoch: Instant,
    /// governor reports its level only when a token is taken, and a shed message takes none.
    refilled_at_ns: AtomicU64,
}

pub fn quota(per_second: NonZeroU32, burst: Option<NonZeroU32>) -> Quota {
    Quota::per_second(per_second).allow_burst(burst.unwrap_or(per_second))
}

impl Bucket {
    pub fn new(quota: Quota) -> Self {
        let limiter = RateLimiter::direct(quota).with_middleware();
        Self { quota, limiter, epoch: Instant::now(), refilled_at_ns: AtomicU64::new(0) }
    }

    fn now_ns(&self) -> u64 {
        self.epoch.elapsed().as_nanos() as u64
    }

    /// The share of the burst that is spent, from 0 to 1.
    pub fn used(&self) -> f64 {
        let refilling_ns = self.refilled_at_ns.load(Relaxed).saturating_sub(self.now_ns());
        refilling_ns as f64 / self.quota.burst_size_replenished_in().as_nanos() as f64
    }

    pub fn take(&self) -> bool {
        let Ok(state) = self.limiter.check() else { return false };
        let spent = self.quota.burst_size().get().saturating_sub(state.remaining_burst_capacity());
        let refilling_ns = (self.quota.replenish_interval() * spent).as_nanos() as u64;
        self.refilled_at_ns.store(self.now_ns() + refilling_ns, Relaxed);
        true
    }
}

pub struct KeyedBuckets<K> {
    pub quota: Quota,
    buckets: Mutex<LruCache<K, DefaultDirectRateLimiter>>,
}

impl<K: Hash + Eq> KeyedBuckets<K> {
    pub fn new(quota: Quota) -> Self {
        let mut buckets = LruCache::unbounded();
        // Unlike `LruCache::new`, this allocates only as keys come.
        buckets.resize(MAX_KEYS);
        Self { quota, buckets: Mutex::new(buckets) }
    }

    pub fn take(&self, key: K) -> bool {
        self.buckets.lock().get_or_insert(key, || RateLimiter::direct(self.quota)).check().is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hourly(burst: u32) -> Quota {
        Quota::per_hour(NonZeroU32::MIN).allow_burst(NonZeroU32::new(burst).unwrap())
    }

    #[test]
    fn a_bucket_says_how_much_of_its_burst_is_spent() {
        let bucket = Bucket::new(hourly(10));
        for spent in 0..10 {
            assert!((bucket.used() - f64::from(spent) / 10.0).abs() < 0.01);
            assert!(bucket.take());
        }
        assert!(!bucket.take());
        assert!(bucket.used() > 0.99);
    }

    #[test]
    fn a_million_keys_stay_under_the_cap_and_a_busy_key_stays_limited() {
        let buckets = KeyedBuckets::new(hourly(1));
        assert!(buckets.take(0));
        for key in 1..=1_000_000 {
            assert!(buckets.take(key));
            if key % 10_000 == 0 {
                assert!(!buckets.take(0));
            }
        }
        assert_eq!(buckets.buckets.lock().len(), MAX_KEYS.get());
    }
}
