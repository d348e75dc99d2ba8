//! What came of attempts.

use serde::Serialize;

use super::dead_letters::{self, Reason};
use super::endpoints::State;
use crate::ledger::Result;
use crate::ledger::db::{Record, ToValue, Tx, Value, params, record};
use crate::message::{Key, Time};

record! {
    #[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
    pub struct Attempt {
        pub key: Key,
        /// From 1, and from 1 again after a replay.
        pub number: u32,
        pub at: Time,
        pub duration_ms: u32,
        pub status: Option<u16>,
        /// Why there was no answer.
        pub error: Option<String>,
    }
}

/// What becomes of a delivery after an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Delivered,
    /// The endpoint's recovery brings the retry forward, as far as `not_before`.
    Retry {
        at: Time,
        not_before: Time,
    },
    Dead,
}

#[derive(Clone, Debug)]
pub enum Change {
    Attempted {
        seq: i64,
        attempt: Attempt,
        fate: Fate,
    },
    Unsendable {
        seq: i64,
        reason: Reason,
    },
    /// The endpoint answered 410. This and the next count only while it is at `revision`.
    Gone {
        revision: i64,
    },
    Failing {
        revision: i64,
        since: Time,
    },
    /// Brings forward the retries of what failed during the outage.
    Recovered {
        failing_since: Time,
    },
}

/// Applies changes in order, each with its endpoint's id.
pub fn record(tx: &mut Tx<'_>, changes: &[(i64, Change)], now: Time) -> Result<()> {
    let (mut attempts, mut delivered) = (Vec::new(), Vec::new());
    for (endpoint, change) in changes {
        apply(tx, *endpoint, change, &mut delivered, now)?;
        if let Change::Attempted { attempt, .. } = change {
            attempts.push((endpoint, attempt));
        }
    }
    tx.execute_each("DELETE FROM deliveries WHERE seq = ?1", &delivered, &[])?;
    let first = tx.next_ids("attempts", attempts.len())?;
    let rows = attempts.into_iter().zip(first..).map(|((endpoint, attempt), seq)| {
        [
            endpoint.to_value(),
            Value::Integer(seq),
            attempt.key.to_value(),
            attempt.number.to_value(),
            attempt.at.to_value(),
            attempt.duration_ms.to_value(),
            attempt.status.to_value(),
            attempt.error.to_value(),
        ]
    });
    let columns = ["endpoint", "seq", "key", "number", "at", "duration_ms", "status", "error"];
    tx.insert("attempts", columns, rows)
}

/// Leaves deleting what was `delivered` to the caller, who does it in bulk.
fn apply(
    tx: &mut Tx<'_>,
    endpoint: i64,
    change: &Change,
    delivered: &mut Vec<i64>,
    now: Time,
) -> Result<()> {
    match change {
        Change::Attempted { seq, fate: Fate::Delivered, .. } => {
            delivered.push(*seq);
            return Ok(());
        }
        Change::Attempted { seq, attempt, fate: Fate::Retry { at, not_before } } => tx.execute(
            "UPDATE deliveries SET attempts = ?2, due_at = ?3, not_before = ?4
             WHERE seq = ?1 AND due_at IS NOT NULL",
            params![seq, attempt.number, at, not_before],
        )?,
        Change::Attempted { seq, attempt, fate: Fate::Dead } => {
            let sql = "UPDATE deliveries SET attempts = ?2 WHERE seq = ?1";
            tx.execute(sql, params![seq, attempt.number])?;
            dead_letters::bury(tx, *seq, Reason::Exhausted, now)?
        }
        Change::Unsendable { seq, reason } => dead_letters::bury(tx, *seq, *reason, now)?,
        Change::Gone { revision } => tx.execute(
            "UPDATE endpoints SET state = ?3 WHERE id = ?1 AND revision = ?2",
            params![endpoint, revision, State::Disabled],
        )?,
        Change::Failing { revision, since } => tx.execute(
            "UPDATE endpoints SET failing_since = ?3 WHERE id = ?1 AND revision = ?2",
            params![endpoint, revision, since],
        )?,
        Change::Recovered { failing_since } => {
            tx.execute(
                "UPDATE endpoints SET failing_since = NULL WHERE id = ?1",
                params![endpoint],
            )?;
            tx.execute(
                "UPDATE deliveries SET due_at = CASE WHEN not_before > ?3 THEN not_before ELSE ?3 END
                 WHERE endpoint = ?1 AND class IN (0, 1, 2) AND due_at > ?3 AND not_before >= ?2",
                params![endpoint, failing_since, now],
            )?
        }
    };
    Ok(())
}

/// An endpoint's attempts after the position `after`, oldest first, each with its position.
pub fn attempts(
    tx: &mut Tx<'_>,
    endpoint: i64,
    after: i64,
    limit: u32,
) -> Result<Vec<(i64, Attempt)>> {
    let sql = format!(
        "SELECT seq, {} FROM attempts WHERE endpoint = ?1 AND seq > ?2 ORDER BY seq LIMIT ?3",
        Attempt::COLUMNS
    );
    tx.all(&sql, params![endpoint, after, limit])
}
