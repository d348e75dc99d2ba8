//! How fast a spool empties once Redis is back.

use std::time::Instant;

use anyhow::{Result, ensure};
use iosor::queue::QueueSettings;
use iosor_tests::{Redis, wait_until};
use tokio_util::sync::CancellationToken;

use super::subject::{Subject, settings};

pub const TENANTS: u64 = 100;

/// Messages a second.
pub async fn drain(messages: usize) -> Result<f64> {
    let mut redis = Redis::start().await;
    redis.process.kill();
    let subject = Subject::open(&QueueSettings { spool: true, ..settings(&redis.url()) }).await?;
    subject.fill(messages, TENANTS).await?;
    redis.restart().await;
    let queue = &subject.queue;
    // This is how a node notices that Redis is back.
    queue.tidy().await?;

    let (started, stop) = (Instant::now(), CancellationToken::new());
    let watch = async {
        wait_until("an empty spool", async || queue.node_state().spooled == 0).await;
        stop.cancel();
        started.elapsed()
    };
    let ((), elapsed) = tokio::join!(queue.run(stop.clone()), watch);
    let arrived = queue.status().await?.backlog;
    ensure!(arrived == messages as u64, "Redis has {arrived} of {messages} messages");
    Ok(messages as f64 / elapsed.as_secs_f64())
}
