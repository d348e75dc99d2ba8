//! New deliveries, written in the transaction that settles what they carry.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::endpoints::{
    self, FORWARDED_EVENTS, FORWARDED_MESSAGES, MAIN, Owner, keyword_endpoint_name,
};
use crate::ledger::db::{ToValue, Tx, Value, params};
use crate::ledger::{LedgerError, Result};
use crate::message::{Class, Key, Payload, Time, Work};

/// A message in the inbox that its tenant may now receive.
#[derive(Clone, Debug)]
pub struct Deliverable {
    pub seq: i64,
    pub key: Key,
    pub tenant: Arc<str>,
    pub class: Class,
    pub keyword: Option<String>,
}

/// The body of a webhook to a tenant.
pub fn webhook_body(kind: &str, timestamp: Time, data: impl Serialize) -> Result<Vec<u8>> {
    #[derive(Serialize)]
    struct Body<'a, T> {
        r#type: &'a str,
        timestamp: Time,
        data: T,
    }
    serde_json::to_vec(&Body { r#type: kind, timestamp, data }).map_err(LedgerError::failed)
}

/// Skips the messages of tenants without an endpoint.
pub fn enqueue_messages(tx: &mut Tx<'_>, messages: &[Deliverable], now: Time) -> Result<()> {
    let routes = Routes::load(tx, messages.iter().map(|message| &*message.tenant).collect())?;
    let row = |message: &Deliverable| {
        let endpoint = routes.find(&message.tenant, message.keyword.as_deref())?;
        Some((endpoint, message.key, message.class, message.seq))
    };
    let rows: Vec<_> = messages.iter().filter_map(row).collect();
    insert(tx, "message", &rows, now)
}

/// Does nothing for a tenant without a main endpoint.
pub fn enqueue_event(
    tx: &mut Tx<'_>,
    tenant: &str,
    kind: &str,
    data: &serde_json::Value,
    now: Time,
) -> Result<()> {
    let Some(endpoint) = Routes::load(tx, [tenant].into_iter().collect())?.find(tenant, None)
    else {
        return Ok(());
    };
    // Critical, because a warning is of no use behind the backlog that caused it.
    let row = (endpoint, Key(rand::random()), Class::Critical, webhook_body(kind, now, data)?);
    insert(tx, "event", &[row], now)
}

/// Skips work that is not for forwarding.
pub fn enqueue_forwards(tx: &mut Tx<'_>, forwards: &[&Work], now: Time) -> Result<()> {
    let mut routes = HashMap::default();
    let mut rows = Vec::new();
    for work in forwards {
        let (name, request) = match &work.payload {
            Payload::ForwardMessage(request) => (FORWARDED_MESSAGES, request),
            Payload::ForwardEvent(request) => (FORWARDED_EVENTS, request),
            Payload::Message { .. } => continue,
        };
        let endpoint = match routes.entry((&*work.source, name)) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(unknown) => {
                *unknown.insert(endpoints::ensure(tx, &Owner::source(&work.source), name)?)
            }
        };
        let request = postcard::to_stdvec(request).map_err(LedgerError::failed)?;
        rows.push((endpoint, work.key, work.class, request));
    }
    insert(tx, "request", &rows, now)
}

/// The endpoints that have a URL, by tenant and name.
struct Routes(HashMap<String, HashMap<String, i64>>);

impl Routes {
    fn load(tx: &mut Tx<'_>, tenants: HashSet<&str>) -> Result<Self> {
        let sql = "SELECT owner, name, id FROM endpoints
                   WHERE kind = 'tenant' AND owner = ?1 AND url IS NOT NULL";
        let mut routes = Self(HashMap::default());
        for (tenant, name, id) in tx.all_of(sql, tenants)? {
            routes.0.entry(tenant).or_default().insert(name, id);
        }
        Ok(routes)
    }

    fn find(&self, tenant: &str, keyword: Option<&str>) -> Option<i64> {
        let by_name = self.0.get(tenant)?;
        let own = keyword.and_then(|word| by_name.get(&keyword_endpoint_name(word)));
        own.or_else(|| by_name.get(MAIN)).copied()
    }
}

fn insert<T: ToValue>(
    tx: &mut Tx<'_>,
    content_column: &str,
    rows: &[(i64, Key, Class, T)],
    now: Time,
) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let first = tx.next_ids("deliveries", rows.len())?;
    let now = now.to_value();
    let values = rows.iter().zip(first..).map(|((endpoint, key, class, content), seq)| {
        let seq = Value::Integer(seq);
        [seq, endpoint.to_value(), key.to_value(), class.to_value(), content.to_value(), now, now]
    });
    let columns = ["seq", "endpoint", "key", "class", content_column, "created_at", "due_at"];
    tx.insert("deliveries", columns, values)?;
    tx.wake_dispatcher();
    Ok(())
}

/// Erases up to `limit` forwarded requests that are still undelivered, and returns how many. Their
/// rows end as dead letters. A tenant's deliveries hold no text or number of their own.
pub fn erase_before(tx: &mut Tx<'_>, cutoff: Time, limit: u32) -> Result<u64> {
    tx.execute(
        "UPDATE deliveries SET request = NULL WHERE seq IN
         (SELECT seq FROM deliveries WHERE request IS NOT NULL AND created_at < ?1 LIMIT ?2)",
        params![cutoff, limit],
    )
}
