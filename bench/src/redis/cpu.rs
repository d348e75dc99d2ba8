//! What a message costs Redis in CPU time, from its lock to its release.

use std::time::{Duration, Instant};

use anyhow::Result;
use iosor::queue::QueueSettings;
use iosor_tests::Redis;

use super::subject::{Subject, settings};
use crate::kit::process::cpu_time;
use crate::kit::rounds::{Spread, interleave};

pub const TENANTS: [u64; 3] = [1, 100, 10_000];
/// A quiet gateway commits each message alone, and a busy one many at once.
pub const ALONE: usize = 1;
pub const BATCHED: usize = 256;

/// A queue in long use has four generations of locks, and each commit asks them all.
const OLD_GENERATIONS: usize = 3;
const GENERATION_LOCKS: usize = 12_000;

#[derive(Clone, Copy)]
pub struct Cost {
    pub tenants: u64,
    pub batch: usize,
    pub micros: Spread,
}

pub async fn measure(
    url: &str,
    servers: &[Redis],
    rounds: usize,
    span: Duration,
) -> Result<Vec<Cost>> {
    for server in servers {
        // A rewrite would hit whichever load happened to be running.
        server.try_query::<()>(&["CONFIG", "SET", "auto-aof-rewrite-percentage", "0"]).await?;
    }
    let (gateway, worker) =
        (Subject::open(&settings(url)).await?, Subject::open(&settings(url)).await?);
    let _working = worker.work();
    age(url).await?;
    gateway.emptied().await;

    let pids: Vec<_> = servers.iter().map(Redis::pid).collect();
    let loads: Vec<_> =
        [ALONE, BATCHED].iter().flat_map(|batch| TENANTS.map(|t| (t, *batch))).collect();
    let samples = interleave(rounds, &loads, async |(tenants, batch)| {
        let (before, started, mut messages) = (cpu_time(&pids)?, Instant::now(), 0);
        while started.elapsed() < span {
            gateway.commit(*batch, *tenants).await?;
            messages += batch;
        }
        gateway.emptied().await;
        Ok((cpu_time(&pids)? - before).as_secs_f64() * 1e6 / messages as f64)
    })
    .await?;
    let cost = |((tenants, batch), samples): (_, Vec<f64>)| Cost {
        tenants,
        batch,
        micros: Spread::of(&samples, |micros| *micros),
    };
    Ok(loads.into_iter().zip(samples).map(cost).collect())
}

/// A generation ends when it holds a quarter of the cap.
async fn age(url: &str) -> Result<()> {
    let max_locks = (GENERATION_LOCKS * 7 / 2) as u64;
    let capped = Subject::open(&QueueSettings { max_locks, ..settings(url) }).await?;
    for _ in 0..OLD_GENERATIONS {
        capped.fill(GENERATION_LOCKS, 1).await?;
        capped.queue.tidy().await?;
    }
    Ok(())
}
