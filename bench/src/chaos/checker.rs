//! Compares what the provider saw with the ledger and with what the tenants received.

use std::collections::{BTreeMap, HashMap};
use std::fmt::{self, Display};

use serde::Deserialize;

use super::message::{self, PRICE_MICROS};

const EXAMPLES_SHOWN: usize = 5;

/// A message as the inbox has it, or as a tenant received it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Record {
    pub key: String,
    pub id: String,
    pub tenant: Option<String>,
    pub text: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Debit {
    pub key: String,
    pub tenant: String,
    pub amount_micros: i64,
}

pub struct History {
    /// The provider had a 2xx for every number below this, and sent no other.
    pub acknowledged: u64,
    pub rows: Vec<Record>,
    pub debits: Vec<Debit>,
    /// Each under its `webhook-id`. Repeats are allowed.
    pub deliveries: Vec<Record>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Breach {
    Lost,
    SecondRow,
    NeverSent,
    /// The row has another text or tenant.
    Altered,
    Uncharged,
    SecondDebit,
    /// For no row, to another tenant, or of another amount.
    WrongDebit,
    Undelivered,
    /// Under no row's key, to another tenant, or with another text.
    WrongDelivery,
}

/// The ids or keys that each breach concerns.
#[derive(Debug, Default)]
pub struct Verdict(BTreeMap<Breach, Vec<String>>);

impl Verdict {
    pub fn breaches(&self) -> Vec<Breach> {
        self.0.keys().copied().collect()
    }

    pub fn count(&self, breach: Breach) -> usize {
        self.0.get(&breach).map_or(0, Vec::len)
    }

    fn note(&mut self, breach: Breach, subject: &str) {
        self.0.entry(breach).or_default().push(subject.into());
    }
}

impl Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(breach, subjects)| {
            let examples = subjects[..subjects.len().min(EXAMPLES_SHOWN)].join(", ");
            writeln!(out, "{breach:?}: {}, such as {examples}", subjects.len())
        })
    }
}

/// A row, and what has been found for it.
struct Trace<'a> {
    row: &'a Record,
    is_charged: bool,
    is_delivered: bool,
}

pub fn check(history: &History) -> Verdict {
    let mut verdict = Verdict::default();
    check_rows(history, &mut verdict);
    let trace = |row| Trace { row, is_charged: false, is_delivered: false };
    let mut traces: HashMap<_, _> = history.rows.iter().map(|row| (&row.key, trace(row))).collect();
    for Debit { key, tenant, amount_micros } in &history.debits {
        let is_owed =
            |row: &Record| row.tenant.as_ref() == Some(tenant) && *amount_micros == PRICE_MICROS;
        match traces.get_mut(key).filter(|trace| is_owed(trace.row)) {
            Some(trace) if trace.is_charged => verdict.note(Breach::SecondDebit, &trace.row.id),
            Some(trace) => trace.is_charged = true,
            None => verdict.note(Breach::WrongDebit, key),
        }
    }
    for delivery in &history.deliveries {
        match traces.get_mut(&delivery.key).filter(|trace| trace.row == delivery) {
            Some(trace) => trace.is_delivered = true,
            None => verdict.note(Breach::WrongDelivery, &delivery.id),
        }
    }
    for Trace { row, is_charged, is_delivered } in traces.into_values() {
        if !is_charged {
            verdict.note(Breach::Uncharged, &row.id);
        }
        if !is_delivered {
            verdict.note(Breach::Undelivered, &row.id);
        }
    }
    verdict
}

fn check_rows(history: &History, verdict: &mut Verdict) {
    let mut has_row = vec![false; history.acknowledged as usize];
    for row in &history.rows {
        let Some(number) = row.id.parse().ok().filter(|n| *n < history.acknowledged) else {
            verdict.note(Breach::NeverSent, &row.id);
            continue;
        };
        if std::mem::replace(&mut has_row[number as usize], true) {
            verdict.note(Breach::SecondRow, &row.id);
        }
        if row.text != message::text(number) || row.tenant != Some(message::tenant(number)) {
            verdict.note(Breach::Altered, &row.id);
        }
    }
    for (number, _) in has_row.iter().enumerate().filter(|(_, has_row)| !**has_row) {
        verdict.note(Breach::Lost, &number.to_string());
    }
}

#[cfg(test)]
mod tests {
    use super::Breach::*;
    use super::*;

    /// Stores, charges and delivers a message.
    fn settle(history: &mut History, number: u64, key: &str) {
        let (id, tenant, text) =
            (number.to_string(), message::tenant(number), message::text(number));
        let row = Record { key: key.into(), id, tenant: Some(tenant.clone()), text };
        history.debits.push(Debit { key: key.into(), tenant, amount_micros: PRICE_MICROS });
        history.deliveries.push(row.clone());
        history.rows.push(row);
    }

    fn breaches_after(damage: impl FnOnce(&mut History)) -> Vec<Breach> {
        let mut history =
            History { acknowledged: 3, rows: vec![], debits: vec![], deliveries: vec![] };
        (0..3).for_each(|number| settle(&mut history, number, &format!("key-{number}")));
        damage(&mut history);
        check(&history).breaches()
    }

    #[test]
    fn a_sound_history_passes_although_a_delivery_is_repeated() {
        assert_eq!(breaches_after(|h| h.deliveries.push(h.deliveries[0].clone())), []);
    }

    #[test]
    fn broken_rows_are_found() {
        assert_eq!(breaches_after(|h| h.acknowledged += 1), [Lost]);
        assert_eq!(breaches_after(|h| settle(h, 1, "another key")), [SecondRow]);
        assert_eq!(breaches_after(|h| h.rows.push(h.rows[0].clone())), [SecondRow]);
        assert_eq!(breaches_after(|h| settle(h, 3, "key-3")), [NeverSent]);
        let garble = |h: &mut History| {
            h.rows[0].text.pop();
            h.deliveries[0].text.pop();
        };
        assert_eq!(breaches_after(garble), [Altered]);
        assert!(breaches_after(|h| h.rows[0].tenant = None).contains(&Altered));
    }

    #[test]
    fn a_loss_is_not_hidden_by_a_second_row_that_keeps_the_counts_right() {
        let swap = |h: &mut History| {
            h.acknowledged += 1;
            settle(h, 0, "another key");
        };
        assert_eq!(breaches_after(swap), [Lost, SecondRow]);
    }

    #[test]
    fn broken_debits_are_found() {
        assert_eq!(breaches_after(|h| h.debits.truncate(2)), [Uncharged]);
        assert_eq!(breaches_after(|h| h.debits.push(h.debits[0].clone())), [SecondDebit]);
        assert_eq!(breaches_after(|h| h.debits[0].amount_micros *= 2), [Uncharged, WrongDebit]);
        assert_eq!(
            breaches_after(|h| h.debits[0].tenant = message::tenant(1)),
            [Uncharged, WrongDebit]
        );
    }

    #[test]
    fn broken_deliveries_are_found() {
        assert_eq!(breaches_after(|h| h.deliveries.truncate(2)), [Undelivered]);
        let repeat_under_a_new_id = |h: &mut History| {
            h.deliveries.push(Record { key: "new".into(), ..h.deliveries[0].clone() });
        };
        assert_eq!(breaches_after(repeat_under_a_new_id), [WrongDelivery]);
        let misdirect = |h: &mut History| h.deliveries[0].tenant = Some(message::tenant(1));
        assert_eq!(breaches_after(misdirect), [Undelivered, WrongDelivery]);
    }
}
