//! Runs a test on each database.

use std::sync::Arc;

use iosor_tests::postgres::Postgres;

use crate::ledger::LedgerSettings;
use crate::secret::Secret;

pub enum Engine {
    Sqlite,
    Postgres(Arc<Postgres>),
}

impl Engine {
    /// Of a place that holds no ledger yet, given a new data folder.
    pub async fn fresh_settings(&self) -> LedgerSettings {
        let url = match self {
            Self::Sqlite => None,
            Self::Postgres(server) => Some(Secret::new(server.schema().await)),
        };
        LedgerSettings { url, ..LedgerSettings::default() }
    }
}

/// Makes two tests of each named `async fn(&Engine)`.
macro_rules! on_both_databases {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use $crate::ledger::conformance::Engine;

            #[tokio::test]
            async fn sqlite() {
                super::$test(&Engine::Sqlite).await;
            }

            #[tokio::test]
            async fn postgres() {
                let server = iosor_tests::postgres::Postgres::shared().await;
                super::$test(&Engine::Postgres(server)).await;
            }
        }
    )+};
}
pub(crate) use on_both_databases;
