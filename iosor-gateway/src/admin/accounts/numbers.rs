//! Allocating and releasing numbers.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Accounts, Answer};
use crate::admin::paging::{Limit, Page, Paging};
use crate::ledger::numbers::{Allocation, Claim};
use crate::message::Time;
use crate::problem::{JsonBody, Path, Problem, Query};

pub fn routes() -> OpenApiRouter<Accounts> {
    OpenApiRouter::new().routes(routes!(list)).routes(routes!(history, allocate, release))
}

#[derive(Default, Deserialize, utoipa::IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Listing {
    tenant: Option<String>,
    after: i64,
    limit: Limit,
}

/// In the query of both calls that change a number, so that they can share a URL.
#[derive(Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Place {
    source: Option<String>,
}

/// List the numbers that are allocated.
#[utoipa::path(get, path = "/v1/numbers", params(Listing),
    responses((status = OK, body = Page<Allocation, i64>)))]
async fn list(
    State(accounts): State<Accounts>,
    Query(Listing { tenant, after, limit }): Query<Listing>,
) -> Answer<Page<Allocation, i64>> {
    let open = accounts.ledger.numbers(tenant, after, limit.0).await?;
    Ok(Json(Page::new(open, limit, |allocation| allocation.id)))
}

/// List who has held a number.
#[utoipa::path(get, path = "/v1/numbers/{number}", params(Paging),
    responses((status = OK, body = Page<Allocation, i64>)))]
async fn history(
    State(accounts): State<Accounts>,
    Path(number): Path<String>,
    Query(Paging { after, limit }): Query<Paging>,
) -> Answer<Page<Allocation, i64>> {
    let history = accounts.ledger.number_history(&number, after, limit.0).await?;
    Ok(Json(Page::new(history, limit, |allocation| allocation.id)))
}

/// Allocate a number to a tenant, or change its class.
#[utoipa::path(put, path = "/v1/numbers/{number}", params(Place), request_body = Claim,
    responses((status = OK, body = Allocation)))]
async fn allocate(
    State(accounts): State<Accounts>,
    Path(number): Path<String>,
    Query(Place { source }): Query<Place>,
    JsonBody(claim): JsonBody<Claim>,
) -> Answer<Allocation> {
    if source.is_some() && claim.source.is_some() && source != claim.source {
        return Err(Problem::bad_request("the query and the body each name another source"));
    }
    let claim = Claim { source: claim.source.or(source), ..claim };
    if claim.source.as_ref().is_some_and(|name| accounts.ingress.source(name).is_none()) {
        return Err(Problem::not_found("`source` names no source in the settings"));
    }
    let allocation = accounts.ledger.allocate(&number, claim, Time::now()).await?;
    accounts.refresh_routes().await;
    Ok(Json(allocation))
}

/// Release a number.
#[utoipa::path(delete, path = "/v1/numbers/{number}", params(Place),
    responses((status = OK, body = Allocation)))]
async fn release(
    State(accounts): State<Accounts>,
    Path(number): Path<String>,
    Query(Place { source }): Query<Place>,
) -> Answer<Allocation> {
    let allocation = accounts.ledger.release(&number, source, Time::now()).await?;
    accounts.refresh_routes().await;
    Ok(Json(allocation))
}
