//! Lists recent keys, from which a queue that has lost its locks takes them again.

use super::db::{ToValue, Tx, params};
use super::{Ledger, Result};
use crate::message::{Key, Time, Work};

/// The keys that `messages` does not list by time: those of parts, with their message's `seq`, and
/// those of forwarded requests.
pub(super) const SCHEMA: &str = "
CREATE TABLE side_keys (
    received_at INTEGER NOT NULL,
    key BLOB NOT NULL,
    seq INTEGER,
    PRIMARY KEY (received_at, key)
) STRICT, WITHOUT ROWID;";

const PAGE_ROWS: u32 = if cfg!(test) { 3 } else { 10_000 };

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lock {
    pub key: Key,
    pub received_at: Time,
    /// Sender and recipient. A forwarded request has none.
    pub numbers: Option<(String, String)>,
}

#[derive(Debug)]
pub struct LockPage {
    /// Can be empty without being the last. A key can come twice.
    pub locks: Vec<Lock>,
    pub next: Option<LockCursor>,
}

/// The default is the start.
#[derive(Clone, Copy, Debug, Default)]
pub struct LockCursor(Place);

#[derive(Clone, Copy, Debug, Default)]
enum Place {
    #[default]
    Start,
    AfterMessage(Time, i64),
    SideKeys,
    AfterSideKey(Time, Key),
}

impl Ledger {
    /// A page of the keys accepted at or after `cutoff`, without those of erased messages.
    pub async fn locks_since(&self, cutoff: Time, after: LockCursor) -> Result<LockPage> {
        self.read(move |tx| match after.0 {
            Place::Start => of_messages(tx, cutoff, 0),
            Place::AfterMessage(time, seq) => of_messages(tx, time, seq),
            Place::SideKeys => of_side_keys(tx, cutoff, &[]),
            Place::AfterSideKey(time, key) => of_side_keys(tx, time, &key.0),
        })
        .await
    }
}

type Row = (Key, Time, Option<i64>, Option<String>, Option<String>);

fn of_messages(tx: &mut Tx<'_>, since: Time, after_seq: i64) -> Result<LockPage> {
    let rows = tx.all(
        "SELECT key, received_at, seq, sender, recipient FROM messages
         WHERE erased = 0 AND received_at >= ?1 AND (received_at > ?1 OR seq > ?2)
         ORDER BY received_at, seq LIMIT ?3",
        params![since, after_seq, PAGE_ROWS],
    )?;
    let next = last_of_full(&rows).and_then(|row| Some(Place::AfterMessage(row.1, row.2?)));
    Ok(page(rows, next.or(Some(Place::SideKeys))))
}

fn of_side_keys(tx: &mut Tx<'_>, since: Time, after_key: &[u8]) -> Result<LockPage> {
    let rows = tx.all(
        "SELECT k.key, k.received_at, k.seq, m.sender, m.recipient
         FROM side_keys k LEFT JOIN messages m ON m.seq = k.seq
         WHERE (k.received_at, k.key) > (?1, ?2) ORDER BY k.received_at, k.key LIMIT ?3",
        params![since, after_key, PAGE_ROWS],
    )?;
    let next = last_of_full(&rows).map(|row| Place::AfterSideKey(row.1, row.0));
    Ok(page(rows, next))
}

fn last_of_full(rows: &[Row]) -> Option<&Row> {
    rows.get(PAGE_ROWS as usize - 1)
}

fn page(rows: Vec<Row>, next: Option<Place>) -> LockPage {
    let lock = |(key, received_at, seq, sender, recipient): Row| {
        let numbers = sender.zip(recipient);
        (seq.is_none() || numbers.is_some()).then_some(Lock { key, received_at, numbers })
    };
    LockPage { locks: rows.into_iter().filter_map(lock).collect(), next: next.map(LockCursor) }
}

/// Takes work that is new to the ledger, each with its message's `seq`.
pub(super) fn note(tx: &mut Tx<'_>, taken: &[(&Work, Option<i64>)]) -> Result<()> {
    let rows = taken.iter().filter(|(work, _)| !work.is_whole_message());
    let rows =
        rows.map(|(work, seq)| [work.received_at.to_value(), work.key.to_value(), seq.to_value()]);
    tx.insert("side_keys", ["received_at", "key", "seq"], rows)
}
