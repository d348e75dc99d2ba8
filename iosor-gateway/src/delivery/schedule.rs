//! When a failed delivery is tried again.

use std::ops::RangeInclusive;
use std::time::Duration;

use rand::Rng;

use crate::ledger::deliveries::results::Fate;
use crate::message::Time;

/// Spreads out the retries of deliveries that failed together. It only ever lengthens a wait.
const JITTER: RangeInclusive<f64> = 1.0..=1.1;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);
const MAX_WAIT: Duration = Duration::from_secs(365 * 24 * 3600);
const MIN_HORIZON: Duration = Duration::from_secs(72 * 3600);
const FIRST_PROBE_WAIT: Duration = Duration::from_secs(1);
pub const MAX_PROBE_WAIT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct Schedule {
    waits: Vec<Duration>,
}

impl Schedule {
    pub fn new(waits: impl IntoIterator<Item = Duration>) -> Self {
        Self { waits: waits.into_iter().map(|wait| wait.min(MAX_WAIT)).collect() }
    }

    /// `attempts` counts the one that has just failed. `asked` is its `Retry-After`.
    pub fn after_failure(
        &self,
        attempts: u32,
        asked: Option<Duration>,
        now: Time,
        rng: &mut impl Rng,
    ) -> Fate {
        let Some(&planned) = self.waits.get(attempts.saturating_sub(1) as usize) else {
            return Fate::Dead;
        };
        let asked = asked.unwrap_or_default().min(MAX_RETRY_AFTER);
        // Never sooner than planned: `Retry-After: 1` would spend days' worth of attempts in seconds.
        let wait = planned.max(asked).mul_f64(rng.random_range(JITTER));
        Fate::Retry { at: now + wait, not_before: now + asked }
    }

    /// The pause before a failing endpoint's next probe. A brisk schedule makes for brisk probes.
    pub fn probe_wait(&self, failed_probes: u32) -> Duration {
        let first = self.waits.first().map_or(FIRST_PROBE_WAIT, |&wait| wait.min(FIRST_PROBE_WAIT));
        let longest =
            self.waits.iter().max().map_or(MAX_PROBE_WAIT, |&wait| wait.min(MAX_PROBE_WAIT));
        first.saturating_mul(2_u32.saturating_pow(failed_probes)).min(longest)
    }

    /// How long a delivery waits for its turn at an endpoint that fails all that time.
    pub fn horizon(&self) -> Duration {
        self.waits.iter().sum::<Duration>().max(MIN_HORIZON)
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::StdRng;

    use super::*;

    const START: Time = Time::from_secs(0);

    fn schedule(secs: &[u64]) -> Schedule {
        Schedule::new(secs.iter().copied().map(Duration::from_secs))
    }

    /// The waits, in milliseconds, of 200 deliveries that fail alike.
    fn waits(schedule: &Schedule, attempts: u32, asked_secs: Option<u64>) -> Vec<i64> {
        let (mut rng, asked) = (StdRng::seed_from_u64(1), asked_secs.map(Duration::from_secs));
        let fates = (0..200).map(|_| schedule.after_failure(attempts, asked, START, &mut rng));
        fates
            .filter_map(
                |fate| if let Fate::Retry { at, .. } = fate { Some(at.millis()) } else { None },
            )
            .collect()
    }

    #[test]
    fn retries_follow_the_schedule_with_jitter_and_end() {
        let schedule = schedule(&[10, 100]);
        for (attempts, planned) in [(1, 10_000), (2, 100_000)] {
            let waits = waits(&schedule, attempts, None);
            assert!(waits.iter().all(|wait| (planned..=planned * 11 / 10).contains(wait)));
            assert!(waits.iter().max().unwrap() - waits.iter().min().unwrap() > planned / 20);
        }
        assert_eq!(waits(&schedule, 3, None), [0; 0]);
    }

    #[test]
    fn retry_after_lengthens_the_wait_within_a_bound_and_adds_no_attempt() {
        let schedule = schedule(&[100]);
        for (asked, secs) in [(2, 100), (500, 500), (u64::MAX, 86_400)] {
            let waits = waits(&schedule, 1, Some(asked));
            assert_eq!(waits.len(), 200);
            assert!(waits.iter().all(|wait| (secs * 1000..=secs * 1100).contains(wait)), "{asked}");
        }
        assert_eq!(waits(&schedule, 2, Some(1)), [0; 0]);
    }

    #[test]
    fn probes_slow_down_to_a_bound() {
        let probes = |secs| [0, 1, 4, 5, u32::MAX].map(|n| schedule(secs).probe_wait(n).as_secs());
        assert_eq!(probes(&[5, 300]), [1, 2, 16, 30, 30]);
        assert_eq!(probes(&[1, 3]), [1, 2, 3, 3, 3]);
        assert_eq!(probes(&[]), [1, 2, 16, 30, 30]);
    }
}
