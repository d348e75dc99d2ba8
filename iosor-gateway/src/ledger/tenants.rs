//! Tenants and their terms.

use std::collections::{HashMap, HashSet};
use std::num::NonZeroU32;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};

use super::db::{Record, Tx, params, record};
use super::wallet::{self, Account, Obstacle};
use super::{BillingSettings, Ledger, LedgerError, Result, STEP_ROWS, deliveries};
use crate::message::{Time, keyword};
use crate::secret::Secret;

const MAX_ID_BYTES: usize = 64;
const MAX_KEYWORDS: usize = 10_000;

pub(super) const SCHEMA: &str = "
CREATE TABLE tenants (
    id TEXT PRIMARY KEY,
    price_micros INTEGER,
    monthly_limit_micros INTEGER,
    low_balance_micros INTEGER,
    critical_allowance INTEGER,
    hold_expiry_seconds INTEGER,
    messages_per_second INTEGER,
    has_keywords INTEGER NOT NULL,
    version INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX tenants_by_version ON tenants (version);
CREATE TABLE keywords (
    tenant TEXT NOT NULL,
    folded TEXT NOT NULL,
    spelling TEXT NOT NULL,
    position INTEGER NOT NULL,
    PRIMARY KEY (tenant, folded)
) STRICT, WITHOUT ROWID;";

record! {
    /// What is absent is the installation's default.
    #[derive(Clone, Debug)]
    pub(super) struct Terms {
        pub price_micros: Option<i64>,
        pub monthly_limit_micros: Option<i64>,
        pub low_balance_micros: Option<i64>,
        pub critical_allowance: Option<u32>,
        pub hold_expiry_seconds: Option<u32>,
        pub messages_per_second: Option<u32>,
        pub has_keywords: bool,
    }
}

/// `None` leaves a field as it is, and `Some(None)` resets it.
pub type Change<T> = Option<Option<T>>;

#[derive(Debug, Default, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TenantChange {
    #[serde(deserialize_with = "present")]
    #[schema(value_type = Option<i64>, minimum = 0)]
    pub price_micros: Change<i64>,
    #[serde(deserialize_with = "present")]
    #[schema(value_type = Option<i64>, minimum = 0)]
    pub monthly_limit_micros: Change<i64>,
    #[serde(deserialize_with = "present")]
    #[schema(value_type = Option<i64>, minimum = 0)]
    pub low_balance_micros: Change<i64>,
    #[serde(deserialize_with = "present")]
    #[schema(value_type = Option<u32>)]
    pub critical_allowance: Change<u32>,
    #[serde(deserialize_with = "present")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub hold_expiry_seconds: Change<NonZeroU32>,
    #[serde(deserialize_with = "present")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub messages_per_second: Change<NonZeroU32>,
    #[serde(deserialize_with = "present")]
    #[schema(value_type = Option<Vec<String>>)]
    pub keywords: Change<Vec<String>>,
    #[serde(deserialize_with = "present")]
    #[schema(value_type = Option<String>, pattern = "^[hH][tT][tT][pP][sS]?:")]
    pub webhook_url: Change<String>,
    #[schema(value_type = Option<String>, default = json!(null), pattern = "^whsec_")]
    pub webhook_secret: Option<Secret>,
}

fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    field: D,
) -> Result<Change<T>, D::Error> {
    Option::deserialize(field).map(Some)
}

/// A tenant's terms in force, and the state of its wallet.
#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Tenant {
    pub id: Arc<str>,
    pub active: bool,
    pub balance_micros: i64,
    pub spent_this_month_micros: i64,
    pub limit_near: bool,
    pub held: i64,
    /// Why the next message could not be paid for.
    pub hold_reason: Option<Obstacle>,
    pub price_micros: i64,
    pub monthly_limit_micros: i64,
    pub low_balance_micros: i64,
    pub critical_allowance: u32,
    pub hold_expiry_seconds: Option<u32>,
    pub messages_per_second: Option<u32>,
    pub keywords: Vec<String>,
    pub webhook_url: Option<String>,
    /// Only in the answer to the change that generated it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook_secret: Option<String>,
}

impl Ledger {
    /// Creates the tenant if need be. Held messages that the new terms can pay for are released.
    pub async fn put_tenant(&self, id: &str, change: TenantChange, now: Time) -> Result<Tenant> {
        let (id, billing) = (Arc::from(id), self.billing().clone());
        self.write(move |tx| put(tx, &billing, &id, change, now)).await
    }

