//! `iosor drain`.

use std::time::{Duration, Instant};

use anyhow::bail;
use reqwest::Method;
use serde_json::{Value, json};

use super::client::Client;
use crate::admin::drain::Progress;

#[derive(clap::Args)]
pub struct Options {
    /// How long sources that never retry are still served, while a load balancer notices.
    #[arg(long, default_value = "10s", value_parser = humantime::parse_duration)]
    grace: Duration,
    /// Also wait until the shared queue and the broker are empty, as before switching them.
    #[arg(long)]
    all: bool,
    /// Give up, with exit code 1, after this long. The node goes on draining.
    #[arg(long, default_value = "1h", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Take messages again.
    #[arg(long, conflicts_with = "all")]
    cancel: bool,
}

pub async fn run(client: &Client, options: &Options) -> anyhow::Result<()> {
    if options.cancel {
        client.admin(Method::DELETE, "/v1/drain", None).await?;
        println!("This node takes messages again.");
        return Ok(());
    }
    let grace = json!({"grace_seconds": options.grace.as_secs()});
    client.admin(Method::POST, "/v1/drain", Some(grace)).await?;
    let (started, mut reported) = (Instant::now(), None);
    loop {
        let progress: Progress =
            serde_json::from_str(&client.admin(Method::GET, "/v1/drain", None).await?)?;
        let mut left = Some(progress.left);
        if options.all && progress.drained {
            let status: Value =
                serde_json::from_str(&client.admin(Method::GET, "/v1/status", None).await?)?;
            left = status["backlog"].as_u64();
        }
        if progress.drained && left == Some(0) {
            println!("Drained: this node takes no messages and holds none. It can be stopped.");
            return Ok(());
        }
        let left = left.map_or("an unknown number of".into(), |left| left.to_string());
        if !progress.draining || started.elapsed() > options.timeout {
            bail!("not drained: {left} entries are left");
        }
        let second = Some(started.elapsed().as_secs());
        if std::mem::replace(&mut reported, second) != second {
            eprintln!("Draining: {left} entries left");
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
