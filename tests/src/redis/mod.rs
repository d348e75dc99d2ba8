//! A Redis of our own, as durable as iosor asks by default.

mod topology;

use std::net::SocketAddr;
use std::process::Command;

use redis::{FromRedisValue, RedisResult};
use tempfile::TempDir;

pub use self::topology::{Cluster, Sentinel};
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
        let durable = "save ''\nappendonly yes\nappendfsync always\nrepl-diskless-sync-delay 0\n";
        Self::launch(durable, options).await
    }

    /// Set `REDIS_SERVER` to try another build, such as Valkey's.
    async fn launch(settings: &str, options: &[&str]) -> Self {
        let (folder, address) = (TempDir::new().expect("a temporary folder"), loopback_address());
        let (host, port) = (address.ip(), address.port());
        // The source address is how replicas and Cluster nodes find each other.
        let own = format!("bind {host}\nbind-source-addr {host}\nport {port}\nprotected-mode no\n");
        std::fs::write(folder.path().join("redis.conf"), own + settings).expect("settings");
        let mut command =
            Command::new(std::env::var_os("REDIS_SERVER").unwrap_or("redis-server".into()));
        command.current_dir(folder.path()).arg("redis.conf").args(options);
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
        self.run(redis::cmd(command[0]).arg(&command[1..])).await
    }

    async fn run<T: FromRedisValue>(&self, command: &redis::Cmd) -> RedisResult<T> {
        let config =
            redis::AsyncConnectionConfig::new().set_response_timeout(Some(crate::PATIENCE));
        let client = redis::Client::open(self.url())?;
        let mut connection = client.get_multiplexed_async_connection_with_config(&config).await?;
        command.query_async(&mut connection).await
    }
}
