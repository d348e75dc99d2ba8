//! iosor's own queue code on a Redis, with nothing else of a node around it.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, ensure};
use iosor::message::{Body, Class, KeyRecipe, Payload, Sms, Time, Work};
use iosor::queue::relay::{self, Claim, Sink};
use iosor::queue::{self, Entry, Installation, Lane, MAX_BATCH, Outcome, Queue, QueueSettings};
use iosor::secret::Secret;
use iosor_tests::{TO, wait_until};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub const WINDOW: Duration = Duration::from_hours(72);

pub fn settings(url: &str) -> QueueSettings {
    QueueSettings { url: Some(Secret::new(url)), spool: false, ..QueueSettings::default() }
}

/// A new message, shaped like those of the other suites.
pub fn next_sms() -> (u64, Sms) {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let number = NEXT.fetch_add(1, Relaxed);
    let from = format!("+1{}55501{:02}", 201 + number % 9, number % 97);
    let body = Body::Text("Your code is 482913. Reply STOP to end.".into());
    let id = Some(format!("{number:027}"));
    (number, Sms { id, from, to: TO.into(), body, ..Sms::default() })
}

fn next_entry(tenants: u64) -> Entry {
    let ((number, sms), class, received_at) = (next_sms(), Class::Normal, Time::now());
    let key = KeyRecipe { scope: "main", by_content: false }.lock(&sms, None).key(received_at);
    let payload = Payload::Message { scope: "main".into(), sms };
    let work = Work { key, fingerprint: None, source: "main".into(), class, received_at, payload };
    Entry::new(&work, Lane { class, owner: format!("tenant-{}", number % tenants).into() })
}

/// A ledger that takes no time.
struct Discard;

impl Sink for Discard {
    type Error = Infallible;

    async fn hand_on(&self, claim: Claim) -> Result<Claim, Infallible> {
        Ok(claim)
    }
}

pub struct Subject {
    pub queue: Arc<dyn Queue>,
    _folder: TempDir,
}

impl Subject {
    pub async fn open(settings: &QueueSettings) -> Result<Self> {
        let folder = TempDir::new()?;
        let installation = Installation {
            data_dir: folder.path(),
            ledger_id: "bench",
            ledger_epoch: "bench",
            window: WINDOW,
        };
        Ok(Self { queue: queue::open(settings, installation).await?, _folder: folder })
    }

    /// One batch of new messages, which take the tenants in turn.
    pub async fn commit(&self, size: usize, tenants: u64) -> Result<()> {
        let outcomes = self.queue.commit((0..size).map(|_| next_entry(tenants)).collect()).await?;
        ensure!(
            outcomes.iter().all(|outcome| *outcome == Outcome::Stored),
            "the queue refused work"
        );
        Ok(())
    }

    pub async fn fill(&self, messages: usize, tenants: u64) -> Result<()> {
        for done in (0..messages).step_by(MAX_BATCH) {
            self.commit((messages - done).min(MAX_BATCH), tenants).await?;
        }
        Ok(())
    }

    /// Takes and releases as a worker does, until the handle is dropped.
    pub fn work(&self) -> AbortOnDropHandle<()> {
        let (queue, stop) = (Arc::clone(&self.queue), CancellationToken::new());
        AbortOnDropHandle::new(tokio::spawn(async move {
            relay::run("settle", &*queue, &Discard, stop).await
        }))
    }

    pub async fn emptied(&self) {
        let is_empty = async || self.queue.status().await.is_ok_and(|status| status.backlog == 0);
        wait_until("an empty queue", is_empty).await;
    }
}
