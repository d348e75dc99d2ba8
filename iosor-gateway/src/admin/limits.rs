//! `/v1/limits`: the gateway's and the kernel's thresholds, changed live.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{delete, get};
use axum::{Json, Router};

use crate::admission::{Limits, Tuning};
use crate::ledger::operations::SavedLimits;
use crate::problem::{JsonBody, Path, Problem};

type Answer = Result<Json<Limits>, Problem>;

pub fn routes(tuning: Arc<Tuning>) -> Router {
    Router::new()
        .route("/v1/limits", get(in_force).patch(change).delete(reset_all))
        .route("/v1/limits/saved", get(saved))
        .route("/v1/limits/{key}", delete(reset_one))
        .with_state(tuning)
}

async fn in_force(State(tuning): State<Arc<Tuning>>) -> Answer {
    Ok(Json(tuning.limits().await))
}

async fn saved(State(tuning): State<Arc<Tuning>>) -> Json<SavedLimits> {
    Json(tuning.saved().await)
}

async fn change(tuning: State<Arc<Tuning>>, JsonBody(keys): JsonBody<SavedLimits>) -> Answer {
    tuning.change(|saved| saved.extend(keys)).await?;
    in_force(tuning).await
}

async fn reset_all(tuning: State<Arc<Tuning>>) -> Answer {
    tuning.change(SavedLimits::clear).await?;
    in_force(tuning).await
}

async fn reset_one(tuning: State<Arc<Tuning>>, Path(key): Path<String>) -> Answer {
    if serde_json::json!(Limits::default()).get(&key).is_none() {
        return Err(Problem::not_found("no limit has this name"));
    }
    tuning.change(move |saved| drop(saved.remove(&key))).await?;
    in_force(tuning).await
}
