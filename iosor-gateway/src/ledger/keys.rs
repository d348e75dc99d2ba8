//! The second lock: a unique index of every key that the ledger has taken in.
//!
//! Keys are random, so one large B-tree would write a page for each. New keys go to a small table
//! instead, and a sweep moves them on in key order, many to a page. A key is in exactly one table.

use foldhash::HashMap;

use super::Result;
use super::db::{ToValue, Tx, params};
use crate::message::{FINGERPRINT_WINDOW, Key, Time, Work};

/// `received_at` is left out where the message's row has it, since short rows make sweeps cheap.
pub(super) const SCHEMA: &str = "
CREATE TABLE new_keys (key BLOB PRIMARY KEY, seq INTEGER, received_at INTEGER) STRICT, WITHOUT ROWID;
CREATE TABLE old_keys (key BLOB PRIMARY KEY, seq INTEGER, received_at INTEGER) STRICT, WITHOUT ROWID;
CREATE TABLE key_sweep (new_keys INTEGER NOT NULL, after BLOB NOT NULL) STRICT;";

/// More makes each batch rewrite more of `new_keys`, and fewer makes each sweep sparser. Unit tests
/// use so few that they all cross both tables.
const MAX_NEW_KEYS: i64 = if cfg!(test) { 8 } else { 250_000 };
const MIN_SWEEP_KEYS: i64 = if cfg!(test) { 2 } else { 512 };

/// The first copy: its message, unless it was forwarded, and when it was accepted.
type Holder = (Option<i64>, Time);

pub(super) enum Sighting {
    First,
    /// This very queue entry, settled before a crash kept it from being released.
    Again,
    /// Of this message, unless the first copy was forwarded.
    Twin(Option<i64>),
}

/// The locks that one batch could meet.
pub(super) struct Locks {
    holders: HashMap<Key, Holder>,
    taken: Vec<(Key, Option<i64>, Option<Time>)>,
}

impl Locks {
    pub fn load(tx: &mut Tx<'_>, batch: &[Work]) -> Result<Self> {
        let mut keys: Vec<_> = batch.iter().map(|work| work.key).collect();
        keys.extend(batch.iter().filter_map(slots).flatten());
        keys.sort_unstable();
        keys.dedup();
        Ok(Self { holders: holders(tx, &keys)?, taken: Vec::with_capacity(batch.len()) })
    }

    pub fn sight(&self, work: &Work) -> Sighting {
        match self.holders.get(&work.key) {
            Some(&(_, received_at)) if received_at == work.received_at => Sighting::Again,
            Some(&(seq, _)) => Sighting::Twin(seq),
            None => {
                let slots = slots(work).into_iter().flatten();
                let twin_of = slots.filter_map(|slot| self.holders.get(&slot)).find(|(_, at)| {
                    at.since(work.received_at).max(work.received_at.since(*at)) < FINGERPRINT_WINDOW
                });
                twin_of.map_or(Sighting::First, |&(seq, _)| Sighting::Twin(seq))
            }
        }
    }

    pub fn take(&mut self, work: &Work, seq: Option<i64>) {
        let own_slot = slots(work).map(|[_, own, _]| own);
        let is_whole = work.is_whole_message();
        for key in [work.key].into_iter().chain(own_slot) {
            self.holders.insert(key, (seq, work.received_at));
            self.taken.push((key, seq, (!is_whole).then_some(work.received_at)));
        }
    }

    pub fn store(mut self, tx: &mut Tx<'_>) -> Result<()> {
        if self.taken.is_empty() {
            return Ok(());
        }
        self.taken.sort_unstable();
        let rows = self.taken.iter().map(|(key, seq, received_at)| {
            [key.to_value(), seq.to_value(), received_at.to_value()]
        });
        tx.insert("new_keys", ["key", "seq", "received_at"], rows)?;
        sweep(tx, self.taken.len() as i64)
    }
}

/// A fingerprint's keys for the window-long slot of its acceptance, and for those on either side.
/// Equal messages are stored a window apart or more, so a slot has one holder, and any copy close
/// enough to be a twin holds one of these three.
fn slots(work: &Work) -> Option<[Key; 3]> {
    let fingerprint = u128::from_be_bytes(work.fingerprint?.0);
    let own = work.received_at.secs().div_euclid(FINGERPRINT_WINDOW.as_secs() as i64);
    Some([own - 1, own, own + 1].map(|slot| Key((fingerprint ^ slot as u128).to_be_bytes())))
}

pub(super) fn prepare(tx: &mut Tx<'_>) -> Result<()> {
    let sql = "INSERT INTO key_sweep (new_keys, after) VALUES (0, ?1)";
    tx.execute(sql, params![Vec::new()]).map(drop)
}

/// Moves the excess, from where the last sweep ended. That is where keys have gathered longest.
fn sweep(tx: &mut Tx<'_>, added: i64) -> Result<()> {
    let (mut count, mut after): (i64, Vec<u8>) =
        tx.one("SELECT new_keys, after FROM key_sweep", &[])?;
    count += added;
    let excess = count - MAX_NEW_KEYS;
    if excess >= MIN_SWEEP_KEYS {
        let sql = "SELECT key FROM new_keys WHERE key > ?1 ORDER BY key LIMIT 1 OFFSET ?2";
        let last: Option<Key> = tx.optional(sql, params![after, excess - 1])?;
        let until = last.unwrap_or(Key([u8::MAX; 16]));
        count -= tx.execute(
            "INSERT INTO old_keys (key, seq, received_at)
             SELECT key, seq, received_at FROM new_keys WHERE key > ?1 AND key <= ?2 ORDER BY key",
            params![after, until],
        )? as i64;
        tx.execute("DELETE FROM new_keys WHERE key > ?1 AND key <= ?2", params![after, until])?;
        after = last.map(|key| key.0.to_vec()).unwrap_or_default();
    }
    tx.execute("UPDATE key_sweep SET new_keys = ?1, after = ?2", params![count, after]).map(drop)
}

/// The `seq` of the message that has this key, or that has a part with it.
pub(super) fn find(tx: &mut Tx<'_>, key: Key) -> Result<Option<i64>> {
    Ok(holders(tx, &[key])?.remove(&key).and_then(|(seq, _)| seq))
}

fn holders(tx: &mut Tx<'_>, keys: &[Key]) -> Result<HashMap<Key, Holder>> {
    let mut holders = HashMap::default();
    for table in ["new_keys", "old_keys"] {
        let sql = format!(
            "SELECT key, seq, coalesce(received_at, (SELECT received_at FROM messages WHERE seq = k.seq))
             FROM {table} k WHERE key = ?1"
        );
        holders.extend(tx.all_of::<(Key, Holder), _>(&sql, keys)?);
    }
    Ok(holders)
}
