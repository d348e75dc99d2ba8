//! Who held which number when.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::db::{Record, Tx, params, record};
use super::messages::{self, Message, State};
use super::wallet::{Books, keep_books};
use super::{BillingSettings, Ledger, LedgerError, Result, STEP_ROWS, tenants};
use crate::message::{Class, Time, number};

const MAX_NAME_BYTES: usize = 64;

/// `routed_seq` is how far the search for unrouted messages has come, until it is over.
pub(super) const SCHEMA: &str = "
CREATE TABLE allocations (
    id INTEGER PRIMARY KEY,
    number TEXT NOT NULL,
    source TEXT,
    tenant TEXT NOT NULL,
    class INTEGER NOT NULL,
    since INTEGER NOT NULL,
    until INTEGER,
    version INTEGER NOT NULL,
    routed_seq INTEGER
) STRICT;
CREATE INDEX allocations_by_number ON allocations (number);
CREATE INDEX allocations_by_tenant ON allocations (tenant, id) WHERE until IS NULL;
CREATE INDEX allocations_by_version ON allocations (version);
CREATE INDEX allocations_routing ON allocations (id) WHERE routed_seq IS NOT NULL;";

record! {
    /// A tenant holds a number from `since` up to, but not including, `until`.
    #[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
    pub struct Allocation {
        pub id: i64,
        pub number: String,
        // Absent: at every source.
        pub source: Option<String>,
        pub tenant: Arc<str>,
        pub class: Class,
        pub since: Time,
        pub until: Option<Time>,
        #[serde(skip)]
        pub version: i64,
    }
}

#[derive(Clone, Debug, Default, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Claim {
    pub tenant: String,
    pub class: Option<Class>,
    pub since: Option<Time>,
    /// Only for a short code or a name.
    pub source: Option<String>,
}

impl Ledger {
    /// Repeated for the tenant that holds the number, it can change the class or begin earlier.
    pub async fn allocate(&self, number: &str, claim: Claim, now: Time) -> Result<Allocation> {
        let (number, billing) = (number.to_owned(), self.billing().clone());
        self.write(move |tx| allocate(tx, &billing, &number, claim, now)).await
    }

    pub async fn release(
        &self,
        number: &str,
        source: Option<String>,
        now: Time,
    ) -> Result<Allocation> {
        let number = spell(number)?;
        self.write(move |tx| {
            let history = history(tx, &number)?;
            let open = history.into_iter().find(|held| held.is_open_at(source.as_deref()));
            let mut allocation = open.ok_or_else(|| {
                let place = source.map_or("for all sources".into(), |name| format!("at {name:?}"));
                LedgerError::not_found(format_args!("{number} is not allocated {place}"))
            })?;
            allocation.until = Some(now.max(allocation.since));
            store(tx, &mut allocation)?;
            Ok(allocation)
        })
        .await
    }

    /// Past and present allocations of a number, oldest first.
    pub async fn number_history(
        &self,
        number: &str,
        after: i64,
        limit: u32,
    ) -> Result<Vec<Allocation>> {
        let number = spell(number)?;
        let sql = select("number = ?1 AND id > ?2 ORDER BY id LIMIT ?3");
        self.read(move |tx| tx.all(&sql, params![number, after, limit])).await
    }

    /// Allocations that have not been released, oldest first.
    pub async fn numbers(
        &self,
        tenant: Option<String>,
        after: i64,
        limit: u32,
    ) -> Result<Vec<Allocation>> {
        let page = "until IS NULL AND id > ?1 ORDER BY id LIMIT ?2";
        self.read(move |tx| match tenant {
            None => tx.all(&select(page), params![after, limit]),
            Some(tenant) => {
                tenants::require(tx, &tenant)?;
                tx.all(&select(&format!("tenant = ?3 AND {page}")), params![after, limit, tenant])
            }
        })
        .await
    }
}

