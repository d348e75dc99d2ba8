//! How long one answer takes at a moderate, fixed rate, beside what the disk and HTTP alone take.

use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use iosor_tests::QueueKind::{Embedded, Redis};

use super::Contender::{self, Floor, Gateway, Storm};
use crate::kit::load::Load;
use crate::kit::messages::Messages;
use crate::kit::rounds::{Spread, interleave};
use crate::kit::steal;
use crate::kit::table::{Table, milliseconds};
use crate::kit::wrk::recipients;

const PER_SECOND: f64 = 5000.0;
const CONNECTIONS: usize = 128;
const TWIN_IDS: u64 = 1000;

const CASES: [(&str, Option<Contender>); 5] = [
    ("axum doing nothing", Some(Floor)),
    ("A twin", Some(Storm)),
    ("A new message, embedded", Some(Gateway(Embedded))),
    ("A new message, on Redis", Some(Gateway(Redis))),
    ("Two syncs of this disk, in place", None),
];

pub async fn run(rounds: usize, seconds: u64) -> Result<()> {
    let duration = Duration::from_secs(seconds);
    let samples = interleave(rounds, &CASES, async |(_, contender)| match contender {
        Some(contender) => answers(*contender, duration).await,
        None => steal::during(async { two_syncs(duration / 2) }).await,
    });
    let mut table =
        Table::new(["5,000 requests/s, open loop", "p50", "p99", "p99's range", "CPU stolen"]);
    for ((name, _), samples) in CASES.iter().zip(samples.await?) {
        let [p50, p99] =
            [0, 1].map(|at| Spread::of(&samples, |(times, _)| times[at].as_secs_f64()));
        let [p50, p99, min, max] = [p50.median, p99.median, p99.min, p99.max]
            .map(|s| milliseconds(Duration::from_secs_f64(s)));
        let stolen = Spread::of(&samples, |(_, stolen)| stolen * 100.0).median;
        table.row([(*name).into(), p50, p99, format!("{min} to {max}"), format!("{stolen:.1}%")]);
    }
    println!("{table}");
    Ok(())
}

async fn answers(contender: Contender, duration: Duration) -> Result<([Duration; 2], f64)> {
    let server = contender.start().await?;
    let messages = Messages::to(recipients());
    let warm_up = Load::closed(server.address, 16, duration);
    Load { max_requests: TWIN_IDS, ..warm_up }.send(messages.clone().fresh()).await?;
    let id = move |number| if contender == Storm { number % TWIN_IDS } else { number + TWIN_IDS };
    let load = Load::open(server.address, CONNECTIONS, duration, PER_SECOND);
    let sending = load.send(move |number, out| messages.write(id(number), out));
    let (tally, stolen) = steal::during(sending).await?;
    ensure!(tally.accepted > 0 && tally.shed + tally.rejected == 0, "requests were refused");
    Ok(([0.5, 0.99].map(|quantile| tally.latency(quantile)), stolen))
}

/// A request waits out the commit under way, and then its own.
fn two_syncs(duration: Duration) -> Result<[Duration; 2]> {
    let file = tempfile::tempfile()?;
    let (start, mut times) = (Instant::now(), Vec::new());
    while start.elapsed() < duration {
        let pair = Instant::now();
        for page in 0..2 {
            file.write_all_at(&[times.len() as u8; 4096], page * 4096)?;
            file.sync_data()?;
        }
        times.push(pair.elapsed());
    }
    times.sort_unstable();
    Ok([times[times.len() / 2], times[times.len() * 99 / 100]])
}
