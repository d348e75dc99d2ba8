//! What an id costs Redis in memory once its message has gone.

use anyhow::{Context, Result, ensure};
use iosor::message::Sms;
use iosor::queue::{Durability, MAX_BATCH, QueueSettings};
use iosor_tests::{PATIENCE, Redis};

use super::subject::{Subject, WINDOW, next_sms, settings};

/// In bytes, as `used_memory` counts them, without clients' buffers.
async fn per_id(ids: usize, remember: impl AsyncFnOnce(String) -> Result<()>) -> Result<f64> {
    let redis = Redis::start_with(&["--appendonly", "no", "--latency-tracking", "no"]).await;
    let used = async || -> Result<f64> {
        redis.try_query::<()>(&["CLIENT", "KILL", "TYPE", "normal"]).await?;
        Ok(redis.info("used_memory").await.context("no INFO")?.parse()?)
    };
    let before = used().await?;
    remember(redis.url()).await?;
    Ok((used().await? - before) / ids as f64)
}

pub async fn of_iosor(ids: usize) -> Result<f64> {
    per_id(ids, async |url| {
        let subject =
            Subject::open(&QueueSettings { durability: Durability::Memory, ..settings(&url) })
                .await?;
        let _working = subject.work();
        subject.fill(ids, 1).await?;
        subject.emptied().await;
        let locks = subject.queue.status().await?.locks;
        ensure!(locks == ids as u64, "{locks} locks for {ids} ids");
        Ok(())
    })
    .await
}

/// A key with an expiry for each id, as the recipe writes them.
pub async fn of_recipe(ids: usize) -> Result<f64> {
    per_id(ids, async |url| {
        let config = redis::AsyncConnectionConfig::new().set_response_timeout(Some(PATIENCE));
        let client = redis::Client::open(url)?;
        let mut connection = client.get_multiplexed_async_connection_with_config(&config).await?;
        for done in (0..ids).step_by(MAX_BATCH) {
            let mut commands = redis::pipe();
            for _ in 0..(ids - done).min(MAX_BATCH) {
                let (_, Sms { id, from, to, .. }) = next_sms();
                let key = format!("peer:{}|{from}|{to}", id.unwrap_or_default());
                commands.cmd("SET").arg((key, "1", "NX", "EX", WINDOW.as_secs()));
            }
            commands.exec_async(&mut connection).await?;
        }
        Ok(())
    })
    .await
}
