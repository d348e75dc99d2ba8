//! A Redis of our own, as durable as iosor asks by default.

use std::net::SocketAddr;
use std::process::Command;

use redis::{FromRedisValue, RedisResult};
use tempfile::TempDir;

use crate::{Process, loopback_address, wait_until};

pub struct Redis {
    pub process: Process,
    pub address: SocketAddr,
    command: Command,
    _folder: TempDir,
}

impl Redis {
    pub async fn start() -> Self {
        Self::start_with(&[]).await
    }

    /// `options` are redis-server's, and win over ours.
    pub async fn start_with(options: &[&str]) -> Self {
        let (folder, address) = (TempDir::new().expect("a temporary folder"), loopback_address());
        let mut command = Command::new("redis-server");
        command
            .current_dir(folder.path())
            .args(["--bind", &address.ip().to_string(), "--port", &address.port().to_string()])
            .args(["--save", "", "--appendonly", "yes", "--appendfsync", "always"])
            .args(["--protected-mode", "no", "--repl-diskless-sync-delay", "0"])
            .args(options);
        let process = Process::spawn(&mut command, &folder.path().join("redis.log"));
        let redis = Self { process, address, command, _folder: folder };
        redis.wait_until_ready().await;
        redis
    }

    /// `kill -9`, then a start from what is on disk.
    pub async fn restart(&mut self) {
        self.process.kill();
        let log = self.command.get_current_dir().expect("set above").join("redis.log");
        self.process = Process::spawn(&mut self.command, &log);
        self.wait_until_ready().await;
    }

    async fn wait_until_ready(&self) {
        wait_until("Redis", async || self.try_query::<()>(&["PING"]).await.is_ok()).await;
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.address)
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    pub async fn query<T: FromRedisValue>(&self, command: &[&str]) -> T {
        self.try_query(command).await.unwrap_or_else(|error| panic!("{command:?}: {error}"))
    }

    pub async fn try_query<T: FromRedisValue>(&self, command: &[&str]) -> RedisResult<T> {
        let config =
            redis::AsyncConnectionConfig::new().set_response_timeout(Some(crate::PATIENCE));
        let client = redis::Client::open(self.url())?;
        let mut connection = client.get_multiplexed_async_connection_with_config(&config).await?;
        redis::cmd(command[0]).arg(&command[1..]).query_async(&mut connection).await
    }
}
