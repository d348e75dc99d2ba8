//! One hash tag's locks and lanes, on whichever server is its primary.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use parking_lot::Mutex;
use prometheus::IntCounter;
use redis::{FromRedisValue, InfoDict, Pipeline};
use tokio::sync::Notify;

use super::endpoint::TIMEOUT;
use super::identity::Identity;
use super::link::{Link, Target};
use super::replicas::Replicas;
use super::scripts::{SCRIPTS, call};
use crate::message::{FINGERPRINT_WINDOW, Key, Lock, Time};
use crate::metrics::counter;
use crate::queue::relay::ClaimedLane;
use crate::queue::{Entry, LEASE, Lane, QueueError, QueueSettings, QueueStatus, codec, lane};

/// Redis keeps a string of 14 bytes in an allocation of 16, and one of 16 in 24 or 32.
const STORED_LOCK_BYTES: usize = 14;
/// A request can wait out one commit and then its own, and Telnyx allows two seconds in all.
const TIMEOUT_WITH_SPOOL: Duration = Duration::from_millis(800);
const REPLICA_WAIT_MILLIS: u32 = 400;

static VANISHED: LazyLock<IntCounter> = LazyLock::new(|| {
    counter("iosor_queue_vanished_total", "Queued entries that something else deleted from Redis")
});

/// As the last write found it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Up,
    /// Stores, and too few replicas confirm. Commits do not wait for them until a probe succeeds.
    Unconfirmed,
    Failing,
    /// Commits fail at once until a probe succeeds.
    Hanging,
}

#[derive(Clone, Copy, Debug)]
pub enum Verdict {
    Stored,
    /// With the time at which a fingerprint's original was accepted.
    Twin(Option<Time>),
    LaneFull,
    Failed,
}

pub struct Written {
    pub verdicts: Vec<Verdict>,
    pub is_confirmed: bool,
    /// Why some verdicts are [`Verdict::Failed`].
    pub failure: Option<QueueError>,
}

pub struct Partition {
    target: Arc<Target>,
    /// Apart, so that no commit waits behind a worker's read or a probe's wait for replicas.
    commits: Link,
    others: Link,
    health: Mutex<Health>,
    replicas: Mutex<Replicas>,
    commit_timeout: Duration,
    max_backlog: u64,
    max_locks: u64,
    window: Duration,
    channel: String,
}

impl Partition {
    pub fn new(target: Target, settings: &QueueSettings, share: u64, window: Duration) -> Self {
        LazyLock::force(&VANISHED);
        let target = Arc::new(target);
        Self {
            commits: Link::new(&target),
            others: Link::new(&target),
            target,
            health: Mutex::new(Health::Up),
            replicas: Mutex::new(Replicas::new(settings)),
            commit_timeout: if settings.spool { TIMEOUT_WITH_SPOOL } else { TIMEOUT },
            max_backlog: settings.max_backlog.div_ceil(share),
            max_locks: settings.max_locks.div_ceil(share),
            window,
            channel: format!("{}:work", settings.prefix),
        }
    }

    pub fn identity(&self) -> &Identity {
        &self.target.identity
    }

    pub fn health(&self) -> Health {
        *self.health.lock()
    }

    fn replicas_wanted(&self) -> u32 {
        self.replicas.lock().wanted(self.identity().has_had_replica.load(Relaxed))
    }

    pub async fn commit(&self, batch: &[&Entry]) -> Result<Written, QueueError> {
        let health = self.health();
        if health == Health::Hanging {
            return Err(super::silent());
        }
        let (command, order) = self.commit_call(batch);
        let wait = health != Health::Unconfirmed;
        let written = self.write(&self.commits, command, wait);
        let ((failure, refused), is_confirmed): ((String, Vec<(usize, i64)>), _) = written.await?;
        let mut verdicts = vec![Verdict::Stored; batch.len()];
        for (number, verdict) in refused {
            verdicts[order[number - 1]] = match verdict {
                1.. => Verdict::Twin(Some(Time::from_millis(verdict))),
                0 => Verdict::Twin(None),
                -1 => Verdict::LaneFull,
                ..-1 => Verdict::Failed,
            };
        }
        let failure =
            (!failure.is_empty()).then(|| QueueError::Unavailable(format!("Redis: {failure}")));
        Ok(Written { verdicts, is_confirmed, failure })
    }

