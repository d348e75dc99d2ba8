//! Tenants and their wallets.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{MethodRouter, get, post};
use axum::{Json, Router};

use super::paging::{Page, Paging};
use super::{Accounts, Answer};
use crate::ledger::tenants::{Tenant, TenantChange};
use crate::ledger::wallet::{Kind, Posted, Posting, Statement};
use crate::message::Time;
use crate::problem::{JsonBody, Path, Problem, Query};

pub fn routes() -> Router<Accounts> {
    Router::new()
        .route("/v1/tenants", get(list))
        .route("/v1/tenants/{id}", get(show).put(put))
        .route("/v1/tenants/{id}/credits", posting(Kind::Credit))
        .route("/v1/tenants/{id}/charges", posting(Kind::Charge))
        .route("/v1/tenants/{id}/corrections", posting(Kind::Correction))
        .route("/v1/tenants/{id}/statements/{month}", get(statement))
}

async fn list(
    State(accounts): State<Accounts>,
    Query(Paging { after, limit }): Query<Paging<String>>,
) -> Answer<Page<Tenant, Arc<str>>> {
    let tenants = accounts.ledger.tenants(after, limit.0, Time::now()).await?;
    Ok(Json(Page::new(tenants, limit, |tenant| tenant.id.clone())))
}

async fn show(State(accounts): State<Accounts>, Path(id): Path<String>) -> Answer<Tenant> {
    Ok(Json(accounts.ledger.tenant(&id, Time::now()).await?))
}

async fn put(
    State(accounts): State<Accounts>,
    Path(id): Path<String>,
    JsonBody(change): JsonBody<TenantChange>,
) -> Answer<Tenant> {
    let tenant = accounts.ledger.put_tenant(&id, change, Time::now()).await?;
    accounts.refresh_routes().await;
    Ok(Json(tenant))
}

fn posting(kind: Kind) -> MethodRouter<Accounts> {
    post(
        async move |State(accounts): State<Accounts>,
                    Path(id): Path<String>,
                    JsonBody(posting): JsonBody<Posting>|
                    -> Answer<Posted> {
            Ok(Json(accounts.ledger.post(&id, kind, posting, Time::now()).await?))
        },
    )
}

async fn statement(
    State(accounts): State<Accounts>,
    Path((id, month)): Path<(String, String)>,
) -> Answer<Statement> {
    let month = month.parse().map_err(Problem::bad_request)?;
    Ok(Json(accounts.ledger.statement(&id, month).await?))
}
