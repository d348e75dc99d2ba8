//! SQLite, in a file that several processes on one host may share.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags, Statement, ToSql, params_from_iter};

use super::table::Table;
use super::{Access, Database, Row, Value, Visit};
use crate::ledger::{LedgerError, Result};

/// SQLite's own back-off sleeps up to 100 ms, during which the file would stand idle.
const POLL: Duration = Duration::from_micros(500);
const MAX_LOCK_POLLS: i32 = 20_000;
/// A stopped process may hold the turnstile, which only gives order and protects nothing.
const MAX_TURNSTILE_WAIT: Duration = Duration::from_secs(2);
const ROWS_PER_INSERT: usize = 64;
/// The log is this long only when overlapping readers have kept it from starting over.
const LONG_LOG_BYTES: u64 = 256 << 20;
const LOG_CHECK_INTERVAL: Duration = Duration::from_secs(2);

const WRITER_PRAGMAS: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA temp_store = MEMORY;
    PRAGMA secure_delete = ON;
    PRAGMA cache_size = -32768;
    PRAGMA wal_autocheckpoint = 8192;
    PRAGMA journal_size_limit = 67108864;";
const READER_PRAGMAS: &str = "PRAGMA query_only = ON; PRAGMA cache_size = -4096;";

pub struct Sqlite {
    connection: Connection,
    /// Held while waiting for SQLite's write lock, which has no queue. A process that has just
    /// committed must pass here again, and so cannot take the lock back from one that waits.
    /// A backup has none.
    turnstile: Option<File>,
    log_path: PathBuf,
    log_checked_at: Instant,
    access: Access,
}

impl Sqlite {
    pub fn open(path: &Path, access: Access) -> Result<Self> {
        let turnstile = create_files(path).map_err(|error| cannot_open(path, error))?;
        let pragmas = if access == Access::Read { READER_PRAGMAS } else { WRITER_PRAGMAS };
        let sqlite = Self::connect(path, access, pragmas)?;
        turnstile.unlock().map_err(|error| cannot_open(path, error))?;
        Ok(Self { turnstile: Some(turnstile), ..sqlite })
    }

    /// A backup, which is one file. It needs no journal, since a failed one is thrown away.
    pub fn open_copy(path: &Path, access: Access) -> Result<Self> {
        require_file(path)?;
        let writing = "PRAGMA journal_mode = OFF; PRAGMA cache_size = -65536;";
        Self::connect(path, access, if access == Access::Read { READER_PRAGMAS } else { writing })
    }

    /// Fails if any process has the file open, and keeps all out until it is dropped.
    pub fn open_alone(path: &Path) -> Result<Self> {
        require_file(path)?;
        let sqlite = Self::open(path, Access::Write)?;
        sqlite.connection.busy_timeout(MAX_TURNSTILE_WAIT)?;
        let sql = "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT";
        match sqlite.connection.execute_batch(sql) {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {
                let path = path.display();
                Err(LedgerError::conflict(format_args!("{path} is in use: stop every iosor first")))
            }
            locked => Ok(locked.map(|()| sqlite)?),
        }
    }

    fn connect(path: &Path, access: Access, pragmas: &str) -> Result<Self> {
        let connection = connect(path, pragmas).map_err(|error| cannot_open(path, error))?;
        let log_path = with_suffix(path, "-wal");
        Ok(Self { connection, turnstile: None, log_path, log_checked_at: Instant::now(), access })
    }

    fn run(&self, sql: &str) -> Result<()> {
        self.connection.prepare_cached(sql)?.execute([])?;
        Ok(())
    }

    /// Waits briefly for readers, so that the log can start over. A long audit outlasts the wait.
    fn restart_long_log(&mut self) -> rusqlite::Result<()> {
        if self.log_checked_at.elapsed() < LOG_CHECK_INTERVAL {
            return Ok(());
        }
        self.log_checked_at = Instant::now();
        if fs::metadata(&self.log_path).is_ok_and(|log| log.len() > LONG_LOG_BYTES) {
            self.connection.busy_timeout(Duration::from_millis(100))?;
            let restarted = self.connection.execute_batch("PRAGMA wal_checkpoint(RESTART)");
            self.connection.busy_handler(Some(poll_again))?;
            restarted?;
        }
        Ok(())
    }
}

