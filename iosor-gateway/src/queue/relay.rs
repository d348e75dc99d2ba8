//! Moves work onward: take, hand on, wait for confirmation, release. The worker, the spool's drain
//! and the broker's publisher are each one of these.

use std::fmt::Display;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tokio_util::sync::CancellationToken;

use super::{Lane, QueueError, codec};

/// Enough to spread a commit thin, and few enough that a critical message does not wait long.
const BATCH: usize = 4096;
/// Leases that run out wake nobody, so an idle relay looks this often.
const IDLE_LOOK_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

/// Work that one taker holds. What it does not release is offered again after [`super::LEASE`].
#[derive(Debug, Default)]
pub struct Claim {
    /// Critical lanes first.
    pub lanes: Vec<ClaimedLane>,
}

#[derive(Debug)]
pub struct ClaimedLane {
    pub lane: Lane,
    pub partition: usize,
    /// Oldest first, each with the feed's own id for it. A chunk is records end to end.
    pub chunks: Vec<(String, Bytes)>,
}

impl ClaimedLane {
    /// Each is for [`codec::decode`].
    pub fn records(&self) -> impl Iterator<Item = &[u8]> {
        self.chunks.iter().flat_map(|(_, chunk)| codec::records(chunk))
    }
}

impl Claim {
    pub fn records(&self) -> impl Iterator<Item = &[u8]> {
        self.lanes.iter().flat_map(ClaimedLane::records)
    }
}

/// Where work waits.
#[async_trait]
pub trait Feed: Send + Sync {
    /// About `limit` entries: critical lanes first, and equal shares within each tier.
    async fn take(&self, limit: usize) -> Result<Claim, QueueError>;

    /// Removes work that is safe further on.
    async fn release(&self, claim: Claim) -> Result<(), QueueError>;

    /// Returns when there may be new work. A lease that runs out wakes nobody.
    async fn work_arrived(&self);
}

/// Where work goes.
pub trait Sink: Sync {
    type Error: Display + Send;

    /// Returns the lanes that are now wholly and durably in its care.
    fn hand_on(&self, claim: Claim) -> impl Future<Output = Result<Claim, Self::Error>> + Send;

    /// Nothing is taken while this is false, so that no lane sits out a lease in vain.
    fn is_ready(&self) -> bool {
        true
    }
}

/// Finishes the batch in hand when told to stop. `what` completes "cannot".
pub async fn run(what: &str, feed: &dyn Feed, sink: &impl Sink, stop: CancellationToken) {
    let mut is_failing = false;
    while !stop.is_cancelled() {
        if !sink.is_ready() {
            stop.run_until_cancelled(tokio::time::sleep(RETRY_INTERVAL)).await;
            continue;
        }
        match step(feed, sink).await {
            Ok(true) if std::mem::take(&mut is_failing) => tracing::info!("can {what} again"),
            Ok(true) => {}
            Ok(false) => {
                let arrival = tokio::time::timeout(IDLE_LOOK_INTERVAL, feed.work_arrived());
                stop.run_until_cancelled(arrival).await;
            }
            Err(error) => {
                if !std::mem::replace(&mut is_failing, true) {
                    tracing::error!(error, "cannot {what}; the work stays queued");
                }
                stop.run_until_cancelled(tokio::time::sleep(RETRY_INTERVAL)).await;
            }
        }
    }
}

/// Whether there was work.
async fn step(feed: &dyn Feed, sink: &impl Sink) -> Result<bool, String> {
    let claim = feed.take(BATCH).await.map_err(|error| error.to_string())?;
    if claim.lanes.is_empty() {
        return Ok(false);
    }
    let confirmed = sink.hand_on(claim).await.map_err(|error| error.to_string())?;
    feed.release(confirmed).await.map(|()| true).map_err(|error| error.to_string())
}
