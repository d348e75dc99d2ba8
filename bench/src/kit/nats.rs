//! NATS JetStream with one stream in files, every write synced, and iosor's default window.

use std::fs;
use std::process::Command;

use anyhow::Result;
use async_nats::jetstream::{self, stream};
use iosor_bench::{PEER_STREAM, PEER_WINDOW};
use iosor_tests::{Process, eventually, loopback_address};
use tempfile::TempDir;

pub struct Nats {
    pub url: String,
    stream: stream::Stream,
    process: Process,
    _folder: TempDir,
}

impl Nats {
    /// Nothing unless `NATS_SERVER` names the program. Before 2.10 it cannot sync every write, and
    /// refuses these settings.
    pub async fn start() -> Result<Option<Self>> {
        let Some(program) = std::env::var_os("NATS_SERVER") else { return Ok(None) };
        let (address, folder) = (loopback_address(), TempDir::new()?);
        let settings =
            format!("listen: '{address}'\njetstream {{ store_dir: data, sync_interval: always }}");
        fs::write(folder.path().join("nats.conf"), settings)?;
        let mut command = Command::new(program);
        command.args(["--config", "nats.conf"]).current_dir(&folder);
        let process = Process::spawn(&mut command, &folder.path().join("nats.log"));
        let url = format!("nats://{address}");
        let connect = async || async_nats::connect(&url).await.ok();
        let client = eventually("NATS 2.10 or later to start", connect).await;
        let config = stream::Config {
            name: PEER_STREAM.into(),
            storage: stream::StorageType::File,
            duplicate_window: PEER_WINDOW,
            ..stream::Config::default()
        };
        let stream = jetstream::new(client).create_stream(config).await?;
        Ok(Some(Self { url, stream, process, _folder: folder }))
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    pub async fn messages(&self) -> Result<u64> {
        Ok(self.stream.get_info().await?.state.messages)
    }
}
