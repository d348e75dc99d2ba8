//! Deliveries that were given up on. They stay until they are replayed or discarded.

use serde::Serialize;

use super::endpoints;
use crate::ledger::Result;
use crate::ledger::db::{Record, Tx, names, params, record};
use crate::message::{Key, Time};

names! {
    #[derive(utoipa::ToSchema)]
    pub enum Reason {
        /// Every attempt failed.
        Exhausted = "exhausted",
        /// It never had its turn while its endpoint failed for days.
        Overdue = "overdue",
        /// Its endpoint was failing with a backlog over the cap.
        Overflow = "overflow",
        Erased = "erased",
        /// What was stored cannot be made into a request.
        Unreadable = "unreadable",
    }
}

record! {
    #[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
    pub struct DeadLetter {
        pub key: Key,
        pub created_at: Time,
        pub attempts: u32,
        pub dead_at: Time,
        #[serde(rename = "reason")]
        pub dead_reason: Reason,
    }
}

/// Returns 1 if the delivery was pending, and else 0.
pub fn bury(tx: &mut Tx<'_>, seq: i64, reason: Reason, now: Time) -> Result<u64> {
    tx.execute(
        "UPDATE deliveries SET due_at = NULL, dead_at = ?3, dead_reason = ?2
         WHERE seq = ?1 AND due_at IS NOT NULL",
        params![seq, reason, now],
    )
}

/// An endpoint's dead letters after the position `after`, oldest first, each with its position.
pub fn list(
    tx: &mut Tx<'_>,
    endpoint: i64,
    after: i64,
    limit: u32,
) -> Result<Vec<(i64, DeadLetter)>> {
    let sql = format!(
        "SELECT seq, {} FROM deliveries WHERE endpoint = ?1 AND due_at IS NULL AND seq > ?2
         ORDER BY seq LIMIT ?3",
        DeadLetter::COLUMNS
    );
    tx.all(&sql, params![endpoint, after, limit])
}

pub fn count(tx: &mut Tx<'_>, endpoint: i64) -> Result<u64> {
    let sql = "SELECT COUNT(*) FROM deliveries WHERE endpoint = ?1 AND due_at IS NULL";
    tx.one(sql, params![endpoint])
}

/// Makes dead letters pending again, with all their attempts. Returns how many.
pub fn replay(tx: &mut Tx<'_>, endpoint: i64, seqs: &[i64], now: Time) -> Result<u64> {
    endpoints::revise(tx, endpoint)?;
    let sql = "UPDATE deliveries
               SET due_at = ?2, attempts = 0, not_before = NULL, dead_at = NULL, dead_reason = NULL
               WHERE seq = ?1 AND due_at IS NULL";
    seqs.iter().map(|seq| tx.execute(sql, params![seq, now])).sum()
}

/// Deletes dead letters. Returns how many.
pub fn discard(tx: &mut Tx<'_>, seqs: &[i64]) -> Result<u64> {
    let sql = "DELETE FROM deliveries WHERE seq = ?1 AND due_at IS NULL";
    seqs.iter().map(|seq| tx.execute(sql, params![seq])).sum()
}
