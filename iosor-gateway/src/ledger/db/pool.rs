//! Lends connections to blocking threads, first come, first served.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::Database;
use crate::ledger::{LedgerError, Result};

const MAX_WAIT: Duration = Duration::from_secs(30);

pub struct Pool {
    idle: Arc<Mutex<Vec<Box<dyn Database>>>>,
    /// Fair, so that an admin call waits for the batch in hand and not for the whole backlog.
    turns: Arc<Semaphore>,
}

impl Pool {
    pub fn new(connections: Vec<Box<dyn Database>>) -> Self {
        let turns = Arc::new(Semaphore::new(connections.len()));
        Self { idle: Arc::new(Mutex::new(connections)), turns }
    }

    /// Once `work` has begun it runs to its end, even if the caller has gone.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut dyn Database) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = tokio::time::timeout(MAX_WAIT, self.turns.clone().acquire_owned())
            .await
            .map_err(|_| LedgerError::unavailable("no connection came free in time"))?;
        let idle = self.idle.clone();
        let task = tokio::task::spawn_blocking(move || {
            let connection = idle.lock().pop();
            let mut connection =
                connection.ok_or_else(|| LedgerError::unavailable("a connection was lost"))?;
            let answer = work(&mut *connection);
            idle.lock().push(connection);
            drop(turn);
            answer
        });
        task.await.map_err(LedgerError::unavailable)?
    }
}
