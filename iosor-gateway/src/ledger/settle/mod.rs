//! Turns a batch of queued work into messages, debits and deliveries, in one transaction.

mod parts;
mod set_aside;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::AddAssign;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use prometheus::IntCounterVec;

pub(super) use parts::SCHEMA as PARTS_SCHEMA;
pub(super) use set_aside::SCHEMA as SET_ASIDE_SCHEMA;
pub use set_aside::{Retried, SetAside};

use super::db::Tx;
use super::keys::{Locks, Sighting};
use super::messages::{self, Message};
use super::numbers::{self, Allocation};
use super::wallet::{Books, keep_books};
use super::{Ledger, Result, deliveries, metrics, relock};
use crate::message::{Payload, Time, Work};
use crate::metrics::counters;

static SETTLED: LazyLock<IntCounterVec> =
    LazyLock::new(|| counters("iosor_settled_total", "Queue entries settled", &["outcome"]));

/// Each entry of a batch is in exactly one of these.
#[derive(Debug, Default)]
pub struct Settled {
    /// Messages and parts, whatever their state.
    pub stored: u64,
    pub forwarded: u64,
    /// Settled before, by a worker that did not live to release them.
    pub repeated: u64,
    pub set_aside: u64,
    /// Already counted in their tenants' statements.
    pub late_twins: Vec<Work>,
    /// The part of `stored` that went to nobody's number.
    unrouted: u64,
}

impl AddAssign for Settled {
    fn add_assign(&mut self, other: Self) {
        self.stored += other.stored;
        self.forwarded += other.forwarded;
        self.repeated += other.repeated;
        self.set_aside += other.set_aside;
        self.unrouted += other.unrouted;
        self.late_twins.extend(other.late_twins);
    }
}

impl Settled {
    fn count(&self) {
        metrics::UNROUTED.inc_by(self.unrouted);
        for (outcome, count) in [
            ("stored", self.stored),
            ("forwarded", self.forwarded),
            ("repeated", self.repeated),
            ("late_twin", self.late_twins.len() as u64),
        ] {
            SETTLED.with_label_values(&[outcome]).inc_by(count);
        }
    }
}

impl Ledger {
    /// After an error, settle the same batch again: whatever was stored is not stored twice.
    pub async fn settle(&self, batch: Vec<Work>, now: Time) -> Result<Settled> {
        let batch = Arc::new(batch);
        let mut settled = Settled::default();
        let mut ranges = Vec::from_iter((!batch.is_empty()).then_some(0..batch.len()));
        while let Some(range) = ranges.pop() {
            let (ledger, shared, slice) = (self.clone(), batch.clone(), range.clone());
            match self.write(move |tx| settle(tx, &ledger, &shared[slice], now)).await {
                Ok(some) => {
                    some.count();
                    settled += some;
                }
                Err(error) if error.retry_helps() => return Err(error),
                Err(error) if range.len() == 1 => {
                    self.set_work_aside(&batch[range.start], &error, now).await?;
                    settled.set_aside += 1;
                }
                // Halving finds the entry at fault, and lets the others through in order.
                Err(_) => {
                    let middle = range.start.midpoint(range.end);
                    ranges.extend([middle..range.end, range.start..middle]);
                }
            }
        }
        Ok(settled)
    }
}

fn settle(tx: &mut Tx<'_>, ledger: &Ledger, batch: &[Work], now: Time) -> Result<Settled> {
    let mut intake = Intake::new(tx, batch)?;
    for work in batch {
        intake.add(tx, ledger, work)?;
    }
    tx.next_ids("messages", (intake.next_seq - intake.first_seq) as usize)?;
    let Intake { locks, taken, mut messages, long_messages, forwards, twins, settled, .. } = intake;
    locks.store(tx)?;
    relock::note(tx, &taken)?;
    for seq in long_messages {
        messages.push(parts::join(tx, seq)?);
    }
    messages.sort_by_key(|message| message.seq);
    keep_books(tx, ledger.billing(), now, |tx, books| {
        route(tx, books, &mut messages)?;
        messages::insert(tx, &messages)?;
        count_twins(tx, books, twins)
    })?;
    if !forwards.is_empty() {
        deliveries::enqueue_forwards(tx, &forwards, now)?;
    }
    let unrouted = messages.iter().filter(|message| message.state == messages::State::Unrouted);
    Ok(Settled { unrouted: unrouted.count() as u64, ..settled })
}

