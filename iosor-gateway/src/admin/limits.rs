//! `/v1/limits`: the gateway's and the kernel's thresholds, changed live.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::admission::{Limits, Tuning};
use crate::ledger::operations::SavedLimits;
use crate::problem::{JsonBody, Path, Problem};

type Answer = Result<Json<Limits>, Problem>;

pub fn routes() -> OpenApiRouter<Arc<Tuning>> {
    OpenApiRouter::new()
        .routes(routes!(in_force, change, reset_all))
        .routes(routes!(saved))
        .routes(routes!(reset_one))
}

/// Show the limits in force.
#[utoipa::path(get, path = "/v1/limits", responses((status = OK, body = Limits)))]
async fn in_force(State(tuning): State<Arc<Tuning>>) -> Answer {
    Ok(Json(tuning.limits().await))
}

/// Show the limits that were changed through the API.
#[utoipa::path(get, path = "/v1/limits/saved", responses((status = OK, body = Limits)))]
async fn saved(State(tuning): State<Arc<Tuning>>) -> Json<SavedLimits> {
    Json(tuning.saved().await)
}

/// Change the limits that are given, on every node.
#[utoipa::path(patch, path = "/v1/limits", request_body = Limits,
    responses((status = OK, body = Limits)))]
async fn change(tuning: State<Arc<Tuning>>, JsonBody(keys): JsonBody<SavedLimits>) -> Answer {
    tuning.change(|saved| saved.extend(keys)).await?;
    in_force(tuning).await
}

/// Return every limit to the settings file's value.
#[utoipa::path(delete, path = "/v1/limits", responses((status = OK, body = Limits)))]
async fn reset_all(tuning: State<Arc<Tuning>>) -> Answer {
    tuning.change(SavedLimits::clear).await?;
    in_force(tuning).await
}

/// Return one limit to the settings file's value.
#[utoipa::path(delete, path = "/v1/limits/{name}", responses((status = OK, body = Limits)))]
async fn reset_one(tuning: State<Arc<Tuning>>, Path(key): Path<String>) -> Answer {
    if serde_json::json!(Limits::default()).get(&key).is_none() {
        return Err(Problem::not_found("no limit has this name"));
    }
    tuning.change(move |saved| drop(saved.remove(&key))).await?;
    in_force(tuning).await
}
