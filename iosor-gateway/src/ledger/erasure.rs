//! Erases text and numbers. Keys and money stay, so a twin is still a twin and the books balance.

use std::pin::pin;

use futures_util::TryStreamExt;

use super::db::{Tx, params};
use super::exports::MessageFilter;
use super::messages::{self, State};
use super::wallet::keep_books;
use super::{BillingSettings, Ledger, LedgerError, Result, STEP_ROWS, deliveries};
use crate::message::{Time, number};

impl Ledger {
    /// Returns how many messages were erased.
    pub async fn erase_sender(&self, sender: String, now: Time) -> Result<u64> {
        let sender = number::normalise(&sender, None);
        if sender.is_empty() {
            return Err(LedgerError::invalid("name the sender to erase"));
        }
        let filter = MessageFilter { from: Some(sender.clone()), ..MessageFilter::default() };
        let mut pages = pin!(self.export(filter));
        let mut erased = 0;
        while let Some(page) = pages.try_next().await? {
            let seqs: Vec<_> = page.iter().map(|message| message.seq).collect();
            if !seqs.is_empty() {
                let billing = self.billing().clone();
                erased += self.write(move |tx| erase(tx, &billing, &seqs, now)).await?;
            }
        }
        let sql = "DELETE FROM set_aside WHERE sender = ?1";
        Ok(erased + self.write(move |tx| tx.execute(sql, params![sender.as_bytes()])).await?)
    }
}

/// One step of retention. Returns whether there may be more.
pub(super) fn erase_before(
    tx: &mut Tx<'_>,
    billing: &BillingSettings,
    cutoff: Time,
    now: Time,
) -> Result<bool> {
    let seqs = tx.all(
        "SELECT seq FROM messages WHERE erased = 0 AND received_at < ?1
         ORDER BY received_at LIMIT ?2",
        params![cutoff, STEP_ROWS],
    )?;
    let messages = erase(tx, billing, &seqs, now)?;
    let set_aside = tx.execute(
        "DELETE FROM set_aside WHERE seq IN (SELECT seq FROM set_aside WHERE at < ?1 LIMIT ?2)",
        params![cutoff, STEP_ROWS],
    )?;
    let forwards = deliveries::erase_before(tx, cutoff, STEP_ROWS as u32)?;
    Ok(messages.max(set_aside).max(forwards) >= STEP_ROWS as u64)
}

fn erase(tx: &mut Tx<'_>, billing: &BillingSettings, seqs: &[i64], now: Time) -> Result<u64> {
    keep_books(tx, billing, now, |tx, books| {
        let mut erased = 0;
        for mut message in messages::load(tx, seqs)? {
            // Nobody should later pay for a message that has no text.
            if let (State::Held, Some(tenant)) = (message.state, message.tenant.clone()) {
                books.expire(tx, &tenant, &mut message)?;
            }
            if message.state == State::Incomplete {
                tx.execute("DELETE FROM parts WHERE seq = ?1", params![message.seq])?;
            }
            super::search::forget(tx, message.seq)?;
            erased += tx.execute(
                "UPDATE messages SET sender = NULL, recipient = NULL, body = ?2, udh = ?2,
                    media = NULL, keyword = NULL, erased = 1
                 WHERE seq = ?1 AND erased = 0",
                params![message.seq, Vec::new()],
            )?;
        }
        Ok(erased)
    })
}
