//! When the kernel sheds. The lease runs out unless it is renewed, so a hung gateway stops shedding.

use super::XdpLimits;

const WINDOW_NS: u64 = 1_000_000_000;
/// A flood keeps the lease at this fraction of the rate that starts it: less than shedding lets
/// one source send.
const HOLD_DIVISOR: u64 = 20;

#[derive(Default)]
pub struct Lease {
    pub until_ns: u64,
    window_end_ns: u64,
    pressure: u64,
}

impl Lease {
    pub fn holds(&self, now_ns: u64) -> bool {
        now_ns < self.until_ns
    }

    /// Takes what happened since the last call, and says whether that started or renewed the lease.
    ///
    /// Shedding hides a flood from the gateway, so packets that the kernel throttled on open
    /// connections keep the lease too. Dropped SYNs do not: they can be forged, and a lease makes a
    /// forged flood worse for a provider that is not learned yet.
    pub fn observe(
        &mut self,
        refused: u64,
        throttled: u64,
        limits: &XdpLimits,
        now_ns: u64,
    ) -> bool {
        if now_ns >= self.window_end_ns {
            self.window_end_ns = now_ns + WINDOW_NS;
            self.pressure = 0;
        }
        let mut threshold = u64::from(limits.xdp_shed_at_refusals_per_second);
        self.pressure += refused;
        if self.holds(now_ns) {
            self.pressure += throttled;
            threshold = threshold.div_ceil(HOLD_DIVISOR);
        }
        let renew = self.pressure >= threshold;
        if renew {
            self.until_ns = now_ns + limits.xdp_shed_lease.as_nanos() as u64;
            self.pressure = 0;
        }
        renew
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays (seconds, refused per second, throttled per second). Is the lease held after each?
    fn play<const N: usize>(phases: [(u64, u64, u64); N]) -> [bool; N] {
        let (mut lease, mut now_ns) = (Lease::default(), 0);
        phases.map(|(seconds, refused, throttled)| {
            for _ in 0..seconds {
                now_ns += WINDOW_NS;
                lease.observe(refused, throttled, &XdpLimits::default(), now_ns);
            }
            lease.holds(now_ns)
        })
    }

    #[test]
    fn a_flood_starts_the_lease_a_trickle_keeps_it_and_it_ends_by_itself() {
        let held = play([(60, 99, 0), (1, 100, 0), (60, 5, 0), (4, 4, 0), (2, 4, 0)]);
        assert_eq!(held, [false, true, true, true, false]);
    }

    #[test]
    fn throttled_packets_keep_a_lease_but_start_none() {
        let held = play([(60, 0, 100_000), (1, 100, 0), (60, 0, 5), (6, 0, 0)]);
        assert_eq!(held, [false, true, true, false]);
    }
}
