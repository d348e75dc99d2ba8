//! `queue.db`. Rows are only ever appended or deleted, and there is no index on keys.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use bytes::Bytes;
use rusqlite::blob::Blob;
use rusqlite::{Connection, MAIN_DB, OptionalExtension, params};

use super::lanes::Chunk;
use super::packing::{LockRow, Packed};
use crate::message::{Key, Time};
use crate::queue::logs::Log;
use crate::queue::{Durability, FORMAT, Installation, LogPage, QueueError, check_identity};

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS identity (
        id INTEGER PRIMARY KEY CHECK (id = 1),
        format INTEGER NOT NULL, ledger TEXT NOT NULL, epoch TEXT NOT NULL,
        lacks_locks INTEGER NOT NULL, probes INTEGER NOT NULL);
    CREATE TABLE IF NOT EXISTS batches (
        id INTEGER PRIMARY KEY, directory BLOB NOT NULL, work BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS locks (
        id INTEGER PRIMARY KEY,
        accepted_at INTEGER NOT NULL, ids BLOB NOT NULL, fingerprints BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS logs (
        name TEXT NOT NULL, position INTEGER NOT NULL, chunk BLOB NOT NULL,
        PRIMARY KEY (name, position));
";

pub struct Store {
    connection: Connection,
    /// SQLite would reuse the id of a deleted row, and a late release would then name new work.
    last_row: i64,
}

impl Store {
    pub fn connect(path: &Path) -> Result<Self, QueueError> {
        Ok(Self { connection: Connection::open(path)?, last_row: 0 })
    }

    pub fn create(
        path: &Path,
        durability: Durability,
        of: Installation,
    ) -> Result<Self, QueueError> {
        OpenOptions::new().create(true).append(true).mode(0o600).open(path)?;
        let Self { connection, .. } = Self::connect(path)?;
        let synchronous = if durability == Durability::Memory { "NORMAL" } else { "FULL" };
        connection.pragma_update(None, "journal_mode", "WAL")?;
        connection.pragma_update(None, "synchronous", synchronous)?;
        connection.pragma_update(None, "journal_size_limit", 64 << 20)?;
        connection.execute_batch(SCHEMA)?;
        let claim = "INSERT OR IGNORE INTO identity VALUES (1, ?1, ?2, ?3, 1, 0)";
        connection.execute(claim, (FORMAT, of.ledger_id, of.ledger_epoch))?;
        let (format, stored_ledger): (u8, String) =
            connection.query_one("SELECT format, ledger FROM identity", [], |r| r.try_into())?;
        check_identity(format, &stored_ledger, of.ledger_id)?;
        // Locks from another epoch may vouch for rows that a restored backup lacks.
        let void = "DELETE FROM locks WHERE (SELECT epoch FROM identity) <> ?1";
        connection.execute(void, [of.ledger_epoch])?;
        let adopt = "UPDATE identity SET epoch = ?1, lacks_locks = 1 WHERE epoch <> ?1";
        connection.execute(adopt, [of.ledger_epoch])?;
        // A killed process may have written a batch and not synced it. Its locks are about to
        // vouch for it.
        connection.pragma_update(None, "wal_checkpoint", "PASSIVE")?;
        let last_row =
            connection.query_one("SELECT coalesce(max(id), 0) FROM batches", [], |r| r.get(0))?;
        Ok(Self { connection, last_row })
    }

    pub fn id_count(&self) -> rusqlite::Result<usize> {
        let select = "SELECT coalesce(sum(length(ids)), 0) / ?1 FROM locks";
        self.connection.query_one(select, [size_of::<Key>()], |row| row.get(0))
    }

    pub fn each_lock_row(&self, mut visit: impl FnMut(Time, LockRow)) -> rusqlite::Result<()> {
        let mut select = self
            .connection
            .prepare("SELECT accepted_at, ids, fingerprints FROM locks ORDER BY id")?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            let (ids, fingerprints) = (row.get_ref(1)?.as_blob()?, row.get_ref(2)?.as_blob()?);
            visit(Time::from_millis(row.get(0)?), LockRow { ids, fingerprints });
        }
        Ok(())
    }

    pub fn each_directory(
        &self,
        mut visit: impl FnMut(i64, &[u8]) -> Result<(), QueueError>,
    ) -> Result<(), QueueError> {
        let mut select =
            self.connection.prepare("SELECT id, directory FROM batches ORDER BY id")?;
        for row in select.query_map([], |row| <(i64, Vec<u8>)>::try_from(row))? {
            let (id, directory) = row?;
            visit(id, &directory)?;
        }
        Ok(())
    }

    /// Stores work and locks in one transaction, and returns the work's row.
    pub fn append(&mut self, packed: &Packed) -> Result<i64, QueueError> {
        self.last_row += 1;
        let transaction = self.connection.unchecked_transaction()?;
        transaction.prepare_cached("INSERT INTO batches VALUES (?1, ?2, ?3)")?.execute(params![
            self.last_row,
            packed.directory(),
            packed.work
        ])?;
        self.append_locks(packed.accepted_at, packed.lock_row())?;
        transaction.commit()?;
        Ok(self.last_row)
    }

    pub fn append_locks(&self, accepted_at: Time, row: LockRow) -> Result<(), QueueError> {
        let mut insert =
            self.connection.prepare_cached("INSERT INTO locks VALUES (NULL, ?1, ?2, ?3)")?;
        insert.execute(params![accepted_at.millis(), row.ids, row.fingerprints])?;
        Ok(())
    }

    pub fn lacks_locks(&self) -> rusqlite::Result<bool> {
        self.connection.query_one("SELECT lacks_locks FROM identity", [], |row| row.get(0))
    }

    pub fn locks_restored(&mut self) -> Result<(), QueueError> {
        self.connection.execute("UPDATE identity SET lacks_locks = 0", [])?;
        Ok(())
    }

    pub fn holds_work(&self) -> rusqlite::Result<bool> {
        let any = "SELECT EXISTS (SELECT 1 FROM batches)";
        Ok(self.connection.table_exists(None, "batches")?
            && self.connection.query_one(any, [], |row| row.get(0))?)
    }

    pub fn work_reader(&mut self) -> WorkReader<'_> {
        WorkReader { connection: &self.connection, open: None }
    }

    pub fn delete_work(&mut self, rows: &[i64]) -> Result<(), QueueError> {
        let transaction = self.connection.transaction()?;
        for row in rows {
            transaction.prepare_cached("DELETE FROM batches WHERE id = ?1")?.execute([row])?;
        }
        Ok(transaction.commit()?)
    }

    /// Whether more may be left.
    pub fn delete_some_locks(&mut self, up_to: Time) -> Result<bool, QueueError> {
        const STEP: usize = 1024;
        let delete = "DELETE FROM locks WHERE accepted_at <= ?1
                      AND id IN (SELECT id FROM locks ORDER BY id LIMIT ?2)";
        Ok(self.connection.prepare_cached(delete)?.execute((up_to.millis(), STEP))? == STEP)
    }

    pub fn probe(&mut self) -> Result<(), QueueError> {
        self.connection.execute("UPDATE identity SET probes = probes + 1", [])?;
        Ok(())
    }

    pub fn append_log(
        &mut self,
        log: Log,
        chunk: &[u8],
        weight: u64,
        capacity: u64,
    ) -> Result<(), QueueError> {
        let transaction = self.connection.transaction()?;
        let end = log_end(&transaction, log)? + weight;
        transaction.execute("INSERT INTO logs VALUES (?1, ?2, ?3)", (log.name(), end, chunk))?;
        transaction.execute(
            "DELETE FROM logs WHERE name = ?1 AND position <= ?2",
            (log.name(), end.saturating_sub(capacity)),
        )?;
        Ok(transaction.commit()?)
    }

    pub fn read_log(&self, log: Log, after: u64) -> Result<LogPage, QueueError> {
        let select = "SELECT position, chunk FROM logs WHERE name = ?1 AND position > ?2
                      ORDER BY position LIMIT 1";
        let next = self.connection.query_one(select, (log.name(), after), |row| row.try_into());
        Ok(LogPage { next: next.optional()?, end: log_end(&self.connection, log)? })
    }

    pub fn replace_log(&mut self, log: Log, position: u64, chunk: &[u8]) -> Result<(), QueueError> {
        let update = "UPDATE logs SET chunk = ?3 WHERE name = ?1 AND position = ?2";
        self.connection.execute(update, (log.name(), position, chunk))?;
        Ok(())
    }
}

fn log_end(connection: &Connection, log: Log) -> rusqlite::Result<u64> {
    let select = "SELECT coalesce(max(position), 0) FROM logs WHERE name = ?1";
    connection.query_one(select, [log.name()], |row| row.get(0))
}

/// Reads chunks out of their rows, from one snapshot.
pub struct WorkReader<'a> {
    connection: &'a Connection,
    open: Option<Blob<'a>>,
}

impl WorkReader<'_> {
    pub fn read(&mut self, chunk: &Chunk) -> rusqlite::Result<Bytes> {
        let blob = match &mut self.open {
            Some(blob) => blob.reopen(chunk.row).map(|()| blob)?,
            closed => closed
                .insert(self.connection.blob_open(MAIN_DB, "batches", "work", chunk.row, true)?),
        };
        let mut records = vec![0; chunk.bytes as usize];
        blob.read_at_exact(&mut records, chunk.offset as usize)?;
        Ok(records.into())
    }
}
