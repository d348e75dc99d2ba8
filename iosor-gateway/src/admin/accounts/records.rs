//! The exports and the audit.

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use futures_util::TryStreamExt;
use http::Uri;
use serde::Serialize;
use serde::de::DeserializeOwned;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Accounts, Answer};
use crate::admin::export::{self, Shape};
use crate::ledger::exports::{EntryFilter, Filter, MessageFilter, SetAsideFilter};
use crate::ledger::messages::{self, Data};
use crate::ledger::wallet::Entry;
use crate::ledger::{AuditReport, Retried, SetAside};
use crate::message::Time;
use crate::problem::{Problem, Query};

#[rustfmt::skip]
const MESSAGE_COLUMNS: &[&str] = &[
    "key", "source", "id", "from", "to", "text", "tenant", "state", "keyword", "received_at",
    "seq", "debit_seq", "class", "opt_out", "sent_at", "media", "encoding", "data_hex", "udh_hex",
    "parts", "parts_missing", "erased",
];
#[rustfmt::skip]
const ENTRY_COLUMNS: &[&str] = &[
    "seq", "tenant", "kind", "amount_micros", "key", "reference", "at",
    "balance_micros", "message_seq", "corrects", "note",
];
const SET_ASIDE_COLUMNS: &[&str] = &["seq", "at", "reason", "work", "data_hex"];

pub fn routes() -> OpenApiRouter<Accounts> {
    OpenApiRouter::new()
        .routes(routes!(messages))
        .routes(routes!(entries))
        .routes(routes!(audit))
        .routes(routes!(set_aside))
        .routes(routes!(retry_set_aside))
}

/// What [`Message`](crate::ledger::messages::Message) serialises as.
#[derive(Serialize, utoipa::ToSchema)]
#[schema(as = Message)]
struct MessageRow<'a> {
    seq: i64,
    #[serde(flatten)]
    data: Data<'a>,
    tenant: Option<String>,
    state: messages::State,
    debit_seq: Option<i64>,
    parts_missing: u16,
}

/// Export messages, oldest first.
#[utoipa::path(get, path = "/v1/messages/export", params(MessageFilter, Shape),
    responses((status = OK, content((MessageRow = "application/x-ndjson"), (String = "text/csv")))))]
async fn messages(State(accounts): State<Accounts>, uri: Uri) -> Result<Response, Problem> {
    stream::<MessageFilter>(&accounts, &uri, MESSAGE_COLUMNS).await
}

/// Export the wallets' entries, oldest first.
#[utoipa::path(get, path = "/v1/ledger/export", params(EntryFilter, Shape),
    responses((status = OK, content((Entry = "application/x-ndjson"), (String = "text/csv")))))]
async fn entries(State(accounts): State<Accounts>, uri: Uri) -> Result<Response, Problem> {
    stream::<EntryFilter>(&accounts, &uri, ENTRY_COLUMNS).await
}

/// Export work that could not be settled.
#[utoipa::path(get, path = "/v1/set-aside/export", params(SetAsideFilter, Shape),
    responses((status = OK, content((SetAside = "application/x-ndjson"), (String = "text/csv")))))]
async fn set_aside(State(accounts): State<Accounts>, uri: Uri) -> Result<Response, Problem> {
    stream::<SetAsideFilter>(&accounts, &uri, SET_ASIDE_COLUMNS).await
}

async fn stream<F: Filter<Row: Serialize> + DeserializeOwned>(
    accounts: &Accounts,
    uri: &Uri,
    columns: &'static [&'static str],
) -> Result<Response, Problem> {
    let Query(Shape { format }) = Query::of(uri)?;
    let pages = accounts.ledger.export(filter::<F>(uri)?);
    export::respond(format, columns, pages.map_err(Problem::from)).await
}

/// All of the query but `format`. A misspelt filter is an error, since it would export everything.
fn filter<F: DeserializeOwned>(uri: &Uri) -> Result<F, Problem> {
    let pairs = uri.query().unwrap_or_default().split('&');
    let pairs: Vec<_> = pairs.filter(|pair| !pair.starts_with("format=")).collect();
    let uri = format!("/?{}", pairs.join("&")).parse().map_err(Problem::bad_request)?;
    Query::of(&uri).map(|query| query.0)
}

/// Check the ledger's invariants.
#[utoipa::path(get, path = "/v1/ledger/audit", responses((status = OK, body = AuditReport)))]
async fn audit(State(accounts): State<Accounts>) -> Answer<AuditReport> {
    Ok(Json(accounts.ledger.audit().await?))
}

/// Try again to settle the work that was set aside.
#[utoipa::path(post, path = "/v1/set-aside/retry", responses((status = OK, body = Retried)))]
async fn retry_set_aside(State(accounts): State<Accounts>) -> Answer<Retried> {
    Ok(Json(accounts.ledger.retry_set_aside(Time::now()).await?))
}
