//! Exports of the queue's capped logs, and the erasure of one sender from them and the ledger.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::export::{self, Format};
use crate::ledger::Ledger;
use crate::message::{Key, RawRequest, Sms, Time, number};
use crate::problem::{Path, Problem, Query};
use crate::queue::logs::{Detail, Log, Logs, Record};

const TWIN_COLUMNS: &[&str] = &["key", "source", "id", "from", "to", "text", "seen_at", "data_hex"];
const REQUEST_COLUMNS: &[&str] =
    &["source", "seen_at", "reason", "method", "query", "headers", "body", "body_base64"];

type Stores = (Arc<Logs>, Ledger);

pub fn routes() -> OpenApiRouter<Stores> {
    OpenApiRouter::new()
        .routes(routes!(twins))
        .routes(routes!(events))
        .routes(routes!(unparsed))
        .routes(routes!(erase_sender))
}

#[derive(Default, Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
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

#[derive(Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct RequestFilter {
    #[serde(default)]
    format: Format,
    source: Option<String>,
    since: Option<Time>,
    until: Option<Time>,
}

impl From<RequestFilter> for Filter {
    fn from(RequestFilter { format, source, since, until }: RequestFilter) -> Self {
        Self { format, source, since, until, ..Self::default() }
    }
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

/// Export the twins that were stopped, with their lock keys.
#[utoipa::path(get, path = "/v1/twins/export", params(Filter),
    responses((status = OK, content((Twin = "application/x-ndjson"), (String = "text/csv")))))]
async fn twins(
    State((logs, _ledger)): State<Stores>,
    Query(filter): Query<Filter>,
) -> Result<Response, Problem> {
    export_log(Log::Twins, logs, filter).await
}

/// Export receipts and the providers' other events.
#[utoipa::path(get, path = "/v1/events/export", params(RequestFilter),
    responses((status = OK, content((LoggedRequest = "application/x-ndjson"), (String = "text/csv")))))]
async fn events(
    State((logs, _ledger)): State<Stores>,
    Query(filter): Query<RequestFilter>,
) -> Result<Response, Problem> {
    export_log(Log::Events, logs, filter.into()).await
}

/// Export authentic requests that could not be read.
#[utoipa::path(get, path = "/v1/unparsed/export", params(RequestFilter),
    responses((status = OK, content((LoggedRequest = "application/x-ndjson"), (String = "text/csv")))))]
async fn unparsed(
    State((logs, _ledger)): State<Stores>,
    Query(filter): Query<RequestFilter>,
) -> Result<Response, Problem> {
    export_log(Log::Unparsed, logs, filter.into()).await
}

async fn export_log(log: Log, logs: Arc<Logs>, mut filter: Filter) -> Result<Response, Problem> {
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

#[derive(Serialize, utoipa::ToSchema)]
struct Twin {
    key: Key,
    source: Arc<str>,
    id: Option<String>,
    from: String,
    to: String,
    text: Option<String>,
    seen_at: Time,
    /// The body, where it is not text.
    data_hex: Option<String>,
}

#[derive(Serialize, utoipa::ToSchema)]
struct LoggedRequest {
    source: Arc<str>,
    seen_at: Time,
    reason: String,
    method: String,
    query: String,
    headers: BTreeMap<String, String>,
    body: Option<String>,
    /// The body, where it is not text.
    body_base64: Option<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Row {
    Twin(Twin),
    Request(LoggedRequest),
}

fn row(Record { seen_at, source, detail }: Record) -> Row {
    match detail {
        Detail::Twin { key, sms: Sms { id, from, to, body, .. } } => {
            let text = body.text().map(String::from);
            let data_hex = text.is_none().then(|| hex::encode(body.as_bytes()));
            Row::Twin(Twin { key, source, id, from, to, text, seen_at, data_hex })
        }
        Detail::Request { reason, request: RawRequest { method, query, headers, body: bytes } } => {
            let text =
                |(name, value): (String, Vec<u8>)| (name, String::from_utf8_lossy(&value).into());
            let headers = headers.into_iter().map(text).collect();
            let body = str::from_utf8(&bytes).ok().map(String::from);
            let body_base64 = body.is_none().then(|| BASE64_STANDARD.encode(&bytes));
            Row::Request(LoggedRequest {
                source,
                seen_at,
                reason,
                method,
                query,
                headers,
                body,
                body_base64,
            })
        }
    }
}

#[derive(Serialize, utoipa::ToSchema)]
struct Erased {
    messages_erased: u64,
    log_records_erased: u64,
}

/// Erase a sender's number and texts, for good.
#[utoipa::path(delete, path = "/v1/senders/{number}", responses((status = OK, body = Erased)))]
async fn erase_sender(
    State((logs, ledger)): State<Stores>,
    Path(sender): Path<String>,
) -> Result<Json<Erased>, Problem> {
    let sender = number::normalise(&sender, None);
    let messages = ledger.erase_sender(sender.clone(), Time::now()).await?;
    let records =
        logs.erase(|record| record.is_from(&sender)).await.map_err(Problem::unavailable)?;
    Ok(Json(Erased { messages_erased: messages, log_records_erased: records }))
}
