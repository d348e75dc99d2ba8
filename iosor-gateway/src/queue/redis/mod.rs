//! The queue on Redis: one script call for each batch. `docs/formats.md` lists the keys.

mod checks;
mod link;

use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use prometheus::IntCounter;
use redis::{Pipeline, Script};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use self::link::Link;
use super::locks::LockTable;
use super::logs::Log;
use super::{
    Claim, ClaimedLane, Durability, Entry, Feed, Installation, LEASE, Lane, LogPage, Outcome,
    Queue, QueueError, QueueSettings, QueueStatus, codec, lane,
};
use crate::message::{FINGERPRINT_WINDOW, Key, Lock, Time};
use crate::metrics::counter;
use crate::secret::Secret;

/// Redis keeps a string of 14 bytes in an allocation of 16, and one of 16 in 24 or 32.
const STORED_LOCK_BYTES: usize = 14;
/// Enough to answer a storm of retries from memory.
const RECENT_WINDOW: Duration = Duration::from_secs(15 * 60);
const RECENT_LOCKS: u64 = 1_000_000;
const REPLICA_WAIT_MILLIS: u32 = 1500;

static VANISHED: LazyLock<IntCounter> = LazyLock::new(|| {
    counter("iosor_queue_vanished_total", "Queued entries that something else deleted from Redis")
});

struct Scripts {
    commit: Script,
    take: Script,
    release: Script,
    tidy: Script,
    log: Script,
}

static SCRIPTS: LazyLock<Scripts> = LazyLock::new(|| Scripts {
    commit: Script::new(include_str!("scripts/commit.lua")),
    take: Script::new(include_str!("scripts/take.lua")),
    release: Script::new(include_str!("scripts/release.lua")),
    tidy: Script::new(include_str!("scripts/tidy.lua")),
    log: Script::new(include_str!("scripts/log.lua")),
});

impl Scripts {
    fn all(&self) -> [&Script; 5] {
        [&self.commit, &self.take, &self.release, &self.tidy, &self.log]
    }
}

fn call(script: &Script, key: &str) -> Pipeline {
    let mut commands = redis::pipe();
    commands.cmd("EVALSHA").arg(script.get_hash()).arg(1).arg(key);
    commands
}

/// The text of a failed append, if any, and the position and verdict of what was not stored.
type CommitReply = (String, Vec<(usize, i64)>);

pub struct Redis {
    link: Link,
    window: Duration,
    max_backlog: u64,
    max_locks: u64,
    /// How many replicas must confirm a write.
    replicas: Option<u32>,
    recent: Arc<LockTable>,
    arrived: Arc<Notify>,
    listener: OnceLock<AbortOnDropHandle<()>>,
}

impl Redis {
    pub async fn open(
        url: &Secret,
        settings: &QueueSettings,
        installation: Installation<'_>,
    ) -> Result<Self, QueueError> {
        // The braces are a hash tag: a script's keys must share a slot.
        let base = format!("{}:{{0}}", settings.prefix);
        let Installation { window, ledger_id, .. } = installation;
        let recent =
            LockTable::new(window.min(RECENT_WINDOW), settings.max_locks.min(RECENT_LOCKS));
        let queue = Self {
            link: Link::new(url.expose(), base, settings.durability, ledger_id)?,
            window,
            max_backlog: settings.max_backlog,
            max_locks: settings.max_locks,
            replicas: (settings.durability == Durability::Replica).then_some(settings.replicas),
            recent: Arc::new(recent),
            arrived: Arc::default(),
            listener: OnceLock::new(),
        };
        LazyLock::force(&VANISHED);
        queue.tidy().await?;
        Ok(queue)
    }

    /// The call, and the batch's positions in the order that the script sees them.
    fn commit_call(&self, batch: &[Entry]) -> (Pipeline, Vec<usize>) {
        let lanes = lane::group(batch);
        let order: Vec<usize> =
            lanes.iter().flat_map(|(_, positions)| positions).copied().collect();
        let fingerprints: Vec<_> = (1..)
            .zip(order.iter().map(|position| &batch[*position]))
            .filter(|(_, entry)| entry.lock.fingerprint().is_some())
            .map(|(number, entry): (usize, _)| (number, entry.received_at.millis()))
            .collect();
        let mut commands = call(&SCRIPTS.commit, &self.link.base);
        commands.arg(self.max_backlog).arg(FINGERPRINT_WINDOW.as_millis() as u64);
        commands.arg(self.replicas.is_some());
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

    /// Runs one writing command, and waits until it is as durable as the settings say.
    async fn write<T: redis::FromRedisValue>(
        &self,
        mut command: Pipeline,
    ) -> Result<T, QueueError> {
        let Some(wanted) = self.replicas else {
            return self.link.query(&command).await.map(|(reply,)| reply);
        };
        command.cmd("WAIT").arg(wanted).arg(REPLICA_WAIT_MILLIS);
        let (reply, confirmed): (T, u32) = self.link.query(&command).await?;
        if confirmed < wanted {
            let reason = format!("{confirmed} of {wanted} Redis replicas confirmed the write");
            return Err(QueueError::Unavailable(reason));
        }
        Ok(reply)
    }

    fn tidy_call(&self) -> Pipeline {
        let mut commands = call(&SCRIPTS.tidy, &self.link.base);
        commands.arg(self.window.as_millis() as u64).arg(self.max_locks);
        commands
    }

    fn log_key(&self, log: Log) -> String {
        format!("{}:log:{}", self.link.base, log.name())
    }
}

#[async_trait]
impl Queue for Redis {
    fn recall(&self, lock: Lock, now: Time) -> Option<Key> {
        self.recent.holder(lock, now)
    }

