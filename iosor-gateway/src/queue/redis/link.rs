//! One connection to a partition's primary. Each new one is checked before use, since it may reach
//! another server.

use std::sync::Arc;

use redis::aio::MultiplexedConnection;
use redis::{ErrorKind, FromRedisValue, Pipeline, RedisError, ServerErrorKind};
use tokio::sync::Mutex;

use super::checks;
use super::endpoint::{Endpoint, TIMEOUT, connect};
use super::identity::Identity;
use super::scripts::SCRIPTS;
use crate::queue::{Durability, QueueError};

/// What both of a partition's links lead to.
pub struct Target {
    pub endpoint: Arc<Endpoint>,
    pub slot: u16,
    pub durability: Durability,
    pub identity: Identity,
}

struct Connected {
    host: String,
    connection: MultiplexedConnection,
}

pub struct Link {
    target: Arc<Target>,
    current: Mutex<Option<Arc<Connected>>>,
}

impl Link {
    pub fn new(target: &Arc<Target>) -> Self {
        Self { target: Arc::clone(target), current: Mutex::default() }
    }

    /// Tries twice when the connection was at fault: the first command after Redis closed an idle
    /// one always fails. Running a script again after a lost reply is safe.
    pub async fn query<T: FromRedisValue>(&self, commands: &Pipeline) -> Result<T, QueueError> {
        let mut retried = false;
        loop {
            let used = self.connected().await?;
            let error = match commands.query_async(&mut used.connection.clone()).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            if !needs_new_connection(&error) {
                return Err(error.into());
            }
            self.current.lock().await.take_if(|current| Arc::ptr_eq(current, &used));
            if retried || error.is_timeout() {
                return Err(error.into());
            }
            retried = true;
        }
    }

    pub async fn open(&self) -> Result<(), QueueError> {
        self.connected().await.map(drop)
    }

    /// Closes the connection unless it leads to `host`.
    pub async fn keep_only(&self, host: &str) {
        self.current.lock().await.take_if(|current| current.host != host);
    }

    /// Closes the connection, unless a new one is being made.
    pub fn close_if_idle(&self) {
        if let Ok(mut current) = self.current.try_lock() {
            *current = None;
        }
    }

    async fn connected(&self) -> Result<Arc<Connected>, QueueError> {
        let connecting = async {
            let mut current = self.current.lock().await;
            if let Some(connected) = &*current {
                return Ok(Arc::clone(connected));
            }
            Ok(Arc::clone(current.insert(Arc::new(self.connect().await?))))
        };
        tokio::time::timeout(TIMEOUT, connecting).await.map_err(|_| super::silent())?
    }

    async fn connect(&self) -> Result<Connected, QueueError> {
        let Target { endpoint, slot, durability, identity } = &*self.target;
        let host = endpoint.locate(*slot).await?;
        let mut connection = connect(&endpoint.client(&host)?).await?;
        checks::check(&mut connection, *durability).await?;
        let mut loading = redis::pipe();
        for script in SCRIPTS.all() {
            loading.load_script(script);
        }
        loading.exec_async(&mut connection).await?;
        let (stored,) = identity.claim().query_async(&mut connection).await?;
        identity.compare(stored)?;
        Ok(Connected { host, connection })
    }
}

/// A new connection reloads the scripts, and finds a primary or slot that has moved.
fn needs_new_connection(error: &RedisError) -> bool {
    use ServerErrorKind::{ClusterDown, Moved, NoScript, ReadOnly};
    let is_stale = |kind| matches!(kind, Some(NoScript | ReadOnly | Moved | ClusterDown));
    error.kind() == ErrorKind::Io
        || error.is_unrecoverable_error()
        || error
            .clone()
            .into_server_errors()
            .is_some_and(|errors| errors.iter().any(|(_, error)| is_stale(error.kind())))
}
