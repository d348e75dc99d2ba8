//! Bounds the backlog of a failing endpoint, whose probes alone would take years to end it.

use super::Dispatcher;
use super::metrics::METRICS;
use crate::ledger::Result;
use crate::ledger::deliveries::dead_letters::{self, Reason};
use crate::ledger::deliveries::pending;
use crate::message::Time;

/// Few enough for one commit not to hold up settling.
const CHUNK: u32 = 1000;

/// Makes dead letters of what is over the cap or has waited too long.
pub async fn trim(dispatcher: &Dispatcher, endpoint: i64, failing_since: Time) -> Result<()> {
    let max_backlog = dispatcher.settings.max_backlog;
    let cutoff = Time::now() - dispatcher.schedule.horizon();
    // Finding the cap walks the whole backlog, so each look takes many chunks.
    let limit = 100 * CHUNK;
    loop {
        let (reason, seqs) = dispatcher
            .ledger
            .read(move |tx| {
                if failing_since < cutoff {
                    let overdue = pending::overdue(tx, endpoint, cutoff, limit)?;
                    if !overdue.is_empty() {
                        return Ok((Reason::Overdue, overdue));
                    }
                }
                Ok((Reason::Overflow, pending::beyond(tx, endpoint, max_backlog, limit)?))
            })
            .await?;
        for chunk in seqs.chunks(CHUNK as usize).map(<[i64]>::to_vec) {
            let bury = dispatcher.ledger.write(move |tx| {
                let now = Time::now();
                chunk.into_iter().map(|seq| dead_letters::bury(tx, seq, reason, now)).sum()
            });
            METRICS.dead_letters.with_label_values(&[reason.name()]).inc_by(bury.await?);
        }
        if seqs.len() < limit as usize {
            return Ok(());
        }
    }
}
