//! Tenants, numbers, wallets and their records.

mod inbox;
mod numbers;
mod records;
mod tenants;

use std::sync::Arc;

use http::StatusCode;
use utoipa_axum::router::OpenApiRouter;

pub use inbox::inbox_routes;

use crate::ingress::Ingress;
use crate::ledger::{Ledger, LedgerError};
use crate::problem::Problem;
use crate::routing::Routes;

#[derive(Clone)]
pub(super) struct Accounts {
    pub ledger: Ledger,
    pub ingress: Arc<Ingress>,
}

type Answer<T> = Result<axum::Json<T>, Problem>;

pub(super) fn api() -> OpenApiRouter<Accounts> {
    OpenApiRouter::new()
        .merge(tenants::routes())
        .merge(numbers::routes())
        .merge(inbox::admin_routes())
        .merge(records::routes())
}

impl Accounts {
    async fn refresh_routes(&self) {
        refresh(&self.ingress.parts().routes).await;
    }
}

/// Makes a committed change hold for this process's next request. If that fails, the change is
/// still made, and the routes catch up by themselves.
pub(super) async fn refresh(routes: &Routes) {
    if let Err(error) = routes.refresh().await {
        tracing::warn!(%error, "cannot refresh the routes");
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
