//! Several Redis servers as one: under Sentinel, or as a Cluster.

use std::collections::HashMap;

use super::Redis;
use crate::{eventually, wait_until};

const PRIMARY_NAME: &str = "main";
const SLOTS: usize = 16_384;

impl Redis {
    fn host_and_port(&self) -> [String; 2] {
        [self.address.ip().to_string(), self.address.port().to_string()]
    }

    /// One field of `INFO`, or nothing while the server does not answer.
    pub async fn info(&self, field: &str) -> Option<String> {
        self.try_query::<redis::InfoDict>(&["INFO"]).await.ok()?.get(field)
    }

    /// Starts a replica of this server, and waits until it is in step.
    pub async fn replica(&self) -> Self {
        let [host, port] = self.host_and_port();
        let replica = Self::start_with(&["--replicaof", &host, &port]).await;
        replica.wait_until_in_step().await;
        replica
    }

    pub async fn wait_until_in_step(&self) {
        let is_up = async || self.info("master_link_status").await.as_deref() == Some("up");
        wait_until("a replica to catch up", is_up).await;
    }
}

/// A primary, its replicas, and one Sentinel that fails over within about two seconds.
pub struct Sentinel {
    pub sentinel: Redis,
    pub servers: Vec<Redis>,
}

impl Sentinel {
    pub async fn start(replicas: usize) -> Self {
        let mut servers = vec![Redis::start().await];
        for _ in 0..replicas {
            servers.push(servers[0].replica().await);
        }
        let [host, port] = servers[0].host_and_port();
        let settings = format!(
            "sentinel monitor {PRIMARY_NAME} {host} {port} 1\n\
             sentinel down-after-milliseconds {PRIMARY_NAME} 1000\n\
             sentinel failover-timeout {PRIMARY_NAME} 3000\n"
        );
        let group = Self { sentinel: Redis::launch(&settings, &["--sentinel"]).await, servers };
        group.wait_until_whole().await;
        group
    }

    /// Until every other server follows the primary, and Sentinel could promote it.
    pub async fn wait_until_whole(&self) {
        wait_until("Sentinel to know the replicas", async || {
            let query = ["SENTINEL", "REPLICAS", PRIMARY_NAME];
            let known: Vec<HashMap<String, String>> = self.sentinel.query(&query).await;
            let fit =
                known.iter().filter(|r| r["master-link-status"] == "ok" && r["flags"] == "slave");
            let (primary, replicas) = (&self.servers[self.primary().await], self.servers.len() - 1);
            fit.count() == replicas
                && primary.info("connected_slaves").await == Some(replicas.to_string())
        })
        .await;
    }

    /// From now on the servers and Sentinel ask for this password, which [`Redis::query`] lacks.
    pub async fn require_password(&self, password: &str) {
        self.sentinel.query::<()>(&["SENTINEL", "SET", PRIMARY_NAME, "auth-pass", password]).await;
        for server in &self.servers {
            let command = ["CONFIG", "SET", "masterauth", password, "requirepass", password];
            server.query::<()>(&command).await;
        }
        self.sentinel.query::<()>(&["ACL", "SETUSER", "default", &format!(">{password}")]).await;
    }

    pub fn url(&self) -> String {
        format!("redis+sentinel://{}/{PRIMARY_NAME}", self.sentinel.address)
    }

    /// The index in `servers` of the one that Sentinel names.
    pub async fn primary(&self) -> usize {
        let named: Vec<String> =
            self.sentinel.query(&["SENTINEL", "get-master-addr-by-name", PRIMARY_NAME]).await;
        self.servers
            .iter()
            .position(|server| server.host_and_port() == *named)
            .expect("one of ours")
    }

    /// Has Sentinel promote a replica while the primary is alive.
    pub async fn fail_over(&self) {
        let old = self.primary().await;
        let ask = async || {
            self.sentinel.try_query::<()>(&["SENTINEL", "FAILOVER", PRIMARY_NAME]).await.ok()
        };
        eventually("Sentinel to begin a failover", ask).await;
        wait_until("a new primary", async || self.primary().await != old).await;
    }
}

/// Primaries that share the slots evenly.
pub struct Cluster {
    pub servers: Vec<Redis>,
}

impl Cluster {
    pub async fn start(primaries: usize) -> Self {
        let mut servers: Vec<Redis> = Vec::new();
        for index in 0..primaries {
            let server = Redis::start_with(&["--cluster-enabled", "yes"]).await;
            let [first, last] = [index * SLOTS / primaries, (index + 1) * SLOTS / primaries - 1];
            server
                .query::<()>(&["CLUSTER", "ADDSLOTSRANGE", &first.to_string(), &last.to_string()])
                .await;
            server.query::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]).await;
            for known in &servers {
                let [host, port] = known.host_and_port();
                server.query::<()>(&["CLUSTER", "MEET", &host, &port]).await;
            }
            servers.push(server);
        }
        for server in &servers {
            let is_ok = async || {
                server.query::<String>(&["CLUSTER", "INFO"]).await.contains("cluster_state:ok")
            };
            wait_until("the Cluster to form", is_ok).await;
        }
        Self { servers }
    }

    pub fn url(&self) -> String {
        let hosts: Vec<_> = self.servers.iter().map(|server| server.address.to_string()).collect();
        format!("redis+cluster://{}", hosts.join(","))
    }

    /// Moves every slot that holds keys from one server to another, a key at a time, as resharding does.
    pub async fn move_slots(&self, from: usize, to: usize) {
        let (source, target) = (&self.servers[from], &self.servers[to]);
        let source_id: String = source.query(&["CLUSTER", "MYID"]).await;
        let target_id: String = target.query(&["CLUSTER", "MYID"]).await;
        let [host, port] = target.host_and_port();
        while let Some(key) = source.query::<Option<String>>(&["RANDOMKEY"]).await {
            let slot = source.query::<u16>(&["CLUSTER", "KEYSLOT", &key]).await.to_string();
            target.query::<()>(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &source_id]).await;
            source.query::<()>(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &target_id]).await;
            let next_key = ["CLUSTER", "GETKEYSINSLOT", &slot, "1"];
            while let Some(key) = source.query::<Vec<Vec<u8>>>(&next_key).await.pop() {
                let mut migrate = redis::cmd("MIGRATE");
                migrate.arg(&host).arg(&port).arg(key).arg(0).arg(30_000);
                source.run::<()>(&migrate).await.expect("the key moves");
            }
            for server in [target, source].into_iter().chain(&self.servers) {
                server.query::<()>(&["CLUSTER", "SETSLOT", &slot, "NODE", &target_id]).await;
            }
        }
    }
}
