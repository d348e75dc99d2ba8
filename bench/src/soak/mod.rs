//! Half an hour under a short window: what grows must level off, and expiry must not be felt.

use std::time::Duration;

use anyhow::{Result, ensure};
use iosor_tests::{QueueKind, SOURCE_TOKEN};

use crate::Options;
use crate::kit::load::Load;
use crate::kit::messages::Messages;
use crate::kit::process::resident_bytes;
use crate::kit::servers::Server;
use crate::kit::table::{Table, megabytes, milliseconds, thousands};
use crate::kit::wrk::recipients;

const PER_SECOND: f64 = 2000.0;
const STAGES: u32 = 10;

pub async fn run(options: &Options) -> Result<()> {
    let stage = Duration::from_secs(if options.quick { 1 } else { 180 });
    let settings =
        format!("[sources.main]\nprovider = 'generic'\ntoken = '{SOURCE_TOKEN}'\nwindow = '30s'");
    let embedded = Server::iosor(QueueKind::Embedded, "gateway,worker", &settings).await?;
    let redis = Server::iosor(QueueKind::Redis, "gateway,worker", &settings).await?;
    let headings = [
        "Queue",
        "Minute",
        "Memory",
        "Queue files",
        "Descriptors",
        "Redis",
        "Locks",
        "p99",
        "Slowest",
    ];
    let mut rows = [Vec::new(), Vec::new()];
    for number in 1..=STAGES {
        let minute = format!("{:.0}", (stage * number).as_secs_f64() / 60.0);
        let (one, other) = tokio::try_join!(load(&embedded, stage), load(&redis, stage))?;
        for (rows, (name, figures)) in rows.iter_mut().zip([("Embedded", one), ("Redis", other)]) {
            eprintln!("{name}, minute {minute}: {}", figures.join(", "));
            rows.push([vec![name.into(), minute.clone()], figures].concat());
        }
    }
    let mut table = Table::new(headings);
    rows.concat().into_iter().for_each(|row| table.row(row));
    println!(
        "## Soak\n\nBoth queues at once, each with its worker: {} requests/s with 20% twins, and a \
         window of 30 s. The ledger, which keeps everything, is not counted.\n\n{table}",
        thousands(PER_SECOND)
    );
    Ok(())
}

async fn load(server: &Server, duration: Duration) -> Result<Vec<String>> {
    let messages = Messages::to(recipients());
    // A twin repeats a message of a moment ago, so that its lock is still there.
    let id = |number: u64| if number % 5 == 4 { number.saturating_sub(101) } else { number };
    let load = Load::open(server.address, 128, duration, PER_SECOND);
    let tally = load.send(move |number, out| messages.write(id(number), out)).await?;
    ensure!(tally.rejected == 0, "{} requests were rejected", tally.rejected);

    let (gateway, pids) = (server.gateway()?, server.pids());
    let mut queue_bytes = 0;
    for file in std::fs::read_dir(gateway.folder().join("data"))? {
        let file = file?;
        if !file.file_name().to_string_lossy().starts_with("ledger") {
            queue_bytes += file.metadata()?.len();
        }
    }
    Ok(vec![
        megabytes(resident_bytes(&pids[..1])?),
        megabytes(queue_bytes),
        std::fs::read_dir(format!("/proc/{}/fd", pids[0]))?.count().to_string(),
        if pids.len() > 1 { megabytes(resident_bytes(&pids[1..])?) } else { "-".into() },
        thousands(gateway.status().await["queue"]["locks"].as_f64().unwrap_or(f64::NAN)),
        milliseconds(tally.latency(0.99)),
        milliseconds(tally.latency(1.0)),
    ])
}