    /// The call, and the batch's positions in the order that the script sees them.
    fn commit_call(&self, batch: &[&Entry]) -> (Pipeline, Vec<usize>) {
        let lanes = lane::group(batch.iter().copied());
        let order: Vec<usize> =
            lanes.iter().flat_map(|(_, positions)| positions).copied().collect();
        let fingerprints: Vec<_> = (1..)
            .zip(order.iter().map(|position| batch[*position]))
            .filter(|(_, entry)| entry.lock.fingerprint().is_some())
            .map(|(number, entry): (usize, _)| (number, entry.received_at.millis()))
            .collect();
        let mut commands = call(&SCRIPTS.commit, &self.identity().base);
        commands.arg(self.max_backlog).arg(FINGERPRINT_WINDOW.as_millis() as u64);
        commands.arg(self.replicas_wanted() > 0).arg(&self.identity().epoch).arg(&self.channel);
        commands.arg(order.len()).arg(fingerprints.len()).arg(lanes.len());
        for position in &order {
            let (Lock::Id(key) | Lock::Fingerprint(key)) = batch[*position].lock;
            commands.arg(&key.0[..STORED_LOCK_BYTES]);
        }
        commands.arg(fingerprints);
        for (lane, positions) in lanes {
            let records: Vec<_> = positions.iter().map(|p| batch[*p].record.as_slice()).collect();
            commands.arg(lane.to_string()).arg(records.len()).arg(records.concat());
        }
        (commands, order)
    }

    /// Runs one writing command, and says whether it is as durable as the settings ask.
    async fn write<T: FromRedisValue>(
        &self,
        link: &Link,
        mut command: Pipeline,
        wait: bool,
    ) -> Result<(T, bool), QueueError> {
        let wanted = self.replicas_wanted();
        let writing = async {
            if wanted == 0 || !wait {
                return link.query(&command).await.map(|(reply,)| (reply, wanted == 0));
            }
            command.cmd("WAIT").arg(wanted).arg(REPLICA_WAIT_MILLIS);
            let (reply, confirmed): (T, u32) = link.query(&command).await?;
            Ok((reply, confirmed >= wanted))
        };
        let written = tokio::time::timeout(self.commit_timeout, writing).await;
        let health = match &written {
            Ok(Ok((_, true))) => Some(Health::Up),
            // A write that did not wait has learned nothing about the replicas.
            Ok(Ok((_, false))) => wait.then_some(Health::Unconfirmed),
            Ok(Err(_)) => Some(Health::Failing),
            Err(_) => Some(Health::Hanging),
        };
        if let Some(health) = health {
            *self.health.lock() = health;
        }
        if written.is_err() {
            link.close_if_idle();
        }
        written.map_err(|_| super::silent())?
    }

    /// Whether a write now would be confirmed.
    pub async fn probe(&self) -> Result<bool, QueueError> {
        let mut command = redis::pipe();
        command.hincr(&self.identity().base, "probes", 1);
        self.write::<()>(&self.others, command, true).await.map(|((), confirmed)| confirmed)
    }

    /// Checks that the data is still ours, counts replicas, expires locks, and looks for a way
    /// back to health.
    pub async fn watch(&self) -> Result<(), QueueError> {
        if self.health() != Health::Up {
            // A primary that was replaced can go on answering, and nobody confirms its writes.
            let primary = self.target.endpoint.locate(self.target.slot).await?;
            self.commits.keep_only(&primary).await;
            self.others.keep_only(&primary).await;
        }
        let identity = self.identity();
        let mut commands = identity.claim();
        commands.cmd("INFO").arg("replication");
        let (stored, info): (_, InfoDict) = self.others.query(&commands).await?;
        identity.compare(stored)?;
        let connected = info.get("connected_slaves").unwrap_or(0);
        self.replicas.lock().note_connected(connected, Instant::now());
        let is_replicated = connected > 0 || identity.has_had_replica.load(Relaxed);
        identity.has_had_replica.store(is_replicated, Relaxed);
        self.others.query::<()>(&self.tidy_call(is_replicated)).await?;
        // Connecting takes several round trips, which a commit's deadline may not allow.
        self.commits.open().await?;
        if self.health() != Health::Up {
            self.probe().await?;
        }
        Ok(())
    }

