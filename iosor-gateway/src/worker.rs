//! Settles queued work in the ledger.

use std::sync::{Arc, LazyLock};

use prometheus::IntCounter;

use crate::ledger::{Ledger, LedgerError};
use crate::message::{Payload, Time, Work};
use crate::metrics::counter;
use crate::queue::codec;
use crate::queue::logs::{Detail, Log, Logs, Record};
use crate::queue::relay::{Claim, Sink};

pub static SETTLED: LazyLock<IntCounter> = LazyLock::new(|| {
    counter("iosor_worker_entries_total", "Queue entries that the worker settled")
});
pub static LATE_TWINS: LazyLock<IntCounter> = LazyLock::new(|| {
    counter("iosor_late_twins_total", "Twins that outlived their lock and the ledger stopped")
});

#[derive(Clone)]
pub struct Worker {
    pub ledger: Ledger,
    pub logs: Arc<Logs>,
}

impl Sink for Worker {
    type Error = LedgerError;

    async fn hand_on(&self, claim: Claim) -> Result<Claim, LedgerError> {
        // Thousands of records take milliseconds, which requests on this thread would wait out.
        let decoding = tokio::task::spawn_blocking(move || {
            let (mut batch, mut damaged) = (Vec::new(), Vec::new());
            for record in claim.records() {
                match codec::decode::<Work>(record) {
                    Ok(work) => batch.push(work),
                    Err(error) => damaged.push((record.to_vec(), error.to_string())),
                }
            }
            (claim, batch, damaged)
        });
        let (claim, batch, damaged) = decoding.await.map_err(LedgerError::unavailable)?;
        for (record, reason) in damaged {
            self.ledger.set_aside(record, reason, Time::now()).await?;
        }
        if batch.is_empty() {
            return Ok(claim);
        }
        let count = batch.len() as u64;
        let settled = self.ledger.settle(batch, Time::now()).await?;
        SETTLED.inc_by(count);
        LATE_TWINS.inc_by(settled.late_twins.len() as u64);
        for Work { key, source, received_at: seen_at, payload, .. } in settled.late_twins {
            if let Payload::Message { sms, .. } = payload {
                let detail = Detail::Twin { key, sms };
                self.logs.push(Log::Twins, &Record { seen_at, source, detail });
            }
        }
        Ok(claim)
    }
}
