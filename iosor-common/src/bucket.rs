//! A token bucket in one word (the generic cell rate algorithm).

use crate::SharedWord;

/// A rate and its burst, worked out beforehand so that the packet path never divides.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rate {
    /// What one packet costs.
    pub interval_ns: u64,
    /// How far ahead of the clock a bucket may be spent.
    pub window_ns: u64,
}

impl Rate {
    /// `burst` packets at once, and `per_second` after that.
    pub fn with_burst(per_second: u32, burst: u32) -> Self {
        let interval_ns = Self::with_window(per_second, 0).interval_ns;
        Self { interval_ns, window_ns: interval_ns * u64::from(burst) }
    }

    /// A burst of what `window_ns` earns, and of at least one packet.
    pub fn with_window(per_second: u32, window_ns: u64) -> Self {
        let interval_ns = 1_000_000_000 / u64::from(per_second.max(1));
        Self { interval_ns, window_ns: window_ns.max(interval_ns) }
    }
}

/// The time at which the bucket is full again. All CPUs share it, without a lock.
#[repr(transparent)]
#[derive(Debug, Default)]
pub struct Bucket(SharedWord);

impl Bucket {
    #[inline(always)]
    pub(crate) fn admits(&self, rate: &Rate, now_ns: u64) -> bool {
        self.0.get().saturating_sub(now_ns) + rate.interval_ns <= rate.window_ns
    }

    /// CPUs that find room at the same moment all get in, but the atomic add bills each of them.
    #[inline(always)]
    pub(crate) fn charge(&self, rate: &Rate, now_ns: u64) {
        if self.0.get() <= now_ns {
            self.0.set(now_ns + rate.interval_ns);
        } else {
            self.0.add(rate.interval_ns);
        }
    }

    #[inline(always)]
    pub(crate) fn take(&self, rate: &Rate, now_ns: u64) -> bool {
        let admitted = self.admits(rate, now_ns);
        if admitted {
            self.charge(rate, now_ns);
        }
        admitted
    }

    #[inline(always)]
    pub(crate) fn refill(&self) {
        self.0.set(0);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn admits_exactly_what_a_bucket_of_tokens_would(
            per_second in 1..100_000_u32,
            burst in 1..20_u32,
            gaps in prop::collection::vec(prop_oneof![4 => Just(0), 1 => 0..300_u64], 200),
        ) {
            let rate = Rate::with_burst(per_second, burst);
            let (bucket, token) = (Bucket::default(), rate.interval_ns);
            let full = token * u64::from(burst);
            let (mut now_ns, mut level) = (1, full);
            for percent_of_interval in gaps {
                let gap_ns = token * percent_of_interval / 100;
                now_ns += gap_ns;
                level = full.min(level + gap_ns);
                prop_assert_eq!(bucket.take(&rate, now_ns), level >= token);
                level = level.checked_sub(token).unwrap_or(level);
            }
        }
    }
}
