//! The queue on Redis or Valkey: one script call for each batch and partition. `docs/formats.md`
//! lists the keys.

mod checks;
mod endpoint;
mod identity;
mod link;
mod partition;
mod replicas;
mod scripts;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

pub use self::endpoint::Address;
use self::endpoint::{Endpoint, Topology};
use self::identity::Identity;
use self::link::Target;
pub use self::partition::Health;
use self::partition::{Partition, Verdict};
use self::scripts::{SCRIPTS, call};
use super::locks::LockTable;
use super::logs::Log;
use super::{
    Claim, Entry, Feed, Installation, LogPage, LostLock, NodeState, Outcome, Queue, QueueError,
    QueueSettings, QueueStatus,
};
use crate::message::{Class, Key, Lock, Time};

/// Enough to answer a storm of retries from memory.
const RECENT_WINDOW: Duration = Duration::from_secs(15 * 60);
const RECENT_LOCKS: u64 = 1_000_000;
/// Divides evenly among 2, 3, 4, 6 or 12 primaries.
const CLUSTER_PARTITIONS: usize = 12;

fn silent() -> QueueError {
    QueueError::Unavailable("Redis does not answer".into())
}

fn partition_count(address: &Address, settings: &QueueSettings) -> usize {
    let by_default = if address.topology == Topology::Cluster { CLUSTER_PARTITIONS } else { 1 };
    settings.partitions.unwrap_or(by_default)
}

/// Checks each primary as a start would, and writes nothing. Returns their addresses.
pub async fn examine(settings: &QueueSettings) -> Result<Vec<String>, QueueError> {
    let Some(address) = settings.redis_address() else { return Ok(Vec::new()) };
    let tags = endpoint::tags(partition_count(&address, settings));
    let (endpoint, mut primaries) = (Endpoint::new(address, settings)?, Vec::new());
    for (_, slot) in tags {
        let host = endpoint.locate(slot).await?;
        if !primaries.contains(&host) {
            let mut connection = endpoint::connect(&endpoint.client(&host)?).await?;
            checks::check(&mut connection, settings.durability).await?;
            primaries.push(host);
        }
    }
    Ok(primaries)
}

pub struct Redis {
    partitions: Vec<Partition>,
    recent: Arc<LockTable>,
    arrived: Arc<Notify>,
    listener: OnceLock<AbortOnDropHandle<()>>,
}

/// A batch's fate, entry by entry, since partitions fail apart.
pub struct Committed {
    pub outcomes: Vec<Outcome>,
    /// The positions of stored entries and twins that too few replicas have confirmed.
    pub unconfirmed: Vec<usize>,
    pub failure: Option<QueueError>,
}

impl Redis {
    /// Connects on first use.
    pub fn new(
        address: Address,
        settings: &QueueSettings,
        of: Installation,
    ) -> Result<Self, QueueError> {
        let count = partition_count(&address, settings);
        let endpoint = Endpoint::new(address, settings)?;
        let recent =
            LockTable::new(of.window.min(RECENT_WINDOW), settings.max_locks.min(RECENT_LOCKS));
        let recent = Arc::new(recent);
        let partitions = endpoint::tags(count).map(|(tag, slot)| {
            let base = format!("{}:{{{tag}}}", settings.prefix);
            let identity = Identity::new(base, of, count, Arc::clone(&recent));
            let (endpoint, durability) = (Arc::clone(&endpoint), settings.durability);
            Partition::new(
                Target { endpoint, slot, durability, identity },
                settings,
                count as u64,
                of.window,
            )
        });
        let (arrived, listener) = Default::default();
        Ok(Self { partitions: partitions.collect(), recent, arrived, listener })
    }

    /// The first partition goes alone: it knows how many there should be.
    pub async fn connect(&self) -> Result<(), QueueError> {
        self.partitions[0].watch().await?;
        self.tidy().await
    }

    /// Of the best partition and of the worst.
    pub fn health(&self) -> (Health, Health) {
        let healths = self.partitions.iter().map(Partition::health);
        healths.fold((Health::Hanging, Health::Up), |(best, worst), h| (best.min(h), worst.max(h)))
    }

