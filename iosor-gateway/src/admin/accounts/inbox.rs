//! The pull inbox, for a tenant with its own key and for the operator.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use http::{HeaderMap, StatusCode, header};
use serde::Serialize;
use tokio::sync::Semaphore;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Accounts, Answer};
use crate::admin::auth;
use crate::admin::paging::{Page, Paging};
use crate::ledger::Ledger;
use crate::ledger::inbox::{InboxKey, InboxPage};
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

pub fn admin_routes() -> OpenApiRouter<Accounts> {
    OpenApiRouter::new()
        .routes(routes!(show))
        .routes(routes!(list_keys, create_key))
        .routes(routes!(delete_key))
}

async fn pull(
    State((ledger, turns)): State<(Ledger, Arc<Semaphore>)>,
    headers: HeaderMap,
    Query(Paging { after, limit }): Query<Paging>,
) -> Result<Response, Problem> {
    let unauthorised =
        || auth::unauthorised("send a tenant's inbox key as Authorization: Bearer KEY");
    let Some(key) = auth::bearer(&headers) else { return Ok(unauthorised()) };
    let _turn = tokio::time::timeout(MAX_WAIT, turns.acquire())
        .await
        .map_err(|_| Problem::unavailable("too many inboxes are being read"))?;
    let Some(tenant) = ledger.inbox_owner(key.as_bytes()).await? else { return Ok(unauthorised()) };
    let page = ledger.inbox(tenant, after, limit.0).await?;
    Ok(([(header::CACHE_CONTROL, "no-store")], Json(page)).into_response())
}

/// Read a tenant's inbox, as the tenant would pull it.
#[utoipa::path(get, path = "/v1/tenants/{id}/inbox", params(Paging),
    responses((status = OK, body = InboxPage)))]
async fn show(
    State(accounts): State<Accounts>,
    Path(tenant): Path<String>,
    Query(Paging { after, limit }): Query<Paging>,
) -> Answer<InboxPage> {
    Ok(Json(accounts.ledger.inbox(tenant, after, limit.0).await?))
}

/// List a tenant's inbox keys.
#[utoipa::path(get, path = "/v1/tenants/{id}/inbox-keys", params(Paging),
    responses((status = OK, body = Page<InboxKey, i64>)))]
async fn list_keys(
    State(accounts): State<Accounts>,
    Path(tenant): Path<String>,
    Query(Paging { after, limit }): Query<Paging>,
) -> Answer<Page<InboxKey, i64>> {
    let keys = accounts.ledger.inbox_keys(tenant).await?;
    Ok(Json(Page::new(keys.into_iter().filter(|key| key.id > after), limit, |key| key.id)))
}

#[derive(Serialize, utoipa::ToSchema)]
struct NewInboxKey {
    id: i64,
    created_at: Time,
    /// Shown only this once.
    key: String,
}

/// Make a key with which a tenant pulls its inbox.
#[utoipa::path(post, path = "/v1/tenants/{id}/inbox-keys",
    responses((status = OK, body = NewInboxKey)))]
async fn create_key(
    State(accounts): State<Accounts>,
    Path(tenant): Path<String>,
) -> Answer<NewInboxKey> {
    let (InboxKey { id, created_at }, key) =
        accounts.ledger.create_inbox_key(tenant, Time::now()).await?;
    Ok(Json(NewInboxKey { id, created_at, key: key.expose().into() }))
}

/// Revoke an inbox key.
#[utoipa::path(delete, path = "/v1/tenants/{id}/inbox-keys/{key_id}",
    responses((status = NO_CONTENT)))]
async fn delete_key(
    State(accounts): State<Accounts>,
    Path((tenant, id)): Path<(String, i64)>,
) -> Result<StatusCode, Problem> {
    accounts.ledger.delete_inbox_key(tenant, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