    pub async fn tenant(&self, id: &str, now: Time) -> Result<Tenant> {
        let (id, billing) = (Arc::from(id), self.billing().clone());
        self.read(move |tx| show(tx, &billing, &id, now)).await
    }

    /// In order of id.
    pub async fn tenants(&self, after: String, limit: u32, now: Time) -> Result<Vec<Tenant>> {
        let billing = self.billing().clone();
        self.read(move |tx| {
            let sql = "SELECT id FROM tenants WHERE id > ?1 ORDER BY id LIMIT ?2";
            let ids: Vec<Arc<str>> = tx.all(sql, params![after, limit])?;
            ids.iter().map(|id| show(tx, &billing, id, now)).collect()
        })
        .await
    }
}

fn put(
    tx: &mut Tx<'_>,
    billing: &BillingSettings,
    id: &Arc<str>,
    change: TenantChange,
    now: Time,
) -> Result<Tenant> {
    create(tx, id)?;
    wallet::keep_books(tx, billing, now, |tx, books| {
        let terms = &mut books.account(tx, id)?.terms;
        amend(terms, &change)?;
        if let Some(keywords) = &change.keywords {
            let keywords = keywords.as_deref().unwrap_or_default();
            replace_keywords(tx, id, keywords)?;
            terms.has_keywords = !keywords.is_empty();
        }
        store(tx, id, terms)?;
        books.release(tx, id, STEP_ROWS)
    })?;
    let TenantChange { webhook_url, webhook_secret, .. } = change;
    let webhook_secret = deliveries::set_tenant_endpoint(tx, id, webhook_url, webhook_secret, now)?;
    Ok(Tenant { webhook_secret, ..show(tx, billing, id, now)? })
}

fn create(tx: &mut Tx<'_>, id: &str) -> Result<()> {
    let is_plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if !is_plain || !id.starts_with(char::is_alphanumeric) || id.len() > MAX_ID_BYTES {
        return Err(LedgerError::invalid(format_args!(
            "a tenant's id is up to {MAX_ID_BYTES} ASCII letters, digits, dots, hyphens and \
             underscores, and starts with a letter or digit"
        )));
    }
    let sql = "INSERT INTO tenants (id, has_keywords, version) VALUES (?1, 0, 0)
               ON CONFLICT (id) DO NOTHING";
    if tx.execute(sql, params![id])? == 1 {
        Account::create(tx, id)?;
    }
    Ok(())
}

fn amend(terms: &mut Terms, change: &TenantChange) -> Result<()> {
    for (name, term, change) in [
        ("price_micros", &mut terms.price_micros, change.price_micros),
        ("monthly_limit_micros", &mut terms.monthly_limit_micros, change.monthly_limit_micros),
        ("low_balance_micros", &mut terms.low_balance_micros, change.low_balance_micros),
    ] {
        *term = change.unwrap_or(*term);
        term.map_or(Ok(()), |micros| wallet::check_amount(name, micros, 0))?;
    }
    for (term, change) in [
        (&mut terms.hold_expiry_seconds, change.hold_expiry_seconds),
        (&mut terms.messages_per_second, change.messages_per_second),
    ] {
        *term = change.map_or(*term, |value| value.map(NonZeroU32::get));
    }
    terms.critical_allowance = change.critical_allowance.unwrap_or(terms.critical_allowance);
    Ok(())
}

fn store(tx: &mut Tx<'_>, id: &str, terms: &Terms) -> Result<()> {
    let version = tx.next_ids("tenant_versions", 1)?;
    tx.execute(
        &format!(
            "UPDATE tenants SET (version, {}) = (?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) WHERE id = ?1",
            Terms::COLUMNS
        ),
        params![
            id,
            version,
            terms.price_micros,
            terms.monthly_limit_micros,
            terms.low_balance_micros,
            terms.critical_allowance,
            terms.hold_expiry_seconds,
            terms.messages_per_second,
            terms.has_keywords,
        ],
    )?;
    Ok(())
}

