//! The drill's way in for a source whose front door the command line cannot pass.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use http::HeaderMap;
use serde::{Deserialize, Serialize};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::ingress::Ingress;
use crate::problem::{JsonBody, Path, Problem};

pub(super) fn routes() -> OpenApiRouter<Arc<Ingress>> {
    OpenApiRouter::new().routes(routes!(drill))
}

#[derive(Default, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
struct DrillOptions {
    /// Let a forwarding source pass the made-up message to its application.
    forward: bool,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct DrillAnswers {
    pub copies: Vec<DrillAnswer>,
}

/// What the webhook port says of one copy.
#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct DrillAnswer {
    pub result: String,
    pub key: String,
}

impl DrillAnswer {
    pub fn of(headers: &HeaderMap) -> Self {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        Self {
            result: header("iosor-result").unwrap_or("nothing").into(),
            key: header("iosor-key").unwrap_or_default().into(),
        }
    }
}

/// Take in a made-up message twice, without verifying it.
#[utoipa::path(post, path = "/v1/sources/{source}/drill", request_body = DrillOptions,
    responses((status = OK, body = DrillAnswers)))]
async fn drill(
    State(ingress): State<Arc<Ingress>>,
    Path(name): Path<String>,
    JsonBody(options): JsonBody<DrillOptions>,
) -> Result<Json<DrillAnswers>, Problem> {
    let answers = ingress.drill(&name, options.forward).await?;
    if !answers.iter().all(|answer| answer.status().is_success()) {
        return Err(Problem::unavailable("the message was shed, or cannot be stored now"));
    }
    let copies = answers.iter().map(|answer| DrillAnswer::of(answer.headers())).collect();
    Ok(Json(DrillAnswers { copies }))
}
