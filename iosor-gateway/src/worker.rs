//! Takes work from the queue, settles it in the ledger, and only then releases it.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use prometheus::IntCounter;
use tokio_util::sync::CancellationToken;

use crate::ledger::{Ledger, LedgerError};
use crate::message::{Payload, Time, Work};
use crate::metrics::counter;
use crate::queue::logs::{Detail, Log, Logs, Record};
use crate::queue::{Queue, QueueError, codec};

/// Enough to spread a commit thin, and few enough that a critical message does not wait long.
const BATCH: usize = 4096;
/// Leases that run out wake nobody, so an idle worker looks this often.
const IDLE_LOOK_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

pub static SETTLED: LazyLock<IntCounter> = LazyLock::new(|| {
    counter("iosor_worker_entries_total", "Queue entries that the worker settled")
});
pub static LATE_TWINS: LazyLock<IntCounter> = LazyLock::new(|| {
    counter("iosor_late_twins_total", "Twins that outlived their lock and the ledger stopped")
});

#[derive(Debug, thiserror::Error)]
enum WorkerError {
    #[error(transparent)]
    Queue(#[from] QueueError),
    #[error(transparent)]
    Ledger(#[from] LedgerError),
}

/// Finishes the batch in hand when told to stop.
pub async fn run(queue: Arc<dyn Queue>, ledger: Ledger, logs: Arc<Logs>, stop: CancellationToken) {
    let mut is_failing = false;
    while !stop.is_cancelled() {
        let step = settle_one_batch(&*queue, &ledger, &logs).await;
        match (&step, std::mem::replace(&mut is_failing, step.is_err())) {
            (Err(error), false) => tracing::error!(%error, "cannot settle; work stays queued"),
            (Ok(_), true) => tracing::info!("settling again"),
            _ => {}
        }
        let pause = async {
            match step {
                Ok(Progress::Settled) => {}
                Ok(Progress::Idle) => {
                    let _ = tokio::time::timeout(IDLE_LOOK_INTERVAL, queue.work_arrived()).await;
                }
                Err(_) => tokio::time::sleep(RETRY_INTERVAL).await,
            }
        };
        stop.run_until_cancelled(pause).await;
    }
}

enum Progress {
    Settled,
    Idle,
}

/// On any failure the claim is dropped, and the queue offers it again when its lease ends.
async fn settle_one_batch(
    queue: &dyn Queue,
    ledger: &Ledger,
    logs: &Logs,
) -> Result<Progress, WorkerError> {
    let claim = queue.take(BATCH).await?;
    if claim.is_empty() {
        return Ok(Progress::Idle);
    }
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
        ledger.set_aside(record, reason, Time::now()).await?;
    }
    let count = batch.len() as u64;
    if count > 0 {
        let settled = ledger.settle(batch, Time::now()).await?;
        SETTLED.inc_by(count);
        LATE_TWINS.inc_by(settled.late_twins.len() as u64);
        for Work { key, source, received_at: seen_at, payload, .. } in settled.late_twins {
            if let Payload::Message { sms, .. } = payload {
                logs.push(
                    Log::Twins,
                    &Record { seen_at, source, detail: Detail::Twin { key, sms } },
                );
            }
        }
    }
    queue.release(claim).await?;
    Ok(Progress::Settled)
}
