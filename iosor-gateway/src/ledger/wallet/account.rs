//! One tenant's wallet while a transaction works on it.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use serde::Serialize;
use serde_json::{Value as Json, json};

use super::{Item, Kind, Month, add_micros};
use crate::ledger::db::{Record, ToValue, Tx, Value, params, record};
use crate::ledger::tenants::{self, Terms};
use crate::ledger::{BillingSettings, LedgerError, Result};
use crate::message::Time;

/// Why an amount cannot be spent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    Inactive,
    Balance,
    MonthlyLimit,
}

record! {
    pub struct Wallet {
        pub balance_micros: i64,
        // Credits less corrections.
        pub credited_micros: i64,
        pub activated: bool,
        pub held: i64,
        pub inbox_position: i64,
    }
}

record! {
    pub(super) struct Total {
        pub item: Item,
        pub source: Arc<str>,
        pub count: i64,
        pub amount_micros: i64,
    }
}

impl Total {
    /// Each with its tenant.
    pub(super) fn load_all(
        tx: &mut Tx<'_>,
        tenants: &[&str],
        month: Month,
    ) -> Result<Vec<(Arc<str>, Self)>> {
        let columns = Self::COLUMNS;
        let sql = format!("SELECT tenant, {columns} FROM totals WHERE tenant = ?1 AND month = ?2");
        tx.all_of_with(&sql, tenants, params![month])
    }
}

/// What a tenant is told about when it changes.
#[derive(Clone, Copy, Default)]
struct Alarms {
    low_balance: bool,
    near_limit: bool,
    holding: bool,
}

pub struct Account<'a> {
    pub tenant: Arc<str>,
    pub terms: Terms,
    pub wallet: Wallet,
    pub spent_micros: i64,
    /// How many messages this transaction has held.
    pub(super) newly_held: i64,
    billing: &'a BillingSettings,
    month: Month,
    /// This month's, each with whether it has changed.
    totals: Vec<(Total, bool)>,
    known_alarms: Alarms,
}

impl<'a> Account<'a> {
    pub fn create(tx: &mut Tx<'_>, tenant: &str) -> Result<()> {
        tx.execute("INSERT INTO wallets (tenant) VALUES (?1)", params![tenant]).map(drop)
    }

    pub fn load(
        tx: &mut Tx<'_>,
        billing: &'a BillingSettings,
        tenant: &Arc<str>,
        now: Time,
    ) -> Result<Self> {
        Self::load_all(tx, billing, &[tenant], now)?.pop().ok_or_else(|| tenants::missing(tenant))
    }

    /// Of those tenants that exist, in three statements however many there are.
    pub(super) fn load_all(
        tx: &mut Tx<'_>,
        billing: &'a BillingSettings,
        ids: &[&str],
        now: Time,
    ) -> Result<Vec<Self>> {
        let sql = format!("SELECT tenant, {} FROM wallets WHERE tenant = ?1", Wallet::COLUMNS);
        let mut wallets: HashMap<Arc<str>, Wallet> = tx.all_of(&sql, ids)?.into_iter().collect();
        let month = Month::of(now);
        let mut totals = HashMap::<Arc<str>, Vec<Total>>::default();
        for (tenant, total) in Total::load_all(tx, ids, month)? {
            totals.entry(tenant).or_default().push(total);
        }
        let account = |(tenant, terms): (Arc<str>, Terms)| {
            let lost = || LedgerError::failed(format_args!("tenant {tenant:?} has no wallet"));
            let wallet = wallets.remove(&tenant).ok_or_else(lost)?;
            let totals = totals.remove(&tenant).unwrap_or_default();
            Self::new(billing, tenant, terms, wallet, month, totals)
        };
        tenants::terms_of(tx, ids)?.into_iter().map(account).collect()
    }

    fn new(
        billing: &'a BillingSettings,
        tenant: Arc<str>,
        terms: Terms,
        wallet: Wallet,
        month: Month,
        totals: Vec<Total>,
    ) -> Result<Self> {
        let mut spending = totals.iter().filter(|total| total.item.is_spending());
        let mut account = Self {
            tenant,
            terms,
            wallet,
            spent_micros: spending
                .try_fold(0, |sum, total| add_micros(sum, total.amount_micros))?,
            newly_held: 0,
            billing,
            month,
            totals: totals.into_iter().map(|total| (total, false)).collect(),
            known_alarms: Alarms::default(),
        };
        account.known_alarms = account.alarms();
        Ok(account)
    }

    pub fn price_micros(&self) -> i64 {
        self.terms.price_micros.unwrap_or(self.billing.price_micros)
    }

    pub fn limit_micros(&self) -> i64 {
        self.terms.monthly_limit_micros.unwrap_or(self.billing.monthly_limit_micros)
    }

    pub fn low_balance_micros(&self) -> i64 {
        self.terms.low_balance_micros.unwrap_or(self.billing.low_balance_micros)
    }

    pub(super) fn hold_expiry(&self) -> Option<Duration> {
        self.terms.hold_expiry_seconds.map(|seconds| Duration::from_secs(seconds.into()))
    }

    /// A tenant stays active when the floor is raised.
    pub fn is_active(&self) -> bool {
        self.wallet.activated || self.wallet.credited_micros >= self.billing.activation_floor_micros
    }

    pub fn is_near_limit(&self) -> bool {
        let warn_at =
            i128::from(self.limit_micros()) * i128::from(self.billing.limit_warning_percent);
        self.spent_micros > 0 && i128::from(self.spent_micros) * 100 >= warn_at
    }

    pub fn obstacle(&self, amount_micros: i64) -> Option<Obstacle> {
        if !self.is_active() {
            Some(Obstacle::Inactive)
        } else if amount_micros > self.wallet.balance_micros {
            Some(Obstacle::Balance)
        } else if amount_micros > (self.limit_micros() - self.spent_micros).max(0) {
            Some(Obstacle::MonthlyLimit)
        } else {
            None
        }
    }

