//! PostgreSQL, which any number of nodes may share.
//!
//! Writers queue for one advisory lock, so each runs as if alone and none can deadlock. A
//! connection keeps nothing between transactions, and is replaced whenever it fails.

mod dialect;
mod server;
mod session;
mod tls;

use std::pin::pin;
use std::time::Duration;

use futures_util::TryStreamExt;
use tokio_postgres::binary_copy::BinaryCopyInWriter;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, SimpleQueryMessage};

use self::dialect::Param;
pub use self::server::Server;
use self::session::{Fault, Session};
use super::{Access, Database, Row, Value, Visit};
use crate::ledger::{LedgerError, Result};

/// Every statement was written for an index, and tables outgrow their statistics in seconds.
const EVERY_TRANSACTION: &str = "
    SET LOCAL enable_seqscan = off;
    SET LOCAL enable_bitmapscan = off;
    SET LOCAL jit = off;
    SET LOCAL statement_timeout = '2min';
    SET LOCAL lock_timeout = '10s';
    SET LOCAL idle_in_transaction_session_timeout = '10s';";
const STATEMENT_LIMIT: Duration = Duration::from_secs(130);

/// With stale statistics, a nested loop over two whole tables looks cheap and takes hours.
const LONG_TRANSACTION: &str = "
    SET LOCAL enable_nestloop = off;
    SET LOCAL enable_seqscan = on;
    SET LOCAL enable_bitmapscan = on;
    SET LOCAL statement_timeout = '6h';
    SET LOCAL idle_in_transaction_session_timeout = '10min';";
const LONG_STATEMENT_LIMIT: Duration = Duration::from_hours(6);

/// The write lock's first key, which spells "iosr". The second stands for the schema.
const LOCK_CLASS: u32 = u32::from_be_bytes(*b"iosr");

pub struct Postgres {
    server: Server,
    session: Option<Session>,
    transaction: Transaction,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Transaction {
    None,
    Open,
    /// A statement has failed, after which PostgreSQL answers `COMMIT` by rolling back.
    Spoiled,
}

impl Postgres {
    /// Connects on first use, which must not be on a thread of an async runtime.
    pub fn new(server: Server) -> Self {
        Self { server, session: None, transaction: Transaction::None }
    }

    fn call<T>(&mut self, call: impl AsyncFnOnce(&Client) -> Result<T, Fault>) -> Result<T, Fault> {
        let lost = || LedgerError::unavailable("the connection to PostgreSQL was lost");
        let answer = self.session.as_ref().ok_or_else(lost)?.call(&self.server, call);
        if let Err(fault) = &answer {
            self.transaction = Transaction::Spoiled;
            if !fault.leaves_connection_usable() {
                self.session = None;
            }
        }
        answer
    }

    fn run(&mut self, sql: &str) -> Result<(), Fault> {
        self.call(async |client| Ok(client.batch_execute(sql).await?))
    }

    fn try_begin(&mut self, access: Access) -> Result<(), Fault> {
        let session = match self.session.take() {
            Some(session) => session,
            None => Session::open(&self.server)?,
        };
        self.session.insert(session).limit = STATEMENT_LIMIT;
        self.transaction = Transaction::Open;
        match access {
            Access::Read => self.run(&format!(
                "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; {EVERY_TRANSACTION}"
            )),
            Access::Write => self.begin_writing(),
        }
    }

    fn begin_writing(&mut self) -> Result<(), Fault> {
        // A snapshot for the whole transaction would date from before the wait for the lock.
        let sql = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED, READ WRITE; {EVERY_TRANSACTION}
             SELECT set_config('synchronous_commit', 'on', true)
                WHERE current_setting('synchronous_commit') = 'off';
             SELECT pg_advisory_xact_lock({LOCK_CLASS}, hashtext(current_schema()));
             SELECT current_setting('fsync'), current_setting('server_encoding')"
        );
        let answers = self.call(async |client| Ok(client.simple_query(&sql).await?))?;
        let settings = answers.iter().rev().find_map(|answer| match answer {
            SimpleQueryMessage::Row(row) => row.get(0).zip(row.get(1)),
            _ => None,
        });
        let reason = match settings {
            Some(("on", "UTF8" | "SQL_ASCII")) => return Ok(()),
            Some(("on", _)) => {
                "the PostgreSQL database cannot hold all text: create it with ENCODING 'UTF8'"
            }
            _ => {
                "PostgreSQL runs with fsync = off, so a power cut would lose settled messages and \
                 could corrupt the ledger: set fsync = on"
            }
        };
        Err(LedgerError::unavailable(reason).into())
    }

    /// The server ends a session that idles in its transaction, but not one whose client stopped
    /// in the middle of a statement.
    fn evict_stalled_writer(&mut self) -> Result<(), Fault> {
        self.run(&format!(
            "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
             WHERE locktype = 'advisory' AND granted AND datname = current_database()
                AND classid = {LOCK_CLASS} AND objid = hashtext(current_schema())::oid
                AND wait_event_type = 'Client' AND state = 'active'
                AND state_change < now() - interval '9s'"
        ))
    }

