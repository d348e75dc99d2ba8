use std::path::PathBuf;

use serde::Deserialize;

use super::redis::Address;
use crate::secret::Secret;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct QueueSettings {
    /// Absent: the embedded queue.
    pub url: Option<Secret>,
    pub durability: Durability,
    /// The fewest replicas that confirm each batch, once Redis has had one.
    pub replicas: u32,
    /// Store messages on this node while Redis cannot.
    pub spool: bool,
    /// Absent: 12 on a Cluster, and otherwise 1.
    pub partitions: Option<usize>,
    /// Trusted in place of the system's roots.
    pub ca_file: Option<PathBuf>,
    pub sentinel_username: Option<String>,
    pub sentinel_password: Option<Secret>,
    /// Starts every Redis key.
    pub prefix: String,
    /// Unfinished entries in one lane.
    pub max_backlog: u64,
    pub max_locks: u64,
    pub max_logged_twins: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Durability {
    Fsync,
    Replica,
    Memory,
}

impl Default for QueueSettings {
    fn default() -> Self {
        Self {
            url: None,
            durability: Durability::Fsync,
            replicas: 1,
            spool: true,
            partitions: None,
            ca_file: None,
            sentinel_username: None,
            sentinel_password: None,
            prefix: "iosor".into(),
            max_backlog: 10_000_000,
            max_locks: 20_000_000,
            max_logged_twins: 100_000,
        }
    }
}

impl QueueSettings {
    pub(super) fn redis_address(&self) -> Option<Address> {
        Address::parse(self.url.as_ref()?.expose())
    }

    /// Where the shared queue is, without credentials. The embedded one is nowhere.
    pub fn place(&self) -> Option<String> {
        let Address { hosts, database, .. } = self.redis_address()?;
        Some(format!("{}/{database} ({})", hosts.join(","), self.prefix))
    }

    pub fn mistakes(&self) -> Vec<String> {
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_.:".contains(c);
        let checks = [
            (
                self.url.is_some() == self.redis_address().is_some(),
                "url: expected redis://HOST:PORT, redis+sentinel://HOST:PORT,.../NAME or \
                 redis+cluster://HOST:PORT,..., with rediss in place of redis for TLS",
            ),
            (
                self.ca_file.is_none()
                    || self.url.as_ref().is_some_and(|url| url.expose().starts_with("rediss")),
                "ca_file: needs a url that starts with rediss",
            ),
            (
                self.partitions.is_none_or(|count| (1..=256).contains(&count)),
                "partitions: must be from 1 to 256",
            ),
            (
                self.url.is_some() || self.durability != Durability::Replica,
                "durability: the embedded queue has no replicas; use \"fsync\" or set queue.url",
            ),
            (
                self.replicas > 0 || self.durability != Durability::Replica,
                "replicas: must be at least 1 when durability is \"replica\"",
            ),
            (
                !self.prefix.is_empty() && self.prefix.chars().all(plain),
                "prefix: use letters, digits and - _ . :",
            ),
            (self.max_backlog > 0, "max_backlog: must be at least 1"),
            (self.max_locks > 0, "max_locks: must be at least 1"),
            (self.max_logged_twins > 0, "max_logged_twins: must be at least 1"),
        ];
        checks.into_iter().filter(|(holds, _)| !holds).map(|(_, text)| text.into()).collect()
    }
}