    /// The partitions that have any of these items, each with its own.
    fn split<T>(
        &self,
        items: impl Iterator<Item = (usize, T)>,
    ) -> impl Iterator<Item = (&Partition, Vec<T>)> {
        let mut shares: Vec<_> = self.partitions.iter().map(|p| (p, Vec::new())).collect();
        items.for_each(|(spread, item)| shares[spread % self.partitions.len()].1.push(item));
        shares.into_iter().filter(|(_, items)| !items.is_empty())
    }

    pub async fn commit_each(&self, batch: &[Entry]) -> Committed {
        let positions = batch.iter().enumerate().map(|(at, entry)| (entry.spread as usize, at));
        let writes = self.split(positions).map(async |(partition, positions)| {
            let entries: Vec<_> = positions.iter().map(|at| &batch[*at]).collect();
            (partition.commit(&entries).await, positions)
        });
        let outcomes = vec![Outcome::Failed; batch.len()];
        let mut committed = Committed { outcomes, unconfirmed: Vec::new(), failure: None };
        let mut durable = Vec::with_capacity(batch.len());
        for (written, positions) in join_all(writes).await {
            let Ok(written) = written.map_err(|error| committed.failure = Some(error)) else {
                continue;
            };
            committed.failure = committed.failure.or(written.failure);
            for (position, verdict) in positions.into_iter().zip(written.verdicts) {
                let Entry { lock, received_at, .. } = batch[position];
                let (outcome, held_since) = match verdict {
                    Verdict::Stored => (Outcome::Stored, Some(received_at)),
                    Verdict::Twin(original) => {
                        let accepted_at = original.unwrap_or(received_at);
                        (Outcome::Twin(lock.key(accepted_at)), Some(accepted_at))
                    }
                    Verdict::LaneFull => (Outcome::LaneFull, None),
                    Verdict::Failed => (Outcome::Failed, None),
                };
                committed.outcomes[position] = outcome;
                match held_since {
                    Some(since) if written.is_confirmed => durable.push((lock, since)),
                    Some(_) => committed.unconfirmed.push(position),
                    None => {}
                }
            }
        }
        self.recent.hold(durable);
        if committed.outcomes.contains(&Outcome::Stored) {
            self.arrived.notify_one();
        }
        committed
    }

    fn log_key(&self, log: Log) -> String {
        format!("{}:log:{}", self.partitions[0].identity().base, log.name())
    }
}

fn unconfirmed() -> QueueError {
    QueueError::Unavailable("too few Redis replicas confirmed the write".into())
}

/// Runs them all to their end, and then gives the first error.
async fn all<T>(
    calls: impl Iterator<Item = impl Future<Output = Result<T, QueueError>>>,
) -> Result<Vec<T>, QueueError> {
    join_all(calls).await.into_iter().collect()
}

#[async_trait]
impl Queue for Redis {
    fn recall(&self, lock: Lock, now: Time) -> Option<Key> {
        self.recent.holder(lock, now)
    }

    async fn commit(&self, batch: Vec<Entry>) -> Result<Vec<Outcome>, QueueError> {
        let Committed { mut outcomes, unconfirmed: positions, failure } =
            self.commit_each(&batch).await;
        positions.into_iter().for_each(|position| outcomes[position] = Outcome::Failed);
        if outcomes.iter().all(|outcome| *outcome == Outcome::Failed) {
            return Err(failure.unwrap_or_else(unconfirmed));
        }
        Ok(outcomes)
    }

    async fn tidy(&self) -> Result<(), QueueError> {
        let recent = Arc::clone(&self.recent);
        let expiry = tokio::task::spawn_blocking(move || recent.expire(Time::now()));
        expiry.await.map_err(std::io::Error::from)?;
        all(self.partitions.iter().map(Partition::watch)).await.map(drop)
    }

    async fn probe(&self) -> Result<(), QueueError> {
        let confirmed = all(self.partitions.iter().map(Partition::probe)).await?;
        if confirmed.contains(&false) { Err(unconfirmed()) } else { Ok(()) }
    }

