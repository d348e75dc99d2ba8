//! iosor and its peers, each with fresh storage and a `generic` source at `/in/main`.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use iosor_bench::PEER_QUEUE;
use iosor_bench::bare_ledger::BareLedger;
use iosor_tests::{
    Gateway, PATIENCE, Process, QueueKind, Redis, SOURCE_TOKEN, Setup, binary, loopback_address,
    wait_until,
};
use nix::sys::signal::Signal;
use serde_json::json;
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio::time::sleep;

use super::nats::Nats;
use super::process::cores;
use super::wrk::recipients;

const POLL_EVERY: Duration = Duration::from_millis(20);
const PEER_LEDGER: &str = "ledger.sqlite";

pub struct Server {
    pub address: SocketAddr,
    program: Program,
    store: Option<Store>,
}

enum Store {
    Redis(Box<Redis>),
    Nats(Box<Nats>),
}

impl From<Redis> for Store {
    fn from(redis: Redis) -> Self {
        Self::Redis(redis.into())
    }
}

enum Program {
    Iosor(Box<Gateway>),
    Peer(Peer),
}

struct Peer {
    process: Process,
    folder: TempDir,
}

impl Drop for Peer {
    /// nginx's workers would outlive a master that is killed outright.
    fn drop(&mut self) {
        self.process.signal(Signal::SIGTERM);
        let start = Instant::now();
        while self.process.exit_status().is_none() && start.elapsed() < PATIENCE {
            std::thread::sleep(POLL_EVERY);
        }
    }
}

/// The same for every server. A rewrite of its log would hit whoever happened to be running.
async fn start_redis() -> Redis {
    Redis::start_with(&["--auto-aof-rewrite-percentage", "0", "--tcp-backlog", "4096"]).await
}

impl Server {
    /// Each of [`recipients`] belongs to a paying tenant of its own.
    pub async fn iosor(queue: QueueKind, roles: &str, settings: &str) -> Result<Self> {
        let mut setup = Setup::new(QueueKind::Embedded).roles(roles).settings(settings);
        let mut redis = None;
        if queue == QueueKind::Redis {
            setup = setup.redis(redis.insert(start_redis().await));
        }
        let gateway = setup.try_start().await.map_err(anyhow::Error::msg)?;
        for (index, number) in recipients().enumerate() {
            gateway.add_tenant(&format!("tenant-{index}"), &number).await;
        }
        let store = redis.map(Store::from);
        Ok(Self { address: gateway.webhooks, program: Program::Iosor(gateway.into()), store })
    }

    /// axum, reading each request and answering 200.
    pub async fn floor() -> Result<Self> {
        Self::rust_peer(None, &[]).await
    }

    pub async fn recipe() -> Result<Self> {
        Self::rust_peer(Some(start_redis().await.into()), &[]).await
    }

    /// With a worker that takes a transaction for each message.
    pub async fn recipe_with_worker() -> Result<Self> {
        Self::rust_peer(Some(start_redis().await.into()), &["--ledger", PEER_LEDGER]).await
    }

    /// One deduplicating publish for each request, or nothing without `NATS_SERVER`.
    pub async fn jetstream() -> Result<Option<Self>> {
        let Some(nats) = Nats::start().await? else { return Ok(None) };
        Self::rust_peer(Some(Store::Nats(nats.into())), &[]).await.map(Some)
    }

    /// One `XADD IDMP` for each request, or nothing on a Redis before 8.6.
    pub async fn idempotent() -> Result<Option<Self>> {
        let redis = start_redis().await;
        let widest = ["stream-idmp-maxsize", "10000", "stream-idmp-duration", "86400"];
        match redis.try_query::<()>(&[&["CONFIG", "SET"], &widest[..]].concat()).await {
            Ok(()) => Self::rust_peer(Some(redis.into()), &["--idempotent"]).await.map(Some),
            Err(_) => Ok(None),
        }
    }

    async fn rust_peer(store: Option<Store>, options: &[&str]) -> Result<Self> {
        let (address, folder) = (loopback_address(), TempDir::new()?);
        let mut command = Command::new(binary().with_file_name("peer"));
        command.args([address.to_string(), format!("Bearer {SOURCE_TOKEN}")]).args(options);
        command.current_dir(&folder).args(store.iter().map(|store| match store {
            Store::Redis(redis) => format!("--redis={}", redis.url()),
            Store::Nats(nats) => format!("--nats={}", nats.url),
        }));
        Self::peer(command, folder, address, store).await
    }

