//! Redis, with two embedded queues for when it cannot keep its promise. Several providers never
//! send a message again, so refusing it would lose it.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use hashbrown::HashSet;
use prometheus::IntCounter;
use tokio_util::sync::CancellationToken;

use super::embedded::Embedded;
use super::logs::Log;
use super::redis::{Committed, Health, Redis};
use super::relay::{self, Sink};
use super::{
    Claim, Entry, Feed, Installation, LogPage, LostLock, MAX_BATCH, NodeState, Outcome, Queue,
    QueueError, QueueSettings, QueueStatus,
};
use crate::message::{Key, Lock, Time};
use crate::metrics::counter;

pub const FILES: [&str; 2] = ["spool.db", "unconfirmed.db"];
/// The spool's locks only answer twins early. Redis and the ledger have the last word.
const MAX_LOCKS: u64 = 2_000_000;

static SPOOLED: LazyLock<IntCounter> = LazyLock::new(|| {
    counter("iosor_spooled_total", "Entries stored on this node because Redis could not take them")
});

pub struct Spooled {
    redis: Redis,
    /// What Redis does not have yet.
    waiting: Embedded,
    /// What Redis has, and a failover could lose. Apart, so that it holds up nothing that waits.
    unconfirmed: Embedded,
    is_spooling: AtomicBool,
}

impl Spooled {
    pub fn open(
        redis: Redis,
        settings: &QueueSettings,
        of: Installation,
    ) -> Result<Self, QueueError> {
        LazyLock::force(&SPOOLED);
        let settings =
            QueueSettings { max_locks: settings.max_locks.min(MAX_LOCKS), ..settings.clone() };
        let [waiting, unconfirmed] = FILES.map(|file| Embedded::open(file, &settings, of));
        Ok(Self { redis, waiting: waiting?, unconfirmed: unconfirmed?, is_spooling: false.into() })
    }

    /// Commits to Redis, and keeps a copy of what its replicas have not confirmed.
    async fn commit_to_redis(&self, batch: &[Entry]) -> (Vec<Outcome>, Option<QueueError>) {
        let Committed { mut outcomes, unconfirmed, failure } = self.redis.commit_each(batch).await;
        if unconfirmed.is_empty() {
            return (outcomes, failure);
        }
        let copies = unconfirmed.iter().map(|position| batch[*position].clone()).collect();
        let kept = self.unconfirmed.commit(copies).await;
        for (index, position) in unconfirmed.into_iter().enumerate() {
            match kept.as_ref().map(|kept| kept[index]) {
                Ok(Outcome::Stored | Outcome::Twin(_)) => {}
                Ok(refused) => outcomes[position] = refused,
                Err(_) => outcomes[position] = Outcome::Failed,
            }
        }
        (outcomes, failure.or(kept.err()))
    }

    fn note_spooling(&self, cause: Option<&QueueError>) {
        match (cause, self.is_spooling.swap(cause.is_some(), Relaxed)) {
            (Some(error), false) => tracing::warn!(%error, "storing messages in this node's spool"),
            (None, true) => tracing::info!("Redis takes messages again"),
            _ => {}
        }
    }
}

/// Hands one of the two embedded queues on to Redis.
struct Drain<'a> {
    spooled: &'a Spooled,
    needs_confirmation: bool,
}

impl Drain<'_> {
    /// Which of the batch is safe without this queue.
    async fn commit(&self, batch: Vec<Entry>) -> Result<Vec<bool>, QueueError> {
        let (outcomes, failure) = match self.needs_confirmation {
            true => (self.spooled.redis.commit(batch).await?, None),
            false => self.spooled.commit_to_redis(&batch).await,
        };
        let is_safe = |outcome| matches!(outcome, Outcome::Stored | Outcome::Twin(_));
        let safe: Vec<_> = outcomes.into_iter().map(is_safe).collect();
        failure.filter(|_| !safe.contains(&true)).map_or(Ok(safe), Err)
    }
}

