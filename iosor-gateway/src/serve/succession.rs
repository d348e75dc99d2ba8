//! Refuses settings that would leave work behind in the Redis or the broker that this node last used.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;

/// Addresses, without credentials.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Places {
    pub redis: Option<String>,
    /// The same Redis is known by this under a new address, as when Sentinel is put in front of it.
    pub redis_instance: Option<String>,
    pub broker: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    format: u32,
    #[serde(flatten)]
    places: Places,
    /// The node stopped in good order, and they held no work then.
    were_empty: bool,
}

pub struct Succession(PathBuf);

impl Succession {
    pub fn new(data_dir: &Path) -> Self {
        Self(data_dir.join("stores.json"))
    }

    /// Checks the stores of this start against the last one's, and records them.
    pub fn take_over(&self, mut places: Places) -> anyhow::Result<()> {
        let file = self.0.display();
        let text = match std::fs::read(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => return self.record(places, false),
            read => read.with_context(|| format!("cannot read {file}"))?,
        };
        let Record { format, places: last, were_empty } =
            serde_json::from_slice(&text).with_context(|| format!("cannot read {file}"))?;
        ensure!(format == FORMAT, "{file} has format {format}: upgrade iosor");

        let is_same_redis = last.redis == places.redis
            || (last.redis_instance.is_some() && last.redis_instance == places.redis_instance);
        let abandoned = [
            last.redis.filter(|_| !is_same_redis).map(|place| format!("Redis at {place}")),
            last.broker
                .filter(|last| Some(last) != places.broker.as_ref())
                .map(|place| format!("the broker at {place}")),
        ];
        if let Some(store) = abandoned.into_iter().flatten().find(|_| !were_empty) {
            bail!(
                "{store} may still hold work that these settings would abandon: start iosor with \
                 the former ones, run `iosor drain --all`, stop it, and then change them. If it \
                 is gone for good, or has only moved, delete {file}"
            );
        }
        if is_same_redis {
            places.redis_instance = places.redis_instance.or(last.redis_instance);
        }
        self.record(places, false)
    }

    pub fn record(&self, places: Places, were_empty: bool) -> anyhow::Result<()> {
        let text = serde_json::to_vec(&Record { format: FORMAT, places, were_empty })?;
        // A node must be able to start on a full disk, to drain it.
        if std::fs::read(&self.0).is_ok_and(|stored| stored == text) {
            return Ok(());
        }
        crate::files::replace(&self.0, &text)
            .with_context(|| format!("cannot write {}", self.0.display()))
    }
}
