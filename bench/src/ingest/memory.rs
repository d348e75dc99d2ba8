//! What remembering many ids costs.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use iosor_tests::{Gateway, QueueKind};

use super::Contender;
use crate::kit::load::Load;
use crate::kit::messages::Messages;
use crate::kit::process::{peak_resident_bytes, resident_bytes};
use crate::kit::table::{Table, megabytes, thousands};
use crate::kit::wrk::recipients;

/// How many of the oldest ids are sent again, to show that they are still remembered.
const RESENT: u64 = 1000;

pub async fn run(ids: u64) -> Result<()> {
    let mut table = Table::new(["Server", "iosor", "iosor at its peak", "Redis"]);
    for contender in [QueueKind::Redis, QueueKind::Embedded].map(Contender::Gateway) {
        let server = contender.start().await?;
        let messages = Messages::to(recipients());
        for max_requests in [ids, RESENT] {
            let load = Load::closed(server.address, 512, Duration::from_secs(600));
            Load { max_requests, ..load }.send(messages.clone().fresh()).await?;
        }
        let queued = server.queued().await?;
        ensure!(queued == ids, "{}: {queued} messages stored for {ids} ids", contender.name());
        let pids = server.pids();
        let (iosor, redis) = pids.split_at(1);
        table.row([
            contender.name().to_owned(),
            megabytes(resident_bytes(iosor)?),
            megabytes(peak_resident_bytes(iosor)?),
            if redis.is_empty() { "-".into() } else { megabytes(resident_bytes(redis)?) },
        ]);
    }
    println!(
        "Resident memory with {} ids remembered, sent over 512 connections. No worker runs, so \
         the messages are still queued too.\n\n{table}",
        thousands(ids as f64)
    );
    Ok(())
}

/// The embedded queue's start, and what each id costs once nothing else is in memory.
pub async fn after_restart(ids: u64) -> Result<()> {
    const BATCH: u64 = 1000;
    let mut gateway: Gateway =
        iosor_tests::Setup::new(QueueKind::Embedded).roles("gateway").start().await;
    let empty = resident_bytes(&[gateway.pid()])?;
    let messages = Messages::to(recipients());
    let load = Load::closed(gateway.webhooks, 4, Duration::from_secs(600));
    Load { max_requests: ids / BATCH, ..load }.send(messages.clone().batches(BATCH)).await?;
    gateway.kill();
    let start = Instant::now();
    gateway.restart().await;
    let elapsed = start.elapsed();
    let resident = resident_bytes(&[gateway.pid()])?;
    Load { max_requests: 1, ..load }.send(messages.batches(BATCH)).await?;
    let status = gateway.status().await;
    ensure!(status["queue"]["locks"] == ids && status["duplicates"] == BATCH, "{status}");
    println!(
        "After `kill -9` with {} ids remembered and their messages queued, the embedded queue \
         serves again in {:.2} s and holds {}: {:.1} bytes an id more than when empty.\n",
        thousands(ids as f64),
        elapsed.as_secs_f64(),
        megabytes(resident),
        resident.saturating_sub(empty) as f64 / ids as f64,
    );
    Ok(())
}
