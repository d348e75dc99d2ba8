//! Says which blocks of a table's rows can hold a value or a time, so that only those are read.
//!
//! A B-tree over random ids would cost settling a page for each message. Instead, maintenance
//! summarises each full block once: its span of time, and a hash of each value in it. A block with
//! no current summary is always read, so a search is right however far behind that work is.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use foldhash::{HashMap, HashSet};
use sha2::{Digest, Sha256};

use crate::ledger::db::{ToValue, Tx, params};
use crate::ledger::{Ledger, Result};
use crate::message::Time;

/// A summary is current while `summarised` equals `revision`. Only then has it rows of terms.
pub(in crate::ledger) const SCHEMA: &str = "
CREATE TABLE search_blocks (
    name TEXT NOT NULL,
    block INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    summarised INTEGER NOT NULL,
    first_at INTEGER,
    last_at INTEGER,
    PRIMARY KEY (name, block)
) STRICT, WITHOUT ROWID;
CREATE INDEX search_blocks_stale ON search_blocks (summarised, name, block)
    WHERE summarised < revision;
CREATE TABLE search_terms (
    name TEXT NOT NULL,
    shard INTEGER NOT NULL,
    block INTEGER NOT NULL,
    hashes BLOB NOT NULL,
    PRIMARY KEY (name, shard, block)
) STRICT, WITHOUT ROWID;
CREATE INDEX attempts_by_seq ON attempts (seq);";

/// Part of the stored format, like `SHARDS`. Unit tests use so few that they cross many blocks.
const BLOCK_ROWS: i64 = if cfg!(test) { 4 } else { 2048 };
/// A search reads one shard of each summary. More would make each summary write more pages.
const SHARDS: u8 = 32;
const BLOCKS_PER_STEP: u32 = 16;

pub(super) const MESSAGES: &str = "messages";
pub(super) const DELIVERIES: &str = "deliveries";
pub(super) const ATTEMPTS: &str = "attempts";

type Hash = [u8; 4];

/// A value's shard and hash.
fn term(value: &[u8]) -> (i64, Hash) {
    let [shard, a, b, c, d, ..]: [u8; 32] = Sha256::digest(value).into();
    ((shard % SHARDS).into(), [a, b, c, d])
}

pub(super) fn block_of(seq: i64) -> i64 {
    seq / BLOCK_ROWS
}

pub(super) fn seqs_of(block: i64) -> RangeInclusive<i64> {
    block * BLOCK_ROWS..=block * BLOCK_ROWS + (BLOCK_ROWS - 1)
}

/// What a block must hold to be worth reading.
#[derive(Default)]
pub(super) struct Wanted<'a> {
    /// One value out of each list.
    pub values: Vec<Vec<&'a [u8]>>,
    pub since: Option<Time>,
    pub until: Option<Time>,
}

/// The blocks that can match, from the one that has `last_seq` back to the first.
pub(super) fn candidates(
    tx: &mut Tx<'_>,
    table: &str,
    wanted: &Wanted<'_>,
    last_seq: i64,
) -> Result<Vec<i64>> {
    let last = block_of(last_seq);
    let mut may_match = HashMap::default();
    tx.for_each(
        "SELECT block, first_at, last_at FROM search_blocks
         WHERE name = ?1 AND block <= ?2 AND summarised = revision",
        params![table, last],
        |(block, first_at, last_at): (i64, Option<Time>, Option<Time>)| {
            let is_in_span = wanted.since.is_none_or(|since| last_at >= Some(since))
                && wanted.until.is_none_or(|until| first_at < Some(until));
            may_match.insert(block, is_in_span);
        },
    )?;
    for alternatives in &wanted.values {
        let mut holders = HashSet::default();
        for (shard, hash) in alternatives.iter().map(|value| term(value)) {
            tx.for_each(
                "SELECT block, hashes FROM search_terms
                 WHERE name = ?1 AND shard = ?2 AND block <= ?3",
                params![table, shard, last],
                |(block, hashes): (i64, Vec<u8>)| {
                    if hashes.as_chunks().0.binary_search(&hash).is_ok() {
                        holders.insert(block);
                    }
                },
            )?;
        }
        may_match.iter_mut().for_each(|(block, may)| *may &= holders.contains(block));
    }
    Ok((0..=last).rev().filter(|block| may_match.get(block) != Some(&false)).collect())
}

/// Call this when stored messages change. It deletes their blocks' hashes at once, because a
/// number can be guessed from its hash.
pub(in crate::ledger) fn forget(
    tx: &mut Tx<'_>,
    seqs: impl IntoIterator<Item = i64>,
) -> Result<()> {
    let blocks: BTreeSet<_> = seqs.into_iter().map(block_of).collect();
    blocks.into_iter().try_for_each(|block| forget_block(tx, block))
}

