//! Decides from an endpoint's recent answers whether to send freely, to probe or to wait.

use std::time::Duration;

use super::schedule::{MAX_PROBE_WAIT, Schedule};
use crate::message::Time;

const FAILURES_TO_TRIP: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Free,
    /// One request at a time.
    Probe,
    RestUntil(Time),
}

#[derive(Clone, Copy, Debug)]
pub struct Failure {
    pub started_at: Time,
    pub is_first_attempt: bool,
    pub is_probe: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Circuit {
    /// Since the last success.
    failures: u32,
    first_failure_at: Time,
    failed_probes: u32,
    next_probe_at: Time,
    asked_to_rest_until: Time,
}

impl Circuit {
    /// An endpoint that is known to be failing starts with a probe.
    pub fn new(failing_since: Option<Time>) -> Self {
        failing_since.map_or_else(Self::default, |first_failure_at| Self {
            failures: FAILURES_TO_TRIP,
            first_failure_at,
            ..Self::default()
        })
    }

    pub fn failing_since(&self) -> Option<Time> {
        (self.failures >= FAILURES_TO_TRIP).then_some(self.first_failure_at)
    }

    pub fn flow(&self, now: Time) -> Flow {
        let rest_until = self.next_probe_at.max(self.asked_to_rest_until);
        // A rest that is longer than any that we set comes from a clock that was put back.
        if rest_until > now && rest_until <= now + MAX_PROBE_WAIT {
            Flow::RestUntil(rest_until)
        } else if self.failing_since().is_some() {
            Flow::Probe
        } else {
            Flow::Free
        }
    }

    pub fn succeed(&mut self) {
        *self = Self { asked_to_rest_until: self.asked_to_rest_until, ..Self::default() };
    }

    pub fn fail(&mut self, failure: Failure, schedule: &Schedule, now: Time) {
        if self.failures == 0 {
            // Retries alone show only that the endpoint still refuses those few messages.
            if !failure.is_first_attempt {
                return;
            }
            self.first_failure_at = failure.started_at;
        }
        self.first_failure_at = self.first_failure_at.min(failure.started_at);
        self.failures = self.failures.saturating_add(1);
        self.failed_probes = self.failed_probes.saturating_add(failure.is_probe.into());
        if self.failing_since().is_some() {
            self.next_probe_at = now + schedule.probe_wait(self.failed_probes);
        }
    }

    /// The endpoint said that it is overloaded.
    pub fn rest(&mut self, asked: Duration, now: Time) {
        self.asked_to_rest_until = self.asked_to_rest_until.max(now + asked.min(MAX_PROBE_WAIT));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fail(circuit: &mut Circuit, at_secs: i64, is_first_attempt: bool) {
        let now = Time::from_secs(at_secs);
        let is_probe = circuit.flow(now) == Flow::Probe;
        let schedule = Schedule::new([5, 300].map(Duration::from_secs));
        circuit.fail(Failure { started_at: now, is_first_attempt, is_probe }, &schedule, now);
    }

    fn flow(circuit: &Circuit, at_secs: i64) -> Flow {
        circuit.flow(Time::from_secs(at_secs))
    }

    fn rest_until(secs: i64) -> Flow {
        Flow::RestUntil(Time::from_secs(secs))
    }

    #[test]
    fn a_failing_endpoint_is_probed_ever_more_slowly_until_one_success() {
        let mut circuit = Circuit::default();
        (0..4).for_each(|_| fail(&mut circuit, 100, true));
        assert_eq!(flow(&circuit, 100), Flow::Free);
        (0..28).for_each(|_| fail(&mut circuit, 100, true));
        assert_eq!([flow(&circuit, 100), flow(&circuit, 101)], [rest_until(101), Flow::Probe]);
        fail(&mut circuit, 101, false);
        fail(&mut circuit, 103, true);
        assert_eq!(flow(&circuit, 103), rest_until(107));
        assert_eq!(circuit.failing_since(), Some(Time::from_secs(100)));
        circuit.succeed();
        assert_eq!((flow(&circuit, 103), circuit.failing_since()), (Flow::Free, None));
    }

    #[test]
    fn messages_that_are_always_refused_do_not_hold_up_the_others() {
        let mut circuit = Circuit::default();
        for second in 0..100 {
            fail(&mut circuit, second, true);
            circuit.succeed();
        }
        (0..100).for_each(|_| fail(&mut circuit, 100, false));
        assert_eq!(flow(&circuit, 100), Flow::Free);
    }

    #[test]
    fn a_rest_that_was_asked_for_outlasts_a_success_and_has_a_bound() {
        let mut circuit = Circuit::default();
        circuit.rest(Duration::MAX, Time::from_secs(100));
        circuit.succeed();
        assert_eq!([flow(&circuit, 129), flow(&circuit, 130)], [rest_until(130), Flow::Free]);
        assert_eq!(flow(&circuit, 0), Flow::Free, "after the clock was put back");
    }

    #[test]
    fn a_restart_does_not_hammer_a_failing_endpoint() {
        assert_eq!(flow(&Circuit::new(Some(Time::from_secs(1))), 100), Flow::Probe);
    }
}
