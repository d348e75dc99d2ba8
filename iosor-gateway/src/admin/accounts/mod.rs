//! Tenants, numbers, wallets and their records.

use http::StatusCode;

use crate::ledger::LedgerError;
use crate::problem::Problem;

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
