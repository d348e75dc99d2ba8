//! Stopping intake, so that a node can be retired.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use crate::message::Time;
use crate::providers::Source;

const NOT_DRAINING: i64 = i64::MAX;

/// The time from which even sources that never retry are refused.
pub struct Drain(AtomicI64);

impl Default for Drain {
    fn default() -> Self {
        Self(NOT_DRAINING.into())
    }
}

impl Drain {
    /// `grace` lets a load balancer notice that the node is not ready before anything is lost.
    pub fn begin(&self, grace: Duration) {
        self.0.fetch_min((Time::now() + grace).millis(), Relaxed);
    }

    pub fn cancel(&self) {
        self.0.store(NOT_DRAINING, Relaxed);
    }

    pub fn has_begun(&self) -> bool {
        self.0.load(Relaxed) != NOT_DRAINING
    }

    pub(super) fn refuses(&self, source: &Source, now: Time) -> bool {
        self.has_begun() && (source.retries_long() || now.millis() >= self.0.load(Relaxed))
    }
}