    pub(super) fn can_pay(&self) -> bool {
        self.obstacle(self.price_micros()).is_none()
    }

    pub(super) fn has_allowance(&self) -> bool {
        let passed = self.totals.iter().filter(|(total, _)| total.item == Item::Allowance);
        let used: i64 = passed.map(|(total, _)| total.count).sum();
        used < self.terms.critical_allowance.unwrap_or(0).into()
    }

    /// Moves money. The caller has checked that it may.
    pub(super) fn apply(&mut self, kind: Kind, source: &str, amount_micros: i64) -> Result<()> {
        let change = kind.item().sign() * amount_micros;
        self.wallet.balance_micros = add_micros(self.wallet.balance_micros, change)?;
        if kind.item().is_spending() {
            self.spent_micros = add_micros(self.spent_micros, amount_micros)?;
        } else {
            self.wallet.credited_micros = add_micros(self.wallet.credited_micros, change)?;
            // A credit that was wrong activates nobody.
            self.wallet.activated &= kind == Kind::Credit;
            self.known_alarms.low_balance &= self.alarms().low_balance;
        }
        let total = self.total(kind.item(), source);
        total.count += 1;
        total.amount_micros = add_micros(total.amount_micros, amount_micros)?;
        Ok(())
    }

    /// Counts a message that moves no money.
    pub(super) fn count(&mut self, item: Item, source: &str) {
        self.total(item, source).count += 1;
    }

    pub fn count_twins(&mut self, count: u64) {
        let count = i64::try_from(count).unwrap_or(i64::MAX);
        let saved_micros = count.saturating_mul(self.price_micros());
        let total = self.total(Item::Twin, "");
        total.count = total.count.saturating_add(count);
        total.amount_micros = total.amount_micros.saturating_add(saved_micros);
    }

    fn total(&mut self, item: Item, source: &str) -> &mut Total {
        let is_it = |(total, _): &(Total, bool)| total.item == item && *total.source == *source;
        let index = self.totals.iter().position(is_it).unwrap_or_else(|| {
            let total = Total { item, source: source.into(), count: 0, amount_micros: 0 };
            self.totals.push((total, true));
            self.totals.len() - 1
        });
        let (total, changed) = &mut self.totals[index];
        *changed = true;
        total
    }

    fn alarms(&self) -> Alarms {
        Alarms {
            low_balance: self.wallet.balance_micros < self.low_balance_micros(),
            near_limit: self.is_near_limit(),
            holding: self.wallet.held > 0,
        }
    }

    /// The type and data of each event that this transaction has caused.
    pub(super) fn events(&self) -> impl Iterator<Item = (&'static str, Json)> {
        let (before, after) = (self.known_alarms, self.alarms());
        [
            ("balance.low", !before.low_balance && after.low_balance),
            ("limit.near", !before.near_limit && after.near_limit),
            ("hold.started", !before.holding && after.holding),
            ("hold.ended", before.holding && !after.holding),
        ]
        .into_iter()
        .filter(|(_, happened)| *happened)
        .map(|(kind, _)| {
            let data = json!({
                "tenant": self.tenant,
                "balance_micros": self.wallet.balance_micros,
                "low_balance_micros": self.low_balance_micros(),
                "month": self.month,
                "spent_this_month_micros": self.spent_micros,
                "monthly_limit_micros": self.limit_micros(),
                "held": self.wallet.held,
                "hold_reason": self.obstacle(self.price_micros()),
            });
            (kind, data)
        })
    }

    pub(super) fn save_all(tx: &mut Tx<'_>, accounts: &[Self], now: Time) -> Result<()> {
        let mut wallets = Vec::with_capacity(accounts.len());
        for account in accounts {
            let (wallet, review_at) = (&account.wallet, account.review_at(tx, now)?);
            wallets.push([
                account.tenant.to_value(),
                wallet.balance_micros.to_value(),
                wallet.credited_micros.to_value(),
                Value::Integer(account.is_active().into()),
                wallet.held.to_value(),
                wallet.inbox_position.to_value(),
                review_at.map_or(Value::Null, |time| Value::Integer(time.millis())),
            ]);
        }
        let [balance, credited, activated, held, position] = Wallet::names();
        let columns = ["tenant", balance, credited, activated, held, position, "review_at"];
        tx.upsert("wallets", columns, 1, wallets)?;
        let columns = ["tenant", "month", "item", "source", "count", "amount_micros"];
        tx.upsert("totals", columns, 4, accounts.iter().flat_map(Self::changed_totals))
    }

    fn changed_totals(&self) -> impl Iterator<Item = [Value<'_>; 6]> {
        self.totals.iter().filter(|(_, changed)| *changed).map(|(total, _)| {
            [
                self.tenant.to_value(),
                self.month.to_value(),
                total.item.to_value(),
                total.source.to_value(),
                total.count.to_value(),
                total.amount_micros.to_value(),
            ]
        })
    }

    /// When time alone will next release or expire a held message.
    fn review_at(&self, tx: &mut Tx<'_>, now: Time) -> Result<Option<Time>> {
        if self.wallet.held == 0 {
            return Ok(None);
        }
        if self.can_pay() {
            return Ok(Some(now));
        }
        let Some(expiry) = self.hold_expiry() else { return Ok(Some(self.month.end())) };
        let oldest: Time = tx.one(
            "SELECT received_at FROM messages WHERE tenant = ?1 AND state = 'held'
             ORDER BY received_at LIMIT 1",
            params![self.tenant],
        )?;
        Ok(Some(self.month.end().min(oldest + expiry)))
    }
}
