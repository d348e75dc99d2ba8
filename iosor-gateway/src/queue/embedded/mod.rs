//! The embedded queue: locks and lanes in memory, and one synced SQLite transaction for each batch.

mod lanes;
mod packing;
mod store;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Notify;

use self::lanes::Lanes;
use self::packing::{LockRow, Packed};
use self::store::Store;
use super::locks::LockTable;
use super::logs::Log;
use super::{
    Claim, ClaimedLane, Entry, Feed, Installation, LogPage, LostLock, NodeState, Outcome, Queue,
    QueueError, QueueSettings, QueueStatus, lane,
};
use crate::message::{FINGERPRINT_WINDOW, Key, Lock, Time};

pub struct Embedded(Arc<Shared>);

struct Shared {
    max_backlog: u64,
    locks: LockTable,
    lacks_locks: AtomicBool,
    lanes: Mutex<Lanes>,
    /// Held from testing a batch's locks until they are recorded, which makes a commit atomic.
    writer: Mutex<Store>,
    reader: Mutex<Store>,
    arrived: Notify,
}

/// Fails if the file holds work, which nothing would read under the present settings.
pub fn refuse_to_abandon(path: &Path) -> Result<(), QueueError> {
    if !path.try_exists()? || !Store::connect(path)?.holds_work()? {
        return Ok(());
    }
    Err(QueueError::Unsuitable(format!(
        "{} still holds work that these [queue] settings would abandon: start iosor with the \
         former ones, run `iosor drain`, stop it, and then change them",
        path.display()
    )))
}

impl Embedded {
    pub fn open(
        file: &str,
        settings: &QueueSettings,
        installation: Installation,
    ) -> Result<Self, QueueError> {
        let path = installation.data_dir.join(file);
        let writer = Store::create(&path, settings.durability, installation)?;
        let locks = LockTable::new(installation.window, settings.max_locks);
        let mut loader = locks.loader(writer.id_count()?);
        writer.each_lock_row(|accepted_at, row| loader.hold(packing::locks(accepted_at, row)))?;
        loader.finish();
        locks.expire(Time::now());
        let mut lanes = Lanes::default();
        writer.each_directory(|row, directory| {
            lanes.add(row, packing::sections(directory)?);
            Ok(())
        })?;
        Ok(Self(Arc::new(Shared {
            max_backlog: settings.max_backlog,
            locks,
            lacks_locks: writer.lacks_locks()?.into(),
            lanes: Mutex::new(lanes),
            writer: Mutex::new(writer),
            reader: Mutex::new(Store::connect(&path)?),
            arrived: Notify::new(),
        })))
    }

    async fn blocking<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Shared) -> Result<T, QueueError> + Send + 'static,
    ) -> Result<T, QueueError> {
        let shared = Arc::clone(&self.0);
        tokio::task::spawn_blocking(move || job(&shared)).await.map_err(std::io::Error::from)?
    }
}

impl Shared {
    fn commit(&self, batch: &[Entry]) -> Result<Vec<Outcome>, QueueError> {
        let mut writer = self.writer.lock();
        let mut outcomes = vec![Outcome::Stored; batch.len()];
        let mut packed = Packed::for_batch(batch);
        for (lane, positions) in lane::group(batch) {
            let mut room = self.max_backlog.saturating_sub(self.lanes.lock().depth(lane));
            for position in positions {
                let entry = &batch[position];
                if let Some(original) = self.locks.holder(entry.lock, entry.received_at) {
                    outcomes[position] = Outcome::Twin(original);
                } else if room == 0 {
                    outcomes[position] = Outcome::LaneFull;
                } else {
                    room -= 1;
                    packed.push(entry);
                }
            }
            packed.end_section(lane);
        }
        if packed.sections.is_empty() {
            return Ok(outcomes);
        }
        let row = writer.append(&packed)?;
        self.locks.hold(packing::locks(packed.accepted_at, packed.lock_row()));
        self.lanes.lock().add(row, packed.sections);
        self.arrived.notify_one();
        Ok(outcomes)
    }

    fn take(&self, limit: usize) -> Result<Claim, QueueError> {
        let leased = self.lanes.lock().lease(limit as u64, Instant::now());
        if leased.is_empty() {
            return Ok(Claim::default());
        }
        let mut reader = self.reader.lock();
        let mut work = reader.work_reader();
        let lanes = leased.into_iter().map(|(lane, chunks)| {
            let read = chunks.iter().map(|chunk| Ok((chunk.row.to_string(), work.read(chunk)?)));
            Ok(ClaimedLane { lane, partition: 0, chunks: read.collect::<Result<_, QueueError>>()? })
        });
        Ok(Claim { lanes: lanes.collect::<Result<_, QueueError>>()? })
    }

