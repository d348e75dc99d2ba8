//! The exports and the audit.

use axum::extract::{self, State};
use axum::response::Response;
use axum::routing::{MethodRouter, get, post};
use axum::{Json, Router};
use futures_util::TryStreamExt;
use http::Uri;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Accounts, Answer};
use crate::admin::export::{self, Format};
use crate::ledger::exports::{EntryFilter, Filter, MessageFilter, SetAsideFilter};
use crate::ledger::{AuditReport, Retried};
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

pub fn routes() -> Router<Accounts> {
    Router::new()
        .route("/v1/messages/export", exporting::<MessageFilter>(MESSAGE_COLUMNS))
        .route("/v1/ledger/export", exporting::<EntryFilter>(ENTRY_COLUMNS))
        .route("/v1/ledger/audit", get(audit))
        .route("/v1/set-aside/export", exporting::<SetAsideFilter>(SET_ASIDE_COLUMNS))
        .route("/v1/set-aside/retry", post(retry_set_aside))
}

#[derive(Deserialize)]
struct Shape {
    #[serde(default)]
    format: Format,
}

fn exporting<F>(columns: &'static [&'static str]) -> MethodRouter<Accounts>
where
    F: Filter<Row: Serialize> + DeserializeOwned,
{
    get(
        async move |State(accounts): State<Accounts>,
                    Query(Shape { format }): Query<Shape>,
                    uri: Uri|
                    -> Result<Response, Problem> {
            let pages = accounts.ledger.export(filter::<F>(&uri)?);
            export::respond(format, columns, pages.map_err(Problem::from)).await
        },
    )
}

/// All of the query but `format`. A misspelt filter is an error, since it would export everything.
fn filter<F: DeserializeOwned>(uri: &Uri) -> Result<F, Problem> {
    let pairs = uri.query().unwrap_or_default().split('&');
    let pairs: Vec<_> = pairs.filter(|pair| !pair.starts_with("format=")).collect();
    let uri = format!("/?{}", pairs.join("&")).parse().map_err(Problem::bad_request)?;
    let query = extract::Query::try_from_uri(&uri);
    query.map(|query| query.0).map_err(|error| Problem::bad_request(error.body_text()))
}

async fn audit(State(accounts): State<Accounts>) -> Answer<AuditReport> {
    Ok(Json(accounts.ledger.audit().await?))
}

async fn retry_set_aside(State(accounts): State<Accounts>) -> Answer<Retried> {
    Ok(Json(accounts.ledger.retry_set_aside(Time::now()).await?))
}
