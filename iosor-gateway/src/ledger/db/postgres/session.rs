//! One connection, for a thread that may block, on which no wait is endless.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use super::Server;
use crate::ledger::LedgerError;

/// After this long without an answer, a second connection asks whether the server is at work.
const SILENCE: Duration = Duration::from_secs(5);
const MAX_CONNECT_TIME: Duration = Duration::from_secs(10);

pub struct Session {
    client: Client,
    backend_pid: i32,
    /// For one call, even if the server is at work on it.
    pub limit: Duration,
    /// Its own, so that a call wakes no other thread. Taken only on drop.
    runtime: Option<Runtime>,
}

impl Session {
    pub fn open(server: &Server) -> Result<Self, Fault> {
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(LedgerError::unavailable)?;
        let (client, backend_pid) = runtime.block_on(in_connect_time(async {
            let client = server.connect().await?;
            let pid = client.query_typed_one("SELECT pg_backend_pid()", &[]).await?.try_get(0)?;
            Ok((client, pid))
        }))?;
        Ok(Self { client, backend_pid, limit: SILENCE, runtime: Some(runtime) })
    }

    pub fn call<T>(
        &self,
        server: &Server,
        call: impl AsyncFnOnce(&Client) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.runtime.as_ref().expect("taken only on drop").block_on(async {
            tokio::select! {
                biased;
                answer = call(&self.client) => answer,
                () = self.give_up(server) => Err(Fault::Silent),
            }
        })
    }

    async fn give_up(&self, server: &Server) {
        let deadline = Instant::now() + self.limit;
        // One refusal may be chance: the answer is on its way, or the server has no room to spare.
        let mut doubts = 0;
        while doubts < 2 && Instant::now() < deadline {
            sleep(SILENCE).await;
            doubts = match Box::pin(in_connect_time(self.is_at_work(server))).await {
                Ok(true) => 0,
                Err(Fault::Silent) => return,
                Ok(false) | Err(_) => doubts + 1,
            };
        }
    }

    async fn is_at_work(&self, server: &Server) -> Result<bool, Fault> {
        let sql = "SELECT FROM pg_stat_activity WHERE pid = $1 AND state NOT LIKE 'idle%'";
        let client = server.connect().await?;
        Ok(client.execute_typed(sql, &[(&self.backend_pid, Type::INT4)]).await? > 0)
    }
}

async fn in_connect_time<T>(call: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    timeout(MAX_CONNECT_TIME, call).await.unwrap_or(Err(Fault::Silent))
}

impl Drop for Session {
    /// The last clone of a ledger is often dropped in async code, where a runtime must not wait.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

pub enum Fault {
    Driver(tokio_postgres::Error),
    Silent,
    Ledger(LedgerError),
}

impl Fault {
    pub fn is(&self, state: &SqlState) -> bool {
        matches!(self, Self::Driver(error) if error.code() == Some(state))
    }

    pub fn leaves_connection_usable(&self) -> bool {
        self.is_of_the_statement() || self.is(&SqlState::LOCK_NOT_AVAILABLE)
    }

    /// Rather than of the server, its rights or the network. Only then may work be set aside.
    fn is_of_the_statement(&self) -> bool {
        let Self::Driver(error) = self else { return false };
        let class = error.code().and_then(|state| state.code().get(..2));
        matches!(class, Some("21" | "22" | "23" | "42" | "54"))
            && !self.is(&SqlState::INSUFFICIENT_PRIVILEGE)
    }
}

/// Leaves out whatever can quote a row: the detail, and the message about a bad value.
impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let error = match self {
            Self::Driver(error) => error,
            Self::Silent => return f.write_str("PostgreSQL does not answer"),
            Self::Ledger(LedgerError::Unavailable(reason)) => return f.write_str(reason),
            Self::Ledger(error) => return error.fmt(f),
        };
        let Some(refusal) = error.as_db_error() else {
            write!(f, "PostgreSQL: {error}")?;
            return error.source().map_or(Ok(()), |cause| write!(f, ": {cause}"));
        };
        let code = refusal.code().code();
        let message = if code.starts_with("22") { "bad value" } else { refusal.message() };
        write!(f, "PostgreSQL: {message} (SQLSTATE {code})")
    }
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Driver(error)
    }
}

impl From<LedgerError> for Fault {
    fn from(error: LedgerError) -> Self {
        Self::Ledger(error)
    }
}

impl From<Fault> for LedgerError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Ledger(error) => error,
            fault if fault.is_of_the_statement() => Self::failed(fault),
            fault => Self::unavailable(fault),
        }
    }
}