    /// With a worker per core. A `limit_req` has a burst of a tenth of a second's worth.
    pub async fn nginx(limit_per_second: Option<u64>) -> Result<Self> {
        let (address, folder, redis) = (loopback_address(), TempDir::new()?, start_redis().await);
        let limit = limit_per_second.map(|rate| {
            format!(
                "limit_req_zone $server_port zone=all:1m rate={rate}r/s;\n\
                 limit_req zone=all burst={} nodelay;",
                rate / 10
            )
        });
        let settings = include_str!("nginx.conf")
            .replace("@WORKERS@", &cores()?.len().to_string())
            .replace("@LIMIT@", &limit.unwrap_or_default())
            .replace("@AUTHORIZATION@", &format!("Bearer {SOURCE_TOKEN}"))
            .replace("@REDIS_IP@", &redis.address.ip().to_string())
            .replace("@REDIS_PORT@", &redis.address.port().to_string())
            .replace("@ADDRESS@", &address.to_string());
        fs::write(folder.path().join("nginx.conf"), settings)?;
        fs::write(folder.path().join("peer.lua"), include_str!("peer.lua"))?;
        let mut command = Command::new("/usr/sbin/nginx");
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path());
        Self::peer(command, folder, address, Some(redis.into())).await
    }

    async fn peer(
        mut command: Command,
        folder: TempDir,
        address: SocketAddr,
        store: Option<Store>,
    ) -> Result<Self> {
        let process = Process::spawn(&mut command, &folder.path().join("peer.log"));
        let (mut peer, start) = (Peer { process, folder }, Instant::now());
        while TcpStream::connect(address).await.is_err() {
            let starting = peer.process.exit_status().is_none() && start.elapsed() < PATIENCE;
            ensure!(starting, "{command:?} did not start: {}", peer.process.log());
            sleep(POLL_EVERY).await;
        }
        Ok(Self { address, program: Program::Peer(peer), store })
    }

    /// The server's, then its store's.
    pub fn pids(&self) -> Vec<u32> {
        let own = match &self.program {
            Program::Iosor(gateway) => gateway.pid(),
            Program::Peer(peer) => peer.process.pid(),
        };
        let store = self.store.as_ref().map(|store| match store {
            Store::Redis(redis) => redis.pid(),
            Store::Nats(nats) => nats.pid(),
        });
        [own].into_iter().chain(store).collect()
    }

    /// How many messages are in the queue now.
    pub async fn backlog(&self) -> Result<u64> {
        match (&self.program, &self.store) {
            (Program::Iosor(gateway), _) => {
                gateway.status().await["backlog"].as_u64().context("the backlog is unknown")
            }
            (Program::Peer(_), Some(Store::Redis(redis))) => {
                Ok(redis.try_query(&["XLEN", PEER_QUEUE]).await?)
            }
            (Program::Peer(_), Some(Store::Nats(nats))) => nats.messages().await,
            (Program::Peer(_), None) => Ok(0),
        }
    }

    /// The backlog, once the requests that were in flight have stopped changing it.
    pub async fn queued(&self) -> Result<u64> {
        let mut before = self.backlog().await?;
        loop {
            sleep(5 * POLL_EVERY).await;
            match self.backlog().await? {
                now if now == before => return Ok(now),
                now => before = now,
            }
        }
    }

    /// Waits for the worker to empty the queue.
    pub async fn settled(&self) {
        wait_until("an empty queue", async || matches!(self.backlog().await, Ok(0))).await;
    }

    /// How many messages the worker has charged for.
    pub async fn debits(&self) -> Result<u64> {
        match &self.program {
            Program::Iosor(gateway) => Ok(gateway.debits().await.len() as u64),
            Program::Peer(peer) => Ok(BareLedger::debits(&peer.folder.path().join(PEER_LEDGER))?),
        }
    }

    pub fn gateway(&self) -> Result<&Gateway> {
        let Program::Iosor(gateway) = &self.program else { bail!("a peer has no admin API") };
        Ok(gateway)
    }

    /// Gives `number` this class, and a paying tenant named after the class.
    pub async fn allocate(&self, number: &str, class: &str) -> Result<()> {
        let (gateway, path) = (self.gateway()?, format!("/v1/numbers/{number}"));
        gateway.add_tenant(class, number).await;
        gateway.ok("PUT", &path, json!({"tenant": class, "class": class})).await;
        Ok(())
    }
}
