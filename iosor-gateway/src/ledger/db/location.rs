use std::path::PathBuf;

use super::postgres::{Postgres, Server};
use super::sqlite::{self, Sqlite};
use super::{Access, Database};
use crate::ledger::Result;

/// Where a ledger is, or is to be.
pub enum Location {
    Sqlite(PathBuf),
    Postgres(Server),
}

impl Location {
    pub(in crate::ledger) fn connect(&self, access: Access) -> Result<Box<dyn Database>> {
        Ok(match self {
            Self::Sqlite(path) => Box::new(Sqlite::open(path, access)?),
            Self::Postgres(server) => Box::new(Postgres::new(server.clone())),
        })
    }

    /// For reading. Creates no file.
    pub(in crate::ledger) fn connect_existing(&self) -> Result<Box<dyn Database>> {
        if let Self::Sqlite(path) = self {
            sqlite::require_file(path)?;
        }
        self.connect(Access::Read)
    }
}
