//! Tenants and their terms.

use std::collections::HashSet;
use std::sync::Arc;

use super::db::{Record, Tx, params, record};
use super::{LedgerError, Result};
use crate::message::keyword;

pub(super) const SCHEMA: &str = "
CREATE TABLE tenants (
    id TEXT PRIMARY KEY,
    price_micros INTEGER,
    monthly_limit_micros INTEGER,
    low_balance_micros INTEGER,
    critical_allowance INTEGER,
    hold_expiry_seconds INTEGER,
    messages_per_second INTEGER,
    has_keywords INTEGER NOT NULL,
    version INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX tenants_by_version ON tenants (version);
CREATE TABLE keywords (
    tenant TEXT NOT NULL,
    folded TEXT NOT NULL,
    spelling TEXT NOT NULL,
    position INTEGER NOT NULL,
    PRIMARY KEY (tenant, folded)
) STRICT, WITHOUT ROWID;";

/// Fails with `NotFound` unless the tenant exists.
pub fn require(tx: &mut Tx<'_>, id: &str) -> Result<()> {
    let found: Option<i64> = tx.optional("SELECT 1 FROM tenants WHERE id = ?1", params![id])?;
    found.map(drop).ok_or_else(|| LedgerError::not_found(format_args!("there is no tenant {id:?}")))
}

/// As the tenant spelt and ordered them.
pub fn keywords(tx: &mut Tx<'_>, id: &str) -> Result<Vec<String>> {
    tx.all("SELECT spelling FROM keywords WHERE tenant = ?1 ORDER BY position", params![id])
}
