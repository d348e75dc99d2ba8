//! Tenants and their wallets.

use axum::Json;
use axum::extract::State;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Accounts, Answer};
use crate::admin::paging::{NamePaging, Page};
use crate::ledger::tenants::{Tenant, TenantChange};
use crate::ledger::wallet::{Kind, Posted, Posting, Statement};
use crate::message::Time;
use crate::problem::{JsonBody, Path, Problem, Query};

pub fn routes() -> OpenApiRouter<Accounts> {
    OpenApiRouter::new()
        .routes(routes!(list))
        .routes(routes!(show, put))
        .routes(routes!(credit))
        .routes(routes!(charge))
        .routes(routes!(correct))
        .routes(routes!(statement))
}

/// List the tenants.
#[utoipa::path(get, path = "/v1/tenants", params(NamePaging),
    responses((status = OK, body = Page<Tenant, String>)))]
async fn list(
    State(accounts): State<Accounts>,
    Query(NamePaging { after, limit }): Query<NamePaging>,
) -> Answer<Page<Tenant, String>> {
    let tenants = accounts.ledger.tenants(after, limit.0, Time::now()).await?;
    Ok(Json(Page::new(tenants, limit, |tenant| tenant.id.to_string())))
}

/// Show a tenant's terms and wallet.
#[utoipa::path(get, path = "/v1/tenants/{id}", responses((status = OK, body = Tenant)))]
async fn show(State(accounts): State<Accounts>, Path(id): Path<String>) -> Answer<Tenant> {
    Ok(Json(accounts.ledger.tenant(&id, Time::now()).await?))
}

/// Create a tenant, or change the terms that are given.
#[utoipa::path(put, path = "/v1/tenants/{id}", request_body = TenantChange,
    responses((status = OK, body = Tenant)))]
async fn put(
    State(accounts): State<Accounts>,
    Path(id): Path<String>,
    JsonBody(change): JsonBody<TenantChange>,
) -> Answer<Tenant> {
    let tenant = accounts.ledger.put_tenant(&id, change, Time::now()).await?;
    accounts.refresh_routes().await;
    Ok(Json(tenant))
}

/// Add to a wallet. Repeating a reference credits nothing.
#[utoipa::path(post, path = "/v1/tenants/{id}/credits", request_body = Posting,
    responses((status = OK, body = Posted)))]
async fn credit(
    State(accounts): State<Accounts>,
    Path(id): Path<String>,
    JsonBody(posting): JsonBody<Posting>,
) -> Answer<Posted> {
    Ok(Json(accounts.ledger.post(&id, Kind::Credit, posting, Time::now()).await?))
}

/// Take a fee from a wallet, once for each reference.
#[utoipa::path(post, path = "/v1/tenants/{id}/charges", request_body = Posting,
    responses((status = OK, body = Posted)))]
async fn charge(
    State(accounts): State<Accounts>,
    Path(id): Path<String>,
    JsonBody(posting): JsonBody<Posting>,
) -> Answer<Posted> {
    Ok(Json(accounts.ledger.post(&id, Kind::Charge, posting, Time::now()).await?))
}

/// Take back all or part of a credit.
#[utoipa::path(post, path = "/v1/tenants/{id}/corrections", request_body = Posting,
    responses((status = OK, body = Posted)))]
async fn correct(
    State(accounts): State<Accounts>,
    Path(id): Path<String>,
    JsonBody(posting): JsonBody<Posting>,
) -> Answer<Posted> {
    Ok(Json(accounts.ledger.post(&id, Kind::Correction, posting, Time::now()).await?))
}

/// Show a tenant's statement for a month.
#[utoipa::path(get, path = "/v1/tenants/{id}/statements/{month}",
    responses((status = OK, body = Statement)))]
async fn statement(
    State(accounts): State<Accounts>,
    Path((id, month)): Path<(String, String)>,
) -> Answer<Statement> {
    let month = month.parse().map_err(Problem::bad_request)?;
    Ok(Json(accounts.ledger.statement(&id, month).await?))
}
