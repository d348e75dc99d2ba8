//! What became of the requests to this process.

use std::sync::LazyLock;

use prometheus::{IntCounter, IntCounterVec};

use crate::metrics::{counter, counters, counters_by_class};

pub static DUPLICATES: LazyLock<IntCounter> =
    LazyLock::new(|| counter("iosor_duplicates_total", "Twins acknowledged and dropped"));
pub static SHED: LazyLock<[IntCounter; 3]> = LazyLock::new(|| {
    counters_by_class("iosor_shed_total", "Messages refused with 503 at a limit or a backlog cap")
});
pub static DEFERRED: LazyLock<[IntCounter; 3]> = LazyLock::new(|| {
    counters_by_class(
        "iosor_deferred_total",
        "Messages kept past a limit since nobody would resend",
    )
});
pub static FAILED: LazyLock<IntCounter> = LazyLock::new(|| {
    counter("iosor_failed_total", "Messages refused with 503 because the queue could not store")
});
pub(super) static EVENTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counters("iosor_events_total", "Receipts and other events that are no message", &["source"])
});
pub(super) static REJECTED: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let help = "Requests that did not verify or could not be parsed";
    counters("iosor_rejected_total", help, &["source", "reason"])
});

/// A counter that first appears at 1 hides its first increase from a dashboard.
pub(super) fn register() {
    LazyLock::force(&DUPLICATES);
    LazyLock::force(&SHED);
    LazyLock::force(&DEFERRED);
    LazyLock::force(&FAILED);
}

pub fn total(by_class: &[IntCounter; 3]) -> u64 {
    by_class.iter().map(IntCounter::get).sum()
}
