//! Many allocations at once, all or nothing.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::{HashMap, HashSet};

use super::db::{ToValue, Tx, Value, params};
use super::numbers::{self, Allocation, Claim};
use super::{BillingSettings, Ledger, LedgerError, Result};
use crate::message::Time;

const ROWS_PER_STEP: usize = 10_000;
const MISTAKES_SHOWN: usize = 100;

pub struct Row {
    /// As a spreadsheet counts.
    pub position: u32,
    pub number: String,
    pub claim: Claim,
}

/// Those of the first rows, and a count of all.
#[derive(Debug, Default)]
pub struct Mistakes {
    first: BTreeMap<(u32, u64), String>,
    count: u64,
}

impl Mistakes {
    pub fn add(&mut self, position: u32, mistake: impl Display) {
        self.first.insert((position, self.count), mistake.to_string());
        self.count += 1;
        if self.first.len() > MISTAKES_SHOWN {
            self.first.pop_last();
        }
    }

    /// Keeps a refusal, and passes on a failure of the database.
    fn keep<T>(&mut self, position: u32, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error @ (LedgerError::Unavailable(_) | LedgerError::Failed(_))) => Err(error),
            other => Ok(other.map_err(|refusal| self.add(position, refusal)).ok()),
        }
    }
}

impl Display for Mistakes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("nothing was imported:")?;
        for ((position, _), mistake) in &self.first {
            write!(f, "\n  row {position}: {mistake}")?;
        }
        match self.count - self.first.len() as u64 {
            0 => Ok(()),
            more => write!(f, "\n  and {more} more"),
        }
    }
}

#[derive(Debug, Default)]
pub struct Imported {
    pub allocated: u64,
    /// Their tenants held them already, in another class or since later.
    pub changed: u64,
    pub unchanged: u64,
}

impl Ledger {
    /// `mistakes` are those found in reading. With any, the rows are only checked.
    pub async fn import(
        &self,
        rows: Vec<Row>,
        mistakes: Mistakes,
        rows_done: Arc<AtomicU64>,
        now: Time,
    ) -> Result<Imported> {
        let billing = self.billing().clone();
        self.write(move |tx| {
            tx.allow_long_work()?;
            let mut import = Import { billing, now, mistakes, imported: Imported::default() };
            let rows = import.prepare(tx, rows)?;
            for step in rows.chunks(ROWS_PER_STEP) {
                import.apply(tx, step)?;
                rows_done.fetch_add(step.len() as u64, Relaxed);
            }
            match import.mistakes.count {
                0 => Ok(import.imported),
                _ => Err(LedgerError::invalid(import.mistakes)),
            }
        })
        .await
    }
}

/// Names that a file may spell in another case.
pub struct Names(HashMap<String, Vec<String>>);

impl Names {
    pub fn new(names: impl IntoIterator<Item = String>) -> Self {
        let mut by_folded = HashMap::<_, Vec<_>>::default();
        names
            .into_iter()
            .for_each(|name| by_folded.entry(name.to_lowercase()).or_default().push(name));
        Self(by_folded)
    }

    /// The name as written, or the only one that differs from it in case alone.
    pub fn find(&self, written: &str) -> Option<&String> {
        match self.0.get(&written.to_lowercase())?.as_slice() {
            [only] => Some(only),
            several => several.iter().find(|name| *name == written),
        }
    }
}

struct Import {
    billing: BillingSettings,
    now: Time,
    mistakes: Mistakes,
    imported: Imported,
}

impl Import {
    /// The rows that are right by themselves, once each, in the order of the index of numbers.
    fn prepare(&mut self, tx: &mut Tx<'_>, mut rows: Vec<Row>) -> Result<Vec<Row>> {
        let tenants = Names::new(tx.all::<String>("SELECT id FROM tenants", params![])?);
        rows.retain_mut(|row| {
            check(row, &tenants).map_err(|mistake| self.mistakes.add(row.position, mistake)).is_ok()
        });
        rows.sort_unstable_by(|a, b| (a.place(), a.position).cmp(&(b.place(), b.position)));
        rows.dedup_by(|later, first| {
            if later.place() != first.place() {
                return false;
            }
            let (Row { number, claim, position }, again) = (&*first, &later.claim);
            if (&claim.tenant, claim.class, claim.since)
                == (&again.tenant, again.class, again.since)
            {
                self.imported.unchanged += 1;
            } else {
                let mistake =
                    format!("{number} is in row {position} too, with other values: keep one");
                self.mistakes.add(later.position, mistake);
            }
            true
        });
        Ok(rows)
    }

