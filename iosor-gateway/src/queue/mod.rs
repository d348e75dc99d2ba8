//! Locks and work. Taking a message's lock and enqueueing it are one step.

mod batcher;
pub mod codec;
mod embedded;
mod entry;
mod lane;
mod locks;
pub mod logs;
mod redis;
pub mod relay;
mod settings;
mod spool;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

pub use self::batcher::{Batcher, Receipt, Slot};
use self::embedded::Embedded;
pub use self::entry::{Entry, LostLock};
pub use self::lane::Lane;
use self::logs::Log;
pub use self::redis::examine as examine_redis;
use self::relay::{Claim, ClaimedLane, Feed};
pub use self::settings::{Durability, QueueSettings};
use self::spool::Spooled;
use crate::message::{Key, Lock, Time};

/// The version of what both queues store. `docs/formats.md` describes it.
const FORMAT: u8 = 1;
const EMBEDDED_FILE: &str = "queue.db";

/// How long a worker has a lane to itself. Past it the work is offered again, which is how a dead
/// worker's is reclaimed. A worker that is merely slow then loses to the ledger's second lock.
pub const LEASE: Duration = Duration::from_secs(5);

/// The most entries in one commit. Lua can pass 8,000 arguments to a Redis command, and one takes
/// two for each lane.
pub const MAX_BATCH: usize = 3900;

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

/// What this node knows without asking a server.
#[derive(Clone, Debug, Default)]
pub struct NodeState {
    /// Entries on this node's own disk, which would be lost with it.
    pub local: u64,
    /// Of those, the ones that wait for Redis, and the ones that wait for its replicas.
    pub spooled: u64,
    pub unconfirmed: u64,
    /// Redis is out of reach, failing or short of replicas.
    pub is_degraded: bool,
    /// The queue is new, or has lost its locks, and the ledger should refill it.
    pub lacks_locks: bool,
    /// Tells one Redis queue from another, whatever its address.
    pub instance: Option<String>,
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
    /// The operator must change what it names.
    #[error("{0}")]
    Unsuitable(String),
}

impl QueueError {
    pub fn retry_helps(&self) -> bool {
        let Self::Redis(error) = self else { return !matches!(self, Self::Unsuitable(_)) };
        let is_refused = matches!(error.code(), Some("NOAUTH" | "WRONGPASS" | "NOPERM"));
        // rustls reports a certificate that it does not trust as an I/O error, with no kind of its own.
        !is_refused
            && error.kind() != ::redis::ErrorKind::AuthenticationFailed
            && !error.to_string().contains("certificate")
    }
}

#[async_trait]
pub trait Queue: Feed {
    /// The original's key, if memory alone shows that this lock is taken and durable.
    fn recall(&self, lock: Lock, now: Time) -> Option<Key>;

    /// Locks and enqueues in one durable step. The locks are distinct, and at most [`MAX_BATCH`].
    async fn commit(&self, batch: Vec<Entry>) -> Result<Vec<Outcome>, QueueError>;

    /// Does the queue's own background work, if it has any, until `stop`.
    async fn run(&self, _stop: CancellationToken) {}

    /// Drops expired locks and settled work. Called about once a second, and before stopping.
    async fn tidy(&self) -> Result<(), QueueError>;

    /// Proves, with a small durable write, that a commit could succeed.
    async fn probe(&self) -> Result<(), QueueError>;

    async fn status(&self) -> Result<QueueStatus, QueueError>;

    fn node_state(&self) -> NodeState;

    async fn restore_locks(&self, locks: Vec<LostLock>) -> Result<(), QueueError>;

    /// Clears [`NodeState::lacks_locks`].
    async fn locks_restored(&self) -> Result<(), QueueError>;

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
    /// Changes when the ledger is restored from a backup, which voids the locks.
    pub ledger_epoch: &'a str,
    /// How long ids are remembered.
    pub window: Duration,
}

/// With a spool it also opens while Redis is out of reach.
pub async fn open(
    settings: &QueueSettings,
    installation: Installation<'_>,
) -> Result<Arc<dyn Queue>, QueueError> {
    let address = settings.redis_address();
    let in_use: &[_] = match (&address, settings.spool) {
        (None, _) => &[EMBEDDED_FILE],
        (Some(_), true) => &spool::FILES,
        (Some(_), false) => &[],
    };
    for file in spool::FILES.iter().chain([&EMBEDDED_FILE]).filter(|file| !in_use.contains(file)) {
        embedded::refuse_to_abandon(&installation.data_dir.join(file))?;
    }
    let Some(address) = address else {
        return Ok(Arc::new(Embedded::open(EMBEDDED_FILE, settings, installation)?));
    };
    let redis = redis::Redis::new(address, settings, installation)?;
    match redis.connect().await {
        Err(error) if settings.spool && error.retry_helps() => {
            tracing::warn!(%error, "starting without Redis: messages go to this node's spool");
        }
        connected => connected?,
    }
    Ok(match settings.spool {
        true => Arc::new(Spooled::open(redis, settings, installation)?),
        false => Arc::new(redis),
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
