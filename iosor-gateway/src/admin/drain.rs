//! `/v1/drain`: stops intake, and says what is left on the node.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::ingress::Ingress;
use crate::problem::JsonBody;

pub fn routes() -> OpenApiRouter<Arc<Ingress>> {
    OpenApiRouter::new().routes(routes!(progress, begin, cancel))
}

#[derive(Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
struct Beginning {
    /// How long sources that never retry are still served. Absent: 10.
    #[schema(maximum = 65535)]
    grace_seconds: Option<u16>,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct Progress {
    pub draining: bool,
    /// Requests in flight, and entries on this node's disk.
    pub left: u64,
    /// Every source is refused and nothing is left.
    pub drained: bool,
}

/// Show how far this node has drained.
#[utoipa::path(get, path = "/v1/drain", responses((status = OK, body = Progress)))]
async fn progress(State(ingress): State<Arc<Ingress>>) -> Json<Progress> {
    // In the order that a message passes them, so that none slips between two readings.
    let is_closed = ingress.is_closed();
    let left = ingress.load().in_flight as u64 + ingress.parts().queue.node_state().local;
    Json(Progress {
        draining: ingress.parts().drain.has_begun(),
        left,
        drained: is_closed && left == 0,
    })
}

/// Stop taking messages on this node.
#[utoipa::path(post, path = "/v1/drain", request_body = Beginning,
    responses((status = OK, body = Progress)))]
async fn begin(
    ingress: State<Arc<Ingress>>,
    JsonBody(beginning): JsonBody<Beginning>,
) -> Json<Progress> {
    ingress.parts().drain.begin(Duration::from_secs(beginning.grace_seconds.unwrap_or(10).into()));
    tracing::info!("draining: this node takes no more messages");
    progress(ingress).await
}

/// Take messages again.
#[utoipa::path(delete, path = "/v1/drain", responses((status = OK, body = Progress)))]
async fn cancel(ingress: State<Arc<Ingress>>) -> Json<Progress> {
    ingress.parts().drain.cancel();
    progress(ingress).await
}