    /// A number with no past can break no rule, so those are inserted together.
    fn apply(&mut self, tx: &mut Tx<'_>, rows: &[Row]) -> Result<()> {
        let mut distinct: Vec<_> = rows.iter().map(|row| row.number.as_str()).collect();
        distinct.dedup();
        let mut histories = HashMap::<_, Vec<_>>::default();
        for held in numbers::histories(tx, distinct.iter().copied())? {
            histories.entry(held.number.clone()).or_default().push(held);
        }
        let sql =
            "SELECT DISTINCT recipient FROM messages WHERE recipient = ?1 AND state = 'unrouted'";
        let awaited: Vec<Vec<u8>> =
            tx.all_of(sql, distinct.iter().map(|number| number.as_bytes()))?;
        let awaited = HashSet::from_iter(awaited);
        let mut previous = None;
        let (fresh, others): (Vec<_>, Vec<_>) = rows.iter().partition(|row| {
            previous.replace(row.number.as_str()) != Some(row.number.as_str())
                && !histories.contains_key(&row.number)
                && !awaited.contains(row.number.as_bytes())
        });
        self.insert(tx, &fresh)?;
        for row in others {
            let history = histories.get(&row.number).map_or(&[][..], Vec::as_slice);
            self.allocate(tx, row, history)?;
        }
        Ok(())
    }

    fn insert(&mut self, tx: &mut Tx<'_>, rows: &[&Row]) -> Result<()> {
        let first_id = tx.next_ids("allocations", rows.len())?;
        let first_version = tx.next_ids("allocation_versions", rows.len())?;
        let terms = |Row { claim, .. }: &&Row| {
            (claim.class.unwrap_or_default(), claim.since.unwrap_or(self.now))
        };
        let terms: Vec<_> = rows.iter().map(terms).collect();
        let values = rows.iter().zip(&terms).zip(0..).map(|((row, (class, since)), offset)| {
            [
                Value::Integer(first_id + offset),
                row.number.to_value(),
                row.claim.source.to_value(),
                row.claim.tenant.to_value(),
                class.to_value(),
                since.to_value(),
                Value::Integer(first_version + offset),
            ]
        });
        let columns = ["id", "number", "source", "tenant", "class", "since", "version"];
        tx.insert("allocations", columns, values)?;
        self.imported.allocated += rows.len() as u64;
        Ok(())
    }

    fn allocate(&mut self, tx: &mut Tx<'_>, row: &Row, history: &[Allocation]) -> Result<()> {
        let Row { position, number, claim } = row;
        let own = history
            .iter()
            .find(|held| held.is_open_at(claim.source.as_deref()) && *held.tenant == *claim.tenant);
        if own.is_some_and(|own| {
            claim.class.is_none_or(|class| class == own.class)
                && claim.since.is_none_or(|since| since >= own.since)
        }) {
            self.imported.unchanged += 1;
            return Ok(());
        }
        let allocated = numbers::allocate(tx, &self.billing, number, claim.clone(), self.now);
        match (self.mistakes.keep(*position, allocated)?, own) {
            (None, _) => {}
            (Some(_), None) => self.imported.allocated += 1,
            (Some(_), Some(_)) => self.imported.changed += 1,
        }
        Ok(())
    }
}

impl Row {
    fn place(&self) -> (&str, Option<&str>) {
        (&self.number, self.claim.source.as_deref())
    }
}

fn check(Row { number, claim, .. }: &mut Row, tenants: &Names) -> Result<()> {
    *number = numbers::spell(number)?;
    numbers::check_source(number, claim.source.as_deref())?;
    let tenant = tenants.find(&claim.tenant).ok_or_else(|| {
        LedgerError::not_found(format_args!(
            "there is no tenant {:?}: create it first",
            format!("{:.70}", claim.tenant)
        ))
    })?;
    claim.tenant.clone_from(tenant);
    Ok(())
}
