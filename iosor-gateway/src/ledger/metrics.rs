//! What waits in the whole ledger. Workers measure it often, so no query here reads many rows.

use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus::{IntCounter, IntGauge, register_int_gauge};

use super::Result;
use super::db::Tx;
use crate::message::{Key, Time};
use crate::metrics::counter;

/// The same as the alert's threshold. A label cannot say whose message it is, so the log does.
const OVERDUE: Duration = Duration::from_secs(300);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

pub static UNROUTED: LazyLock<IntCounter> =
    LazyLock::new(|| counter("iosor_unrouted_total", "Messages to a number that nobody held"));
static HELD: LazyLock<IntGauge> =
    LazyLock::new(|| gauge("iosor_held_messages", "Messages that wait to be paid for"));
static SET_ASIDE: LazyLock<IntGauge> = LazyLock::new(|| {
    gauge("iosor_set_aside_entries", "Entries that could not be settled, counted up to 1,000")
});
static OLDEST_CRITICAL: LazyLock<IntGauge> = LazyLock::new(|| {
    let help = "How long the oldest critical message has awaited delivery, or 0";
    gauge("iosor_oldest_undelivered_critical_seconds", help)
});
static WARNED_AT: LazyLock<Mutex<Time>> = LazyLock::new(Mutex::default);

fn gauge(name: &str, help: &str) -> IntGauge {
    register_int_gauge!(name, help).expect("registered once")
}

pub fn measure(tx: &mut Tx<'_>, now: Time) -> Result<()> {
    LazyLock::force(&UNROUTED);
    let held = "SELECT coalesce(sum(held), 0) FROM wallets WHERE review_at IS NOT NULL";
    HELD.set(tx.one(held, &[])?);
    let set_aside = "SELECT COUNT(*) FROM (SELECT at FROM set_aside LIMIT 1000) AS first_ones";
    SET_ASIDE.set(tx.one(set_aside, &[])?);

    // The condition is that of the index `deliveries_critical`.
    let oldest: Option<(Time, Key, String)> = tx.optional(
        "SELECT created_at, key, (SELECT owner FROM endpoints WHERE id = endpoint) FROM deliveries
         WHERE class = 0 AND event IS NULL AND due_at IS NOT NULL ORDER BY created_at LIMIT 1",
        &[],
    )?;
    let waited = oldest.as_ref().map_or(Duration::ZERO, |(since, ..)| now.since(*since));
    OLDEST_CRITICAL.set(waited.as_secs().cast_signed());
    if let Some((_, key, owner)) = oldest.filter(|_| waited > OVERDUE) {
        let mut warned_at = WARNED_AT.lock();
        if now.since(*warned_at) > WARNING_INTERVAL {
            *warned_at = now;
            tracing::warn!(owner, %key, "a critical message is still undelivered");
        }
    }
    Ok(())
}
