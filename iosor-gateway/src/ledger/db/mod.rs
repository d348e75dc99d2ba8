//! The narrow interface between the ledger's rules and a database.
//!
//! Statements are the SQL that SQLite and PostgreSQL share, with `?1` placeholders. Schemas use the
//! types `INTEGER` (64 bits), `TEXT` and `BLOB`. Ids come from [`Tx::next_ids`].

mod location;
pub(super) mod pool;
mod postgres;
pub(super) mod sqlite;
mod table;
mod value;

pub use location::Location;
pub use postgres::Server;
pub use value::{FromRow, FromValue, Record, Row, ToValue, Value};
pub(crate) use value::{names, params, record};

use super::{LedgerError, Result};

pub type Visit<'a> = &'a mut dyn FnMut(&mut Row<'_>) -> Result<()>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Sees one snapshot, and holds up nobody.
    Read,
    /// Runs as if alone, also among processes, and is durable once committed.
    Write,
}

/// One connection. All that differs between databases is behind these methods.
pub trait Database: Send {
    fn begin(&mut self, access: Access) -> Result<()>;
    fn commit(&mut self) -> Result<()>;
    /// Does nothing outside a transaction.
    fn rollback(&mut self);
    /// Lets this transaction read whole tables, for as long as that takes.
    fn allow_long_work(&mut self) -> Result<()>;
    fn has_table(&mut self, name: &str) -> Result<bool>;
    /// Runs the statements of a schema.
    fn define(&mut self, schema: &str) -> Result<()>;
    /// Returns the number of rows changed.
    fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> Result<u64>;
    fn query(&mut self, sql: &str, params: &[Value<'_>], visit: Visit<'_>) -> Result<()>;
    /// Runs a query that has `= ?1`, for each of `values`, in any order. `others` are `?2` and on.
    fn query_each(
        &mut self,
        sql: &str,
        values: &[Value<'_>],
        others: &[Value<'_>],
        visit: Visit<'_>,
    ) -> Result<()>;
    /// The same for a statement that changes rows. Returns how many.
    fn execute_each(
        &mut self,
        sql: &str,
        values: &[Value<'_>],
        others: &[Value<'_>],
    ) -> Result<u64>;
    /// `values` holds row after row.
    fn insert(&mut self, table: &str, columns: &[&str], values: &[Value<'_>]) -> Result<()>;
    /// Like `insert`, with the clause `ON CONFLICT {conflict}`.
    fn upsert(
        &mut self,
        table: &str,
        columns: &[&str],
        conflict: &str,
        values: &[Value<'_>],
    ) -> Result<()>;
}

/// An open transaction. A statement that fails spoils it: pass the error on.
pub struct Tx<'a> {
    database: &'a mut dyn Database,
    wakes_dispatcher: bool,
}

impl Tx<'_> {
    /// Returns the number of rows changed.
    pub fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> Result<u64> {
        self.database.execute(sql, params)
    }

    pub fn for_each<T: FromRow>(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        mut visit: impl FnMut(T),
    ) -> Result<()> {
        self.database.query(sql, params, &mut |row| T::from_row(row).map(&mut visit))
    }

    pub fn all<T: FromRow>(&mut self, sql: &str, params: &[Value<'_>]) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.for_each(sql, params, |row| rows.push(row))?;
        Ok(rows)
    }

    /// For a query that gives at most one row.
    pub fn optional<T: FromRow>(&mut self, sql: &str, params: &[Value<'_>]) -> Result<Option<T>> {
        let mut found = None;
        self.for_each(sql, params, |row| found = Some(row))?;
        Ok(found)
    }

    /// For a query that gives exactly one row.
    pub fn one<T: FromRow>(&mut self, sql: &str, params: &[Value<'_>]) -> Result<T> {
        self.optional(sql, params)?
            .ok_or_else(|| LedgerError::failed(format_args!("no row for {sql}")))
    }

    /// Looks many values up at once, with a query whose only parameter is in `= ?1`. The values are
    /// distinct, and the rows come in any order.
    pub fn all_of<'v, T: FromRow, V: ToValue + ?Sized + 'v>(
        &mut self,
        sql: &str,
        values: impl IntoIterator<Item = &'v V>,
    ) -> Result<Vec<T>> {
        self.all_of_with(sql, values, &[])
    }

    /// Like [`Self::all_of`], with `others` for `?2` and on.
    pub fn all_of_with<'v, T: FromRow, V: ToValue + ?Sized + 'v>(
        &mut self,
        sql: &str,
        values: impl IntoIterator<Item = &'v V>,
        others: &[Value<'_>],
    ) -> Result<Vec<T>> {
        let values: Vec<_> = values.into_iter().map(V::to_value).collect();
        let mut rows = Vec::new();
        self.database
            .query_each(sql, &values, others, &mut |row| T::from_row(row).map(|r| rows.push(r)))?;
        Ok(rows)
    }

    /// Like [`Self::all_of_with`], for a statement that changes rows. Returns how many.
    pub fn execute_each<'v, V: ToValue + ?Sized + 'v>(
        &mut self,
        sql: &str,
        values: impl IntoIterator<Item = &'v V>,
        others: &[Value<'_>],
    ) -> Result<u64> {
        let values: Vec<_> = values.into_iter().map(V::to_value).collect();
        self.database.execute_each(sql, &values, others)
    }

    /// Inserts many rows at once.
    pub fn insert<'v, const N: usize>(
        &mut self,
        table: &str,
        columns: [&str; N],
        rows: impl IntoIterator<Item = [Value<'v>; N]>,
    ) -> Result<()> {
        let rows: Vec<_> = rows.into_iter().collect();
        self.database.insert(table, &columns, rows.as_flattened())
    }

    /// Inserts or overwrites many distinct rows, whose first `key_length` columns are the primary key.
    pub fn upsert<'v, const N: usize>(
        &mut self,
        table: &str,
        columns: [&str; N],
        key_length: usize,
        rows: impl IntoIterator<Item = [Value<'v>; N]>,
    ) -> Result<()> {
        let (key, rest) = columns.split_at(key_length);
        self.upsert_columns(table, columns, key, rest, rows)
    }

    /// Like [`Self::upsert`], but a row that is there keeps all but its `changed` columns.
    pub fn upsert_columns<'v, const N: usize>(
        &mut self,
        table: &str,
        columns: [&str; N],
        key: &[&str],
        changed: &[&str],
        rows: impl IntoIterator<Item = [Value<'v>; N]>,
    ) -> Result<()> {
        let changes: Vec<_> =
            changed.iter().map(|name| format!("{name} = excluded.{name}")).collect();
        let conflict = format!("({}) DO UPDATE SET {}", key.join(","), changes.join(","));
        let rows: Vec<_> = rows.into_iter().collect();
        self.database.upsert(table, &columns, &conflict, rows.as_flattened())
    }

    /// Takes `count` consecutive ids from a named counter and returns the first. They start at 1,
    /// are never reused, and become visible in order, so a cursor over them skips nothing.
    pub fn next_ids(&mut self, counter: &str, count: usize) -> Result<i64> {
        let count = i64::try_from(count).map_err(LedgerError::failed)?;
        let last: i64 = self.one(
            "INSERT INTO counters (name, value) VALUES (?1, ?2)
             ON CONFLICT (name) DO UPDATE SET value = counters.value + ?2 RETURNING value",
            params![counter, count],
        )?;
        Ok(last - count + 1)
    }

    /// The last id taken from a counter, or 0.
    pub fn last_id(&mut self, counter: &str) -> Result<i64> {
        let last = self.optional("SELECT value FROM counters WHERE name = ?1", params![counter])?;
        Ok(last.unwrap_or(0))
    }

    /// Has [`Ledger::dispatcher_wake`](super::Ledger::dispatcher_wake) notified after the commit.
    pub fn wake_dispatcher(&mut self) {
        self.wakes_dispatcher = true;
    }

    pub(super) fn allow_long_work(&mut self) -> Result<()> {
        self.database.allow_long_work()
    }

    pub(super) fn has_table(&mut self, name: &str) -> Result<bool> {
        self.database.has_table(name)
    }

    pub(super) fn define(&mut self, schema: &str) -> Result<()> {
        self.database.define(schema)
    }
}

/// Commits what `work` did if it succeeds, and otherwise nothing. Also returns whether it asked to
/// wake the dispatcher.
pub(super) fn transact<T>(
    database: &mut dyn Database,
    access: Access,
    work: impl FnOnce(&mut Tx<'_>) -> Result<T>,
) -> Result<(T, bool)> {
    struct RollbackOnDrop<'a>(Tx<'a>);
    impl Drop for RollbackOnDrop<'_> {
        fn drop(&mut self) {
            self.0.database.rollback();
        }
    }

    database.begin(access)?;
    let mut open = RollbackOnDrop(Tx { database, wakes_dispatcher: false });
    let answer = work(&mut open.0)?;
    open.0.database.commit()?;
    Ok((answer, open.0.wakes_dispatcher))
}
