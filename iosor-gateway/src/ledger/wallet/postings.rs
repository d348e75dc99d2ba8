//! Credits, charges and corrections: the entries that the platform posts.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Account, Entry, Kind, Obstacle, check_amount, keep_books, select};
use crate::ledger::db::{Tx, params};
use crate::ledger::{BillingSettings, Ledger, LedgerError, MAX_MICROS, Result, STEP_ROWS};
use crate::message::Time;

const MAX_REFERENCE_BYTES: usize = 256;
const MAX_NOTE_BYTES: usize = 1024;

#[derive(Clone, Debug, Default, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Posting {
    #[schema(minimum = 1)]
    pub amount_micros: i64,
    /// Unique among the tenant's entries of this kind.
    #[schema(min_length = 1, max_length = 256)]
    pub reference: String,
    /// For a correction, the reference of the credit.
    pub corrects: Option<String>,
    #[schema(min_length = 1, max_length = 1024)]
    pub note: Option<String>,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Posted {
    pub entry: Entry,
    /// The entry was there already, and nothing has changed.
    pub repeated: bool,
    /// After any held messages that this has released.
    pub balance_micros: i64,
    pub active: bool,
}

impl Ledger {
    pub async fn post(
        &self,
        tenant: &str,
        kind: Kind,
        posting: Posting,
        now: Time,
    ) -> Result<Posted> {
        posting.check(kind)?;
        let (tenant, billing) = (Arc::from(tenant), self.billing().clone());
        self.write(move |tx| {
            let earlier = posting.earlier_entry(tx, &tenant, kind)?;
            let repeated = earlier.is_some();
            let entry =
                earlier.map_or_else(|| posting.enter(tx, &billing, &tenant, kind, now), Ok)?;
            let account = Account::load(tx, &billing, &tenant, now)?;
            let (balance_micros, active) = (account.wallet.balance_micros, account.is_active());
            Ok(Posted { entry, repeated, balance_micros, active })
        })
        .await
    }
}

fn by_reference(
    tx: &mut Tx<'_>,
    tenant: &str,
    kind: Kind,
    reference: &str,
) -> Result<Option<Entry>> {
    let sql = select("tenant = ?1 AND kind = ?2 AND reference = ?3");
    tx.optional(&sql, params![tenant, kind, reference])
}

impl Posting {
    fn check(&self, kind: Kind) -> Result<()> {
        check_amount("amount_micros", self.amount_micros, 1)?;
        for (name, text, max_bytes) in [
            ("reference", Some(&self.reference), MAX_REFERENCE_BYTES),
            ("corrects", self.corrects.as_ref(), MAX_REFERENCE_BYTES),
            ("note", self.note.as_ref(), MAX_NOTE_BYTES),
        ] {
            let Some(text) = text else { continue };
            if text.trim().is_empty() || text.len() > max_bytes || text.contains(char::is_control) {
                return Err(LedgerError::invalid(format_args!(
                    "{name} must be 1 to {max_bytes} bytes, without control characters"
                )));
            }
        }
        match (kind, &self.corrects) {
            (Kind::Credit | Kind::Charge, None) | (Kind::Correction, Some(_)) => Ok(()),
            (Kind::Debit, _) => Err(LedgerError::invalid("only a message makes a debit")),
            _ => Err(LedgerError::invalid(
                "a correction, and nothing else, gives the reference of a credit in corrects",
            )),
        }
    }

    fn earlier_entry(&self, tx: &mut Tx<'_>, tenant: &str, kind: Kind) -> Result<Option<Entry>> {
        match by_reference(tx, tenant, kind, &self.reference)? {
            Some(entry)
                if entry.amount_micros != self.amount_micros || entry.corrects != self.corrects =>
            {
                Err(LedgerError::conflict(format_args!(
                    "the reference {:?} already names another {}: entry {}, of {} micros",
                    self.reference,
                    kind.name(),
                    entry.seq,
                    entry.amount_micros
                )))
            }
            earlier => Ok(earlier),
        }
    }

    fn enter(
        self,
        tx: &mut Tx<'_>,
        billing: &BillingSettings,
        tenant: &Arc<str>,
        kind: Kind,
        now: Time,
    ) -> Result<Entry> {
        keep_books(tx, billing, now, |tx, books| {
            let account = books.account(tx, tenant)?;
            if let Some(credit) = &self.corrects {
                check_correction(tx, tenant, credit, self.amount_micros)?;
            }
            if let Some(reason) = refusal(account, kind, self.amount_micros) {
                let kind = kind.name();
                return Err(LedgerError::conflict(format_args!("the {kind} is refused: {reason}")));
            }
            let entry = books.post(tx, tenant, kind, self.amount_micros)?;
            (entry.reference, entry.corrects, entry.note) =
                (Some(self.reference), self.corrects, self.note);
            let entry = entry.clone();
            books.release(tx, tenant, STEP_ROWS)?;
            Ok(entry)
        })
    }
}

fn refusal(account: &Account<'_>, kind: Kind, amount_micros: i64) -> Option<String> {
    let balance_micros = account.wallet.balance_micros;
    let obstacle = match kind {
        Kind::Credit => {
            return (amount_micros > MAX_MICROS - balance_micros)
                .then(|| format!("a balance can be at most {MAX_MICROS} micros"));
        }
        Kind::Correction => (amount_micros > balance_micros).then_some(Obstacle::Balance),
        Kind::Charge | Kind::Debit => account.obstacle(amount_micros),
    };
    Some(match obstacle? {
        Obstacle::Inactive => "credits have not reached billing.activation_floor_micros".into(),
        Obstacle::Balance => format!("it would overdraw the balance of {balance_micros} micros"),
        Obstacle::MonthlyLimit => format!(
            "{} of the monthly limit of {} micros is spent",
            account.spent_micros,
            account.limit_micros()
        ),
    })
}

fn check_correction(tx: &mut Tx<'_>, tenant: &str, credit: &str, amount_micros: i64) -> Result<()> {
    let credited = by_reference(tx, tenant, Kind::Credit, credit)?.ok_or_else(|| {
        LedgerError::not_found(format_args!("no credit has the reference {credit:?}"))
    })?;
    let mut left_micros = credited.amount_micros;
    let sql = "SELECT amount_micros FROM entries WHERE tenant = ?1 AND corrects = ?2";
    tx.for_each(sql, params![tenant, credit], |corrected: i64| left_micros -= corrected)?;
    if amount_micros > left_micros {
        return Err(LedgerError::conflict(format_args!(
            "only {left_micros} micros of the credit {credit:?} are left to correct"
        )));
    }
    Ok(())
}
