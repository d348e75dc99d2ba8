//! `/v1/xdp`: the kernel guard's status, and who it drops.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::paging::Limit;
use crate::problem::{Problem, Query};
use crate::xdp::{Guard, NoisySource, XdpStatus};

const DEFAULT_SOURCES: usize = 20;

pub fn routes() -> OpenApiRouter<Arc<Guard>> {
    OpenApiRouter::new().routes(routes!(status)).routes(routes!(sources))
}

/// Show the kernel guard's mode and counts.
#[utoipa::path(get, path = "/v1/xdp", responses((status = OK, body = XdpStatus)))]
async fn status(State(guard): State<Arc<Guard>>) -> Json<XdpStatus> {
    Json(guard.status())
}

#[derive(Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct SourcesQuery {
    limit: Option<Limit>,
}

#[derive(Serialize, utoipa::ToSchema)]
struct NoisySources {
    sources: Vec<NoisySource>,
}

/// Show the addresses that the kernel guard drops most.
#[utoipa::path(get, path = "/v1/xdp/sources", params(SourcesQuery),
    responses((status = OK, body = NoisySources)))]
async fn sources(
    State(guard): State<Arc<Guard>>,
    Query(query): Query<SourcesQuery>,
) -> Result<Json<NoisySources>, Problem> {
    let limit = query.limit.map_or(DEFAULT_SOURCES, |limit| limit.0 as usize);
    let sources = tokio::task::spawn_blocking(move || guard.noisiest(limit)).await;
    let sources = sources.map_err(Problem::unavailable)?.map_err(Problem::unavailable)?;
    Ok(Json(NoisySources { sources }))
}