    fn tidy_call(&self, is_replicated: bool) -> Pipeline {
        let mut commands = call(&SCRIPTS.tidy, &self.identity().base);
        commands.arg(self.window.as_millis() as u64).arg(self.max_locks).arg(is_replicated);
        commands
    }

    /// Fails at once while the primary hangs, so that it holds up no other partition's work.
    pub async fn query<T: FromRedisValue>(&self, commands: &Pipeline) -> Result<T, QueueError> {
        if self.health() == Health::Hanging {
            return Err(super::silent());
        }
        let answer = tokio::time::timeout(TIMEOUT, self.others.query(commands)).await;
        answer.unwrap_or_else(|_| {
            *self.health.lock() = Health::Hanging;
            Err(super::silent())
        })
    }

    pub async fn status(&self) -> Result<QueueStatus, QueueError> {
        let mut commands = self.tidy_call(false);
        commands.hvals(format!("{}:backlog", self.identity().base));
        let ((locks, window_millis), depths): (_, Vec<u64>) = self.query(&commands).await?;
        let window = Duration::from_millis(window_millis);
        Ok(QueueStatus { backlog: depths.iter().sum(), locks, window })
    }

    pub async fn take(
        &self,
        partition: usize,
        limit: usize,
    ) -> Result<Vec<ClaimedLane>, QueueError> {
        type Leased = Vec<(String, Vec<(String, Vec<u8>)>)>;
        let mut command = call(&SCRIPTS.take, &self.identity().base);
        let (leased,): (Leased,) =
            self.query(command.arg(limit).arg(LEASE.as_millis() as u64)).await?;
        let lanes = leased.into_iter().filter_map(|(name, chunks)| {
            let chunks = chunks.into_iter().map(|(id, chunk)| (id, chunk.into())).collect();
            Some(ClaimedLane { lane: Lane::parse(&name)?, partition, chunks })
        });
        Ok(lanes.collect())
    }

    pub async fn release(&self, lanes: Vec<&ClaimedLane>) -> Result<(), QueueError> {
        let mut command = call(&SCRIPTS.release, &self.identity().base);
        for ClaimedLane { lane, chunks, .. } in lanes {
            command.arg(lane.to_string()).arg(chunks.len());
            for (id, chunk) in chunks {
                command.arg(id).arg(codec::records(chunk).count());
            }
        }
        let (vanished,): (u64,) = self.query(&command).await?;
        if vanished > 0 {
            VANISHED.inc_by(vanished);
            tracing::error!(vanished, "something else deleted queued entries from Redis");
        }
        Ok(())
    }

    pub async fn restore(&self, keys: Vec<Key>) -> Result<(), QueueError> {
        for keys in keys.chunks(crate::queue::MAX_BATCH) {
            let mut command = call(&SCRIPTS.restore, &self.identity().base);
            for key in keys {
                command.arg(&key.0[..STORED_LOCK_BYTES]);
            }
            self.query::<()>(&command).await?;
        }
        Ok(())
    }

    pub async fn restored(&self) -> Result<(), QueueError> {
        self.query::<()>(redis::pipe().hdel(&self.identity().base, "lacks_locks")).await?;
        self.identity().lacks_locks.store(false, Relaxed);
        Ok(())
    }

    /// Notifies `arrived` of every announcement of work, and of every gap in hearing them. A
    /// Cluster passes announcements to all its nodes.
    pub fn listen(&self, arrived: Arc<Notify>) -> impl Future<Output = ()> + use<> {
        let (target, channel) = (Arc::clone(&self.target), self.channel.clone());
        let hear = async move || {
            let host = target.endpoint.locate(target.slot).await?;
            let mut subscription = target.endpoint.client(&host)?.get_async_pubsub().await?;
            subscription.subscribe(&channel).await?;
            arrived.notify_one();
            subscription.on_message().for_each(async |_| arrived.notify_one()).await;
            Ok::<_, QueueError>(())
        };
        async move {
            loop {
                // Starting afresh now and then also leaves a server that went silent.
                if let Ok(_ended) = tokio::time::timeout(Duration::from_secs(30), hear()).await {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }
}
