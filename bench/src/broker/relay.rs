//! The real relay, from an embedded queue that fills faster than the broker takes.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use iosor::broker::{BrokerSettings, Publisher};
use iosor::ledger::{BillingSettings, Ledger, LedgerSettings};
use iosor::message::{Class, Lock, Time};
use iosor::queue::{self, Entry, Installation, Lane, Outcome, Queue, QueueSettings};
use iosor::secret::Secret;
use lapin::options::QueueDeclareOptions;
use lapin::{Connection, ConnectionProperties};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

const PATIENCE: Duration = Duration::from_mins(10);
/// As many as a busy gateway commits at once.
const COMMIT: usize = 512;

pub async fn publish(url: &str, messages: usize, tenants: usize) -> Result<Duration> {
    let (folder, stop) = (TempDir::new()?, CancellationToken::new());
    let data_dir = folder.path();
    let ledger = Ledger::open(&LedgerSettings::default(), &BillingSettings::default(), data_dir)?;
    let (ledger_id, ledger_epoch) = (ledger.id(), ledger.epoch());
    let installation = Installation { data_dir, ledger_id, ledger_epoch, window: PATIENCE };
    let queue = queue::open(&QueueSettings::default(), installation).await?;
    let settings = BrokerSettings { url: Some(Secret::new(url)), ..BrokerSettings::default() };

    // Connecting and declaring happen once, and are outside the peer's time too.
    let publisher = Arc::new(Publisher::new(&settings, ledger, stop.clone())?);
    let relay = tokio::spawn(publisher.relay(queue.clone()));
    fill(&*queue, 0..tenants, tenants).await?;
    emptied(&*queue).await?;
    let stored_before = count_stored(url, tenants).await?;

    // The relay starts on the first commit, so the time includes the others, against it.
    let batches: Vec<_> = (tenants..tenants + messages).step_by(COMMIT).collect();
    let started = Instant::now();
    for first in batches {
        fill(&*queue, first..(first + COMMIT).min(tenants + messages), tenants).await?;
    }
    emptied(&*queue).await?;
    let elapsed = started.elapsed();
    stop.cancel();
    relay.await?;
    let stored = count_stored(url, tenants).await? - stored_before;
    ensure!(stored == messages, "the broker has {stored} messages");
    Ok(elapsed)
}

async fn fill(queue: &dyn Queue, numbers: Range<usize>, tenants: usize) -> Result<()> {
    let entry = |number| Entry {
        lock: Lock::Id(super::key(number)),
        lane: Lane { class: Class::Normal, owner: format!("t{}", number % tenants).into() },
        received_at: Time::now(),
        spread: 0,
        counts_as: None,
        record: super::record(super::key(number)),
    };
    let outcomes = queue.commit(numbers.map(entry).collect()).await?;
    ensure!(outcomes.iter().all(|outcome| *outcome == Outcome::Stored), "the queue refused work");
    Ok(())
}

async fn emptied(queue: &dyn Queue) -> Result<()> {
    let started = Instant::now();
    while queue.status().await?.backlog > 0 {
        ensure!(started.elapsed() < PATIENCE, "the relay is stuck");
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    Ok(())
}

async fn count_stored(url: &str, tenants: usize) -> Result<usize> {
    let connection = Connection::connect(url, ConnectionProperties::default()).await?;
    let (channel, mut stored) = (connection.create_channel().await?, 0);
    for tenant in 0..tenants {
        let (name, passive) =
            (format!("iosor.tenant.t{tenant}:normal"), QueueDeclareOptions::default().passive());
        let queue = channel.queue_declare(name.into(), passive, Default::default()).await?;
        stored += queue.message_count() as usize;
    }
    Ok(stored)
}
