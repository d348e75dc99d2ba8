//! Whether a Redis can keep iosor's promises, and what to change if it cannot.

use std::collections::HashMap;

use redis::aio::MultiplexedConnection;
use redis::{InfoDict, cmd};

use crate::queue::{Durability, QueueError};

/// Scripts declare that they may run when memory is full, which came with Redis 7.
const OLDEST_MAJOR_VERSION: u32 = 7;

/// Locks must never be evicted.
const ALWAYS: &[(&str, &str)] = &[("maxmemory-policy", "noeviction")];
const FOR_FSYNC: &[(&str, &str)] =
    &[("appendonly", "yes"), ("appendfsync", "always"), ("no-appendfsync-on-rewrite", "no")];

pub async fn check(
    connection: &mut MultiplexedConnection,
    durability: Durability,
) -> Result<(), QueueError> {
    let info: InfoDict = cmd("INFO").query_async(connection).await?;
    let version: String = info.get("redis_version").unwrap_or_default();
    let major = version.split('.').next().and_then(|major| major.parse::<u32>().ok());
    if major.is_some_and(|major| major < OLDEST_MAJOR_VERSION) {
        return Err(QueueError::Unsuitable(format!(
            "Redis is version {version}; iosor needs {OLDEST_MAJOR_VERSION}.0 or later"
        )));
    }

    if info.get::<String>("role").is_some_and(|role| role != "master") {
        return Err(QueueError::Unavailable("the Redis server is a replica".into()));
    }

    let durable = if durability == Durability::Fsync { FOR_FSYNC } else { &[] };
    let wanted: Vec<_> = ALWAYS.iter().chain(durable).copied().collect();
    let names: Vec<_> = wanted.iter().map(|(name, _)| *name).collect();
    let read = cmd("CONFIG").arg("GET").arg(names).query_async(connection).await;
    let mut actual: HashMap<String, String> = match read {
        Ok(settings) => settings,
        // The server answered, and refused: a managed Redis hides CONFIG.
        Err(error) if error.code().is_some() => HashMap::new(),
        Err(error) => return Err(error.into()),
    };
    actual.extend(info.get("maxmemory_policy").map(|policy| ("maxmemory-policy".into(), policy)));

    let mut faults = Vec::new();
    for (name, needed) in wanted {
        match actual.get(name) {
            Some(value) if value == needed => {}
            Some(value) => faults.push(format!("set `{name} {needed}` (it is `{value}`)")),
            None if durability == Durability::Fsync => {
                faults.push(format!("let CONFIG GET show that `{name}` is `{needed}`"));
            }
            None => tracing::warn!("cannot read Redis's {name}: make sure that it is {needed}"),
        }
    }
    if faults.is_empty() {
        return Ok(());
    }
    let otherwise = match durability {
        Durability::Fsync => {
            ". To run without synced writes, or on a managed Redis that hides its settings, \
             set queue.durability to \"replica\" or \"memory\""
        }
        Durability::Replica | Durability::Memory => "",
    };
    Err(QueueError::Unsuitable(format!(
        "Redis could lose acknowledged messages or their locks. On Redis, {}{otherwise}",
        faults.join(", ")
    )))
}
