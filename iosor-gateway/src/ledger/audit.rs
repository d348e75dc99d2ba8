//! Checks the ledger's invariants from its rows alone, on one snapshot.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::db::{Tx, params};
use super::wallet::{Item, Kind, Month};
use super::{Ledger, LedgerError, Result};
use crate::message::Time;

const MAX_LISTED_BREACHES: usize = 1000;

/// Each query selects a text that names a row which breaks its rule.
pub(super) const RULES: [(&str, &str); 9] = [
    (
        "a billed message has a debit, for its key and tenant",
        "SELECT 'message ' || m.seq FROM messages m LEFT JOIN entries e ON e.seq = m.debit
            AND e.kind = 'debit' AND e.message_seq = m.seq AND e.key = m.key AND e.tenant = m.tenant
         WHERE m.state = 'billed' AND e.seq IS NULL",
    ),
    (
        "a debit is the only one of a billed message",
        "SELECT 'entry ' || e.seq FROM entries e LEFT JOIN messages m
            ON m.seq = e.message_seq AND m.debit = e.seq AND m.state = 'billed'
         WHERE e.kind = 'debit' AND m.seq IS NULL",
    ),
    (
        "a message that is not billed names no debit",
        "SELECT 'message ' || seq FROM messages WHERE state <> 'billed' AND debit IS NOT NULL",
    ),
    (
        "a message is the only holder of its key",
        "SELECT 'message ' || m.seq FROM messages m
         WHERE NOT EXISTS (SELECT 1 FROM old_keys k WHERE k.key = m.key AND k.seq = m.seq)
            AND NOT EXISTS (SELECT 1 FROM new_keys k WHERE k.key = m.key AND k.seq = m.seq)",
    ),
    (
        "a key is taken once",
        "SELECT 'message ' || coalesce(n.seq, 0) FROM new_keys n
         WHERE EXISTS (SELECT 1 FROM old_keys o WHERE o.key = n.key)",
    ),
    (
        "a wallet counts its held messages, and will review them",
        "SELECT 'tenant ' || w.tenant FROM wallets w LEFT JOIN
            (SELECT tenant, count(*) AS held FROM messages WHERE state = 'held' GROUP BY tenant) m
            ON m.tenant = w.tenant
         WHERE (w.held > 0 AND w.review_at IS NULL) OR w.held <> coalesce(m.held, 0)",
    ),
    (
        "an inbox shows only its tenant's billed and unbilled messages",
        "SELECT 'tenant ' || i.tenant || ', position ' || i.position FROM inbox i
         LEFT JOIN messages m ON m.seq = i.message_seq AND m.tenant = i.tenant
            AND m.state IN ('billed', 'unbilled')
         WHERE i.message_seq IS NOT NULL AND m.seq IS NULL",
    ),
    (
        "the inboxes show as many messages as were billed or let through",
        "SELECT 'all inboxes' WHERE (SELECT count(message_seq) FROM inbox)
            <> (SELECT count(*) FROM messages WHERE state IN ('billed', 'unbilled'))",
    ),
    (
        "two tenants never hold one number at once",
        "SELECT 'allocations ' || a.id || ' and ' || b.id FROM allocations a
         JOIN allocations b ON b.number = a.number AND b.id > a.id AND b.tenant <> a.tenant
         WHERE (a.source IS NULL OR b.source IS NULL OR a.source = b.source)
            AND (a.until IS NULL OR (a.until > b.since AND a.until > a.since))
            AND (b.until IS NULL OR (b.until > a.since AND b.until > b.since))",
    ),
];

#[derive(Debug, Default, Serialize, utoipa::ToSchema)]
pub struct AuditReport {
    pub tenants: u64,
    pub messages: u64,
    pub entries: u64,
    /// Of all wallets together.
    pub balance_micros: i128,
    pub breach_count: u64,
    /// The first thousand.
    pub breaches: Vec<Breach>,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Breach {
    pub rule: &'static str,
    pub subject: String,
}

impl AuditReport {
    pub fn is_sound(&self) -> bool {
        self.breach_count == 0
    }

    fn check(&mut self, holds: bool, rule: &'static str, subject: impl fmt::Display) {
        if !holds {
            self.breach_count += 1;
            if self.breaches.len() < MAX_LISTED_BREACHES {
                self.breaches.push(Breach { rule, subject: subject.to_string() });
            }
        }
    }
}

impl fmt::Display for AuditReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tenants, messages, entries, balance_micros, breach_count, breaches } = self;
        writeln!(f, "tenants: {tenants}\nmessages: {messages}\nentries: {entries}")?;
        writeln!(f, "balances: {balance_micros} micros")?;
        for Breach { rule, subject } in breaches {
            writeln!(f, "BREACH at {subject}, of the rule that {rule}")?;
        }
        write!(f, "breaches: {breach_count}")
    }
}

