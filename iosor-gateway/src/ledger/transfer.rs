//! Copies a whole ledger: to a backup, from one, or from SQLite to PostgreSQL. All of it blocks.

use std::fs::File;
use std::path::Path;

use super::db::sqlite::{self, Sqlite};
use super::db::{Access, Database, Location, Tx, transact};
use super::identity::{Identity, Standing};
use super::{AuditReport, LedgerError, Result, audit, schema};

/// Told how many rows were copied since it was last called.
pub type Progress<'a> = &'a dyn Fn(u64);

/// Writes one snapshot to a new SQLite file, which appears only once it is whole and on disk.
pub fn back_up(ledger: &Location, file: &Path, progress: Progress<'_>) -> Result<()> {
    let cannot_write = |error: std::io::Error| {
        LedgerError::unavailable(format_args!("cannot write {}: {error}", file.display()))
    };
    if file.exists() {
        let file = file.display();
        return Err(LedgerError::conflict(format_args!("{file} exists: name a new file")));
    }
    let file = std::path::absolute(file).map_err(cannot_write)?;
    let folder = file.parent().unwrap_or(&file);
    let partial = tempfile::Builder::new().prefix(".iosor-backup-").tempfile_in(folder);
    let partial = partial.map_err(cannot_write)?;
    let mut target = Sqlite::open_copy(partial.path(), Access::Write)?;
    transact(&mut *ledger.connect_existing()?, Access::Read, |from| {
        let identity = Identity { standing: Standing::Copy, ..require(from)?.still_here()? };
        transact(&mut target, Access::Write, |to| copy(from, to, &identity, progress))
    })?;
    drop(target);
    let written =
        partial.persist_noclobber(&file).map_err(|failure| cannot_write(failure.error))?;
    written.sync_all().and_then(|()| File::open(folder)?.sync_all()).map_err(cannot_write)
}

/// Fills a database that holds no ledger from a backup, and audits it.
pub fn restore(file: &Path, ledger: &Location, progress: Progress<'_>) -> Result<AuditReport> {
    let restored = transact(&mut Sqlite::open_copy(file, Access::Read)?, Access::Read, |from| {
        let identity = Identity { standing: Standing::Copy, ..require(from)?.still_here()? };
        transact(&mut *ledger.connect(Access::Write)?, Access::Write, |to| {
            copy(from, to, &identity, progress)?;
            audit::run(to)
        })
    });
    Ok(restored?.0.0)
}

/// Moves a SQLite ledger that no process has open. If the copy fails its audit, nothing changes.
///
/// The source is retired before the target commits, so there are never two that can be served.
pub fn migrate(file: &Path, target: &Location, progress: Progress<'_>) -> Result<AuditReport> {
    let source: &mut dyn Database = &mut Sqlite::open_alone(file)?;
    let (found, _) = transact(source, Access::Read, require)?;
    let is_resumed = found.standing == Standing::Moving;
    let identity = if is_resumed {
        Identity { standing: Standing::Live, ..found }
    } else {
        found.still_here()?
    };
    let identity = match identity.standing {
        Standing::Copy => identity.revived(),
        _ => identity,
    };
    let mark = |source: &mut dyn Database, standing| {
        transact(source, Access::Write, |tx| Identity { standing, ..identity.clone() }.save(tx))
    };
    let (report, _) = transact(&mut *target.connect(Access::Write)?, Access::Write, |to| {
        let has_arrived = is_resumed && Identity::find(to)?.as_ref() == Some(&identity);
        if !has_arrived {
            transact(source, Access::Read, |from| copy(from, to, &identity, progress))?;
        }
        let report = audit::run(to)?;
        if !report.is_sound() {
            let reason =
                format!("the ledger breaks its invariants, so it was not moved:\n{report}");
            return Err(LedgerError::Conflict(reason));
        }
        mark(source, Standing::Moving).map(|_| report)
    })?;
    mark(source, Standing::Moved).map(|_| report)
}

pub(super) fn require(tx: &mut Tx<'_>) -> Result<Identity> {
    Identity::find(tx)?.ok_or_else(|| LedgerError::not_found("there is no ledger in the database"))
}

fn copy(from: &mut Tx<'_>, to: &mut Tx<'_>, identity: &Identity, progress: Progress) -> Result<()> {
    if to.has_table("ledger")? {
        return Err(LedgerError::conflict(
            "the target holds a ledger already, and iosor overwrites none: use an empty database",
        ));
    }
    from.allow_long_work()?;
    to.allow_long_work()?;
    schema::define(to)?;
    for table in sqlite::tables(schema::PIECES)? {
        table.copy(from, to, progress)?;
    }
    identity.save(to)
}
