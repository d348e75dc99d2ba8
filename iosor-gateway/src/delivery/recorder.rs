//! Writes the results of all endpoints together, so that they share commits.

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

use super::PAUSE_AFTER_ERROR;
use crate::ledger::Ledger;
use crate::ledger::deliveries::results::{self, Change, Fate};
use crate::message::Time;

/// Leaves the ledger's one writer to settling most of the time. No delivery waits for a record.
const PAUSE_BETWEEN_COMMITS: Duration = Duration::from_millis(10);
/// A commit takes no more batches once it has this many changes.
const FULL_COMMIT: usize = 2048;

struct Batch {
    changes: Vec<(i64, Change)>,
    committed: oneshot::Sender<()>,
}

/// Its queue is bounded by its callers: each endpoint has at most one batch in it.
#[derive(Clone)]
pub struct Recorder(mpsc::UnboundedSender<Batch>);

impl Recorder {
    /// The future does the writing, and ends after the last clone of the recorder is dropped.
    pub fn new(ledger: Ledger) -> (Self, impl Future<Output = ()>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self(sender), write_batches(ledger, receiver))
    }

    /// The receiver resolves when the changes are committed.
    fn record(&self, endpoint: i64, changes: Vec<Change>) -> oneshot::Receiver<()> {
        let (committed, receiver) = oneshot::channel();
        let changes = changes.into_iter().map(|change| (endpoint, change)).collect();
        // Once the writer is gone, so is the lease, and the next holder repeats these deliveries.
        self.0.send(Batch { changes, committed }).ok();
        receiver
    }
}

async fn write_batches(ledger: Ledger, mut batches: mpsc::UnboundedReceiver<Batch>) {
    while let Some(Batch { mut changes, committed }) = batches.recv().await {
        let mut waiting = vec![committed];
        while changes.len() < FULL_COMMIT
            && let Ok(batch) = batches.try_recv()
        {
            changes.extend(batch.changes);
            waiting.push(batch.committed);
        }
        let is_behind = changes.len() >= FULL_COMMIT / 8;
        commit(&ledger, changes.into()).await;
        for committed in waiting {
            committed.send(()).ok();
        }
        if !is_behind {
            tokio::time::sleep(PAUSE_BETWEEN_COMMITS).await;
        }
    }
}

/// Tries until it works. Sending stops meanwhile, so no attempt goes uncounted.
async fn commit(ledger: &Ledger, changes: Arc<[(i64, Change)]>) {
    loop {
        let changes = changes.clone();
        match ledger.write(move |tx| results::record(tx, &changes, Time::now())).await {
            Ok(()) => return,
            Err(error) => tracing::warn!(%error, "cannot record deliveries, and will try again"),
        }
        tokio::time::sleep(PAUSE_AFTER_ERROR).await;
    }
}

/// One endpoint's changes on their way into the ledger.
pub struct Journal {
    recorder: Recorder,
    endpoint: i64,
    unsent: Vec<Change>,
    sent: Option<(oneshot::Receiver<()>, Committed)>,
}

#[derive(Default)]
pub struct Committed {
    /// The deliveries whose rows are now up to date.
    pub seqs: Vec<i64>,
    /// Some row has a new time at which it is due.
    pub reschedules: bool,
}

impl Journal {
    pub fn new(recorder: Recorder, endpoint: i64) -> Self {
        Self { recorder, endpoint, unsent: Vec::new(), sent: None }
    }

    pub fn add(&mut self, change: Change) {
        self.unsent.push(change);
    }

    pub fn is_empty(&self) -> bool {
        self.unsent.is_empty() && self.sent.is_none()
    }

    /// Waits for the next batch to be committed. Can be cancelled and called again.
    pub async fn committed(&mut self) -> Committed {
        let (receiver, batch) = self.sent.get_or_insert_with(|| {
            let mut batch = Committed::default();
            for change in &self.unsent {
                if let Change::Attempted { seq, .. } | Change::Unsendable { seq, .. } = change {
                    batch.seqs.push(*seq);
                }
                batch.reschedules |=
                    !matches!(change, Change::Attempted { fate: Fate::Delivered, .. });
            }
            (self.recorder.record(self.endpoint, take(&mut self.unsent)), batch)
        });
        let outcome = receiver.await;
        let batch = take(batch);
        self.sent = None;
        // An error means that the lease has ended, and with it the lane.
        outcome.map(|()| batch).unwrap_or_default()
    }
}
