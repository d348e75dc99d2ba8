//! A queue under test, with the server that it needs.

use std::sync::Arc;
use std::time::Duration;

use iosor::message::{Body, Class, KeyRecipe, Payload, Sms, Time, Work};
use iosor::queue::relay::Claim;
use iosor::queue::{self, Entry, Installation, Lane, Queue, QueueError, QueueSettings, codec};
use iosor::secret::Secret;
use iosor_tests::{Cluster, FROM, Redis, TO};
use tempfile::TempDir;

pub struct Subject {
    pub settings: QueueSettings,
    pub window: Duration,
    pub ledger_id: &'static str,
    pub ledger_epoch: &'static str,
    folder: TempDir,
    _servers: Vec<Redis>,
}

impl Subject {
    fn new(url: Option<String>, spool: bool, servers: Vec<Redis>) -> Self {
        Self {
            settings: QueueSettings {
                url: url.map(Secret::new),
                spool,
                ..QueueSettings::default()
            },
            window: Duration::from_secs(3600),
            ledger_id: "one",
            ledger_epoch: "first",
            folder: TempDir::new().unwrap(),
            _servers: servers,
        }
    }

    pub async fn embedded() -> Self {
        Self::new(None, false, Vec::new())
    }

    pub async fn redis() -> Self {
        let redis = Redis::start().await;
        Self::new(Some(redis.url()), false, vec![redis])
    }

    pub async fn redis_with_spool() -> Self {
        let mut subject = Self::redis().await;
        subject.settings.spool = true;
        subject
    }

    pub async fn cluster() -> Self {
        let cluster = Cluster::start(3).await;
        Self::new(Some(cluster.url()), false, cluster.servers)
    }

    /// Caps are divided among partitions, and one conversation stays in one.
    pub fn partitions(&self) -> u64 {
        let is_cluster =
            self.settings.url.as_ref().is_some_and(|url| url.expose().contains("+cluster"));
        if is_cluster { 12 } else { 1 }
    }

    pub async fn try_open(&self) -> Result<Arc<dyn Queue>, QueueError> {
        let Self { window, ledger_id, ledger_epoch, .. } = *self;
        let data_dir = self.folder.path();
        queue::open(&self.settings, Installation { data_dir, ledger_id, ledger_epoch, window })
            .await
    }

    pub async fn open(&self) -> Arc<dyn Queue> {
        let queue = self.try_open().await.unwrap();
        // As in a node, where it drains whatever a slow moment sent to the spool.
        let running = Arc::clone(&queue);
        tokio::spawn(async move { running.run(tokio_util::sync::CancellationToken::new()).await });
        queue
    }
}

pub fn sms(id: Option<&str>, text: &str) -> Sms {
    let body = Body::Text(text.into());
    Sms { id: id.map(Into::into), from: FROM.into(), to: TO.into(), body, ..Sms::default() }
}

pub fn entry_of(sms: Sms, class: Class, owner: &str, received_at: Time) -> Entry {
    let lock = KeyRecipe { scope: "test", by_content: false }.lock(&sms, None);
    let work = Work {
        key: lock.key(received_at),
        fingerprint: lock.fingerprint(),
        source: "main".into(),
        class,
        received_at,
        payload: Payload::Message { scope: "test".into(), sms },
    };
    Entry::new(&work, Lane { class, owner: owner.into() })
}

pub fn entry(id: &str) -> Entry {
    entry_of(sms(Some(id), "hello"), Class::Normal, "acme", Time::now())
}

/// Ids are `OWNER-CLASS-NUMBER`.
pub fn entries(owner: &str, class: Class, numbers: std::ops::Range<usize>) -> Vec<Entry> {
    let one = |n| sms(Some(&format!("{owner}-{}-{n}", class.name())), "hello");
    numbers.map(|n| entry_of(one(n), class, owner, Time::now())).collect()
}

pub fn ids(claim: &Claim) -> Vec<String> {
    let id = |record| match codec::decode::<Work>(record).unwrap().payload {
        Payload::Message { sms, .. } => sms.id.unwrap_or_default(),
        other => panic!("{other:?}"),
    };
    claim.records().map(id).collect()
}

/// Takes and releases everything.
pub async fn drain(queue: &dyn Queue) -> Vec<String> {
    let mut drained = Vec::new();
    iosor_tests::wait_until("an empty queue", async || {
        let claim = queue.take(50_000).await.unwrap();
        drained.extend(ids(&claim));
        queue.release(claim).await.unwrap();
        queue.status().await.unwrap().backlog == 0
    })
    .await;
    drained
}
