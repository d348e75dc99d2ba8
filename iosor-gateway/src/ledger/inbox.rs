//! Each tenant's messages and events in the order that they became its to see, and its keys to them.
//!
//! A held message gets its position when it is released, so a cursor never has to look back.

use std::sync::Arc;

use foldhash::HashMap;
use serde::Serialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::db::{Record, ToValue, Tx, Value, params, record};
use super::deliveries::webhook_body;
use super::{Ledger, LedgerError, Result, messages, tenants};
use crate::message::Time;
use crate::secret::Secret;

const MAX_KEYS: usize = 10;

pub(super) const SCHEMA: &str = "
CREATE TABLE inbox (
    tenant TEXT NOT NULL,
    position INTEGER NOT NULL,
    message_seq INTEGER,
    event BLOB,
    PRIMARY KEY (tenant, position)
) STRICT, WITHOUT ROWID;
CREATE TABLE inbox_keys (
    id INTEGER PRIMARY KEY,
    tenant TEXT NOT NULL,
    digest BLOB NOT NULL UNIQUE,
    created_at INTEGER NOT NULL
) STRICT;
CREATE INDEX inbox_keys_by_tenant ON inbox_keys (tenant);";

pub(super) struct Row {
    pub tenant: Arc<str>,
    pub position: i64,
    pub content: Content,
}

pub(super) enum Content {
    Message(i64),
    /// As a webhook would carry it.
    Event(Vec<u8>),
}

pub(super) fn insert(tx: &mut Tx<'_>, rows: &[Row]) -> Result<()> {
    let rows = rows.iter().map(|Row { tenant, position, content }| {
        let (message_seq, event) = match content {
            Content::Message(seq) => (seq.to_value(), Value::Null),
            Content::Event(json) => (Value::Null, json.to_value()),
        };
        [tenant.to_value(), position.to_value(), message_seq, event]
    });
    tx.insert("inbox", ["tenant", "position", "message_seq", "event"], rows)
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct InboxPage {
    /// Each as a webhook would carry it.
    #[schema(value_type = Vec<Object>)]
    pub items: Vec<Box<RawValue>>,
    /// The position to read on after, now or later.
    pub next: i64,
}

record! {
    #[derive(Debug, Serialize, utoipa::ToSchema)]
    pub struct InboxKey {
        pub id: i64,
        pub created_at: Time,
    }
}

fn digest(key: &[u8]) -> Vec<u8> {
    Sha256::digest(key).to_vec()
}

impl Ledger {
    pub async fn inbox(&self, tenant: String, after: i64, limit: u32) -> Result<InboxPage> {
        self.read(move |tx| {
            tenants::require(tx, &tenant)?;
            let rows: Vec<(i64, Option<i64>, Option<Vec<u8>>)> = tx.all(
                "SELECT position, message_seq, event FROM inbox
                 WHERE tenant = ?1 AND position > ?2 ORDER BY position LIMIT ?3",
                params![tenant, after, limit],
            )?;
            let seqs: Vec<_> = rows.iter().filter_map(|(_, seq, _)| *seq).collect();
            let messages: HashMap<_, _> =
                messages::load(tx, &seqs)?.into_iter().map(|m| (m.seq, m)).collect();
            let mut page = InboxPage { items: Vec::with_capacity(rows.len()), next: after };
            for (position, seq, event) in rows {
                let body = match seq.and_then(|seq| messages.get(&seq)) {
                    Some(m) => webhook_body("message.received", m.received_at, m.data())?,
                    None => event.unwrap_or_default(),
                };
                page.items.push(serde_json::from_slice(&body).map_err(LedgerError::failed)?);
                page.next = position;
            }
            Ok(page)
        })
        .await
    }

    /// Only the key's digest is stored, so it cannot be shown again.
    pub async fn create_inbox_key(&self, tenant: String, now: Time) -> Result<(InboxKey, Secret)> {
        self.write(move |tx| {
            if keys(tx, &tenant)?.len() >= MAX_KEYS {
                return Err(LedgerError::conflict(format_args!(
                    "a tenant can have {MAX_KEYS} inbox keys: delete one first"
                )));
            }
            let secret = Secret::new(format!("inbox_{}", Secret::generate().expose()));
            let (id, digest) = (tx.next_ids("inbox_keys", 1)?, digest(secret.expose().as_bytes()));
            tx.execute(
                "INSERT INTO inbox_keys (id, tenant, digest, created_at) VALUES (?1, ?2, ?3, ?4)",
                params![id, tenant, digest, now],
            )?;
            Ok((InboxKey { id, created_at: now }, secret))
        })
        .await
    }

    pub async fn inbox_keys(&self, tenant: String) -> Result<Vec<InboxKey>> {
        self.read(move |tx| keys(tx, &tenant)).await
    }

    pub async fn delete_inbox_key(&self, tenant: String, id: i64) -> Result<()> {
        let sql = "DELETE FROM inbox_keys WHERE tenant = ?1 AND id = ?2";
        self.write(move |tx| match tx.execute(sql, params![tenant, id])? {
            0 => Err(LedgerError::not_found(format_args!("{tenant:?} has no inbox key {id}"))),
            _ => Ok(()),
        })
        .await
    }

    /// The tenant whose key this is.
    pub async fn inbox_owner(&self, key: &[u8]) -> Result<Option<String>> {
        let (sql, digest) = ("SELECT tenant FROM inbox_keys WHERE digest = ?1", digest(key));
        self.read(move |tx| tx.optional(sql, params![digest])).await
    }
}

fn keys(tx: &mut Tx<'_>, tenant: &str) -> Result<Vec<InboxKey>> {
    tenants::require(tx, tenant)?;
    let sql = format!("SELECT {} FROM inbox_keys WHERE tenant = ?1 ORDER BY id", InboxKey::COLUMNS);
    tx.all(&sql, params![tenant])
}