/// [`Ledger::allocate`], as one of many changes in a transaction.
pub fn allocate(
    tx: &mut Tx<'_>,
    billing: &BillingSettings,
    number: &str,
    claim: Claim,
    now: Time,
) -> Result<Allocation> {
    let number = spell(number)?;
    check_source(&number, claim.source.as_deref())?;
    tenants::require(tx, &claim.tenant)?;
    let history = history(tx, &number)?;
    let own = history
        .iter()
        .find(|held| held.is_open_at(claim.source.as_deref()) && *held.tenant == *claim.tenant);
    let mut allocation = match own {
        Some(own) => own.clone(),
        None => Allocation {
            id: tx.next_ids("allocations", 1)?,
            number,
            source: claim.source,
            tenant: claim.tenant.into(),
            class: Class::Normal,
            since: claim.since.unwrap_or(now),
            until: None,
            version: 0,
        },
    };
    allocation.class = claim.class.unwrap_or(allocation.class);
    allocation.since = allocation.since.min(claim.since.unwrap_or(allocation.since));
    if own.is_none_or(|own| allocation.since < own.since) {
        history.iter().try_for_each(|other| allocation.check_follows(other, billing.quarantine))?;
    }
    store(tx, &mut allocation)?;
    route_unrouted(tx, billing, &allocation, 0, now)?;
    Ok(allocation)
}

fn is_name(text: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&text.len()) && !text.contains(char::is_control)
}

pub(super) fn spell(raw: &str) -> Result<String> {
    Some(number::normalise(raw, None)).filter(|number| is_name(number)).ok_or_else(|| {
        LedgerError::invalid(format_args!(
            "a number is 1 to {MAX_NAME_BYTES} bytes, without control characters"
        ))
    })
}

pub(super) fn check_source(number: &str, source: Option<&str>) -> Result<()> {
    match source {
        Some(_) if number.starts_with('+') => Err(LedgerError::invalid(format_args!(
            "{number} is the same number at every source: only a short code takes a source"
        ))),
        Some(source) if !is_name(source) => Err(LedgerError::invalid("source must name a source")),
        _ => Ok(()),
    }
}

impl Allocation {
    pub(super) fn is_open_at(&self, source: Option<&str>) -> bool {
        self.until.is_none() && self.source.as_deref() == source
    }

    /// Whether both would take some source's messages, for different tenants.
    fn rivals(&self, other: &Self) -> bool {
        let share_source =
            self.source.is_none() || other.source.is_none() || self.source == other.source;
        share_source && self.tenant != other.tenant && other.until != Some(other.since)
    }

    fn check_follows(&self, other: &Self, quarantine: Duration) -> Result<()> {
        let Self { number, tenant, .. } = other;
        match other.until.map(|until| until + quarantine) {
            _ if !self.rivals(other) => Ok(()),
            None => Err(LedgerError::conflict(format_args!(
                "{number} is held by {tenant}: release it first"
            ))),
            Some(free_at) if self.since < free_at => Err(LedgerError::conflict(format_args!(
                "{number} was held by {tenant} and is in quarantine: another tenant's allocation \
                 can begin at {free_at} or later (billing.quarantine)"
            ))),
            Some(_) => Ok(()),
        }
    }
}

fn select(condition: &str) -> String {
    format!("SELECT {} FROM allocations WHERE {condition}", Allocation::COLUMNS)
}

fn history(tx: &mut Tx<'_>, number: &str) -> Result<Vec<Allocation>> {
    tx.all(&select("number = ?1"), params![number])
}

/// Every allocation of these distinct recipients, in any order.
pub(super) fn histories<'a>(
    tx: &mut Tx<'_>,
    recipients: impl IntoIterator<Item = &'a str>,
) -> Result<Vec<Allocation>> {
    tx.all_of(&select("number = ?1"), recipients.into_iter().filter(|number| is_name(number)))
}

fn store(tx: &mut Tx<'_>, allocation: &mut Allocation) -> Result<()> {
    allocation.version = tx.next_ids("allocation_versions", 1)?;
    let Allocation { id, number, source, tenant, class, since, until, version } = &*allocation;
    tx.execute(
        "INSERT INTO allocations (id, number, source, tenant, class, since, until, version)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
         ON CONFLICT (id) DO UPDATE SET class = ?5, since = ?6, until = ?7, version = ?8",
        params![id, number, source, tenant, class, since, until, version],
    )?;
    Ok(())
}

