//! All that the ledger knows of one message.

use serde::Serialize;
use utoipa::ToSchema;

use super::index::{self, ATTEMPTS, DELIVERIES, Wanted};
use crate::ledger::db::{Record, Tx, params, record};
use crate::ledger::messages::{self, Message};
use crate::ledger::wallet::{self, Entry};
use crate::ledger::{Ledger, LedgerError, Result, keys};
use crate::message::{Key, Time};

const MAX_ROWS: usize = 200;

#[derive(Debug, Serialize, ToSchema)]
pub struct Story {
    #[schema(value_type = Object)]
    pub message: Message,
    pub debit: Option<Entry>,
    /// Those that still wait, or are dead letters. One that succeeded shows only in `attempts`.
    pub deliveries: Vec<OpenDelivery>,
    /// The latest 200, oldest first.
    pub attempts: Vec<PastAttempt>,
}

record! {
    #[derive(Debug, Serialize, ToSchema)]
    pub struct OpenDelivery {
        /// The endpoint's name.
        #[serde(rename = "endpoint")]
        pub name: String,
        /// The endpoint's: `active`, `paused` or `disabled`.
        pub state: String,
        pub attempts: u32,
        /// Null for a dead letter.
        pub due_at: Option<Time>,
        pub dead_at: Option<Time>,
        pub dead_reason: Option<String>,
    }
}

record! {
    #[derive(Debug, Serialize, ToSchema)]
    pub struct PastAttempt {
        /// The endpoint's name.
        #[serde(rename = "endpoint")]
        pub name: String,
        /// From 1, and from 1 again after a replay.
        pub number: u32,
        pub at: Time,
        pub duration_ms: u32,
        pub status: Option<u16>,
        /// Why there was no answer.
        pub error: Option<String>,
    }
}

impl Ledger {
    /// `key` is the message's own, or any of its parts'.
    pub async fn story(&self, key: Key) -> Result<Story> {
        self.read(move |tx| {
            let seqs = Vec::from_iter(keys::find(tx, key)?);
            let message = messages::load(tx, &seqs)?.pop().ok_or_else(|| {
                LedgerError::not_found(format_args!(
                    "the ledger has no message {key}: it may still be queued, have been \
                     forwarded, or be an event"
                ))
            })?;
            Ok(Story {
                debit: tx.all_of(&wallet::select("seq = ?1"), &message.debit)?.pop(),
                deliveries: rows_of(tx, DELIVERIES, message.key)?,
                attempts: rows_of(tx, ATTEMPTS, message.key)?,
                message,
            })
        })
        .await
    }
}

/// The latest rows that have this key, oldest first.
fn rows_of<T: Record>(tx: &mut Tx<'_>, table: &str, key: Key) -> Result<Vec<T>> {
    let sql = format!(
        "SELECT {} FROM {table} JOIN endpoints ON endpoints.id = endpoint
         WHERE seq BETWEEN ?1 AND ?2 AND key = ?3 ORDER BY seq DESC",
        T::COLUMNS
    );
    let wanted = Wanted { values: vec![vec![&key.0]], ..Wanted::default() };
    let (mut rows, last_seq) = (Vec::new(), tx.last_id(table)?);
    for block in index::candidates(tx, table, &wanted, last_seq)? {
        let (first, last) = index::seqs_of(block).into_inner();
        rows.extend(tx.all(&sql, params![first, last, key])?);
        if rows.len() >= MAX_ROWS {
            break;
        }
    }
    Ok(rows.into_iter().take(MAX_ROWS).rev().collect())
}
