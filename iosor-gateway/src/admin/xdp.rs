//! `/v1/xdp`: the kernel guard's status, and who it drops.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use serde::{Deserialize, Serialize};

use crate::problem::{Problem, Query};
use crate::xdp::{Guard, NoisySource, XdpStatus};

const DEFAULT_SOURCES: usize = 20;
const MAX_SOURCES: usize = 1000;

pub fn routes(guard: Arc<Guard>) -> Router {
    Router::new()
        .route("/v1/xdp", get(status))
        .route("/v1/xdp/sources", get(sources))
        .with_state(guard)
}

async fn status(State(guard): State<Arc<Guard>>) -> Json<XdpStatus> {
    Json(guard.status())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SourcesQuery {
    limit: Option<usize>,
}

#[derive(Serialize)]
struct Sources {
    sources: Vec<NoisySource>,
}

async fn sources(
    State(guard): State<Arc<Guard>>,
    Query(query): Query<SourcesQuery>,
) -> Result<Json<Sources>, Problem> {
    let limit = query.limit.unwrap_or(DEFAULT_SOURCES);
    if !(1..=MAX_SOURCES).contains(&limit) {
        return Err(Problem::bad_request(format!("limit must be from 1 to {MAX_SOURCES}")));
    }
    let sources = tokio::task::spawn_blocking(move || guard.noisiest(limit)).await;
    let sources = sources.map_err(Problem::unavailable)?.map_err(Problem::unavailable)?;
    Ok(Json(Sources { sources }))
}
