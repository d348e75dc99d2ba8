//! The arrangements of Redis, and what can befall them.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use iosor_tests::{Cluster, Redis, Sentinel};
use nix::sys::signal::Signal;
use tokio::time::sleep;

use super::until;

/// Long enough for a commit to arrive, and too short for the gateway or Sentinel to give up.
const STALL: Duration = Duration::from_millis(200);

pub enum Queue {
    /// A primary and one replica.
    Sentinel(Box<Sentinel>),
    /// Primaries without replicas.
    Cluster(Cluster),
    /// One server that writes nothing to disk.
    Forgetful(Box<Redis>),
}

impl Queue {
    pub fn url(&self) -> String {
        match self {
            Self::Sentinel(group) => group.url(),
            Self::Cluster(cluster) => cluster.url(),
            Self::Forgetful(server) => server.url(),
        }
    }

    fn servers(&mut self) -> &mut [Redis] {
        match self {
            Self::Sentinel(group) => &mut group.servers,
            Self::Cluster(cluster) => &mut cluster.servers,
            Self::Forgetful(server) => std::slice::from_mut(server),
        }
    }

    /// The index of a primary that holds part of the queue, once the last failover is over.
    /// `pick` chooses among several.
    pub async fn primary(&mut self, pick: usize) -> Result<usize> {
        if let Self::Sentinel(group) = self {
            group.wait_until_whole().await;
            return Ok(group.primary().await);
        }
        let servers = self.servers();
        for index in (pick..pick + servers.len()).map(|index| index % servers.len()) {
            if servers[index].try_query::<u64>(&["DBSIZE"]).await? > 0 {
                return Ok(index);
            }
        }
        bail!("no Redis holds any key")
    }

    /// Under Sentinel, until another server has taken its place.
    async fn replaced(&self, primary: usize) -> Result<()> {
        let Self::Sentinel(group) = self else { return Ok(()) };
        until("a failover", async || Ok(group.primary().await != primary)).await
    }

    pub async fn kill(&mut self, primary: usize, hold: Duration) -> Result<()> {
        self.servers()[primary].process.kill();
        sleep(hold).await;
        self.replaced(primary).await?;
        self.servers()[primary].restart().await;
        Ok(())
    }

    /// Under Sentinel it wakes up believing that it is still the primary.
    pub async fn pause(&mut self, primary: usize, hold: Duration) -> Result<()> {
        self.servers()[primary].process.signal(Signal::SIGSTOP);
        sleep(hold).await;
        self.replaced(primary).await?;
        self.servers()[primary].process.signal(Signal::SIGCONT);
        Ok(())
    }

    /// Nodes find a primary by its own address, so no proxy can stand in front of it. Instead,
    /// requests pile up at a stopped server with `CLIENT KILL` behind them. Redis runs all that it
    /// has read before it writes any reply.
    pub async fn lose_replies(&mut self, primary: usize, hold: Duration) -> Result<()> {
        let server = &mut self.servers()[primary];
        let config = redis::AsyncConnectionConfig::new()
            .set_connection_timeout(Some(super::PATIENCE))
            .set_response_timeout(Some(super::PATIENCE));
        let client = redis::Client::open(server.url())?;
        let mut kill = redis::cmd("CLIENT");
        kill.arg(("KILL", "TYPE", "normal"));
        for _ in 0..hold.div_duration_f64(STALL * 3).ceil() as u32 {
            let mut connection =
                client.get_multiplexed_async_connection_with_config(&config).await?;
            server.process.signal(Signal::SIGSTOP);
            sleep(STALL).await;
            let resume = async {
                sleep(STALL / 10).await;
                server.process.signal(Signal::SIGCONT);
            };
            // On a busy machine Sentinel may begin a failover, and close this connection as well.
            let _ = tokio::join!(kill.exec_async(&mut connection), resume);
            sleep(STALL * 2).await;
        }
        Ok(())
    }

    /// Lowers `maxmemory` to just under what is in use, until writes are refused.
    pub async fn fill(&mut self, primary: usize, hold: Duration) -> Result<()> {
        let server = &self.servers()[primary];
        let refusals = server.info("errorstat_OOM").await;
        until("Redis to refuse a write", async || {
            let used: u64 = server.info("used_memory").await.context("no INFO")?.parse()?;
            server
                .try_query::<()>(&["CONFIG", "SET", "maxmemory", &(used / 10 * 9).to_string()])
                .await?;
            let is_replaced = server.info("role").await.as_deref() == Some("slave");
            Ok(is_replaced || server.info("errorstat_OOM").await != refusals)
        })
        .await?;
        sleep(hold).await;
        server.try_query::<()>(&["CONFIG", "SET", "maxmemory", "0"]).await?;
        // Sentinel may have saved the limit meanwhile.
        Ok(server.try_query(&["CONFIG", "REWRITE"]).await?)
    }

    pub async fn fail_over(&self) -> Result<()> {
        let Self::Sentinel(group) = self else { bail!("there is no Sentinel") };
        group.fail_over().await;
        Ok(())
    }

    /// The primary goes on alone, dies, and is replaced by the replica that missed its writes.
    pub async fn fail_over_to_stale_replica(
        &mut self,
        primary: usize,
        hold: Duration,
    ) -> Result<()> {
        let (servers, replica) = (self.servers(), 1 - primary);
        servers[replica].process.signal(Signal::SIGSTOP);
        servers[primary].try_query::<()>(&["CLIENT", "KILL", "TYPE", "replica"]).await?;
        sleep(hold).await;
        servers[primary].process.kill();
        servers[replica].process.signal(Signal::SIGCONT);
        self.kill(primary, Duration::ZERO).await
    }

    pub async fn move_slots(&self, primary: usize) -> Result<()> {
        let Self::Cluster(cluster) = self else { bail!("there is no Cluster") };
        cluster.move_slots(primary, (primary + 1) % cluster.servers.len()).await;
        Ok(())
    }
}