    fn change(&mut self, sql: &str, params: &[Param<'_>]) -> Result<u64> {
        Ok(self.call(async |client| Ok(client.execute_typed(sql, params).await?))?)
    }

    fn rows(&mut self, sql: &str, params: Vec<Param<'_>>, visit: Visit<'_>) -> Result<()> {
        Ok(self.call(async |client| {
            let mut rows = pin!(client.query_typed_raw(sql, params).await?);
            while let Some(row) = rows.try_next().await? {
                visit(&mut Row::new(&|index| row.try_get(index).ok()))?;
            }
            Ok(())
        })?)
    }
}

impl Database for Postgres {
    fn begin(&mut self, access: Access) -> Result<()> {
        let was_connected = self.session.is_some();
        let Err(fault) = self.try_begin(access) else { return Ok(()) };
        self.rollback();
        if fault.is(&SqlState::LOCK_NOT_AVAILABLE) {
            self.evict_stalled_writer()?;
        } else if !(was_connected && matches!(fault, Fault::Driver(_))) {
            // Otherwise it may only be that the server closed the connection while it was idle.
            return Err(LedgerError::unavailable(fault));
        }
        let begun = self.try_begin(access);
        begun.inspect_err(|_| self.rollback()).map_err(LedgerError::unavailable)
    }

    fn commit(&mut self) -> Result<()> {
        if self.transaction != Transaction::Open {
            return Err(LedgerError::failed("cannot commit after a statement has failed"));
        }
        self.run("COMMIT")?;
        self.transaction = Transaction::None;
        Ok(())
    }

    fn rollback(&mut self) {
        // Closing the connection rolls back too.
        if self.transaction != Transaction::None && self.run("ROLLBACK").is_err() {
            self.session = None;
        }
        self.transaction = Transaction::None;
    }

    fn allow_long_work(&mut self) -> Result<()> {
        self.session.iter_mut().for_each(|session| session.limit = LONG_STATEMENT_LIMIT);
        Ok(self.run(LONG_TRANSACTION)?)
    }

    fn has_table(&mut self, name: &str) -> Result<bool> {
        let sql = "SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = ?1";
        Ok(self.execute(sql, &[Value::Text(name)])? > 0)
    }

    fn define(&mut self, schema: &str) -> Result<()> {
        Ok(self.run(&dialect::schema(schema))?)
    }

    fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> Result<u64> {
        self.change(&dialect::statement(sql, params), &dialect::typed(params))
    }

    fn query(&mut self, sql: &str, params: &[Value<'_>], visit: Visit<'_>) -> Result<()> {
        self.rows(&dialect::statement(sql, params), dialect::typed(params), visit)
    }

    fn query_each(
        &mut self,
        sql: &str,
        values: &[Value<'_>],
        others: &[Value<'_>],
        visit: Visit<'_>,
    ) -> Result<()> {
        let Some(sql) = dialect::for_each(sql, values, others) else { return Ok(()) };
        self.rows(&sql, [vec![dialect::array(&values)], dialect::typed(others)].concat(), visit)
    }

    fn execute_each(
        &mut self,
        sql: &str,
        values: &[Value<'_>],
        others: &[Value<'_>],
    ) -> Result<u64> {
        let Some(sql) = dialect::for_each(sql, values, others) else { return Ok(0) };
        self.change(&sql, &[vec![dialect::array(&values)], dialect::typed(others)].concat())
    }

    fn upsert(
        &mut self,
        table: &str,
        columns: &[&str],
        conflict: &str,
        values: &[Value<'_>],
    ) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        let column = |index| values[index..].iter().step_by(columns.len()).copied().collect();
        let arrays: Vec<Vec<_>> = (0..columns.len()).map(column).collect();
        let arrays: Vec<_> = arrays.iter().map(Vec::as_slice).collect();
        let (names, rows) = (columns.join(","), dialect::rows_from(&arrays));
        let sql = format!("INSERT INTO {table} ({names}) {rows} ON CONFLICT {conflict}");
        self.change(&sql, &arrays.iter().map(dialect::array).collect::<Vec<_>>()).map(drop)
    }

    fn insert(&mut self, table: &str, columns: &[&str], values: &[Value<'_>]) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        let sql = format!("COPY {table} ({}) FROM STDIN (FORMAT binary)", columns.join(","));
        // The stream names no types, and a value encodes itself.
        let types = vec![Type::ANY; columns.len()];
        Ok(self.call(async |client| {
            let mut writer = pin!(BinaryCopyInWriter::new(client.copy_in(&sql).await?, &types));
            for row in values.chunks(columns.len()) {
                writer.as_mut().write_raw(row).await?;
            }
            Ok(writer.finish().await.map(drop)?)
        })?)
    }
}