fn forget_block(tx: &mut Tx<'_>, block: i64) -> Result<()> {
    let changes: Option<i64> = tx.optional(
        "UPDATE search_blocks SET revision = revision + 1 WHERE name = ?1 AND block = ?2
         RETURNING revision - summarised",
        params![MESSAGES, block],
    )?;
    if changes == Some(1) {
        let shards: Vec<_> = (0..SHARDS).map(|shard| shard.to_string()).collect();
        let sql = format!(
            "DELETE FROM search_terms WHERE name = ?1 AND shard IN ({}) AND block = ?2",
            shards.join(",")
        );
        tx.execute(&sql, params![MESSAGES, block])?;
    }
    Ok(())
}

#[derive(Default)]
struct Summary {
    table: String,
    block: i64,
    revision: i64,
    span: Option<(Time, Time)>,
    /// Sorted hashes, end to end.
    shards: BTreeMap<i64, Vec<u8>>,
}

impl Summary {
    fn read(tx: &mut Tx<'_>, (table, block, revision): (String, i64, i64)) -> Result<Self> {
        let mut summary = Self { table, block, revision, ..Self::default() };
        let (first, last) = seqs_of(block).into_inner();
        let mut values = HashSet::<Vec<u8>>::default();
        if summary.table == MESSAGES {
            type Text = Option<String>;
            tx.for_each(
                "SELECT received_at, id, sender, recipient, tenant, state FROM messages
                 WHERE seq BETWEEN ?1 AND ?2",
                params![first, last],
                |(at, id, from, to, tenant, state): (Time, Text, Text, Text, Text, Text)| {
                    let (first_at, last_at) = summary.span.unwrap_or((at, at));
                    summary.span = Some((first_at.min(at), last_at.max(at)));
                    let texts = [id, from, to, tenant, state].into_iter().flatten();
                    values.extend(texts.map(String::into_bytes));
                },
            )?;
        } else {
            let sql = format!("SELECT key FROM {} WHERE seq BETWEEN ?1 AND ?2", summary.table);
            values.extend(tx.all::<Vec<u8>>(&sql, params![first, last])?);
        }
        let mut terms: Vec<_> = values.iter().map(|value| term(value)).collect();
        terms.sort_unstable();
        for (shard, hash) in terms {
            summary.shards.entry(shard).or_default().extend(hash);
        }
        Ok(summary)
    }

    /// Does nothing if the block has changed since it was read, or another worker was sooner.
    fn store(&self, tx: &mut Tx<'_>) -> Result<()> {
        let Self { table, block, revision, .. } = self;
        let (first_at, last_at) = self.span.unzip();
        let stored = tx.execute(
            "UPDATE search_blocks SET summarised = ?3, first_at = ?4, last_at = ?5
             WHERE name = ?1 AND block = ?2 AND revision = ?3 AND summarised < ?3",
            params![table, block, revision, first_at, last_at],
        )?;
        if stored == 0 {
            return Ok(());
        }
        let rows = self.shards.iter().map(|(shard, hashes)| {
            [table.to_value(), shard.to_value(), block.to_value(), hashes.to_value()]
        });
        tx.insert("search_terms", ["name", "shard", "block", "hashes"], rows)
    }
}

/// Full blocks that have no row yet. They get one before they are read, to note changes in.
fn new_blocks(tx: &mut Tx<'_>) -> Result<Vec<(&'static str, i64)>> {
    let mut new = Vec::new();
    for table in [MESSAGES, DELIVERIES, ATTEMPTS] {
        let sql = "SELECT max(block) FROM search_blocks WHERE name = ?1";
        let first = tx.one::<Option<i64>>(sql, params![table])?.map_or(0, |last| last + 1);
        let full = first..block_of(tx.last_id(table)? + 1);
        new.extend(full.take(BLOCKS_PER_STEP as usize).map(|block| (table, block)));
    }
    Ok(new)
}

fn stale_summaries(tx: &mut Tx<'_>) -> Result<Vec<Summary>> {
    let stale = tx.all(
        "SELECT name, block, revision FROM search_blocks WHERE summarised < revision
         ORDER BY summarised LIMIT ?1",
        params![BLOCKS_PER_STEP],
    )?;
    stale.into_iter().map(|block| Summary::read(tx, block)).collect()
}

impl Ledger {
    /// One step of summarising, whose reading holds up no writer. Returns whether there may be more.
    pub async fn summarise(&self) -> Result<bool> {
        let (summaries, new) = self.read(|tx| Ok((stale_summaries(tx)?, new_blocks(tx)?))).await?;
        if summaries.is_empty() && new.is_empty() {
            return Ok(false);
        }
        self.write(move |tx| {
            summaries.iter().try_for_each(|summary| summary.store(tx))?;
            for (table, block) in new {
                tx.execute(
                    "INSERT INTO search_blocks (name, block, revision, summarised)
                     VALUES (?1, ?2, 1, 0) ON CONFLICT (name, block) DO NOTHING",
                    params![table, block],
                )?;
            }
            Ok(true)
        })
        .await
    }
}

#[cfg(test)]
pub(in crate::ledger) fn holds(tx: &mut Tx<'_>, value: &str) -> Result<bool> {
    let stored: Vec<Vec<u8>> = tx.all("SELECT hashes FROM search_terms", &[])?;
    Ok(stored.concat().as_chunks().0.contains(&term(value.as_bytes()).1))
}
