//! Erases text and numbers. Keys and money stay, so a twin is still a twin and the books balance.

use std::pin::pin;
use std::sync::Arc;

use futures_util::TryStreamExt;

use super::db::{Tx, params};
use super::exports::MessageFilter;
use super::messages::{self, State};
use super::wallet::keep_books;
use super::{BillingSettings, Ledger, LedgerError, Result, STEP_ROWS, deliveries};
use crate::message::{RawRequest, Time, number};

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
        erased += self.erase_forwards(sender.as_str().into()).await?;
        let sql = "DELETE FROM set_aside WHERE sender = ?1";
        Ok(erased + self.write(move |tx| tx.execute(sql, params![sender.as_bytes()])).await?)
    }

    /// A forwarded request names no sender, so any that mentions the number counts as its.
    async fn erase_forwards(&self, sender: Arc<str>) -> Result<u64> {
        // Fewer digits turn up by chance in other people's requests, which would be lost.
        if sender.bytes().filter(u8::is_ascii_digit).count() < RawRequest::TELLING_DIGITS {
            return Ok(0);
        }
        let last = self.read(|tx| tx.last_id("deliveries")).await?;
        let (mut erased, mut read_to) = (0, 0);
        while read_to < last {
            let sender = sender.clone();
            let (seqs, end) = self.read(move |tx| forwards_from(tx, &sender, read_to)).await?;
            read_to = end.unwrap_or(last);
            if !seqs.is_empty() {
                let sql = "UPDATE deliveries SET request = NULL WHERE seq = ?1";
                erased += self.write(move |tx| tx.execute_each(sql, &seqs, &[])).await?;
            }
        }
        Ok(erased)
    }
}

/// Looks at some deliveries after `after`. Returns those that match, and the last that it saw.
fn forwards_from(tx: &mut Tx<'_>, sender: &str, after: i64) -> Result<(Vec<i64>, Option<i64>)> {
    let (mut matching, mut last) = (Vec::new(), None);
    let sql = "SELECT seq, request FROM deliveries WHERE seq > ?1 ORDER BY seq LIMIT ?2";
    tx.for_each(sql, params![after, STEP_ROWS], |(seq, stored): (i64, Option<Vec<u8>>)| {
        let request = stored.and_then(|bytes| postcard::from_bytes::<RawRequest>(&bytes).ok());
        matching.extend(request.filter(|request| request.mentions(sender)).map(|_| seq));
        last = Some(seq);
    })?;
    Ok((matching, last))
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
        let (mut expired, mut incomplete) = (Vec::new(), Vec::new());
        for mut message in messages::load(tx, seqs)? {
            match (message.state, message.tenant.clone()) {
                // Nobody should later pay for a message that has no text.
                (State::Held, Some(tenant)) => {
                    books.expire(tx, &tenant, &mut message)?;
                    expired.push(message);
                }
                (State::Incomplete, _) => incomplete.push(message.seq),
                _ => {}
            }
        }
        messages::update(tx, &expired)?;
        tx.execute_each("DELETE FROM parts WHERE seq = ?1", &incomplete, &[])?;
        super::search::forget(tx, seqs.iter().copied())?;
        tx.execute_each(
            "UPDATE messages SET sender = NULL, recipient = NULL, body = ?2, udh = ?2,
                media = NULL, keyword = NULL, erased = 1
             WHERE seq = ?1 AND erased = 0",
            seqs,
            params![Vec::new()],
        )
    })
}
