//! `/v1/audit-log`: which token made each change.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use http::Uri;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Map, Value};
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::auth::is_about_sessions;
use super::export::{self, Format};
use super::paging::{Page, Paging};
use crate::ledger::operations::{AdminCall, LoggedCall};
use crate::ledger::{self, Ledger};
use crate::message::Time;
use crate::problem::{Problem, Query, SeenBody};

/// Calls about sessions are counted in memory for this long, so that they cost no second commit.
pub const FLUSH_INTERVAL: Duration = Duration::from_secs(30);
/// A node can be drained while the ledger hangs, and that answer must not hang too.
const MAX_WAIT: Duration = Duration::from_secs(2);
const MAX_UNWRITTEN: usize = 10_000;
const MAX_PATH_CHARS: usize = 1024;
const MAX_FIELDS_BYTES: usize = 2048;
const EXPORT_PAGE_ROWS: u32 = 500;
const COLUMNS: &[&str] = &["seq", "at", "token", "method", "path", "fields", "status", "calls"];
/// Any other text is left out, so that a field added later leaks nothing.
const PLAIN_FIELDS: &[&str] = &[
    "class",
    "corrects",
    "name",
    "reference",
    "scope",
    "since",
    "source",
    "tenant",
    "until",
    "xdp_allowed_ranges",
    "xdp_denied_ranges",
    "xdp_learned_for",
    "xdp_shed_lease",
];

pub struct AuditLog {
    ledger: Ledger,
    /// When each was first made, and how often.
    unwritten: Mutex<BTreeMap<AdminCall, (Time, u32)>>,
    writing: tokio::sync::Mutex<()>,
}

impl AuditLog {
    pub fn new(ledger: Ledger) -> Self {
        Self { ledger, unwritten: Mutex::default(), writing: ().into() }
    }

    /// Serves a call that can change something, and logs it unless it was refused.
    pub(super) async fn record(
        self: Arc<Self>,
        token: String,
        mut request: Request,
        next: Next,
    ) -> Response {
        let (method, path) = (request.method().to_string(), harmless_path(request.uri()));
        let (is_frequent, body) = (is_about_sessions(&path), SeenBody::default());
        request.extensions_mut().insert(body.clone());
        // A task of its own, or a caller could hang up between the change and its record.
        let served = tokio::spawn(async move {
            let response = next.run(request).await;
            let status = response.status();
            if status.is_client_error() {
                return response;
            }
            let is_urgent = status.is_success() && !is_frequent;
            let fields =
                body.0.get().filter(|_| !is_frequent).and_then(|body| harmless_fields(body));
            let (fields, status) = (fields.unwrap_or_default(), status.as_u16());
            self.keep(AdminCall { token, method, path, fields, status }, (Time::now(), 1));
            if is_urgent {
                // What cannot be written now stays for the next flush.
                let _ = tokio::time::timeout(MAX_WAIT, self.flush()).await;
            }
            response
        });
        served.await.unwrap_or_else(|error| Problem::unavailable(error).into_response())
    }

    fn keep(&self, call: AdminCall, (at, count): (Time, u32)) {
        let mut unwritten = self.unwritten.lock();
        if unwritten.len() >= MAX_UNWRITTEN && !unwritten.contains_key(&call) {
            return tracing::error!(?call, %at, count, "the audit log has no room for this call");
        }
        let kept = unwritten.entry(call).or_insert((at, 0));
        *kept = (kept.0.min(at), kept.1.saturating_add(count));
    }

    /// Writes what is in memory. It goes on if the caller stops waiting.
    pub async fn flush(self: &Arc<Self>) -> ledger::Result<()> {
        let log = self.clone();
        let written = tokio::spawn(async move {
            let _turn = log.writing.lock().await;
            let mut calls = Vec::from_iter(std::mem::take(&mut *log.unwritten.lock()));
            if calls.is_empty() {
                return Ok(());
            }
            calls.sort_by_key(|(_, (at, _))| *at);
            let written = log.ledger.log_admin_calls(calls.clone()).await;
            written
                .inspect_err(|_| calls.into_iter().for_each(|(call, tally)| log.keep(call, tally)))
        });
        written.await.map_err(ledger::LedgerError::unavailable)?
    }
}

fn harmless_path(uri: &Uri) -> String {
    match uri.path() {
        path if path.starts_with("/v1/senders/") => "/v1/senders/{number}".into(),
        path if path.starts_with("/v1/sessions/") => "/v1/sessions/{token}".into(),
        path @ "/v1/sessions" => path.into(),
        path => {
            let whole = uri.path_and_query().map_or(path, |whole| whole.as_str());
            whole.chars().take(MAX_PATH_CHARS).collect()
        }
    }
}

fn harmless_fields(body: &[u8]) -> Option<String> {
    let mut fields: Map<String, Value> = serde_json::from_slice(body).ok()?;
    for (name, value) in &mut fields {
        let holds_text = matches!(value, Value::String(_) | Value::Array(_) | Value::Object(_));
        if holds_text && !PLAIN_FIELDS.contains(&name.as_str()) {
            *value = "(hidden)".into();
        }
    }
    Some(Value::Object(fields).to_string()).filter(|text| text.len() <= MAX_FIELDS_BYTES)
}

pub fn routes() -> OpenApiRouter<Arc<AuditLog>> {
    OpenApiRouter::new().routes(routes!(list)).routes(routes!(export_all))
}

/// List the changes made through the API, newest first.
#[utoipa::path(get, path = "/v1/audit-log", params(Paging),
    responses((status = OK, body = Page<LoggedCall, i64>)))]
async fn list(
    State(log): State<Arc<AuditLog>>,
    Query(Paging { after, limit }): Query<Paging>,
) -> Result<Json<Page<LoggedCall, i64>>, Problem> {
    log.flush().await?;
    let calls = log.ledger.admin_calls(if after == 0 { i64::MAX } else { after }, limit.0).await?;
    Ok(Json(Page::new(calls, limit, |call| call.seq)))
}

#[derive(Clone, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Filter {
    #[serde(default)]
    format: Format,
    /// A token's name.
    token: Option<String>,
    since: Option<Time>,
    /// Not included.
    until: Option<Time>,
}

/// Export the changes made through the API, newest first.
#[utoipa::path(get, path = "/v1/audit-log/export", params(Filter),
    responses((status = OK, content((LoggedCall = "application/x-ndjson"), (String = "text/csv")))))]
async fn export_all(
    State(log): State<Arc<AuditLog>>,
    Query(filter): Query<Filter>,
) -> Result<Response, Problem> {
    log.flush().await?;
    let format = filter.format;
    let pages = stream::try_unfold(i64::MAX, move |before_seq| {
        let (ledger, Filter { token, since, until, .. }) = (log.ledger.clone(), filter.clone());
        async move {
            let mut page = ledger.admin_calls(before_seq, EXPORT_PAGE_ROWS).await?;
            let last_seq = page.last().map(|logged| logged.seq);
            page.retain(|logged| {
                token.as_ref().is_none_or(|token| *token == logged.call.token)
                    && since.is_none_or(|since| since <= logged.at)
                    && until.is_none_or(|until| logged.at < until)
            });
            Ok(last_seq.map(|last_seq| (page, last_seq)))
        }
    });
    export::respond(format, COLUMNS, pages).await
}
