use std::fmt::Display;

pub type Result<T, E = LedgerError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    /// The database is busy, full or out of reach.
    #[error("the ledger is unavailable: {0}")]
    Unavailable(String),
    /// The database refused a statement, or holds what it should not.
    #[error("the ledger failed: {0}")]
    Failed(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    /// The request is well formed, but the ledger's state forbids it.
    #[error("{0}")]
    Conflict(String),
}

impl LedgerError {
    pub fn retry_helps(&self) -> bool {
        matches!(self, Self::Unavailable(_))
    }

    pub fn unavailable(detail: impl Display) -> Self {
        Self::Unavailable(detail.to_string())
    }

    pub fn failed(detail: impl Display) -> Self {
        Self::Failed(detail.to_string())
    }

    pub fn invalid(detail: impl Display) -> Self {
        Self::Invalid(detail.to_string())
    }

    pub fn not_found(detail: impl Display) -> Self {
        Self::NotFound(detail.to_string())
    }

    pub fn conflict(detail: impl Display) -> Self {
        Self::Conflict(detail.to_string())
    }
}
