//! Locks and work. Taking a message's lock and enqueueing it are one step.

mod batcher;
pub mod codec;
mod embedded;
mod lane;
mod locks;
pub mod logs;
mod redis;
pub mod relay;
mod settings;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

pub use self::batcher::{Batcher, Slot};
pub use self::lane::Lane;
use self::logs::Log;
use self::relay::{Claim, ClaimedLane, Feed};
pub use self::settings::{Durability, QueueSettings};
use crate::message::{Class, Key, Lock, Time};

/// The version of what both queues store. `docs/formats.md` describes it.
const FORMAT: u8 = 1;

/// How long a worker has a lane to itself. Past it the work is offered again, which is how a dead
/// worker's is reclaimed. A worker that is merely slow then loses to the ledger's second lock.
pub const LEASE: Duration = Duration::from_secs(5);

/// The most entries in one commit. Lua can pass 8,000 arguments to a Redis command.
pub const MAX_BATCH: usize = 4096;

#[derive(Debug)]
pub struct Entry {
    pub lock: Lock,
    pub lane: Lane,
    pub received_at: Time,
    /// The class to count it under once stored. An event has none.
    pub counts_as: Option<Class>,
    /// A [`crate::message::Work`], from [`codec::encode`].
    pub record: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Stored,
    /// A copy of the stored message that has this key.
    Twin(Key),
    /// Its lane is at the backlog cap. Nothing was stored or locked.
    LaneFull,
    /// The queue failed. If anything was stored, it has a lock only if it is whole.
    Failed,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct QueueStatus {
    /// Entries that no worker has released.
    pub backlog: u64,
    pub locks: u64,
    /// Shorter than the configured window while the cap on locks is cutting it.
    pub window: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum QueueError {
    #[error("embedded queue: {0}")]
    Embedded(#[from] rusqlite::Error),
    #[error("embedded queue: {0}")]
    File(#[from] std::io::Error),
    #[error("Redis: {0}")]
    Redis(#[from] ::redis::RedisError),
    #[error("{0}")]
    Unavailable(String),
    /// The one kind that no retry can help: the operator must change what it names.
    #[error("{0}")]
    Unsuitable(String),
}

#[async_trait]
pub trait Queue: Feed {
    /// The original's key, if memory alone shows that this lock is taken and durable.
    fn recall(&self, lock: Lock, now: Time) -> Option<Key>;

    /// Locks and enqueues in one durable step. The locks are distinct, and at most [`MAX_BATCH`].
    async fn commit(&self, batch: Vec<Entry>) -> Result<Vec<Outcome>, QueueError>;

    /// Drops expired locks and settled work. Called about once a second, and before stopping.
    async fn tidy(&self) -> Result<(), QueueError>;

    /// Proves, with a small durable write, that a commit could succeed.
    async fn probe(&self) -> Result<(), QueueError>;

    async fn status(&self) -> Result<QueueStatus, QueueError>;

    /// Moves the log's end forward by `weight`, stores the chunk at that position, and drops the
    /// chunks that are `capacity` or more behind it.
    async fn append_log(
        &self,
        log: Log,
        chunk: Vec<u8>,
        weight: u64,
        capacity: u64,
    ) -> Result<(), QueueError>;

    /// The log's end, and the first chunk after a position.
    async fn read_log(&self, log: Log, after: u64) -> Result<LogPage, QueueError>;

    async fn replace_log(&self, log: Log, position: u64, chunk: Vec<u8>) -> Result<(), QueueError>;
}

#[derive(Debug)]
pub struct LogPage {
    pub end: u64,
    pub next: Option<(u64, Vec<u8>)>,
}

/// What a queue is opened for.
#[derive(Clone, Copy, Debug)]
pub struct Installation<'a> {
    pub data_dir: &'a Path,
    /// A queue's locks vouch for one ledger's rows, so it serves no other.
    pub ledger_id: &'a str,
    /// How long ids are remembered.
    pub window: Duration,
}

pub async fn open(
    settings: &QueueSettings,
    installation: Installation<'_>,
) -> Result<Arc<dyn Queue>, QueueError> {
    Ok(match &settings.url {
        None => Arc::new(embedded::Embedded::open(settings, installation)?),
        Some(url) => Arc::new(redis::Redis::open(url, settings, installation).await?),
    })
}

/// Refuses a queue that another ledger, or a newer iosor, has written.
fn check_identity(format: u8, stored_ledger: &str, ledger: &str) -> Result<(), QueueError> {
    if format != FORMAT {
        return Err(QueueError::Unsuitable(format!(
            "the queue has format {format}, and this iosor reads format {FORMAT}: upgrade iosor"
        )));
    }
    if stored_ledger != ledger {
        return Err(QueueError::Unsuitable(format!(
            "the queue belongs to ledger {stored_ledger}, and this node's ledger is {ledger}: \
             set ledger.url to the ledger that it was used with, or use a queue of its own \
             (another data_dir, or on Redis another queue.prefix)"
        )));
    }
    Ok(())
}
