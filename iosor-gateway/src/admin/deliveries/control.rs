//! Shows, tests, pauses and resumes endpoints.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Api;
use crate::ledger;
use crate::ledger::db::Tx;
use crate::ledger::deliveries::endpoints::{self, Endpoint};
use crate::ledger::deliveries::{dead_letters, pending};
use crate::message::Time;
use crate::problem::{Path, Problem, Query};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Choice {
    pub endpoint: Option<String>,
}

pub async fn show(
    State(api): State<Api>,
    Path(owner): Path<String>,
    Query(choice): Query<Choice>,
) -> Result<Json<Value>, Problem> {
    let mut shown = Vec::new();
    for endpoint in api.endpoints(&owner, choice.endpoint.as_deref()).await? {
        let id = endpoint.id;
        let count =
            move |tx: &mut Tx<'_>| Ok((pending::count(tx, id)?, dead_letters::count(tx, id)?));
        let (pending, dead_letters) = api.ledger().read(count).await?;
        shown.push(json!({
            "name": endpoint.name,
            "url": endpoint.url.clone().or_else(|| forwarding_url(&api, &endpoint)),
            "state": endpoint.state,
            "failing_since": endpoint.failing_since,
            "pending": pending,
            "dead_letters": dead_letters,
        }));
    }
    Ok(Json(json!({"endpoints": shown})))
}

/// Without the parts that can hold a secret from the settings.
fn forwarding_url(api: &Api, endpoint: &Endpoint) -> Option<String> {
    let (_, url) = api.dispatcher.destinations.forwarding(&endpoint.owner, &endpoint.name)?;
    Some(url.origin().ascii_serialization() + url.path())
}

pub async fn test(
    State(api): State<Api>,
    Path(owner): Path<String>,
    Query(choice): Query<Choice>,
) -> Result<Json<Value>, Problem> {
    let no_url = || Problem::conflict("there is no URL to test");
    let id =
        api.endpoints(&owner, choice.endpoint.as_deref()).await?.first().ok_or_else(no_url)?.id;
    let target = api.ledger().read(move |tx| pending::target(tx, id, Time::now())).await?;
    let answer = api.dispatcher.destinations.test(&target).await?.ok_or_else(no_url)?;
    Ok(Json(json!({
        "endpoint": target.endpoint.name,
        "ok": answer.is_success(),
        "status": answer.status.as_ref().ok(),
        "error": answer.status.as_ref().err(),
        "duration_ms": answer.duration_ms(),
    })))
}

pub async fn pause(
    api: State<Api>,
    owner: Path<String>,
    choice: Query<Choice>,
) -> Result<Json<Value>, Problem> {
    change(api, owner, choice, endpoints::pause).await
}

pub async fn resume(
    api: State<Api>,
    owner: Path<String>,
    choice: Query<Choice>,
) -> Result<Json<Value>, Problem> {
    change(api, owner, choice, |tx, id| endpoints::resume(tx, id, Time::now())).await
}

async fn change(
    api: State<Api>,
    owner: Path<String>,
    choice: Query<Choice>,
    apply: fn(&mut Tx<'_>, i64) -> ledger::Result<()>,
) -> Result<Json<Value>, Problem> {
    let chosen = api.endpoints(&owner.0, choice.0.endpoint.as_deref()).await?;
    if chosen.is_empty() {
        return Err(Problem::conflict("this tenant has no webhook_url"));
    }
    api.ledger()
        .write(move |tx| chosen.iter().try_for_each(|endpoint| apply(tx, endpoint.id)))
        .await?;
    show(api, owner, choice).await
}
