//! `/v1/sessions`: while one is active, its sender's messages to its number are critical.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::admission::Sessions;
use crate::message::{Time, number};
use crate::problem::{JsonBody, Path, Problem};

const MAX_TTL_SECONDS: u64 = 30 * 24 * 3600;

pub fn routes() -> OpenApiRouter<Arc<Sessions>> {
    OpenApiRouter::new().routes(routes!(open)).routes(routes!(extend, end))
}

#[derive(Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
struct Opening {
    #[schema(min_length = 1)]
    from: String,
    #[schema(min_length = 1)]
    to: String,
    #[schema(minimum = 1, maximum = 2_592_000)]
    ttl_seconds: u64,
}

#[derive(Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
struct Extension {
    #[schema(minimum = 1, maximum = 2_592_000)]
    ttl_seconds: u64,
}

#[derive(Serialize, utoipa::ToSchema)]
struct Session {
    /// Extends or ends the session. Shown only this once.
    token: String,
    from: String,
    to: String,
    expires_at: Time,
}

#[derive(Serialize, utoipa::ToSchema)]
struct Extended {
    expires_at: Time,
}

fn end_after(ttl_seconds: u64) -> Result<Time, Problem> {
    if !(1..=MAX_TTL_SECONDS).contains(&ttl_seconds) {
        return Err(Problem::bad_request(format!("ttl_seconds must be 1 to {MAX_TTL_SECONDS}")));
    }
    Ok(Time::now() + Duration::from_secs(ttl_seconds))
}

/// Open a session: messages between its two numbers are critical while it lasts.
#[utoipa::path(post, path = "/v1/sessions", request_body = Opening,
    responses((status = CREATED, body = Session)))]
async fn open(
    State(sessions): State<Arc<Sessions>>,
    JsonBody(opening): JsonBody<Opening>,
) -> Result<(StatusCode, Json<Session>), Problem> {
    let [from, to] = [&opening.from, &opening.to].map(|raw| number::normalise(raw, None));
    if from.is_empty() || to.is_empty() {
        return Err(Problem::bad_request("from and to must not be empty"));
    }
    let expires_at = end_after(opening.ttl_seconds)?;
    let token = sessions.open(&from, &to, expires_at).await?;
    let session = Session { token: token.expose().into(), from, to, expires_at };
    Ok((StatusCode::CREATED, Json(session)))
}

/// Set how much longer a session lasts.
#[utoipa::path(method(patch, put), path = "/v1/sessions/{token}", request_body = Extension,
    responses((status = OK, body = Extended)))]
async fn extend(
    State(sessions): State<Arc<Sessions>>,
    Path(token): Path<String>,
    JsonBody(extension): JsonBody<Extension>,
) -> Result<Json<Extended>, Problem> {
    let expires_at = end_after(extension.ttl_seconds)?;
    sessions.set_end(&token, expires_at).await?;
    Ok(Json(Extended { expires_at }))
}

/// End a session.
#[utoipa::path(delete, path = "/v1/sessions/{token}", responses((status = NO_CONTENT)))]
async fn end(
    State(sessions): State<Arc<Sessions>>,
    Path(token): Path<String>,
) -> Result<StatusCode, Problem> {
    sessions.set_end(&token, Time::now()).await?;
    Ok(StatusCode::NO_CONTENT)
}
