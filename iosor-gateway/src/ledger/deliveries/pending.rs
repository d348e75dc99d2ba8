//! Reads an endpoint's pending deliveries, in the order of sending.

use foldhash::{HashMap, HashSet};

use super::dead_letters::Reason;
use super::endpoints::{self, Endpoint, Kind, MAIN};
use super::secrets::{self, SigningKey};
use super::webhook_body;
use crate::ledger::db::{Tx, params};
use crate::ledger::{Result, messages};
use crate::message::{Class, Key, RawRequest, Time};

/// A page ends once its requests are this large.
const MAX_PAGE_BYTES: usize = 1 << 20;

/// What it takes to send to an endpoint now.
pub struct Target {
    pub endpoint: Endpoint,
    /// A tenant's: the endpoint's own, or else the main one.
    pub url: Option<String>,
    pub keys: Vec<SigningKey>,
}

pub struct Delivery {
    pub seq: i64,
    pub key: Key,
    pub class: Class,
    pub created_at: Time,
    /// How many have been made.
    pub attempts: u32,
    pub content: Result<Content, Reason>,
}

pub enum Content {
    /// JSON, for a tenant.
    Webhook(Vec<u8>),
    Forward(RawRequest),
}

pub fn target(tx: &mut Tx<'_>, endpoint: i64, now: Time) -> Result<Target> {
    let endpoint = endpoints::get(tx, endpoint)?;
    if endpoint.kind == Kind::Source {
        return Ok(Target { endpoint, url: None, keys: Vec::new() });
    }
    let url = match &endpoint.url {
        Some(url) => Some(url.clone()),
        None => endpoints::find(tx, &endpoint.owner(), MAIN)?.and_then(|main| main.url),
    };
    Ok(Target { url, keys: secrets::keys(tx, &endpoint.owner, now)?, endpoint })
}

/// Which of the deliveries that are due to read.
pub struct Selection {
    /// In order of priority.
    pub classes: &'static [Class],
    pub newest_first: bool,
    pub limit: usize,
    /// Those that the reader has in hand.
    pub except: HashSet<i64>,
}

#[derive(Default)]
pub struct Page {
    pub deliveries: Vec<Delivery>,
    /// When it is worth reading again, if nothing changes meanwhile.
    pub more_at: Option<Time>,
}

pub fn due(tx: &mut Tx<'_>, endpoint: i64, selection: &Selection, now: Time) -> Result<Page> {
    let order = if selection.newest_first { "due_at DESC, seq DESC" } else { "due_at, seq" };
    let sql = format!(
        "SELECT seq FROM deliveries WHERE endpoint = ?1 AND class = ?2 AND due_at <= ?3
         ORDER BY {order} LIMIT ?4"
    );
    let mut seqs = Vec::new();
    for class in selection.classes {
        let rows = (selection.limit + selection.except.len()) as i64;
        tx.for_each(&sql, params![endpoint, class, now, rows], |seq: i64| {
            if seqs.len() < selection.limit && !selection.except.contains(&seq) {
                seqs.push(seq);
            }
        })?;
        if seqs.len() == selection.limit {
            break;
        }
    }
    let deliveries = load(tx, &seqs)?;
    let saw_all = selection.classes == Class::ALL
        && seqs.len() < selection.limit
        && deliveries.len() == seqs.len();
    let more_at = if saw_all { next_due(tx, endpoint, now)? } else { Some(now) };
    Ok(Page { deliveries, more_at })
}

fn load(tx: &mut Tx<'_>, seqs: &[i64]) -> Result<Vec<Delivery>> {
    type Stored = (Key, Class, Time, u32, Option<i64>, Option<Vec<u8>>, bool);
    let mut deliveries = Vec::with_capacity(seqs.len());
    let mut position_of_message = HashMap::default();
    let mut page_bytes = 0;
    // Forwarded requests can be large, so they are read one by one, until the page is full.
    let sql = "SELECT seq, key, class, created_at, attempts, message, event, request IS NOT NULL
               FROM deliveries WHERE seq = ?1";
    let mut rows: HashMap<i64, Stored> = tx.all_of(sql, seqs)?.into_iter().collect();
    for (seq, row) in seqs.iter().filter_map(|seq| rows.remove_entry(seq)) {
        let (key, class, created_at, attempts, message, event, has_request) = row;
        let sql = "SELECT request FROM deliveries WHERE seq = ?1";
        let request: Option<Vec<u8>> =
            has_request.then(|| tx.one(sql, params![seq])).transpose()?;
        page_bytes += request.as_ref().map_or(0, Vec::len);
        let content = match (event, request) {
            (Some(body), _) => Ok(Content::Webhook(body)),
            (None, Some(request)) => {
                postcard::from_bytes(&request).map(Content::Forward).map_err(|_| Reason::Unreadable)
            }
            (None, None) => Err(Reason::Erased),
        };
        position_of_message.extend(message.map(|message| (message, deliveries.len())));
        deliveries.push(Delivery { seq, key, class, created_at, attempts, content });
        if page_bytes >= MAX_PAGE_BYTES {
            break;
        }
    }
    let message_seqs: Vec<i64> = position_of_message.keys().copied().collect();
    for message in messages::load(tx, &message_seqs)?.iter().filter(|message| !message.erased) {
        let body = webhook_body("message.received", message.received_at, message.data())?;
        deliveries[position_of_message[&message.seq]].content = Ok(Content::Webhook(body));
    }
    Ok(deliveries)
}

/// When the first delivery that is not due yet will be.
fn next_due(tx: &mut Tx<'_>, endpoint: i64, now: Time) -> Result<Option<Time>> {
    let sql =
        "SELECT MIN(due_at) FROM deliveries WHERE endpoint = ?1 AND class = ?2 AND due_at > ?3";
    let mut times = Vec::new();
    for class in Class::ALL {
        times.extend(tx.one::<Option<Time>>(sql, params![endpoint, class, now])?);
    }
    Ok(times.into_iter().min())
}

pub fn count(tx: &mut Tx<'_>, endpoint: i64) -> Result<u64> {
    let sql = "SELECT COUNT(*) FROM deliveries WHERE endpoint = ?1 AND due_at IS NOT NULL";
    tx.one(sql, params![endpoint])
}

/// Up to `limit` deliveries that have more than `backlog` ahead of them.
pub fn beyond(tx: &mut Tx<'_>, endpoint: i64, backlog: u32, limit: u32) -> Result<Vec<i64>> {
    tx.all(
        "SELECT seq FROM deliveries WHERE endpoint = ?1 AND due_at IS NOT NULL
         ORDER BY class, due_at, seq LIMIT ?3 OFFSET ?2",
        params![endpoint, backlog, limit],
    )
}

/// Up to `limit` deliveries that have been due since before `cutoff`.
pub fn overdue(tx: &mut Tx<'_>, endpoint: i64, cutoff: Time, limit: u32) -> Result<Vec<i64>> {
    tx.all(
        "SELECT seq FROM deliveries WHERE endpoint = ?1 AND class IN (0, 1, 2) AND due_at < ?2
         LIMIT ?3",
        params![endpoint, cutoff, limit],
    )
}
