//! The ledger: tenants, numbers, inbox, wallets and deliveries.

mod audit;
#[cfg(test)]
mod conformance;
pub mod db;
pub mod deliveries;
mod erasure;
mod error;
pub mod exports;
pub mod inbox;
mod keys;
mod maintenance;
pub mod messages;
pub mod numbers;
pub mod operations;
mod schema;
mod settings;
mod settle;
pub mod tenants;
pub mod wallet;

use std::path::Path;
use std::sync::Arc;

use tokio::sync::Notify;

pub use audit::AuditReport;
use db::pool::Pool;
use db::sqlite::Sqlite;
use db::{Access, Database, Tx, transact};
pub use error::{LedgerError, Result};
pub use settings::{BillingSettings, LedgerSettings, MAX_MICROS};
pub use settle::{Retried, SetAside, Settled};

const READERS: usize = 4;
/// The most rows that one transaction releases, routes or erases, so that no other waits long.
const STEP_ROWS: i64 = 1000;

#[derive(Clone)]
pub struct Ledger(Arc<Shared>);

struct Shared {
    id: String,
    settings: LedgerSettings,
    billing: BillingSettings,
    readers: Pool,
    /// Last, so that it closes last and folds the log into the file.
    writer: Pool,
    dispatcher_wake: Arc<Notify>,
}

impl Ledger {
    /// Creates the ledger if there is none. Blocks.
    pub fn open(
        settings: &LedgerSettings,
        billing: &BillingSettings,
        data_dir: &Path,
    ) -> Result<Self> {
        let path = settings.sqlite_path(data_dir).map_err(LedgerError::Invalid)?;
        let connect = |access| Ok(Box::new(Sqlite::open(&path, access)?) as Box<dyn Database>);
        let mut writer = connect(Access::Write)?;
        let (id, _) = transact(&mut *writer, Access::Write, schema::prepare)?;
        let readers = (0..READERS).map(|_| connect(Access::Read)).collect::<Result<_>>()?;
        Ok(Self(Arc::new(Shared {
            id,
            settings: settings.clone(),
            billing: billing.clone(),
            readers: Pool::new(readers),
            writer: Pool::new(vec![writer]),
            dispatcher_wake: Arc::default(),
        })))
    }

    /// Random, and fixed when the ledger was created.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    pub fn settings(&self) -> &LedgerSettings {
        &self.0.settings
    }

    pub fn billing(&self) -> &BillingSettings {
        &self.0.billing
    }

    pub async fn ping(&self) -> Result<()> {
        self.read(|tx| tx.one::<i64>("SELECT format FROM ledger", &[]).map(drop)).await
    }

    /// Runs `work` on one snapshot.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tx<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.0.readers.run(|database| Ok(transact(database, Access::Read, work)?.0)).await
    }

    /// Runs `work` alone and commits it durably, or undoes all of it if it fails.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tx<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let wake = self.0.dispatcher_wake.clone();
        let commit = move |database: &mut dyn Database| {
            let (answer, wakes_dispatcher) = transact(database, Access::Write, work)?;
            if wakes_dispatcher {
                wake.notify_one();
            }
            Ok(answer)
        };
        self.0.writer.run(commit).await
    }

    /// Notified when this process commits a transaction that called [`Tx::wake_dispatcher`].
    pub fn dispatcher_wake(&self) -> &Notify {
        &self.0.dispatcher_wake
    }
}