impl Ledger {
    /// Reads every row, while settling goes on.
    pub async fn audit(&self) -> Result<AuditReport> {
        let turn = self.0.audit_turn.clone().try_lock_owned();
        let turn = turn.map_err(|_| LedgerError::unavailable("an audit is running already"))?;
        self.read(move |tx| {
            let _turn = turn;
            run(tx)
        })
        .await
    }
}

pub(super) fn run(tx: &mut Tx<'_>) -> Result<AuditReport> {
    tx.allow_long_work()?;
    let messages = tx.one("SELECT count(*) FROM messages", &[])?;
    let mut report = AuditReport { messages, ..AuditReport::default() };
    let numbered = tx.last_id("messages")?;
    report.check(numbered as u64 == messages, "no message is missing", "all messages");
    let replayed = replay_entries(tx, &mut report)?;
    check_totals(tx, &mut report, &replayed)?;
    check_wallets(tx, &mut report, replayed)?;
    for (rule, sql) in RULES {
        tx.for_each(sql, &[], |subject: String| report.check(false, rule, subject))?;
    }
    Ok(report)
}

/// What one tenant's entries add up to, in integers too wide to overflow.
#[derive(Default)]
struct Replayed {
    balance_micros: i128,
    credited_micros: i128,
    last_stated_micros: i128,
    totals: Totals,
}

/// Count and amount.
type Totals = BTreeMap<(Month, Item), (i128, i128)>;

fn replay_entries(
    tx: &mut Tx<'_>,
    report: &mut AuditReport,
) -> Result<BTreeMap<Arc<str>, Replayed>> {
    let mut tenants = BTreeMap::<_, Replayed>::new();
    let mut last_seq = 0;
    let sql =
        "SELECT seq, tenant, kind, amount_micros, balance_micros, at FROM entries ORDER BY seq";
    tx.for_each(sql, &[], |entry: (i64, Arc<str>, Kind, i64, i64, Time)| {
        let (seq, tenant, kind, amount_micros, stated_micros, at) = entry;
        let replayed = tenants.entry(tenant).or_default();
        let change = i128::from(kind.item().sign()) * i128::from(amount_micros);
        replayed.balance_micros += change;
        if matches!(kind, Kind::Credit | Kind::Correction) {
            replayed.credited_micros += change;
        }
        add(&mut replayed.totals, (Month::of(at), kind.item()), 1, amount_micros);
        let subject = format_args!("entry {seq}");
        let follows = replayed.last_stated_micros + change == stated_micros.into();
        report.check(seq == last_seq + 1, "entries are numbered without gaps", subject);
        report.check(amount_micros > 0, "an amount is positive", subject);
        report.check(stated_micros >= 0, "a balance is never negative", subject);
        report.check(follows, "an entry's balance follows from the one before", subject);
        (last_seq, replayed.last_stated_micros) = (seq, stated_micros.into());
        report.entries += 1;
    })?;
    let rule = "entries are numbered without gaps";
    report.check(last_seq == tx.last_id("entries")?, rule, "the last entry");
    Ok(tenants)
}

fn add(totals: &mut Totals, of: (Month, Item), count: i64, amount_micros: i64) {
    let total = totals.entry(of).or_default();
    *total = (total.0 + i128::from(count), total.1 + i128::from(amount_micros));
}

fn check_totals(
    tx: &mut Tx<'_>,
    report: &mut AuditReport,
    replayed: &BTreeMap<Arc<str>, Replayed>,
) -> Result<()> {
    for tenant in tx.all::<Arc<str>>("SELECT id FROM tenants", &[])? {
        let mut stored = Totals::new();
        let sql = "SELECT month, item, count, amount_micros FROM totals WHERE tenant = ?1";
        tx.for_each(sql, params![tenant], |(month, item, count, micros): (_, Item, _, _)| {
            if item.sign() != 0 {
                add(&mut stored, (month, item), count, micros);
            }
        })?;
        let agree = replayed.get(&tenant).map_or(stored.is_empty(), |own| own.totals == stored);
        report.check(agree, "monthly totals equal their entries", format_args!("tenant {tenant}"));
    }
    Ok(())
}

fn check_wallets(
    tx: &mut Tx<'_>,
    report: &mut AuditReport,
    mut replayed: BTreeMap<Arc<str>, Replayed>,
) -> Result<()> {
    let sql = "SELECT tenant, balance_micros, credited_micros FROM wallets ORDER BY tenant";
    tx.for_each(sql, &[], |(tenant, balance, credited): (Arc<str>, i64, i64)| {
        let own = replayed.remove(&tenant).unwrap_or_default();
        let subject = format_args!("tenant {tenant}");
        let rule = "a balance equals the sum of its entries";
        report.check(own.balance_micros == balance.into(), rule, subject);
        let rule = "what activates a tenant equals its credits less corrections";
        report.check(own.credited_micros == credited.into(), rule, subject);
        report.tenants += 1;
        report.balance_micros += i128::from(balance);
    })?;
    for tenant in replayed.keys() {
        report.check(false, "entries belong to a wallet", format_args!("tenant {tenant}"));
    }
    Ok(())
}
