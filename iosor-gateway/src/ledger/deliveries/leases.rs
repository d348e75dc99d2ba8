//! Which dispatcher sends to which endpoint.
//!
//! A dispatcher renews one row, however many endpoints it holds. Once that row is gone, they are
//! all free.

use super::endpoints::{self, Endpoint};
use crate::ledger::Result;
use crate::ledger::db::{Tx, params};
use crate::message::Time;

/// An endpoint with pending deliveries.
pub struct Waiting {
    pub endpoint: Endpoint,
    /// The dispatcher that holds its lease.
    pub holder: Option<i64>,
}

/// Returns a new dispatcher's id.
pub fn join(tx: &mut Tx<'_>, now: Time, alive_until: Time) -> Result<i64> {
    let id = tx.next_ids("dispatchers", 1)?;
    tx.execute(
        "INSERT INTO dispatchers (id, alive_until) VALUES (?1, ?2)",
        params![id, alive_until],
    )?;
    evict_expired(tx, now)?;
    Ok(id)
}

/// False if the dispatcher's leases have been taken from it.
pub fn renew(tx: &mut Tx<'_>, dispatcher: i64, now: Time, alive_until: Time) -> Result<bool> {
    let sql = "UPDATE dispatchers SET alive_until = ?2 WHERE id = ?1";
    let renewed = tx.execute(sql, params![dispatcher, alive_until])?;
    evict_expired(tx, now)?;
    Ok(renewed > 0)
}

fn evict_expired(tx: &mut Tx<'_>, now: Time) -> Result<()> {
    tx.execute("DELETE FROM dispatchers WHERE alive_until < ?1", params![now]).map(drop)
}

pub fn leave(tx: &mut Tx<'_>, dispatcher: i64) -> Result<()> {
    tx.execute("DELETE FROM dispatchers WHERE id = ?1", params![dispatcher]).map(drop)
}

/// False if another dispatcher holds the endpoint.
pub fn claim(tx: &mut Tx<'_>, dispatcher: i64, endpoint: i64) -> Result<bool> {
    let claimed = tx.execute(
        "UPDATE endpoints SET holder = ?1 WHERE id = ?2
         AND EXISTS (SELECT 1 FROM dispatchers WHERE id = ?1)
         AND NOT EXISTS (SELECT 1 FROM dispatchers WHERE id = endpoints.holder AND id <> ?1)",
        params![dispatcher, endpoint],
    )?;
    Ok(claimed > 0)
}

pub fn release(tx: &mut Tx<'_>, dispatcher: i64, endpoint: i64) -> Result<()> {
    let sql = "UPDATE endpoints SET holder = NULL WHERE id = ?2 AND holder = ?1";
    tx.execute(sql, params![dispatcher, endpoint]).map(drop)
}

/// The endpoints that were given deliveries after `cursor`, and the cursor for the next call.
/// Without a cursor there are none.
pub fn newly_waiting(tx: &mut Tx<'_>, cursor: Option<i64>) -> Result<(Vec<Waiting>, i64)> {
    let last = tx.last_id("deliveries")?;
    let sql = "SELECT DISTINCT endpoint FROM deliveries WHERE seq > ?1";
    let ids: Vec<i64> = tx.all(sql, params![cursor.unwrap_or(last)])?;
    Ok((ids.into_iter().map(|id| waiting(tx, id)).collect::<Result<_>>()?, last))
}

/// Costs one look-up for each endpoint found, however long its backlog.
pub fn all_waiting(tx: &mut Tx<'_>) -> Result<Vec<Waiting>> {
    let sql = "SELECT endpoint FROM deliveries WHERE due_at IS NOT NULL AND endpoint > ?1
               ORDER BY endpoint LIMIT 1";
    let (mut found, mut after) = (Vec::new(), 0_i64);
    while let Some(id) = tx.optional(sql, params![after])? {
        found.push(waiting(tx, id)?);
        after = id;
    }
    Ok(found)
}

fn waiting(tx: &mut Tx<'_>, id: i64) -> Result<Waiting> {
    let holder = tx.optional(
        "SELECT dispatchers.id FROM endpoints JOIN dispatchers ON dispatchers.id = endpoints.holder
         WHERE endpoints.id = ?1",
        params![id],
    )?;
    Ok(Waiting { endpoint: endpoints::get(tx, id)?, holder })
}
