//! Creates the tables, or checks that this version can read them.

use super::db::Tx;
use super::identity::{self, Identity, Standing};
use super::{
    Result, deliveries, inbox, keys, messages, numbers, operations, relock, settle, tenants, wallet,
};

const COUNTERS: &str =
    "CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL) STRICT, WITHOUT ROWID;";
/// All but the identity, which a copy does not take over as it is.
pub const PIECES: &[&str] = &[
    COUNTERS,
    tenants::SCHEMA,
    numbers::SCHEMA,
    wallet::SCHEMA,
    messages::SCHEMA,
    keys::SCHEMA,
    relock::SCHEMA,
    settle::PARTS_SCHEMA,
    settle::SET_ASIDE_SCHEMA,
    inbox::SCHEMA,
    deliveries::SCHEMA,
    operations::SCHEMA,
    super::search::SCHEMA,
];

/// Writers take turns, so of the nodes that start together only the first changes anything.
pub fn prepare(tx: &mut Tx<'_>) -> Result<Identity> {
    let identity = match Identity::find(tx)? {
        Some(copy) if copy.standing == Standing::Copy => copy.revived(),
        Some(identity) => return identity.still_here(),
        None => {
            define(tx)?;
            keys::prepare(tx)?;
            Identity::generate()
        }
    };
    identity.save(tx).map(|()| identity)
}

pub fn define(tx: &mut Tx<'_>) -> Result<()> {
    [identity::SCHEMA].iter().chain(PIECES).try_for_each(|piece| tx.define(piece))
}