    async fn commit(&self, batch: Vec<Entry>) -> Result<Vec<Outcome>, QueueError> {
        let (command, order) = self.commit_call(&batch);
        let (failure, refused): CommitReply = self.write(command).await?;
        let mut outcomes = vec![Outcome::Stored; batch.len()];
        let mut accepted_at: Vec<_> = batch.iter().map(|entry| Some(entry.received_at)).collect();
        for (number, verdict) in refused {
            let position = order[number - 1];
            match verdict {
                0 => {}
                1.. => accepted_at[position] = Some(Time::from_millis(verdict)),
                ..0 => accepted_at[position] = None,
            }
            outcomes[position] = match accepted_at[position] {
                Some(time) => Outcome::Twin(batch[position].lock.key(time)),
                None if verdict == -1 => Outcome::LaneFull,
                None => Outcome::Failed,
            };
        }
        let held = batch.iter().zip(accepted_at).filter_map(|(entry, at)| Some((entry.lock, at?)));
        self.recent.hold(held);
        if outcomes.contains(&Outcome::Stored) {
            self.arrived.notify_one();
        } else if !failure.is_empty() {
            return Err(QueueError::Unavailable(format!("Redis: {failure}")));
        }
        Ok(outcomes)
    }

    async fn tidy(&self) -> Result<(), QueueError> {
        let recent = Arc::clone(&self.recent);
        let expiry = tokio::task::spawn_blocking(move || recent.expire(Time::now()));
        expiry.await.map_err(std::io::Error::from)?;
        self.link.query(&self.tidy_call()).await
    }

    async fn probe(&self) -> Result<(), QueueError> {
        let mut command = redis::pipe();
        command.hincr(&self.link.base, "probes", 1);
        self.write(command).await
    }

    async fn status(&self) -> Result<QueueStatus, QueueError> {
        let mut commands = self.tidy_call();
        commands.hvals(format!("{}:backlog", self.link.base));
        let ((locks, window_millis), depths): (_, Vec<u64>) = self.link.query(&commands).await?;
        let window = Duration::from_millis(window_millis);
        Ok(QueueStatus { backlog: depths.iter().sum(), locks, window })
    }

    async fn append_log(
        &self,
        log: Log,
        chunk: Vec<u8>,
        weight: u64,
        capacity: u64,
    ) -> Result<(), QueueError> {
        let mut command = call(&SCRIPTS.log, &self.log_key(log));
        self.link.query(command.arg(chunk).arg("append").arg(weight).arg(capacity)).await
    }

    async fn read_log(&self, log: Log, after: u64) -> Result<LogPage, QueueError> {
        let key = self.log_key(log);
        let mut commands = redis::pipe();
        commands.zrangebyscore_limit(&key, after + 1, "+inf", 0, 1).zrange(&key, -1, -1);
        let (next, last): (Vec<Vec<u8>>, Vec<Vec<u8>>) = self.link.query(&commands).await?;
        let unpack = |members: Vec<Vec<u8>>| {
            let (position, chunk) = members.first()?.split_first_chunk()?;
            Some((u64::from_be_bytes(*position), chunk.to_vec()))
        };
        Ok(LogPage { end: unpack(last).map_or(0, |(position, _)| position), next: unpack(next) })
    }

    async fn replace_log(&self, log: Log, position: u64, chunk: Vec<u8>) -> Result<(), QueueError> {
        let mut command = call(&SCRIPTS.log, &self.log_key(log));
        self.link.query(command.arg(chunk).arg("replace").arg(position)).await
    }
}

#[async_trait]
impl Feed for Redis {
    async fn take(&self, limit: usize) -> Result<Claim, QueueError> {
        type Leased = Vec<(String, Vec<(String, Vec<u8>)>)>;
        let mut command = call(&SCRIPTS.take, &self.link.base);
        command.arg(limit).arg(LEASE.as_millis() as u64);
        let (leased,): (Leased,) = self.link.query(&command).await?;
        let lanes = leased.into_iter().filter_map(|(name, chunks)| {
            let chunks = chunks.into_iter().map(|(id, chunk)| (id, chunk.into())).collect();
            Some(ClaimedLane { lane: Lane::parse(&name)?, partition: 0, chunks })
        });
        Ok(Claim { lanes: lanes.collect() })
    }

    async fn release(&self, claim: Claim) -> Result<(), QueueError> {
        let mut command = call(&SCRIPTS.release, &self.link.base);
        for ClaimedLane { lane, chunks, .. } in &claim.lanes {
            command.arg(lane.to_string()).arg(chunks.len());
            for (id, chunk) in chunks {
                command.arg(id).arg(codec::records(chunk).count());
            }
        }
        let (vanished,): (u64,) = self.link.query(&command).await?;
        if vanished > 0 {
            VANISHED.inc_by(vanished);
            tracing::error!(vanished, "something else deleted queued entries from Redis");
        }
        Ok(())
    }

    async fn work_arrived(&self) {
        self.listener.get_or_init(|| {
            AbortOnDropHandle::new(tokio::spawn(self.link.listen(Arc::clone(&self.arrived))))
        });
        self.arrived.notified().await;
    }
}
