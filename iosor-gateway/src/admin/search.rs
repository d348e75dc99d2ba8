//! Searching messages, and the story of one.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::paging::Limit;
use crate::ledger::search::{Matches, Search, Story};
use crate::ledger::{Ledger, messages};
use crate::message::{Key, Time};
use crate::problem::{Path, Problem, Query};

pub fn routes() -> OpenApiRouter<Ledger> {
    OpenApiRouter::new().routes(routes!(search_messages)).routes(routes!(show_message))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Criteria {
    /// A whole lock key, provider's id, sender or recipient.
    q: Option<String>,
    tenant: Option<String>,
    state: Option<messages::State>,
    since: Option<Time>,
    /// Not included.
    until: Option<Time>,
    /// The `next` of the page before.
    after: Option<i64>,
    limit: Option<Limit>,
}

/// Search messages, newest first.
#[utoipa::path(get, path = "/v1/messages", params(Criteria),
    responses((status = OK, body = Matches)))]
async fn search_messages(
    State(ledger): State<Ledger>,
    Query(Criteria { q, tenant, state, since, until, after, limit }): Query<Criteria>,
) -> Result<Json<Matches>, Problem> {
    let search = Search { text: q, tenant, state, since, until, after };
    Ok(Json(ledger.search(search, limit.unwrap_or_default().0).await?))
}

/// Show a message with its debit, deliveries and attempts.
#[utoipa::path(get, path = "/v1/messages/{key}",
    responses((status = OK, body = Story)))]
async fn show_message(
    State(ledger): State<Ledger>,
    Path(key): Path<Key>,
) -> Result<Json<Story>, Problem> {
    Ok(Json(ledger.story(key).await?))
}