fn replace_keywords(tx: &mut Tx<'_>, id: &str, keywords: &[String]) -> Result<()> {
    if keywords.len() > MAX_KEYWORDS {
        return Err(LedgerError::invalid(format_args!("at most {MAX_KEYWORDS} keywords")));
    }
    tx.execute("DELETE FROM keywords WHERE tenant = ?1", params![id])?;
    let mut seen = HashSet::new();
    for (position, spelling) in (0_i64..).zip(keywords) {
        let word = keyword::first_word(spelling);
        let word = word.filter(|word| {
            spelling.trim_matches(is_decoration) == word.trim_matches(is_decoration)
        });
        let folded = word.map(keyword::fold).ok_or_else(|| {
            LedgerError::invalid(format_args!(
                "the keyword {spelling:?} could never match: it must be one word of letters or \
                 digits, of up to {} bytes",
                keyword::MAX_WORD_BYTES
            ))
        })?;
        if seen.insert(folded.clone()) {
            tx.execute(
                "INSERT INTO keywords (tenant, folded, spelling, position) VALUES (?1, ?2, ?3, ?4)",
                params![id, folded, spelling.trim(), position],
            )?;
        }
    }
    Ok(())
}

fn is_decoration(letter: char) -> bool {
    !letter.is_alphanumeric() && !letter.is_control()
}

fn show(tx: &mut Tx<'_>, billing: &BillingSettings, id: &Arc<str>, now: Time) -> Result<Tenant> {
    let account = Account::load(tx, billing, id, now)?;
    Ok(Tenant {
        id: id.clone(),
        active: account.is_active(),
        balance_micros: account.wallet.balance_micros,
        spent_this_month_micros: account.spent_micros,
        limit_near: account.is_near_limit(),
        held: account.wallet.held,
        hold_reason: account.obstacle(account.price_micros()),
        price_micros: account.price_micros(),
        monthly_limit_micros: account.limit_micros(),
        low_balance_micros: account.low_balance_micros(),
        critical_allowance: account.terms.critical_allowance.unwrap_or(0),
        hold_expiry_seconds: account.terms.hold_expiry_seconds,
        messages_per_second: account.terms.messages_per_second,
        keywords: keywords(tx, id)?,
        webhook_url: deliveries::tenant_endpoint_url(tx, id)?,
        webhook_secret: None,
    })
}

/// Fails with `NotFound` unless the tenant exists.
pub fn require(tx: &mut Tx<'_>, id: &str) -> Result<()> {
    terms(tx, id).map(drop)
}

pub(super) fn terms(tx: &mut Tx<'_>, id: &str) -> Result<Terms> {
    terms_of(tx, &[id])?.pop().map(|(_, terms)| terms).ok_or_else(|| missing(id))
}

/// Of those that exist.
pub(super) fn terms_of(tx: &mut Tx<'_>, ids: &[&str]) -> Result<Vec<(Arc<str>, Terms)>> {
    tx.all_of(&format!("SELECT id, {} FROM tenants WHERE id = ?1", Terms::COLUMNS), ids)
}

pub(super) fn missing(id: &str) -> LedgerError {
    LedgerError::not_found(format_args!("there is no tenant {id:?}"))
}

/// As the tenant spelt and ordered them.
pub fn keywords(tx: &mut Tx<'_>, id: &str) -> Result<Vec<String>> {
    tx.all("SELECT spelling FROM keywords WHERE tenant = ?1 ORDER BY position", params![id])
}

/// Some of a tenant's keywords: their spelling, by their folded form.
pub(super) struct Keywords(HashMap<String, String>);

impl Keywords {
    /// Those that any of `texts` starts with.
    pub fn load(tx: &mut Tx<'_>, id: &str, texts: &[&str]) -> Result<Self> {
        let words = texts.iter().filter_map(|text| keyword::first_word(text));
        let words: HashSet<_> = words.map(keyword::fold).collect();
        let sql = "SELECT folded, spelling FROM keywords WHERE tenant = ?2 AND folded = ?1";
        Ok(Self(tx.all_of_with(sql, &words, params![id])?.into_iter().collect()))
    }

    pub fn starting(&self, text: &str) -> Option<String> {
        self.0.get(&keyword::fold(keyword::first_word(text)?)).cloned()
    }
}

record! {
    pub struct RateChange {
        pub version: i64,
        pub id: Arc<str>,
        pub messages_per_second: Option<u32>,
    }
}

/// The tenants that changed after `version`, oldest change first.
pub fn changes(tx: &mut Tx<'_>, version: i64, limit: u32) -> Result<Vec<RateChange>> {
    let columns = RateChange::COLUMNS;
    let sql = format!("SELECT {columns} FROM tenants WHERE version > ?1 ORDER BY version LIMIT ?2");
    tx.all(&sql, params![version, limit])
}
