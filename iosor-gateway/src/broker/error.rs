use std::sync::LazyLock;
use std::time::Duration;

use lapin::ErrorKind;
use lapin::protocol::{AMQPErrorKind, AMQPSoftError};
use prometheus::IntCounterVec;

use crate::ledger::LedgerError;
use crate::metrics::counters;

/// The longest that the broker may leave any request unanswered.
pub const PATIENCE: Duration = Duration::from_secs(15);

static ERRORS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counters("iosor_broker_errors_total", "Failures in talking to the broker", &["kind"])
});

/// A retry can help with all but `Settings` and `Foreign`.
#[derive(Debug, thiserror::Error)]
pub enum BrokerError {
    #[error("{0}")]
    Settings(String),
    #[error(
        "the broker's virtual host is in use with another ledger or another format: \
         give this installation a virtual host of its own in broker.url"
    )]
    Foreign,
    #[error("RabbitMQ: {0}")]
    Amqp(#[from] lapin::Error),
    #[error("RabbitMQ did not answer in time")]
    Silent,
    #[error("the connection to RabbitMQ is closed")]
    Closed,
    #[error("RabbitMQ blocks publishers, as it does when short of memory or disk")]
    Blocked,
    #[error("RabbitMQ has no route to the lane's queue: a binding is missing")]
    Returned,
    #[error("RabbitMQ refused to store a message")]
    Refused,
    #[error("cannot use the ledger's list of the broker's queues: {0}")]
    Ledger(#[from] LedgerError),
}

impl BrokerError {
    pub(super) fn count(&self) {
        let kind = match self {
            Self::Blocked => "blocked",
            Self::Returned => "returned",
            Self::Refused => "refused",
            _ => "failed",
        };
        ERRORS.with_label_values(&[kind]).inc();
    }

    pub(super) fn is(&self, code: AMQPSoftError) -> bool {
        let Self::Amqp(error) = self else { return false };
        matches!(error.kind(), ErrorKind::ProtocolError(error) if *error.kind() == AMQPErrorKind::Soft(code))
    }
}

/// An alert on an increase would miss the first error of a counter that appears only with it.
pub fn register_metric() {
    for kind in ["blocked", "returned", "refused", "failed"] {
        ERRORS.with_label_values(&[kind]).inc_by(0);
    }
}

/// Bounds a wait for the broker.
pub async fn answer<T>(request: impl Future<Output = lapin::Result<T>>) -> Result<T, BrokerError> {
    Ok(tokio::time::timeout(PATIENCE, request).await.map_err(|_| BrokerError::Silent)??)
}
