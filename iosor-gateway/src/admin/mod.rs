//! The admin API. Each file serves one group of paths.

pub mod accounts;
mod auth;
pub mod deliveries;
pub mod drain;
pub mod export;
pub mod limits;
pub mod logs;
pub mod sessions;
pub mod status;
pub mod xdp;

use axum::Router;
use http::StatusCode;

pub use self::auth::AdminSettings;
use crate::problem::Problem;
use crate::secret::Secret;

/// `guarded` holds the paths under `/v1`, which need the token whether or not they exist.
pub fn router(open: Router, guarded: Router, token: Secret) -> Router {
    let check = axum::middleware::from_fn_with_state(token, auth::require_token);
    with_problems(open.merge(guarded)).layer(check)
}

/// Answers unknown paths and methods like any other error.
pub fn with_problems(router: Router) -> Router {
    let wrong_method = "this path does not take that method";
    router
        .fallback(async || Problem::not_found("nothing is served at this path"))
        .method_not_allowed_fallback(async move || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, wrong_method)
        })
}