    async fn status(&self) -> Result<QueueStatus, QueueError> {
        let each = all(self.partitions.iter().map(Partition::status)).await?;
        Ok(QueueStatus {
            backlog: each.iter().map(|status| status.backlog).sum(),
            locks: each.iter().map(|status| status.locks).sum(),
            window: each.iter().map(|status| status.window).min().unwrap_or_default(),
        })
    }

    fn node_state(&self) -> NodeState {
        NodeState {
            instance: self.partitions[0].identity().instance.lock().clone(),
            is_degraded: self.health().1 != Health::Up,
            lacks_locks: self.partitions.iter().any(|p| p.identity().lacks_locks.load(Relaxed)),
            ..NodeState::default()
        }
    }

    async fn restore_locks(&self, locks: Vec<LostLock>) -> Result<(), QueueError> {
        let shares = self.split(locks.iter().map(|lock| (lock.spread as usize, lock.key)));
        let lacking =
            shares.filter(|(partition, _)| partition.identity().lacks_locks.load(Relaxed));
        all(lacking.map(|(partition, keys)| partition.restore(keys))).await.map(drop)
    }

    async fn locks_restored(&self) -> Result<(), QueueError> {
        all(self.partitions.iter().map(Partition::restored)).await.map(drop)
    }

    async fn append_log(
        &self,
        log: Log,
        chunk: Vec<u8>,
        weight: u64,
        capacity: u64,
    ) -> Result<(), QueueError> {
        let mut command = call(&SCRIPTS.log, &self.log_key(log));
        self.partitions[0].query(command.arg(chunk).arg("append").arg(weight).arg(capacity)).await
    }

    async fn read_log(&self, log: Log, after: u64) -> Result<LogPage, QueueError> {
        let key = self.log_key(log);
        let mut commands = redis::pipe();
        commands.zrangebyscore_limit(&key, after + 1, "+inf", 0, 1).zrange(&key, -1, -1);
        let (next, last): (Vec<Vec<u8>>, Vec<Vec<u8>>) =
            self.partitions[0].query(&commands).await?;
        let unpack = |members: Vec<Vec<u8>>| {
            let (position, chunk) = members.first()?.split_first_chunk()?;
            Some((u64::from_be_bytes(*position), chunk.to_vec()))
        };
        Ok(LogPage { end: unpack(last).map_or(0, |(position, _)| position), next: unpack(next) })
    }

    async fn replace_log(&self, log: Log, position: u64, chunk: Vec<u8>) -> Result<(), QueueError> {
        let mut command = call(&SCRIPTS.log, &self.log_key(log));
        self.partitions[0].query(command.arg(chunk).arg("replace").arg(position)).await
    }
}

#[async_trait]
impl Feed for Redis {
    async fn take(&self, limit: usize) -> Result<Claim, QueueError> {
        let share = limit.div_ceil(self.partitions.len());
        let takes = self.partitions.iter().enumerate().map(|(index, p)| p.take(index, share));
        let (mut lanes, mut failure) = (Vec::new(), None);
        for taken in join_all(takes).await {
            match taken {
                Ok(taken) => lanes.extend(taken),
                Err(error) => failure = Some(error),
            }
        }
        lanes.sort_by_key(|claimed| claimed.lane.class != Class::Critical);
        failure.filter(|_| lanes.is_empty()).map_or(Ok(Claim { lanes }), Err)
    }

    async fn release(&self, claim: Claim) -> Result<(), QueueError> {
        let shares = self.split(claim.lanes.iter().map(|claimed| (claimed.partition, claimed)));
        all(shares.map(|(partition, lanes)| partition.release(lanes))).await.map(drop)
    }

    async fn work_arrived(&self) {
        self.listener.get_or_init(|| {
            AbortOnDropHandle::new(tokio::spawn(
                self.partitions[0].listen(Arc::clone(&self.arrived)),
            ))
        });
        self.arrived.notified().await;
    }
}
