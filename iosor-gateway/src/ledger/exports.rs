//! Walks through messages and entries in order, a short read at a time.

use std::ops::RangeInclusive;
use std::sync::Arc;

use futures_util::{Stream, stream};
use serde::Deserialize;

use super::db::{Record, Tx, params};
use super::messages::{self, Message, State};
use super::wallet::{self, Entry, Kind};
use super::{Ledger, Result, SetAside, keys, tenants};
use crate::message::{Key, Time, number};

/// Unit tests use small sizes, so that their exports take many reads.
const PAGE_ROWS: u32 = if cfg!(test) { 13 } else { 500 };
/// How many rows one read looks at, however few of them match.
const SCAN_ROWS: i64 = if cfg!(test) { 16 } else { 20_000 };

/// Chooses rows of a table that is numbered by `seq`.
pub trait Filter: Send + Sync + 'static {
    type Row: Send + 'static;

    /// The `seq`s that can match. It is fixed at the start, so that an export ends.
    fn span(&self, tx: &mut Tx<'_>) -> Result<RangeInclusive<i64>>;
    /// The first `limit` rows that match, from `first` to `last`.
    fn rows(&self, tx: &mut Tx<'_>, first: i64, last: i64, limit: u32) -> Result<Vec<Self::Row>>;
    fn seq(row: &Self::Row) -> i64;
}

impl Ledger {
    /// A page can be empty without being the last.
    pub fn export<F: Filter>(&self, filter: F) -> impl Stream<Item = Result<Vec<F::Row>>> + use<F> {
        let (ledger, filter) = (self.clone(), Arc::new(filter));
        stream::try_unfold(None, move |left: Option<RangeInclusive<i64>>| {
            let (ledger, filter) = (ledger.clone(), filter.clone());
            async move { ledger.read(move |tx| next_page(tx, &*filter, left)).await }
        })
    }
}

type Page<T> = Option<(Vec<T>, Option<RangeInclusive<i64>>)>;

fn next_page<F: Filter>(
    tx: &mut Tx<'_>,
    filter: &F,
    left: Option<RangeInclusive<i64>>,
) -> Result<Page<F::Row>> {
    let (first, end) = left.map_or_else(|| filter.span(tx), Ok)?.into_inner();
    if first > end {
        return Ok(None);
    }
    let last = end.min(first + SCAN_ROWS - 1);
    let rows = filter.rows(tx, first, last, PAGE_ROWS)?;
    let read_to = rows.get(PAGE_ROWS as usize - 1).map_or(last, F::seq);
    Ok(Some((rows, Some(read_to + 1..=end))))
}

/// The rows after `after` that exist now, or at most `only`.
fn span(
    tx: &mut Tx<'_>,
    table: &str,
    after: Option<u64>,
    only: Option<Option<i64>>,
) -> Result<RangeInclusive<i64>> {
    let first = i64::try_from(after.unwrap_or(0)).unwrap_or(i64::MAX).saturating_add(1);
    Ok(match only {
        None => first..=tx.last_id(table)?,
        Some(seq) => first.max(seq.unwrap_or(0))..=seq.unwrap_or(0),
    })
}

/// All that is given must match. `until` is not included.
#[derive(Clone, Debug, Default, Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct MessageFilter {
    /// Its own, or any of its parts'.
    pub key: Option<Key>,
    pub tenant: Option<String>,
    pub state: Option<State>,
    pub source: Option<String>,
    pub keyword: Option<String>,
    pub id: Option<String>,
    pub from: Option<String>,
    pub to: Option<String>,
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub after: Option<u64>,
}

impl Filter for MessageFilter {
    type Row = Message;

    fn span(&self, tx: &mut Tx<'_>) -> Result<RangeInclusive<i64>> {
        self.tenant.iter().try_for_each(|tenant| tenants::require(tx, tenant))?;
        let only = self.key.map(|key| keys::find(tx, key)).transpose()?;
        span(tx, "messages", self.after, only)
    }

