//! Shows, tests, pauses and resumes endpoints.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};

use super::{Api, rank};
use crate::admin::paging::{Limit, Page};
use crate::ledger;
use crate::ledger::db::Tx;
use crate::ledger::deliveries::endpoints::{self, Endpoint};
use crate::ledger::deliveries::{dead_letters, pending};
use crate::message::Time;
use crate::problem::{Path, Problem, Query};

#[derive(Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Choice {
    pub endpoint: Option<String>,
}

#[derive(Default, Deserialize, utoipa::IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Listing {
    endpoint: Option<String>,
    /// The `next` of the page before.
    after: String,
    limit: Limit,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Endpoints {
    endpoints: Vec<EndpointReport>,
    /// The next page's `after`, unless this is the last.
    next: Option<String>,
}

#[derive(Serialize, utoipa::ToSchema)]
struct EndpointReport {
    name: String,
    url: Option<String>,
    state: endpoints::State,
    failing_since: Option<Time>,
    pending: u64,
    dead_letters: u64,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Trial {
    endpoint: String,
    ok: bool,
    status: Option<u16>,
    /// Why there was no answer.
    error: Option<String>,
    duration_ms: u32,
}

/// List the endpoints, with what waits for each.
#[utoipa::path(get, path = "/", params(Listing), responses((status = OK, body = Endpoints)))]
pub async fn show(
    State(api): State<Api>,
    Path(owner): Path<String>,
    Query(Listing { endpoint, after, limit }): Query<Listing>,
) -> Result<Json<Endpoints>, Problem> {
    let mut rest = api.endpoints(&owner, endpoint.as_deref()).await?;
    rest.retain(|endpoint| rank(&endpoint.name) > rank(&after));
    let page = Page::new(rest, limit, |endpoint| endpoint.name.clone());
    let mut shown = Vec::new();
    for endpoint in page.items {
        let url = endpoint.url.clone().or_else(|| forwarding_url(&api, &endpoint));
        let Endpoint { id, name, state, failing_since, .. } = endpoint;
        let count =
            move |tx: &mut Tx<'_>| Ok((pending::count(tx, id)?, dead_letters::count(tx, id)?));
        let (pending, dead_letters) = api.ledger().read(count).await?;
        shown.push(EndpointReport { name, url, state, failing_since, pending, dead_letters });
    }
    Ok(Json(Endpoints { endpoints: shown, next: page.next }))
}

/// Without the parts that can hold a secret from the settings.
fn forwarding_url(api: &Api, endpoint: &Endpoint) -> Option<String> {
    let (_, url) = api.dispatcher.destinations.forwarding(&endpoint.owner, &endpoint.name)?;
    Some(url.origin().ascii_serialization() + url.path())
}

/// Send a test request to an endpoint.
#[utoipa::path(post, path = "/test", params(Choice), responses((status = OK, body = Trial)))]
pub async fn test(
    State(api): State<Api>,
    Path(owner): Path<String>,
    Query(choice): Query<Choice>,
) -> Result<Json<Trial>, Problem> {
    let no_url = || Problem::conflict("there is no URL to test");
    let id =
        api.endpoints(&owner, choice.endpoint.as_deref()).await?.first().ok_or_else(no_url)?.id;
    let target = api.ledger().read(move |tx| pending::target(tx, id, Time::now())).await?;
    let answer = api.dispatcher.destinations.test(&target).await?.ok_or_else(no_url)?;
    Ok(Json(Trial {
        endpoint: target.endpoint.name,
        ok: answer.is_success(),
        status: answer.status.as_ref().ok().copied(),
        duration_ms: answer.duration_ms(),
        error: answer.status.err(),
    }))
}

/// Pause deliveries, which then wait.
#[utoipa::path(post, path = "/pause", params(Choice), responses((status = OK, body = Endpoints)))]
pub async fn pause(
    api: State<Api>,
    owner: Path<String>,
    choice: Query<Choice>,
) -> Result<Json<Endpoints>, Problem> {
    change(api, owner, choice, endpoints::pause).await
}

/// Resume deliveries.
#[utoipa::path(post, path = "/resume", params(Choice), responses((status = OK, body = Endpoints)))]
pub async fn resume(
    api: State<Api>,
    owner: Path<String>,
    choice: Query<Choice>,
) -> Result<Json<Endpoints>, Problem> {
    change(api, owner, choice, |tx, id| endpoints::resume(tx, id, Time::now())).await
}

async fn change(
    api: State<Api>,
    owner: Path<String>,
    choice: Query<Choice>,
    apply: fn(&mut Tx<'_>, i64) -> ledger::Result<()>,
) -> Result<Json<Endpoints>, Problem> {
    let chosen = api.endpoints(&owner.0, choice.0.endpoint.as_deref()).await?;
    if chosen.is_empty() {
        return Err(Problem::conflict("this tenant has no webhook_url"));
    }
    api.ledger()
        .write(move |tx| chosen.iter().try_for_each(|endpoint| apply(tx, endpoint.id)))
        .await?;
    show(api, owner, Query(Listing { endpoint: choice.0.endpoint, ..Listing::default() })).await
}
