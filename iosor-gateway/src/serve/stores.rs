//! The ledger and the queue, opened as a pair that belongs together.

use std::sync::Arc;
use std::time::Duration;

use super::succession::{self, Succession};
use crate::broker::{self, BrokerSettings};
use crate::config::Settings;
use crate::ledger::{Ledger, LockCursor};
use crate::message::Time;
use crate::queue::{self, Installation, LostLock, Queue};

/// For a node without sources, such as a worker, which still expires the queue's locks.
const DEFAULT_WINDOW: Duration = Duration::from_hours(96);

#[derive(Clone)]
pub struct Stores {
    pub ledger: Ledger,
    pub queue: Arc<dyn Queue>,
    broker: BrokerSettings,
    window: Duration,
    succession: Arc<Succession>,
    places: succession::Places,
}

impl Stores {
    pub async fn open(settings: &Settings) -> anyhow::Result<Self> {
        let data_dir = &settings.data_dir;
        let ledger = Ledger::open(&settings.ledger, &settings.billing, data_dir)?;
        let window = settings.sources.iter().map(|source| source.window()).max();
        let window = window.unwrap_or(DEFAULT_WINDOW);
        let (ledger_id, ledger_epoch) = (ledger.id(), ledger.epoch());
        let installation = Installation { data_dir, ledger_id, ledger_epoch, window };
        let queue = queue::open(&settings.queue, installation).await?;

        let redis_instance = queue.node_state().instance;
        let broker = settings.broker.clone();
        let places = succession::Places {
            redis: settings.queue.place(),
            redis_instance,
            broker: broker.place(),
        };
        let succession = Arc::new(Succession::new(data_dir));
        succession.take_over(places.clone())?;
        Ok(Self { ledger, queue, broker, window, succession, places })
    }

    /// Refills a queue that is new or has lost its locks. Until it is done, a twin is acknowledged
    /// as new and the ledger's second lock stops it.
    pub async fn rebuild_locks(&self) -> anyhow::Result<()> {
        let Self { ledger, queue, window, .. } = self;
        if !queue.node_state().lacks_locks {
            return Ok(());
        }
        let (cutoff, mut cursor, mut count) =
            (Time::now() - *window, Some(LockCursor::default()), 0);
        while let Some(after) = cursor {
            let page = ledger.locks_since(cutoff, after).await?;
            let locks = page.locks.iter().map(|lock| {
                let numbers = lock.numbers.as_ref().map(|(from, to)| (from.as_str(), to.as_str()));
                LostLock::new(lock.key, lock.received_at, numbers)
            });
            queue.restore_locks(locks.collect()).await?;
            count += page.locks.len();
            cursor = page.next;
        }
        queue.locks_restored().await?;
        if count > 0 {
            tracing::info!(count, "rebuilt the queue's locks from the ledger");
        }
        Ok(())
    }

    /// Once nothing else runs.
    pub async fn close(mut self) -> anyhow::Result<()> {
        self.queue.tidy().await?;
        let were_empty = self.queue.status().await?.backlog == 0
            && broker::is_empty(&self.broker, &self.ledger).await.unwrap_or(false);
        self.places.redis_instance = self.queue.node_state().instance;
        self.succession.record(self.places, were_empty)
    }
}
