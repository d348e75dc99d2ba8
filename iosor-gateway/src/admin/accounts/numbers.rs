//! Allocating and releasing numbers.

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;

use super::paging::{Limit, Page, Paging};
use super::{Accounts, Answer};
use crate::ledger::numbers::{Allocation, Claim};
use crate::message::Time;
use crate::problem::{JsonBody, Path, Problem, Query};

pub fn routes() -> Router<Accounts> {
    Router::new()
        .route("/v1/numbers", get(list))
        .route("/v1/numbers/{number}", get(history).put(allocate).delete(release))
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Listing {
    tenant: Option<String>,
    after: i64,
    limit: Limit,
}

/// In the query of both calls that change a number, so that they can share a URL.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Place {
    source: Option<String>,
}

async fn list(
    State(accounts): State<Accounts>,
    Query(Listing { tenant, after, limit }): Query<Listing>,
) -> Answer<Page<Allocation, i64>> {
    let open = accounts.ledger.numbers(tenant, after, limit.0).await?;
    Ok(Json(Page::new(open, limit, |allocation| allocation.id)))
}

async fn history(
    State(accounts): State<Accounts>,
    Path(number): Path<String>,
    Query(Paging { after, limit }): Query<Paging<i64>>,
) -> Answer<Page<Allocation, i64>> {
    let history = accounts.ledger.number_history(&number, after, limit.0).await?;
    Ok(Json(Page::new(history, limit, |allocation| allocation.id)))
}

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
    let allocation = accounts.ledger.allocate(&number, claim, Time::now()).await?;
    accounts.refresh_routes().await;
    Ok(Json(allocation))
}

async fn release(
    State(accounts): State<Accounts>,
    Path(number): Path<String>,
    Query(Place { source }): Query<Place>,
) -> Answer<Allocation> {
    let allocation = accounts.ledger.release(&number, source, Time::now()).await?;
    accounts.refresh_routes().await;
    Ok(Json(allocation))
}
