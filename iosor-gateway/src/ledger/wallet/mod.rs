//! Money: append-only entries, and the balances and monthly totals that follow from them.

mod account;
mod books;
mod month;
mod postings;
mod statement;

use std::sync::Arc;

use serde::Serialize;

pub(super) use account::Account;
pub use account::Obstacle;
pub(super) use books::{Books, keep_books};
pub use month::Month;
pub use postings::{Posted, Posting};
pub use statement::Statement;

use super::db::{Record, ToValue, Tx, names, record};
use super::{LedgerError, MAX_MICROS, Result};
use crate::message::{Key, Time};

pub(super) const SCHEMA: &str = "
CREATE TABLE entries (
    seq INTEGER PRIMARY KEY,
    tenant TEXT NOT NULL,
    kind TEXT NOT NULL,
    amount_micros INTEGER NOT NULL CHECK (amount_micros > 0),
    balance_micros INTEGER NOT NULL CHECK (balance_micros >= 0),
    key BLOB,
    message_seq INTEGER,
    reference TEXT,
    corrects TEXT,
    note TEXT,
    at INTEGER NOT NULL
) STRICT;
CREATE UNIQUE INDEX entries_by_reference ON entries (tenant, kind, reference)
    WHERE reference IS NOT NULL;
CREATE INDEX entries_by_corrected ON entries (tenant, corrects) WHERE corrects IS NOT NULL;
CREATE TABLE wallets (
    tenant TEXT PRIMARY KEY,
    balance_micros INTEGER NOT NULL DEFAULT 0 CHECK (balance_micros >= 0),
    credited_micros INTEGER NOT NULL DEFAULT 0,
    activated INTEGER NOT NULL DEFAULT 0,
    held INTEGER NOT NULL DEFAULT 0 CHECK (held >= 0),
    inbox_position INTEGER NOT NULL DEFAULT 0,
    review_at INTEGER
) STRICT, WITHOUT ROWID;
CREATE INDEX wallets_to_review ON wallets (review_at) WHERE review_at IS NOT NULL;
CREATE TABLE totals (
    tenant TEXT NOT NULL,
    month INTEGER NOT NULL,
    item TEXT NOT NULL,
    source TEXT NOT NULL,
    count INTEGER NOT NULL,
    amount_micros INTEGER NOT NULL,
    PRIMARY KEY (tenant, month, item, source)
) STRICT, WITHOUT ROWID;";

names! {
    #[derive(utoipa::ToSchema)]
    pub enum Kind {
        Credit = "credit",
        /// For one message.
        Debit = "debit",
        Charge = "charge",
        /// Takes back some or all of a credit.
        Correction = "correction",
    }
}

names! {
    /// What a monthly total counts.
    pub enum Item {
        Credit = "credit",
        Debit = "debit",
        Charge = "charge",
        Correction = "correction",
        Unbilled = "unbilled",
        /// Critical messages that passed a hold unbilled.
        Allowance = "allowance",
        Expired = "expired",
        /// Its amount is what the twins would have cost.
        Twin = "twin",
    }
}

impl Kind {
    pub(super) fn item(self) -> Item {
        match self {
            Self::Credit => Item::Credit,
            Self::Debit => Item::Debit,
            Self::Charge => Item::Charge,
            Self::Correction => Item::Correction,
        }
    }
}

impl Item {
    /// What its amount does to a balance.
    pub(super) fn sign(self) -> i64 {
        match self {
            Self::Credit => 1,
            Self::Debit | Self::Charge | Self::Correction => -1,
            Self::Unbilled | Self::Allowance | Self::Expired | Self::Twin => 0,
        }
    }

    /// Whether it counts against the monthly limit.
    fn is_spending(self) -> bool {
        matches!(self, Self::Debit | Self::Charge)
    }
}

record! {
    #[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
    pub struct Entry {
        pub seq: i64,
        pub tenant: Arc<str>,
        pub kind: Kind,
        pub amount_micros: i64,
        // After this entry.
        pub balance_micros: i64,
        pub key: Option<Key>,
        pub message_seq: Option<i64>,
        pub reference: Option<String>,
        // The reference of the credit that a correction takes back.
        pub corrects: Option<String>,
        pub note: Option<String>,
        pub at: Time,
    }
}

pub(super) fn select(condition: &str) -> String {
    format!("SELECT {} FROM entries WHERE {condition}", Entry::COLUMNS)
}

fn insert(tx: &mut Tx<'_>, entries: &[Entry]) -> Result<()> {
    let rows = entries.iter().map(|entry| {
        [
            entry.seq.to_value(),
            entry.tenant.to_value(),
            entry.kind.to_value(),
            entry.amount_micros.to_value(),
            entry.balance_micros.to_value(),
            entry.key.to_value(),
            entry.message_seq.to_value(),
            entry.reference.to_value(),
            entry.corrects.to_value(),
            entry.note.to_value(),
            entry.at.to_value(),
        ]
    });
    tx.insert("entries", Entry::names(), rows)
}

pub(super) fn check_amount(name: &str, micros: i64, least: i64) -> Result<()> {
    if (least..=MAX_MICROS).contains(&micros) {
        return Ok(());
    }
    Err(LedgerError::invalid(format_args!("{name} must be from {least} to {MAX_MICROS}")))
}

fn add_micros(left: i64, right: i64) -> Result<i64> {
    left.checked_add(right).ok_or_else(|| LedgerError::conflict("the amounts are too large to add"))
}