impl Sink for Drain<'_> {
    type Error = QueueError;

    async fn hand_on(&self, mut claim: Claim) -> Result<Claim, QueueError> {
        // Equal content more than a minute apart is two messages with one lock, so two batches.
        let mut batches = vec![Vec::new()];
        let mut locks = HashSet::new();
        for claimed in &claim.lanes {
            for entry in claimed.records().map(|r| Entry::from_record(r, claimed.lane.clone())) {
                if locks.len() == MAX_BATCH || !locks.insert(entry.lock) {
                    locks = HashSet::from([entry.lock]);
                    batches.push(Vec::new());
                }
                batches.last_mut().expect("never empty").push(entry);
            }
        }
        let mut safe = Vec::new();
        for batch in batches {
            safe.extend(self.commit(batch).await?);
        }
        let mut rest = safe.as_slice();
        claim.lanes.retain(|claimed| {
            rest.split_off(..claimed.records().count()).is_some_and(|own| !own.contains(&false))
        });
        Ok(claim)
    }

    fn is_ready(&self) -> bool {
        let (best, _) = self.spooled.redis.health();
        best <= if self.needs_confirmation { Health::Up } else { Health::Unconfirmed }
    }
}

#[async_trait]
impl Queue for Spooled {
    fn recall(&self, lock: Lock, now: Time) -> Option<Key> {
        let local =
            || self.waiting.recall(lock, now).or_else(|| self.unconfirmed.recall(lock, now));
        self.redis.recall(lock, now).or_else(local)
    }

    async fn commit(&self, batch: Vec<Entry>) -> Result<Vec<Outcome>, QueueError> {
        let (mut outcomes, failure) = self.commit_to_redis(&batch).await;
        self.note_spooling(failure.as_ref());
        let failed = batch.into_iter().zip(&mut outcomes).filter(|(_, o)| **o == Outcome::Failed);
        let (entries, places): (Vec<_>, Vec<_>) = failed.unzip();
        if !entries.is_empty() {
            for (place, outcome) in places.into_iter().zip(self.waiting.commit(entries).await?) {
                SPOOLED.inc_by((outcome == Outcome::Stored).into());
                *place = outcome;
            }
        }
        Ok(outcomes)
    }

    async fn run(&self, stop: CancellationToken) {
        let drain = |needs_confirmation| Drain { spooled: self, needs_confirmation };
        let (new, again) = (drain(false), drain(true));
        tokio::join!(
            relay::run("drain the spool", &self.waiting, &new, stop.clone()),
            relay::run("have Redis's replicas confirm", &self.unconfirmed, &again, stop),
        );
    }

    async fn tidy(&self) -> Result<(), QueueError> {
        let tidied = tokio::join!(self.waiting.tidy(), self.unconfirmed.tidy(), self.redis.tidy());
        tidied.0.and(tidied.1).and(tidied.2)
    }

    async fn probe(&self) -> Result<(), QueueError> {
        if self.redis.probe().await.is_ok() { Ok(()) } else { self.waiting.probe().await }
    }

    async fn status(&self) -> Result<QueueStatus, QueueError> {
        // The spool first: an entry on its way to Redis is then counted twice, never not at all.
        let spooled = self.waiting.node_state().local;
        let status = self.redis.status().await?;
        Ok(QueueStatus { backlog: status.backlog + spooled, ..status })
    }

    fn node_state(&self) -> NodeState {
        let (spooled, unconfirmed) =
            (self.waiting.node_state().local, self.unconfirmed.node_state().local);
        NodeState { local: spooled + unconfirmed, spooled, unconfirmed, ..self.redis.node_state() }
    }

    async fn restore_locks(&self, locks: Vec<LostLock>) -> Result<(), QueueError> {
        self.redis.restore_locks(locks).await
    }

    async fn locks_restored(&self) -> Result<(), QueueError> {
        self.redis.locks_restored().await
    }

    async fn append_log(
        &self,
        log: Log,
        chunk: Vec<u8>,
        weight: u64,
        capacity: u64,
    ) -> Result<(), QueueError> {
        self.redis.append_log(log, chunk, weight, capacity).await
    }

    async fn read_log(&self, log: Log, after: u64) -> Result<LogPage, QueueError> {
        self.redis.read_log(log, after).await
    }

    async fn replace_log(&self, log: Log, position: u64, chunk: Vec<u8>) -> Result<(), QueueError> {
        self.redis.replace_log(log, position, chunk).await
    }
}

#[async_trait]
impl Feed for Spooled {
    async fn take(&self, limit: usize) -> Result<Claim, QueueError> {
        self.redis.take(limit).await
    }

    async fn release(&self, claim: Claim) -> Result<(), QueueError> {
        self.redis.release(claim).await
    }

    async fn work_arrived(&self) {
        self.redis.work_arrived().await;
    }
}
