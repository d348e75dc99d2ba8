use serde::Deserialize;

use crate::secret::Secret;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct QueueSettings {
    /// Absent: the embedded queue.
    pub url: Option<Secret>,
    pub durability: Durability,
    /// How many replicas confirm each batch under [`Durability::Replica`].
    pub replicas: u32,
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
            prefix: "iosor".into(),
            max_backlog: 10_000_000,
            max_locks: 20_000_000,
            max_logged_twins: 100_000,
        }
    }
}

impl QueueSettings {
    pub fn mistakes(&self) -> Vec<String> {
        let is_redis = |url: &Secret| redis::parse_redis_url(url.expose()).is_some();
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_.:".contains(c);
        let checks = [
            (self.url.as_ref().is_none_or(is_redis), "url: expected redis://HOST:PORT"),
            (
                self.url.is_some() || self.durability != Durability::Replica,
                "durability: the embedded queue has no replicas; use \"fsync\" or set queue.url",
            ),
            (self.replicas > 0, "replicas: must be at least 1"),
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