    fn rows(&self, tx: &mut Tx<'_>, first: i64, last: i64, limit: u32) -> Result<Vec<Message>> {
        let Self { tenant, state, source, keyword, since, until, .. } = self;
        let id = self.id.as_deref().map(str::as_bytes);
        let [from, to] = [&self.from, &self.to]
            .map(|raw| raw.as_ref().map(|raw| number::normalise(raw, None).into_bytes()));
        let sql = messages::select(
            "seq BETWEEN ?1 AND ?2 AND (?4 IS NULL OR tenant = ?4) AND (?5 IS NULL OR state = ?5)
             AND (?6 IS NULL OR source = ?6) AND (?7 IS NULL OR keyword = ?7)
             AND (?8 IS NULL OR id = ?8) AND (?9 IS NULL OR sender = ?9)
             AND (?10 IS NULL OR recipient = ?10) AND (?11 IS NULL OR received_at >= ?11)
             AND (?12 IS NULL OR received_at < ?12) ORDER BY seq LIMIT ?3",
        );
        tx.all(
            &sql,
            params![first, last, limit, tenant, state, source, keyword, id, from, to, since, until],
        )
    }

    fn seq(message: &Message) -> i64 {
        message.seq
    }
}

/// All that is given must match. `until` is not included.
#[derive(Clone, Debug, Default, Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EntryFilter {
    /// The debited message's, or any of its parts'.
    pub key: Option<Key>,
    pub tenant: Option<String>,
    pub kind: Option<Kind>,
    pub reference: Option<String>,
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub after: Option<u64>,
}

impl Filter for EntryFilter {
    type Row = Entry;

    fn span(&self, tx: &mut Tx<'_>) -> Result<RangeInclusive<i64>> {
        self.tenant.iter().try_for_each(|tenant| tenants::require(tx, tenant))?;
        let only = self.key.map(|key| debit_of(tx, key)).transpose()?;
        span(tx, "entries", self.after, only)
    }

    fn rows(&self, tx: &mut Tx<'_>, first: i64, last: i64, limit: u32) -> Result<Vec<Entry>> {
        let Self { tenant, kind, reference, since, until, .. } = self;
        let sql = wallet::select(
            "seq BETWEEN ?1 AND ?2 AND (?4 IS NULL OR tenant = ?4) AND (?5 IS NULL OR kind = ?5)
             AND (?6 IS NULL OR reference = ?6) AND (?7 IS NULL OR at >= ?7)
             AND (?8 IS NULL OR at < ?8) ORDER BY seq LIMIT ?3",
        );
        tx.all(&sql, params![first, last, limit, tenant, kind, reference, since, until])
    }

    fn seq(entry: &Entry) -> i64 {
        entry.seq
    }
}

fn debit_of(tx: &mut Tx<'_>, key: Key) -> Result<Option<i64>> {
    let Some(seq) = keys::find(tx, key)? else { return Ok(None) };
    tx.one("SELECT debit FROM messages WHERE seq = ?1", params![seq])
}

#[derive(Clone, Debug, Default, Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SetAsideFilter {
    pub after: Option<u64>,
}

impl Filter for SetAsideFilter {
    type Row = SetAside;

    fn span(&self, tx: &mut Tx<'_>) -> Result<RangeInclusive<i64>> {
        span(tx, "set_aside", self.after, None)
    }

    fn rows(&self, tx: &mut Tx<'_>, first: i64, last: i64, limit: u32) -> Result<Vec<SetAside>> {
        let columns = SetAside::COLUMNS;
        let sql = format!(
            "SELECT {columns} FROM set_aside WHERE seq BETWEEN ?1 AND ?2 ORDER BY seq LIMIT ?3"
        );
        tx.all(&sql, params![first, last, limit])
    }

    fn seq(entry: &SetAside) -> i64 {
        entry.seq
    }
}
