//! `/v1/sessions`: while one is active, its sender's messages to its number are critical.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::routing::{patch, post};
use axum::{Json, Router};
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::admission::Sessions;
use crate::message::{Time, number};
use crate::problem::{JsonBody, Path, Problem};

const MAX_TTL_SECONDS: u64 = 30 * 24 * 3600;

pub fn routes(sessions: Arc<Sessions>) -> Router {
    Router::new()
        .route("/v1/sessions", post(open))
        .route("/v1/sessions/{token}", patch(extend).put(extend).delete(end))
        .with_state(sessions)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Opening {
    from: String,
    to: String,
    ttl_seconds: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Extension {
    ttl_seconds: u64,
}

fn end_after(ttl_seconds: u64) -> Result<Time, Problem> {
    if !(1..=MAX_TTL_SECONDS).contains(&ttl_seconds) {
        return Err(Problem::bad_request(format!("ttl_seconds must be 1 to {MAX_TTL_SECONDS}")));
    }
    Ok(Time::now() + Duration::from_secs(ttl_seconds))
}

async fn open(
    State(sessions): State<Arc<Sessions>>,
    JsonBody(opening): JsonBody<Opening>,
) -> Result<(StatusCode, Json<Value>), Problem> {
    let [from, to] = [&opening.from, &opening.to].map(|raw| number::normalise(raw, None));
    if from.is_empty() || to.is_empty() {
        return Err(Problem::bad_request("from and to must not be empty"));
    }
    let expires_at = end_after(opening.ttl_seconds)?;
    let token = sessions.open(&from, &to, expires_at).await?;
    let session =
        json!({"token": token.expose(), "from": from, "to": to, "expires_at": expires_at});
    Ok((StatusCode::CREATED, Json(session)))
}

async fn extend(
    State(sessions): State<Arc<Sessions>>,
    Path(token): Path<String>,
    JsonBody(extension): JsonBody<Extension>,
) -> Result<Json<Value>, Problem> {
    let expires_at = end_after(extension.ttl_seconds)?;
    sessions.set_end(&token, expires_at).await?;
    Ok(Json(json!({"expires_at": expires_at})))
}

async fn end(
    State(sessions): State<Arc<Sessions>>,
    Path(token): Path<String>,
) -> Result<StatusCode, Problem> {
    sessions.set_end(&token, Time::now()).await?;
    Ok(StatusCode::NO_CONTENT)
}