/// Sorts a batch into what is new and what is not.
struct Intake<'a> {
    locks: Locks,
    /// All that is new, with its message's `seq`.
    taken: Vec<(&'a Work, Option<i64>)>,
    first_seq: i64,
    next_seq: i64,
    messages: Vec<Message>,
    /// The `seq`s of those that have gained a part.
    long_messages: BTreeSet<i64>,
    forwards: Vec<&'a Work>,
    /// By the `seq` of their message.
    twins: BTreeMap<i64, u64>,
    settled: Settled,
}

impl<'a> Intake<'a> {
    fn new(tx: &mut Tx<'_>, batch: &[Work]) -> Result<Self> {
        let first_seq = tx.last_id("messages")? + 1;
        Ok(Self {
            locks: Locks::load(tx, batch)?,
            taken: Vec::with_capacity(batch.len()),
            first_seq,
            next_seq: first_seq,
            messages: Vec::with_capacity(batch.len()),
            long_messages: BTreeSet::new(),
            forwards: Vec::new(),
            twins: BTreeMap::new(),
            settled: Settled::default(),
        })
    }

    fn take(&mut self, work: &'a Work, seq: Option<i64>) {
        self.locks.take(work, seq);
        self.taken.push((work, seq));
    }

    fn add(&mut self, tx: &mut Tx<'_>, ledger: &Ledger, work: &'a Work) -> Result<()> {
        match (self.locks.sight(work), &work.payload) {
            (Sighting::Again, _) => self.settled.repeated += 1,
            (Sighting::Twin(seq), _) => {
                self.settled.late_twins.push(work.clone());
                if let Some(seq) = seq {
                    *self.twins.entry(seq).or_default() += 1;
                }
            }
            (Sighting::First, Payload::ForwardMessage(_) | Payload::ForwardEvent(_)) => {
                self.take(work, None);
                self.forwards.push(work);
                self.settled.forwarded += 1;
            }
            (Sighting::First, Payload::Message { sms, .. }) => {
                let mut seq = self.next_seq;
                if let Some(part) = parts::Arrival::of(work)? {
                    seq = part.store(tx, ledger.settings().join_window, seq)?;
                    self.long_messages.insert(seq);
                } else {
                    self.messages.push(Message::new(seq, work, sms));
                }
                self.next_seq = self.next_seq.max(seq + 1);
                self.take(work, Some(seq));
                self.settled.stored += 1;
            }
        }
        Ok(())
    }
}

fn route(tx: &mut Tx<'_>, books: &mut Books<'_>, messages: &mut [Message]) -> Result<()> {
    let mut recipients: Vec<_> = messages.iter().filter_map(|m| m.recipient.as_deref()).collect();
    recipients.sort_unstable();
    recipients.dedup();
    let mut histories = HashMap::<String, Vec<Allocation>>::default();
    for allocation in numbers::histories(tx, recipients)? {
        histories.entry(allocation.number.clone()).or_default().push(allocation);
    }
    let history = |message: &Message| histories.get(message.recipient.as_ref()?);
    let expected = messages.iter().filter_map(|message| {
        Some((&*numbers::owner(history(message)?, message)?.tenant, message.text()))
    });
    books.prepare(tx, expected)?;
    for message in messages {
        if let Some(history) = history(message) {
            numbers::route(tx, books, history, message)?;
        }
    }
    Ok(())
}

fn count_twins(tx: &mut Tx<'_>, books: &mut Books<'_>, twins: BTreeMap<i64, u64>) -> Result<()> {
    let sql = "SELECT seq, tenant FROM messages WHERE seq = ?1 AND tenant IS NOT NULL";
    let owners: Vec<(i64, Arc<str>)> = tx.all_of(sql, twins.keys())?;
    books.prepare(tx, owners.iter().map(|(_, tenant)| (&**tenant, None)))?;
    for (seq, tenant) in &owners {
        books.account(tx, tenant)?.count_twins(twins[seq]);
    }
    Ok(())
}
