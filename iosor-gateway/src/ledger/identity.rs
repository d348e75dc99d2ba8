//! Which ledger a database holds, and whether this version may use it.

use super::db::{Tx, names, params};
use super::{LedgerError, Result};

pub(super) const FORMAT: i64 = 1;

/// Every format keeps these columns, so that every version can tell that it must stop.
pub(super) const SCHEMA: &str = "
CREATE TABLE ledger (
    format INTEGER NOT NULL,
    id TEXT NOT NULL,
    epoch TEXT NOT NULL,
    standing TEXT NOT NULL
) STRICT;";

names! {
    pub enum Standing {
        Live = "live",
        /// A backup, or one restored and not yet served.
        Copy = "copy",
        /// Copied to PostgreSQL, where the copy may or may not have been committed.
        Moving = "moving",
        Moved = "moved",
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub id: String,
    pub epoch: String,
    pub standing: Standing,
}

fn random_name() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}

impl Identity {
    pub fn generate() -> Self {
        Self { id: random_name(), epoch: random_name(), standing: Standing::Live }
    }

    /// A copy lacks what came after it was made, so it goes live in a new epoch.
    pub fn revived(self) -> Self {
        Self { id: self.id, ..Self::generate() }
    }

    /// `None` if the database holds no ledger. Another format is `Invalid`.
    pub fn find(tx: &mut Tx<'_>) -> Result<Option<Self>> {
        tx.has_table("ledger")?.then(|| Self::load(tx)).transpose()
    }

    pub fn load(tx: &mut Tx<'_>) -> Result<Self> {
        match tx.one("SELECT format, id, epoch, standing FROM ledger", &[])? {
            (FORMAT, id, epoch, standing) => Ok(Self { id, epoch, standing }),
            (format, ..) => Err(LedgerError::invalid(format_args!(
                "the ledger has format {format}, and this iosor reads only format {FORMAT}: \
                 run the version that wrote it, or a later one"
            ))),
        }
    }

    pub fn save(&self, tx: &mut Tx<'_>) -> Result<()> {
        tx.execute("DELETE FROM ledger", &[])?;
        let sql = "INSERT INTO ledger (format, id, epoch, standing) VALUES (?1, ?2, ?3, ?4)";
        tx.execute(sql, params![FORMAT, self.id, self.epoch, self.standing]).map(drop)
    }

    /// Refuses a ledger that lives elsewhere now.
    pub fn still_here(self) -> Result<Self> {
        match self.standing {
            Standing::Live | Standing::Copy => Ok(self),
            Standing::Moving => Err(LedgerError::invalid(
                "this ledger's move to PostgreSQL was cut short: run the same `iosor migrate` again",
            )),
            Standing::Moved => Err(LedgerError::invalid(
                "this ledger has moved to PostgreSQL: set ledger.url to that database",
            )),
        }
    }

    /// `Invalid` if the database no longer holds what this process opened.
    pub fn confirm(&self, tx: &mut Tx<'_>) -> Result<()> {
        match Self::load(tx)?.still_here()? == *self {
            true => Ok(()),
            false => Err(LedgerError::invalid(
                "the ledger was restored or replaced while this iosor ran: start it again",
            )),
        }
    }
}
