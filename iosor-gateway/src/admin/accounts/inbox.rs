//! The pull inbox, for a tenant with its own key and for the operator.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get};
use axum::{Json, Router};
use http::{HeaderMap, StatusCode, header};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::paging::Paging;
use super::{Accounts, Answer};
use crate::ledger::Ledger;
use crate::ledger::inbox::InboxPage;
use crate::message::Time;
use crate::problem::{Path, Problem, Query};

/// Anyone can call `/inbox`, so it may use only some of the ledger's readers.
const PUBLIC_READERS: usize = 2;
const MAX_WAIT: Duration = Duration::from_secs(5);

/// `GET /inbox`, for the webhook listener.
pub fn inbox_routes(ledger: Ledger) -> Router {
    let turns = Arc::new(Semaphore::new(PUBLIC_READERS));
    Router::new().route("/inbox", get(pull)).with_state((ledger, turns))
}

pub fn admin_routes() -> Router<Accounts> {
    Router::new()
        .route("/v1/tenants/{id}/inbox", get(show))
        .route("/v1/tenants/{id}/inbox-keys", get(list_keys).post(create_key))
        .route("/v1/tenants/{id}/inbox-keys/{key_id}", delete(delete_key))
}

async fn pull(
    State((ledger, turns)): State<(Ledger, Arc<Semaphore>)>,
    headers: HeaderMap,
    Query(Paging { after, limit }): Query<Paging<i64>>,
) -> Result<Response, Problem> {
    let Some(key) = bearer(&headers) else { return Ok(unauthorised()) };
    let _turn = tokio::time::timeout(MAX_WAIT, turns.acquire())
        .await
        .map_err(|_| Problem::unavailable("too many inboxes are being read"))?;
    let Some(tenant) = ledger.inbox_owner(key.as_bytes()).await? else { return Ok(unauthorised()) };
    let page = ledger.inbox(tenant, after, limit.0).await?;
    Ok(([(header::CACHE_CONTROL, "no-store")], Json(page)).into_response())
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, key) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(key.trim())
}

fn unauthorised() -> Response {
    let detail = "send a tenant's inbox key as Authorization: Bearer KEY";
    let problem = Problem::new(StatusCode::UNAUTHORIZED, detail);
    ([(header::WWW_AUTHENTICATE, "Bearer")], problem).into_response()
}

async fn show(
    State(accounts): State<Accounts>,
    Path(tenant): Path<String>,
    Query(Paging { after, limit }): Query<Paging<i64>>,
) -> Answer<InboxPage> {
    Ok(Json(accounts.ledger.inbox(tenant, after, limit.0).await?))
}

async fn list_keys(State(accounts): State<Accounts>, Path(tenant): Path<String>) -> Answer<Value> {
    Ok(Json(json!({"items": accounts.ledger.inbox_keys(tenant).await?})))
}

async fn create_key(State(accounts): State<Accounts>, Path(tenant): Path<String>) -> Answer<Value> {
    let (created, key) = accounts.ledger.create_inbox_key(tenant, Time::now()).await?;
    Ok(Json(json!({"id": created.id, "created_at": created.created_at, "key": key.expose()})))
}

async fn delete_key(
    State(accounts): State<Accounts>,
    Path((tenant, id)): Path<(String, i64)>,
) -> Result<StatusCode, Problem> {
    accounts.ledger.delete_inbox_key(tenant, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
