//! A tenant's month, from its totals.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::account::Total;
use super::{Item, Month, add_micros, keep_books};
use crate::ledger::db::{Tx, params};
use crate::ledger::{Ledger, LedgerError, Result, tenants};
use crate::message::Time;

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Statement {
    pub tenant: String,
    pub month: Month,
    pub opening_balance_micros: i64,
    pub credits: Sum,
    pub corrections: Sum,
    pub charges: Sum,
    pub debits: Sum,
    pub closing_balance_micros: i64,
    pub messages_by_source: BTreeMap<Arc<str>, SourceSum>,
    /// Its amount is what they would have cost.
    pub twins_stopped: Sum,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, utoipa::ToSchema)]
pub struct Sum {
    pub count: i64,
    pub amount_micros: i64,
}

#[derive(Debug, Default, Serialize, utoipa::ToSchema)]
pub struct SourceSum {
    pub billed: i64,
    pub amount_micros: i64,
    pub unbilled: i64,
    pub expired: i64,
}

impl Ledger {
    pub async fn statement(&self, tenant: &str, month: Month) -> Result<Statement> {
        let tenant = tenant.to_owned();
        self.read(move |tx| statement(tx, tenant, month)).await
    }

    /// Adds twins that the gateway stopped to their tenants' statements.
    pub async fn count_twins(&self, counts: Vec<(Arc<str>, u64)>, now: Time) -> Result<()> {
        if counts.is_empty() {
            return Ok(());
        }
        let billing = self.billing().clone();
        self.write(move |tx| {
            keep_books(tx, &billing, now, |tx, books| {
                books.prepare(tx, counts.iter().map(|(tenant, _)| (&**tenant, None)))?;
                for (tenant, count) in &counts {
                    match books.account(tx, tenant) {
                        Err(LedgerError::NotFound(_)) => {}
                        account => account?.count_twins(*count),
                    }
                }
                Ok(())
            })
        })
        .await
    }
}

fn statement(tx: &mut Tx<'_>, tenant: String, month: Month) -> Result<Statement> {
    tenants::require(tx, &tenant)?;
    let sql = "SELECT item, amount_micros FROM totals WHERE tenant = ?1 AND month < ?2";
    let earlier: Vec<(Item, i64)> = tx.all(sql, params![tenant, month])?;
    let opening_balance_micros =
        earlier.iter().try_fold(0, |sum, (item, micros)| add_micros(sum, item.sign() * micros))?;
    let mut closing_balance_micros = opening_balance_micros;
    let mut sums = BTreeMap::<Item, Sum>::new();
    let mut messages_by_source = BTreeMap::<_, SourceSum>::new();
    for (_, Total { item, source, count, amount_micros }) in Total::load_all(tx, &[&tenant], month)?
    {
        closing_balance_micros = add_micros(closing_balance_micros, item.sign() * amount_micros)?;
        let sum = sums.entry(item).or_default();
        sum.count += count;
        sum.amount_micros = add_micros(sum.amount_micros, amount_micros)?;
        let of_source = messages_by_source.entry(source);
        match item {
            Item::Debit => {
                let of_source = of_source.or_default();
                (of_source.billed, of_source.amount_micros) = (count, amount_micros);
            }
            Item::Unbilled | Item::Allowance => of_source.or_default().unbilled += count,
            Item::Expired => of_source.or_default().expired = count,
            Item::Credit | Item::Charge | Item::Correction | Item::Twin => {}
        }
    }
    let sum = |item| sums.get(&item).copied().unwrap_or_default();
    Ok(Statement {
        tenant,
        month,
        opening_balance_micros,
        credits: sum(Item::Credit),
        corrections: sum(Item::Correction),
        charges: sum(Item::Charge),
        debits: sum(Item::Debit),
        closing_balance_micros,
        messages_by_source,
        twins_stopped: sum(Item::Twin),
    })
}
