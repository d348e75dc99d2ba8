//! Creates the tables, or checks that this version can read them.

use super::db::{Tx, params};
use super::{
    LedgerError, Result, deliveries, inbox, keys, messages, numbers, operations, settle, tenants,
    wallet,
};

const FORMAT: i64 = 1;

const IDENTITY: &str =
    "CREATE TABLE IF NOT EXISTS ledger (format INTEGER NOT NULL, id TEXT NOT NULL) STRICT;";
const COUNTERS: &str =
    "CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL) STRICT, WITHOUT ROWID;";
const PIECES: &[&str] = &[
    COUNTERS,
    tenants::SCHEMA,
    numbers::SCHEMA,
    wallet::SCHEMA,
    messages::SCHEMA,
    keys::SCHEMA,
    settle::PARTS_SCHEMA,
    settle::SET_ASIDE_SCHEMA,
    inbox::SCHEMA,
    deliveries::SCHEMA,
    operations::SCHEMA,
];

/// Returns the ledger's id.
pub fn prepare(tx: &mut Tx<'_>) -> Result<String> {
    tx.define(IDENTITY)?;
    match tx.optional::<(i64, String)>("SELECT format, id FROM ledger", &[])? {
        Some((FORMAT, id)) => Ok(id),
        Some((format, _)) => Err(LedgerError::invalid(format_args!(
            "the ledger has format {format}, and this iosor reads only format {FORMAT}: \
             run the version that wrote it, or a later one"
        ))),
        None => {
            PIECES.iter().try_for_each(|piece| tx.define(piece))?;
            keys::prepare(tx)?;
            let id = hex::encode(rand::random::<[u8; 16]>());
            tx.execute("INSERT INTO ledger (format, id) VALUES (?1, ?2)", params![FORMAT, id])?;
            Ok(id)
        }
    }
}
