//! The ledger: tenants, numbers, inbox, wallets and deliveries.

mod audit;
#[cfg(test)]
mod conformance;
pub mod db;
pub mod deliveries;
mod erasure;
mod error;
pub mod exports;
mod identity;
pub mod import;
pub mod inbox;
mod keys;
mod maintenance;
pub mod messages;
mod metrics;
pub mod numbers;
pub mod operations;
mod relock;
mod schema;
pub mod search;
mod settings;
mod settle;
pub mod tenants;
pub mod transfer;
pub mod wallet;

use std::panic::resume_unwind;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, Notify, SetOnce};

pub use audit::AuditReport;
use db::pool::Pool;
use db::{Access, Database, Location, Tx, transact};
pub use error::{LedgerError, Result};
use identity::Identity;
pub use relock::{Lock, LockCursor, LockPage};
pub use settings::{BillingSettings, LedgerSettings, MAX_MICROS};
pub use settle::{Retried, SetAside, Settled};

const READERS: usize = 4;
/// Status and metrics must still be served when the database hangs.
const MAX_PING_TIME: Duration = Duration::from_secs(2);
/// The most rows that one transaction releases, routes or erases, so that no other waits long.
const STEP_ROWS: i64 = 1000;

type Connections = Vec<Box<dyn Database>>;

#[derive(Clone)]
pub struct Ledger(Arc<Shared>);

struct Shared {
    identity: Identity,
    /// Why this process must leave the ledger alone from now on.
    superseded: SetOnce<String>,
    settings: LedgerSettings,
    billing: BillingSettings,
    readers: Pool,
    /// Last, so that it closes last and folds the log into the file.
    writer: Pool,
    dispatcher_wake: Arc<Notify>,
    /// An audit keeps a reader for long, so only one runs at a time.
    audit_turn: Arc<Mutex<()>>,
}

impl Ledger {
    /// Creates the ledger if there is none. Blocks.
    pub fn open(
        settings: &LedgerSettings,
        billing: &BillingSettings,
        data_dir: &Path,
    ) -> Result<Self> {
        Self::open_with(settings, billing, data_dir, |location| {
            let mut writer = location.connect(Access::Write)?;
            Ok((transact(&mut *writer, Access::Write, schema::prepare)?.0, vec![writer]))
        })
    }

    /// For reading only. Creates nothing, and leaves a backup as it is. Blocks.
    pub fn open_existing(
        settings: &LedgerSettings,
        billing: &BillingSettings,
        data_dir: &Path,
    ) -> Result<Self> {
        Self::open_with(settings, billing, data_dir, |location| {
            let mut reader = location.connect_existing()?;
            let (identity, _) = transact(&mut *reader, Access::Read, transfer::require)?;
            Ok((identity.still_here()?, vec![reader]))
        })
    }

    fn open_with(
        settings: &LedgerSettings,
        billing: &BillingSettings,
        data_dir: &Path,
        identify: fn(&Location) -> Result<(Identity, Connections)>,
    ) -> Result<Self> {
        let location = settings.location(data_dir).map_err(LedgerError::Invalid)?;
        // The caller may be on an async runtime's thread, where PostgreSQL's driver cannot wait.
        let identified = std::thread::scope(|scope| scope.spawn(|| identify(&location)).join());
        let (identity, writer) = identified.unwrap_or_else(|panic| resume_unwind(panic))?;
        let readers =
            (0..READERS).map(|_| location.connect(Access::Read)).collect::<Result<_>>()?;
        Ok(Self(Arc::new(Shared {
            identity,
            superseded: SetOnce::new(),
            settings: settings.clone(),
            billing: billing.clone(),
            readers: Pool::new(readers),
            writer: Pool::new(writer),
            dispatcher_wake: Arc::default(),
            audit_turn: Arc::default(),
        })))
    }

    /// Random, and fixed when the ledger was created.
    pub fn id(&self) -> &str {
        &self.0.identity.id
    }

    /// Random, and new each time that a restored copy is first opened.
    pub fn epoch(&self) -> &str {
        &self.0.identity.epoch
    }

    /// Ends, with the reason, once a transaction has met another format or another ledger than
    /// this process opened. All such transactions fail as unavailable.
    pub async fn superseded(&self) -> &str {
        self.0.superseded.wait().await
    }

    pub fn settings(&self) -> &LedgerSettings {
        &self.0.settings
    }

    pub fn billing(&self) -> &BillingSettings {
        &self.0.billing
    }

    pub async fn ping(&self) -> Result<()> {
        let answer = tokio::time::timeout(MAX_PING_TIME, self.read(|_| Ok(()))).await;
        answer.unwrap_or_else(|_| Err(LedgerError::unavailable("it does not answer in time")))
    }

    /// Runs `work` on one snapshot.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tx<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let work = self.confirmed(work);
        self.0.readers.run(|database| Ok(transact(database, Access::Read, work)?.0)).await
    }

    /// Runs `work` alone and commits it durably, or undoes all of it if it fails.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tx<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let work = self.confirmed(work);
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

    /// Does `work` only if the database still holds the ledger that was opened.
    fn confirmed<T, F: FnOnce(&mut Tx<'_>) -> Result<T>>(
        &self,
        work: F,
    ) -> impl FnOnce(&mut Tx<'_>) -> Result<T> + use<T, F> {
        let shared = self.0.clone();
        move |tx| match shared.identity.confirm(tx) {
            Ok(()) => work(tx),
            Err(LedgerError::Invalid(reason)) => {
                // The first reason stays.
                let _ = shared.superseded.set(reason.clone());
                Err(LedgerError::Unavailable(reason))
            }
            // No fault of the work's, which must not be set aside for it.
            Err(LedgerError::Failed(reason)) => Err(LedgerError::Unavailable(reason)),
            Err(error) => Err(error),
        }
    }

    /// Notified when this process commits a transaction that called [`Tx::wake_dispatcher`].
    pub fn dispatcher_wake(&self) -> &Notify {
        &self.0.dispatcher_wake
    }
}