/// The allocations that changed after `version`, oldest change first.
pub fn changes(tx: &mut Tx<'_>, version: i64, limit: u32) -> Result<Vec<Allocation>> {
    tx.all(&select("version > ?1 ORDER BY version LIMIT ?2"), params![version, limit])
}

/// The allocation that held the recipient when the message was sent.
pub(super) fn owner<'a>(history: &'a [Allocation], message: &Message) -> Option<&'a Allocation> {
    // Nothing is sent after it arrives, whatever the provider's clock says.
    let sent_at = message.sent_at.unwrap_or(message.received_at).min(message.received_at);
    // A time in whole seconds stands for all of that second, in which a number may be allocated.
    let imprecision = Duration::from_millis(if sent_at.millis() % 1000 == 0 { 999 } else { 0 });
    let sent_by = (sent_at + imprecision).min(message.received_at);
    let candidates = history.iter().filter(|held| {
        held.source.as_deref().is_none_or(|source| *source == *message.source)
            && held.since <= sent_by
            && held.until.is_none_or(|until| sent_at.max(held.since) < until)
    });
    candidates.max_by_key(|held| (held.since <= sent_at, held.source.is_some(), held.id))
}

/// Gives a message to its owner in its recipient's `history`, if it has one.
pub(super) fn route(
    tx: &mut Tx<'_>,
    books: &mut Books<'_>,
    history: &[Allocation],
    message: &mut Message,
) -> Result<()> {
    let Some(allocation) = owner(history, message) else { return Ok(()) };
    message.tenant = Some(allocation.tenant.clone());
    // The gateway may have promoted or deferred it, or may not have known its number yet.
    message.class = match (message.class, allocation.class) {
        (Class::Critical, _) | (_, Class::Critical) => Class::Critical,
        (queued, allocated) => queued.max(allocated),
    };
    if message.state == State::Incomplete {
        return Ok(());
    }
    books.take_in(tx, &allocation.tenant, message)
}

/// One step of the search for messages that an allocation now covers.
fn route_unrouted(
    tx: &mut Tx<'_>,
    billing: &BillingSettings,
    allocation: &Allocation,
    after_seq: i64,
    now: Time,
) -> Result<()> {
    let sql = messages::select(
        "recipient = ?1 AND state = 'unrouted' AND seq > ?2 ORDER BY seq LIMIT ?3",
    );
    let mut unrouted: Vec<Message> =
        tx.all(&sql, params![allocation.number.as_bytes(), after_seq, STEP_ROWS])?;
    let routed_seq = unrouted.get(STEP_ROWS as usize - 1).map(|last| last.seq);
    let sql = "UPDATE allocations SET routed_seq = ?2 WHERE id = ?1";
    tx.execute(sql, params![allocation.id, routed_seq])?;
    if unrouted.is_empty() {
        return Ok(());
    }
    let history = history(tx, &allocation.number)?;
    keep_books(tx, billing, now, |tx, books| {
        for message in &mut unrouted {
            route(tx, books, &history, message)?;
        }
        unrouted.retain(|message| message.tenant.is_some());
        messages::update(tx, &unrouted)
    })
}

/// The ids of allocations whose search for unrouted messages is not over.
pub(super) fn still_routing(tx: &mut Tx<'_>, limit: u32) -> Result<Vec<i64>> {
    let sql = "SELECT id FROM allocations WHERE routed_seq IS NOT NULL ORDER BY id LIMIT ?1";
    tx.all(sql, params![limit])
}

pub(super) fn continue_routing(
    tx: &mut Tx<'_>,
    billing: &BillingSettings,
    id: i64,
    now: Time,
) -> Result<()> {
    let routed_seq: Option<i64> =
        tx.one("SELECT routed_seq FROM allocations WHERE id = ?1", params![id])?;
    let allocation = tx.one(&select("id = ?1"), params![id])?;
    routed_seq.map_or(Ok(()), |seq| route_unrouted(tx, billing, &allocation, seq, now))
}
