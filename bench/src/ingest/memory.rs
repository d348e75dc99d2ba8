//! What remembering many ids costs.

use std::time::Duration;

use anyhow::{Result, ensure};
use iosor_tests::QueueKind;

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
