//! A session is stored as two hashes, of its token and of its pair of numbers.

use std::time::Duration;

use crate::ledger::db::params;
use crate::ledger::{Ledger, LedgerError, Result};
use crate::message::{Key, Time};

/// Pairs of numbers with a session at one time. Each costs every node about 50 bytes.
pub const MAX_SESSIONS: usize = 2_000_000;
const COUNTER: &str = "session_changes";
/// An ended session stays this long, so that a node that was cut off still learns of its end.
const KEPT_AFTER_END: Duration = Duration::from_secs(3600);

pub struct PairChange {
    pub change: i64,
    pub pair: Key,
    /// When the last of the pair's sessions ends.
    pub active_until: Time,
}

impl Ledger {
    pub async fn open_session(&self, token: Key, pair: Key, until: Time, now: Time) -> Result<()> {
        self.write(move |tx| {
            // Each new session clears away a few old ones, so no other job has to.
            tx.execute(
                "DELETE FROM sessions WHERE token_hash IN
                 (SELECT token_hash FROM sessions WHERE expires_at < ?1 LIMIT 8)",
                params![now - KEPT_AFTER_END],
            )?;
            let change = tx.next_ids(COUNTER, 1)?;
            tx.execute(
                "INSERT INTO sessions (token_hash, pair, expires_at, change) VALUES (?1, ?2, ?3, ?4)",
                params![token, pair, until, change],
            )
            .map(drop)
        })
        .await
    }

    /// Extends, shortens or ends an active session.
    pub async fn set_session_end(&self, token: Key, until: Time, now: Time) -> Result<()> {
        self.write(move |tx| {
            let change = tx.next_ids(COUNTER, 1)?;
            let changed = tx.execute(
                "UPDATE sessions SET expires_at = ?1, change = ?2
                 WHERE token_hash = ?3 AND expires_at > ?4",
                params![until, change, token, now],
            )?;
            let missing = || LedgerError::not_found("no active session has this token");
            (changed > 0).then_some(()).ok_or_else(missing)
        })
        .await
    }

    /// Up to `limit` changes after the given one, in order.
    pub async fn session_changes(&self, after: i64, limit: u32) -> Result<Vec<PairChange>> {
        self.read(move |tx| {
            let rows = tx.all(
                "SELECT change, pair,
                        (SELECT max(expires_at) FROM sessions WHERE pair = changed.pair)
                 FROM sessions AS changed WHERE change > ?1 ORDER BY change LIMIT ?2",
                params![after, limit],
            )?;
            let named = |(change, pair, active_until)| PairChange { change, pair, active_until };
            Ok(rows.into_iter().map(named).collect())
        })
        .await
    }
}
