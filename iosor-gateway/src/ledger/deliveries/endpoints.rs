//! Where deliveries go.

use std::fmt;

use url::Url;

use super::secrets::{self, DEFAULT_OVERLAP, SigningKey};
use crate::ledger::db::{Record, Tx, names, params, record};
use crate::ledger::{LedgerError, Result};
use crate::message::{Time, keyword};
use crate::secret::Secret;

/// A tenant's `webhook_url`.
pub const MAIN: &str = "main";
/// A source's `forward_to`.
pub const FORWARDED_MESSAGES: &str = "messages";
/// A source's `forward_events_to`.
pub const FORWARDED_EVENTS: &str = "events";

const MAX_URL_BYTES: usize = 2048;

names! {
    pub enum Kind {
        Tenant = "tenant",
        Source = "source",
    }
}

names! {
    #[derive(utoipa::ToSchema)]
    #[schema(as = EndpointState)]
    pub enum State {
        Active = "active",
        Paused = "paused",
        /// It answered 410.
        Disabled = "disabled",
    }
}

/// The tenant or the forwarding source that an endpoint belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Owner {
    pub kind: Kind,
    pub name: String,
}

impl Owner {
    pub fn tenant(id: &str) -> Self {
        Self { kind: Kind::Tenant, name: id.into() }
    }

    pub fn source(name: &str) -> Self {
        Self { kind: Kind::Source, name: name.into() }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.name(), self.name)
    }
}

record! {
    #[derive(Clone)]
    pub struct Endpoint {
        pub id: i64,
        pub kind: Kind,
        pub owner: String,
        pub name: String,
        pub url: Option<String>,
        pub state: State,
        pub revision: i64,
        pub failing_since: Option<Time>,
    }
}

impl Endpoint {
    pub fn owner(&self) -> Owner {
        Owner { kind: self.kind, name: self.owner.clone() }
    }
}

pub fn keyword_endpoint_name(word: &str) -> String {
    format!("keyword:{}", keyword::fold(word))
}

pub fn get(tx: &mut Tx<'_>, id: i64) -> Result<Endpoint> {
    tx.one(&format!("SELECT {} FROM endpoints WHERE id = ?1", Endpoint::COLUMNS), params![id])
}

pub fn find(tx: &mut Tx<'_>, owner: &Owner, name: &str) -> Result<Option<Endpoint>> {
    let columns = Endpoint::COLUMNS;
    let sql =
        format!("SELECT {columns} FROM endpoints WHERE kind = ?1 AND owner = ?2 AND name = ?3");
    tx.optional(&sql, params![owner.kind, owner.name, name])
}

pub fn all(tx: &mut Tx<'_>, owner: &Owner) -> Result<Vec<Endpoint>> {
    let columns = Endpoint::COLUMNS;
    let sql =
        format!("SELECT {columns} FROM endpoints WHERE kind = ?1 AND owner = ?2 ORDER BY name");
    tx.all(&sql, params![owner.kind, owner.name])
}

/// Creates the endpoint, without a URL, if there is none. Returns its id.
pub fn ensure(tx: &mut Tx<'_>, owner: &Owner, name: &str) -> Result<i64> {
    if let Some(endpoint) = find(tx, owner, name)? {
        return Ok(endpoint.id);
    }
    let id = tx.next_ids("endpoints", 1)?;
    tx.execute(
        "INSERT INTO endpoints (id, kind, owner, name, state, revision)
         VALUES (?1, ?2, ?3, ?4, ?5, 1)",
        params![id, owner.kind, owner.name, name, State::Active],
    )?;
    Ok(id)
}

pub fn tenant_endpoint_url(tx: &mut Tx<'_>, tenant: &str) -> Result<Option<String>> {
    Ok(find(tx, &Owner::tenant(tenant), MAIN)?.and_then(|endpoint| endpoint.url))
}

/// `url` is `None` to leave it and `Some(None)` to remove it. Returns a secret that was generated
/// because the tenant had none.
pub fn set_tenant_endpoint(
    tx: &mut Tx<'_>,
    tenant: &str,
    url: Option<Option<String>>,
    secret: Option<Secret>,
    now: Time,
) -> Result<Option<String>> {
    if let Some(secret) = secret {
        secrets::rotate(tx, tenant, &SigningKey::parse(&secret)?, now + DEFAULT_OVERLAP)?;
    }
    url.map_or(Ok(None), |url| set_url(tx, tenant, MAIN, url.as_deref(), now))
}

/// Sets or removes the URL of one of a tenant's endpoints. What waits for it goes on waiting.
/// Returns a secret that was generated because the tenant had none.
pub fn set_url(
    tx: &mut Tx<'_>,
    tenant: &str,
    name: &str,
    url: Option<&str>,
    now: Time,
) -> Result<Option<String>> {
    url.map(check_url).transpose()?;
    let owner = Owner::tenant(tenant);
    if find(tx, &owner, name)?.and_then(|endpoint| endpoint.url).as_deref() == url {
        return Ok(None);
    }
    let id = ensure(tx, &owner, name)?;
    tx.execute(
        "UPDATE endpoints SET url = ?2, state = CASE state WHEN ?3 THEN ?4 ELSE state END
         WHERE id = ?1",
        params![id, url, State::Disabled, State::Active],
    )?;
    start_afresh(tx, id, now)?;
    // A keyword's endpoint that has lost its own URL uses the main one.
    revise_all(tx, &owner)?;
    if url.is_some() { secrets::ensure(tx, tenant, now) } else { Ok(None) }
}

fn check_url(text: &str) -> Result<()> {
    // The parser would drop these silently.
    let is_plain = text.len() <= MAX_URL_BYTES && !text.contains(char::is_control);
    match Url::parse(text) {
        Ok(url) if is_plain && matches!(url.scheme(), "http" | "https") => Ok(()),
        _ => Err(LedgerError::invalid(format_args!(
            "a webhook URL starts with https:// or http://, names a host, and is one line of at \
             most {MAX_URL_BYTES} bytes"
        ))),
    }
}

pub fn pause(tx: &mut Tx<'_>, id: i64) -> Result<()> {
    set_state(tx, id, State::Paused)
}

/// Also ends a 410's effect, and brings every scheduled retry forward.
pub fn resume(tx: &mut Tx<'_>, id: i64, now: Time) -> Result<()> {
    set_state(tx, id, State::Active)?;
    start_afresh(tx, id, now)
}

fn set_state(tx: &mut Tx<'_>, id: i64, state: State) -> Result<()> {
    tx.execute("UPDATE endpoints SET state = ?2 WHERE id = ?1", params![id, state])?;
    revise(tx, id)
}

fn start_afresh(tx: &mut Tx<'_>, id: i64, now: Time) -> Result<()> {
    tx.execute("UPDATE endpoints SET failing_since = NULL WHERE id = ?1", params![id])?;
    tx.execute(
        "UPDATE deliveries SET due_at = ?2 WHERE endpoint = ?1 AND class IN (0, 1, 2) AND due_at > ?2",
        params![id, now],
    )
    .map(drop)
}

/// Has the lease's holder, in whichever process, read the endpoint and its deliveries again.
pub(super) fn revise(tx: &mut Tx<'_>, id: i64) -> Result<()> {
    tx.execute("UPDATE endpoints SET revision = revision + 1 WHERE id = ?1", params![id]).map(drop)
}

pub(super) fn revise_all(tx: &mut Tx<'_>, owner: &Owner) -> Result<()> {
    all(tx, owner)?.iter().try_for_each(|endpoint| revise(tx, endpoint.id))
}
