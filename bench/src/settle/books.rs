//! A ledger with paying tenants, and work for it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use iosor::ledger::numbers::{self, Claim};
use iosor::ledger::tenants::TenantChange;
use iosor::ledger::wallet::{Kind, Posting};
use iosor::ledger::{BillingSettings, Ledger, LedgerSettings};
use iosor::message::{Key, Time, Work};
use tempfile::TempDir;

use crate::kit::messages::work;

/// As many as a worker takes at once.
pub const BATCH: u64 = 4096;
const NUMBERS_PER_TRANSACTION: usize = 20_000;

pub struct Books {
    pub ledger: Ledger,
    pub tenants: u64,
    pub numbers: u64,
    folder: TempDir,
}

pub fn number(index: u64) -> String {
    format!("+1303{:07}", 2_000_000 + index)
}

pub fn tenant(index: u64) -> String {
    format!("customer-{index}")
}

impl Books {
    pub async fn small() -> Result<Self> {
        Self::new(10, 10).await
    }

    pub async fn new(tenants: u64, numbers: u64) -> Result<Self> {
        Self::at(&LedgerSettings::default(), tenants, numbers).await
    }

    pub async fn at(settings: &LedgerSettings, tenants: u64, numbers: u64) -> Result<Self> {
        let (folder, now) = (TempDir::new()?, Time::now());
        let billing = BillingSettings { price_micros: 1, ..BillingSettings::default() };
        let ledger = Ledger::open(settings, &billing, folder.path())?;
        for id in (0..tenants).map(tenant) {
            ledger.put_tenant(&id, TenantChange::default(), now).await?;
            let (amount_micros, reference) = (billing.monthly_limit_micros, "opening".into());
            let credit = Posting { amount_micros, reference, ..Posting::default() };
            ledger.post(&id, Kind::Credit, credit, now).await?;
        }
        for first in (0..numbers).step_by(NUMBERS_PER_TRANSACTION) {
            let billing = billing.clone();
            let allocating = ledger.write(move |tx| {
                (first..numbers).take(NUMBERS_PER_TRANSACTION).try_for_each(|index| {
                    let claim = Claim { tenant: tenant(index % tenants), ..Claim::default() };
                    numbers::allocate(tx, &billing, &number(index), claim, now).map(drop)
                })
            });
            allocating.await?;
        }
        Ok(Self { ledger, tenants, numbers, folder })
    }

    pub fn path(&self) -> Result<PathBuf> {
        self.ledger.settings().sqlite_path(self.folder.path()).map_err(anyhow::Error::msg)
    }

    /// Settles new messages to random numbers, checks that each was debited, and returns the rate.
    pub async fn settle(&self, messages: u64, batch_length: u64) -> Result<f64> {
        let entries = || self.ledger.read(|tx| tx.last_id("entries"));
        let (entries_before, mut elapsed) = (entries().await?, Duration::ZERO);
        for first in (0..messages).step_by(batch_length as usize) {
            let batch = (first..messages.min(first + batch_length)).map(|_| self.work()).collect();
            let start = Instant::now();
            self.ledger.settle(batch, Time::now()).await?;
            elapsed += start.elapsed();
        }
        let debits = entries().await? - entries_before;
        ensure!(debits as u64 == messages, "{debits} debits for {messages} messages");
        Ok(messages as f64 / elapsed.as_secs_f64())
    }

    pub fn work(&self) -> Work {
        work(Key(rand::random()), number(rand::random_range(0..self.numbers)))
    }
}
