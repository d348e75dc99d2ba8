//! The connection to Redis. Each new one is checked before use, since it may reach another server.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Client, ErrorKind, FromRedisValue, Pipeline, RedisError, RedisResult,
    ServerErrorKind,
};
use tokio::sync::{Mutex, Notify};

use super::{SCRIPTS, checks};
use crate::queue::{Durability, FORMAT, QueueError, check_identity};

const TIMEOUT: Duration = Duration::from_secs(3);

pub struct Link {
    client: Client,
    /// The hash that names the ledger. Every other key starts with it.
    pub base: String,
    durability: Durability,
    ledger_id: String,
    connection: Mutex<Option<Arc<MultiplexedConnection>>>,
}

impl Link {
    pub fn new(url: &str, base: String, durability: Durability, ledger: &str) -> RedisResult<Self> {
        let (client, connection) = (Client::open(url)?, Mutex::default());
        Ok(Self { client, base, durability, ledger_id: ledger.into(), connection })
    }

    /// Tries twice when the connection was at fault: the first command after Redis closed an idle
    /// one always fails. Running a script again after a lost reply is safe.
    pub async fn query<T: FromRedisValue>(&self, commands: &Pipeline) -> Result<T, QueueError> {
        let mut retried = false;
        loop {
            let connection = self.connection().await?;
            let error = match commands.query_async(&mut (*connection).clone()).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            if !needs_new_connection(&error) {
                return Err(error.into());
            }
            self.connection.lock().await.take_if(|current| Arc::ptr_eq(current, &connection));
            if retried || error.is_timeout() {
                return Err(error.into());
            }
            retried = true;
        }
    }

    async fn connection(&self) -> Result<Arc<MultiplexedConnection>, QueueError> {
        let connect = async {
            let mut current = self.connection.lock().await;
            if let Some(connection) = &*current {
                return Ok(Arc::clone(connection));
            }
            Ok(Arc::clone(current.insert(Arc::new(self.connect().await?))))
        };
        let late = |_| QueueError::Unavailable("Redis does not answer".into());
        tokio::time::timeout(TIMEOUT, connect).await.map_err(late)?
    }

    async fn connect(&self) -> Result<MultiplexedConnection, QueueError> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(TIMEOUT));
        let mut connection =
            self.client.get_multiplexed_async_connection_with_config(&config).await?;
        checks::check(&mut connection, self.durability).await?;

        let mut identity = redis::cmd("HMGET");
        identity.arg(&self.base).arg("format").arg("ledger");
        // Read first: a full Redis refuses writes, and must still be drained.
        let (format, ledger): (u8, String) = match identity.query_async(&mut connection).await? {
            (Some(format), Some(ledger)) => (format, ledger),
            _ => {
                let mut claim = redis::pipe();
                claim.hset_nx(&self.base, "format", FORMAT);
                claim.hset_nx(&self.base, "ledger", &self.ledger_id);
                claim.exec_async(&mut connection).await?;
                identity.query_async(&mut connection).await?
            }
        };
        check_identity(format, &ledger, &self.ledger_id)?;
        for script in SCRIPTS.all() {
            script.load_async(&mut connection).await?;
        }
        Ok(connection)
    }

    /// Notifies `arrived` of every announcement of work, and of every gap in hearing them.
    pub fn listen(&self, arrived: Arc<Notify>) -> impl Future<Output = ()> + use<> {
        let (client, channel) = (self.client.clone(), format!("{}:work", self.base));
        async move {
            loop {
                if let Ok(mut subscription) = client.get_async_pubsub().await
                    && subscription.subscribe(&channel).await.is_ok()
                {
                    arrived.notify_one();
                    let mut announcements = subscription.on_message();
                    while announcements.next().await.is_some() {
                        arrived.notify_one();
                    }
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

/// A new connection reloads the scripts, and finds the primary behind a name that has moved.
fn needs_new_connection(error: &RedisError) -> bool {
    let is_stale =
        |kind| matches!(kind, Some(ServerErrorKind::NoScript | ServerErrorKind::ReadOnly));
    error.kind() == ErrorKind::Io
        || error.is_unrecoverable_error()
        || error
            .clone()
            .into_server_errors()
            .is_some_and(|errors| errors.iter().any(|(_, error)| is_stale(error.kind())))
}
