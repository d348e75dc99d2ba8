//! Tenants, numbers, wallets and their records.

mod inbox;
mod numbers;
mod paging;
mod records;
mod tenants;

use std::sync::Arc;

use axum::Router;
use http::StatusCode;

pub use inbox::inbox_routes;

use crate::ledger::{Ledger, LedgerError};
use crate::problem::Problem;
use crate::routing::Routes;

#[derive(Clone)]
struct Accounts {
    ledger: Ledger,
    routes: Arc<Routes>,
}

type Answer<T> = Result<axum::Json<T>, Problem>;

pub fn routes(ledger: Ledger, routes: Arc<Routes>) -> Router {
    Router::new()
        .merge(tenants::routes())
        .merge(numbers::routes())
        .merge(inbox::admin_routes())
        .merge(records::routes())
        .with_state(Accounts { ledger, routes })
}

impl Accounts {
    /// Makes a committed change hold for this process's next request. If that fails, the change is
    /// still made, and the routes catch up by themselves.
    async fn refresh_routes(&self) {
        if let Err(error) = self.routes.refresh().await {
            tracing::warn!(%error, "cannot refresh the routes");
        }
    }
}

impl From<LedgerError> for Problem {
    fn from(error: LedgerError) -> Self {
        match error {
            LedgerError::Invalid(_) => Self::bad_request(error),
            LedgerError::NotFound(_) => Self::not_found(error),
            LedgerError::Conflict(_) => Self::conflict(error),
            LedgerError::Unavailable(_) => Self::unavailable(error),
            LedgerError::Failed(_) => {
                tracing::error!(%error, "a call to the ledger failed");
                Self::new(StatusCode::INTERNAL_SERVER_ERROR, "the ledger failed: see the log")
            }
        }
    }
}
