//! Exports of the queue's capped logs, and the erasure of one sender from them and the ledger.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use axum::routing::{delete, get};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::TryStreamExt;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::export::{self, Format};
use crate::ledger::Ledger;
use crate::message::{Key, Time, number};
use crate::problem::{Path, Problem, Query};
use crate::queue::logs::{Detail, Log, Logs, Record};

const TWIN_COLUMNS: &[&str] = &["key", "source", "id", "from", "to", "text", "seen_at", "data_hex"];
const REQUEST_COLUMNS: &[&str] =
    &["source", "seen_at", "reason", "method", "query", "headers", "body", "body_base64"];

pub fn routes(logs: Arc<Logs>, ledger: Ledger) -> Router {
    let exporter = |log| get(move |logs, filter| export_log(log, logs, filter));
    let erasure = Router::new()
        .route("/v1/senders/{number}", delete(erase_sender))
        .with_state((Arc::clone(&logs), ledger));
    Router::new()
        .route("/v1/twins/export", exporter(Log::Twins))
        .route("/v1/events/export", exporter(Log::Events))
        .route("/v1/unparsed/export", exporter(Log::Unparsed))
        .with_state(logs)
        .merge(erasure)
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Filter {
    #[serde(default)]
    format: Format,
    source: Option<String>,
    since: Option<Time>,
    until: Option<Time>,
    key: Option<Key>,
    id: Option<String>,
    from: Option<String>,
    to: Option<String>,
}

impl Filter {
    fn matches(&self, record: &Record) -> bool {
        let is_in_range = self.source.as_deref().is_none_or(|source| *source == *record.source)
            && self.since.is_none_or(|since| record.seen_at >= since)
            && self.until.is_none_or(|until| record.seen_at < until);
        let Detail::Twin { key, sms } = &record.detail else { return is_in_range };
        is_in_range
            && self.key.is_none_or(|wanted| wanted == *key)
            && (self.id.is_none() || self.id == sms.id)
            && self.from.as_ref().is_none_or(|from| *from == sms.from)
            && self.to.as_ref().is_none_or(|to| *to == sms.to)
    }
}

async fn export_log(
    log: Log,
    State(logs): State<Arc<Logs>>,
    Query(mut filter): Query<Filter>,
) -> Result<Response, Problem> {
    let names_a_message = filter.key.is_some()
        || [&filter.id, &filter.from, &filter.to].iter().any(|field| field.is_some());
    if log != Log::Twins && names_a_message {
        return Err(Problem::bad_request("this log can be filtered by source, since and until"));
    }
    for wanted in [&mut filter.from, &mut filter.to].into_iter().flatten() {
        *wanted = number::normalise(wanted, None);
    }
    let (format, columns) =
        (filter.format, if log == Log::Twins { TWIN_COLUMNS } else { REQUEST_COLUMNS });
    let pages = logs.read(log).map_err(Problem::unavailable).map_ok(move |records| {
        records.into_iter().filter(|record| filter.matches(record)).map(row).collect()
    });
    export::respond(format, columns, pages).await
}

fn row(Record { seen_at, source, detail }: Record) -> Value {
    match detail {
        Detail::Twin { key, sms } => json!({
            "key": key, "source": source, "id": sms.id, "from": sms.from, "to": sms.to,
            "text": sms.body.text(), "seen_at": seen_at,
            "data_hex": sms.body.text().is_none().then(|| hex::encode(sms.body.as_bytes())),
        }),
        Detail::Request { reason, request } => {
            let text = |(name, value): &(String, Vec<u8>)| {
                (name.clone(), String::from_utf8_lossy(value).into())
            };
            let body = str::from_utf8(&request.body).ok();
            json!({
                "source": source, "seen_at": seen_at, "reason": reason, "method": request.method,
                "query": request.query, "headers": request.headers.iter().map(text).collect::<Map<_, _>>(),
                "body": body, "body_base64": body.is_none().then(|| BASE64_STANDARD.encode(&request.body)),
            })
        }
    }
}

async fn erase_sender(
    State((logs, ledger)): State<(Arc<Logs>, Ledger)>,
    Path(sender): Path<String>,
) -> Result<Json<Value>, Problem> {
    let sender = number::normalise(&sender, None);
    let messages = ledger.erase_sender(sender.clone(), Time::now()).await?;
    let records =
        logs.erase(|record| record.is_from(&sender)).await.map_err(Problem::unavailable)?;
    Ok(Json(json!({"messages_erased": messages, "log_records_erased": records})))
}