    fn tidy(&self) -> Result<(), QueueError> {
        let now = Time::now();
        // A row of locks also holds its batch's fingerprints.
        let horizon = self.locks.expire(now).min(now - FINGERPRINT_WINDOW * 2);
        let finished = self.lanes.lock().take_finished_rows();
        // In steps, so that a commit never waits long for the writer.
        for (step, rows) in finished.chunks(256).enumerate() {
            if let Err(error) = self.writer.lock().delete_work(rows) {
                self.lanes.lock().return_finished_rows(&finished[step * 256..]);
                return Err(error);
            }
        }
        while self.writer.lock().delete_some_locks(horizon)? {}
        Ok(())
    }
}

#[async_trait]
impl Queue for Embedded {
    fn recall(&self, lock: Lock, now: Time) -> Option<Key> {
        self.0.locks.holder(lock, now)
    }

    async fn commit(&self, batch: Vec<Entry>) -> Result<Vec<Outcome>, QueueError> {
        self.blocking(move |shared| shared.commit(&batch)).await
    }

    async fn tidy(&self) -> Result<(), QueueError> {
        self.blocking(Shared::tidy).await
    }

    async fn probe(&self) -> Result<(), QueueError> {
        self.blocking(|shared| shared.writer.lock().probe()).await
    }

    async fn status(&self) -> Result<QueueStatus, QueueError> {
        let Shared { locks, lanes, .. } = &*self.0;
        let backlog = lanes.lock().backlog();
        Ok(QueueStatus { backlog, locks: locks.count(), window: locks.window(Time::now()) })
    }

    fn node_state(&self) -> NodeState {
        let (local, lacks_locks) =
            (self.0.lanes.lock().backlog(), self.0.lacks_locks.load(Relaxed));
        NodeState { local, lacks_locks, ..NodeState::default() }
    }

    async fn restore_locks(&self, mut locks: Vec<LostLock>) -> Result<(), QueueError> {
        self.blocking(move |shared| {
            let holder =
                |lost: &LostLock| shared.locks.holder(Lock::Id(lost.key), lost.accepted_at);
            locks.retain(|lost| holder(lost).is_none());
            let Some(latest) = locks.iter().map(|lost| lost.accepted_at).max() else {
                return Ok(());
            };
            let ids: Vec<_> = locks.iter().flat_map(|lost| lost.key.0).collect();
            let row = LockRow { ids: &ids, fingerprints: &[] };
            shared.writer.lock().append_locks(latest, row)?;
            shared.locks.hold(packing::locks(latest, row));
            Ok(())
        })
        .await
    }

    async fn locks_restored(&self) -> Result<(), QueueError> {
        self.blocking(|shared| shared.writer.lock().locks_restored()).await?;
        self.0.lacks_locks.store(false, Relaxed);
        Ok(())
    }

    async fn append_log(
        &self,
        log: Log,
        chunk: Vec<u8>,
        weight: u64,
        capacity: u64,
    ) -> Result<(), QueueError> {
        self.blocking(move |shared| shared.writer.lock().append_log(log, &chunk, weight, capacity))
            .await
    }

    async fn read_log(&self, log: Log, after: u64) -> Result<LogPage, QueueError> {
        self.blocking(move |shared| shared.reader.lock().read_log(log, after)).await
    }

    async fn replace_log(&self, log: Log, position: u64, chunk: Vec<u8>) -> Result<(), QueueError> {
        self.blocking(move |shared| shared.writer.lock().replace_log(log, position, &chunk)).await
    }
}

#[async_trait]
impl Feed for Embedded {
    async fn take(&self, limit: usize) -> Result<Claim, QueueError> {
        self.blocking(move |shared| shared.take(limit)).await
    }

    async fn release(&self, claim: Claim) -> Result<(), QueueError> {
        // The rows go at the next tidying. A crash before it only offers them again.
        let mut lanes = self.0.lanes.lock();
        for ClaimedLane { lane, chunks, .. } in claim.lanes {
            if let Some(last_row) = chunks.last().and_then(|(row, _)| row.parse().ok()) {
                lanes.release(&lane, last_row);
            }
        }
        Ok(())
    }

    async fn work_arrived(&self) {
        self.0.arrived.notified().await;
    }
}