fn cannot_open(path: &Path, error: impl std::error::Error) -> LedgerError {
    LedgerError::unavailable(format_args!("cannot open {}: {error}", path.display()))
}

pub fn require_file(path: &Path) -> Result<()> {
    match path.try_exists().map_err(|error| cannot_open(path, error))? {
        true => Ok(()),
        false => {
            Err(LedgerError::not_found(format_args!("there is no ledger at {}", path.display())))
        }
    }
}

/// The tables that the pieces of a schema define.
pub fn tables(pieces: &[&str]) -> Result<Vec<Table>> {
    let connection = Connection::open_in_memory()?;
    pieces.iter().try_for_each(|piece| connection.execute_batch(piece))?;
    let names = |sql: &str| -> rusqlite::Result<Vec<String>> {
        connection.prepare(sql)?.query_map([], |row| row.get(0))?.collect()
    };
    let describe = |name: String| {
        let columns = format!("SELECT name FROM pragma_table_info('{name}')");
        let primary_key = names(&format!("{columns} WHERE pk > 0 ORDER BY pk"))?;
        Ok(Table { name, columns: names(&columns)?, primary_key })
    };
    names("SELECT name FROM sqlite_schema WHERE type = 'table'")?
        .into_iter()
        .map(describe)
        .collect()
}

/// Returns the turnstile, held: SQLite refuses two connections that switch to WAL at once.
fn create_files(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    let private = || OpenOptions::new().write(true).mode(0o600).clone();
    let turnstile = private().create(true).truncate(false).open(with_suffix(path, "-turnstile"))?;
    enter(&turnstile);
    // SQLite gives its other files this one's mode. Closing an existing one would drop its locks.
    match private().create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(turnstile),
    }
}

fn connect(path: &Path, pragmas: &str) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_handler(Some(poll_again))?;
    connection.set_prepared_statement_cache_capacity(256);
    // Otherwise SQLite plans some statements again for every new parameter value.
    connection.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.execute_batch(pragmas)?;
    Ok(connection)
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn poll_again(polls: i32) -> bool {
    sleep(POLL);
    polls < MAX_LOCK_POLLS
}

fn enter(turnstile: &File) {
    let started = Instant::now();
    while turnstile.try_lock().is_err() && started.elapsed() < MAX_TURNSTILE_WAIT {
        sleep(POLL);
    }
}

impl Database for Sqlite {
    fn begin(&mut self, access: Access) -> Result<()> {
        if access == Access::Read {
            return self.run("BEGIN");
        }
        self.turnstile.iter().for_each(enter);
        let begun = self.run("BEGIN IMMEDIATE");
        // Closing the file unlocks it at the latest, and others wait for it only so long.
        let _ = self.turnstile.as_ref().map(File::unlock);
        begun
    }

    fn commit(&mut self) -> Result<()> {
        self.run("COMMIT")?;
        if self.access == Access::Write
            && let Err(error) = self.restart_long_log()
        {
            tracing::warn!(%error, "cannot checkpoint the ledger");
        }
        Ok(())
    }

    fn rollback(&mut self) {
        if !self.connection.is_autocommit()
            && let Err(error) = self.run("ROLLBACK")
        {
            tracing::error!(%error, "cannot roll a ledger transaction back");
        }
    }

    fn allow_long_work(&mut self) -> Result<()> {
        Ok(())
    }

    fn has_table(&mut self, name: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM sqlite_schema WHERE type = 'table' AND name = ?1";
        Ok(self.connection.prepare(sql)?.exists([name])?)
    }

    fn define(&mut self, schema: &str) -> Result<()> {
        Ok(self.connection.execute_batch(schema)?)
    }

    fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> Result<u64> {
        Ok(self.connection.prepare_cached(sql)?.execute(params_from_iter(params))? as u64)
    }

    fn query(&mut self, sql: &str, params: &[Value<'_>], visit: Visit<'_>) -> Result<()> {
        visit_rows(&mut *self.connection.prepare_cached(sql)?, params, visit)
    }

    fn query_each(
        &mut self,
        sql: &str,
        values: &[Value<'_>],
        others: &[Value<'_>],
        visit: Visit<'_>,
    ) -> Result<()> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let mut params = [&[Value::Null], others].concat();
        values.iter().try_for_each(|value| {
            params[0] = *value;
            visit_rows(&mut statement, &params, visit)
        })
    }

    fn execute_each(
        &mut self,
        sql: &str,
        values: &[Value<'_>],
        others: &[Value<'_>],
    ) -> Result<u64> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let params = |value| params_from_iter(std::iter::once(value).chain(others));
        values.iter().map(|value| Ok(statement.execute(params(value))? as u64)).sum()
    }

    fn upsert(
        &mut self,
        table: &str,
        columns: &[&str],
        conflict: &str,
        values: &[Value<'_>],
    ) -> Result<()> {
        let (names, row) = (columns.join(","), vec!["?"; columns.len()].join(","));
        let sql = format!("INSERT INTO {table} ({names}) VALUES ({row}) ON CONFLICT {conflict}");
        let mut statement = self.connection.prepare_cached(&sql)?;
        for row in values.chunks(columns.len()) {
            statement.execute(params_from_iter(row))?;
        }
        Ok(())
    }

    fn insert(&mut self, table: &str, columns: &[&str], values: &[Value<'_>]) -> Result<()> {
        let full = values.len() - values.len() % (ROWS_PER_INSERT * columns.len());
        for (values, rows) in [(&values[..full], ROWS_PER_INSERT), (&values[full..], 1)] {
            if values.is_empty() {
                continue;
            }
            let row = format!("({})", vec!["?"; columns.len()].join(","));
            // The transaction is rolled back on any error, so the statement needs no journal.
            let sql = format!(
                "INSERT OR FAIL INTO {table} ({}) VALUES {}",
                columns.join(","),
                vec![row.as_str(); rows].join(",")
            );
            let mut statement = self.connection.prepare_cached(&sql)?;
            for chunk in values.chunks(rows * columns.len()) {
                statement.execute(params_from_iter(chunk))?;
            }
        }
        Ok(())
    }
}

fn visit_rows(statement: &mut Statement<'_>, params: &[Value<'_>], visit: Visit<'_>) -> Result<()> {
    let mut rows = statement.query(params_from_iter(params))?;
    while let Some(row) = rows.next()? {
        visit(&mut Row::new(&|index| match row.get_ref(index).ok()? {
            ValueRef::Null => Some(Value::Null),
            ValueRef::Integer(integer) => Some(Value::Integer(integer)),
            ValueRef::Text(text) => str::from_utf8(text).ok().map(Value::Text),
            ValueRef::Blob(bytes) => Some(Value::Blob(bytes)),
            ValueRef::Real(_) => None,
        }))?;
    }
    Ok(())
}

impl ToSql for Value<'_> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match *self {
            Value::Null => ValueRef::Null,
            Value::Integer(integer) => ValueRef::Integer(integer),
            Value::Text(text) => ValueRef::Text(text.as_bytes()),
            Value::Blob(bytes) => ValueRef::Blob(bytes),
        }))
    }
}

impl From<rusqlite::Error> for LedgerError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            // These are about a statement or its data. The rest is about the file or the machine.
            None
            | Some(
                ErrorCode::ConstraintViolation
                | ErrorCode::TooBig
                | ErrorCode::TypeMismatch
                | ErrorCode::Unknown,
            ) => Self::failed(error),
            Some(_) => Self::unavailable(error),
        }
    }
}
