//! How long one answer takes at a moderate, fixed rate, beside what the disk and HTTP alone take.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use iosor_tests::QueueKind::{Embedded, Redis};

use super::Contender::{self, Floor, Gateway, Storm};
use crate::kit::load::Load;
use crate::kit::messages::Messages;
use crate::kit::rounds::{Spread, interleave};
use crate::kit::table::{Table, milliseconds};
use crate::kit::wrk::recipients;

const PER_SECOND: f64 = 5000.0;
const CONNECTIONS: usize = 128;
const TWIN_IDS: u64 = 1000;

enum Case {
    Answers(Contender),
    TwoSyncs,
    BareCommits,
}

const CASES: [(&str, Case); 6] = [
    ("axum doing nothing", Case::Answers(Floor)),
    ("A twin", Case::Answers(Storm)),
    ("A new message, embedded", Case::Answers(Gateway(Embedded))),
    ("A new message, on Redis", Case::Answers(Gateway(Redis))),
    ("The disk alone, syncing one page for all that is due", Case::BareCommits),
    ("Two syncs of this disk, back to back", Case::TwoSyncs),
];

pub async fn run(rounds: usize, seconds: u64) -> Result<()> {
    let duration = Duration::from_secs(seconds);
    let samples = interleave(rounds, &CASES, async |(_, case)| match case {
        Case::Answers(contender) => answers(*contender, duration).await,
        Case::BareCommits => bare_commits(duration),
        Case::TwoSyncs => two_syncs(duration / 2),
    });
    let mut table = Table::new(["5,000 requests/s, open loop", "p50", "p99", "p99's range"]);
    for ((name, _), samples) in CASES.iter().zip(samples.await?) {
        let [p50, p99] = [0, 1].map(|at| Spread::of(&samples, |sample| sample[at].as_secs_f64()));
        let [p50, p99, min, max] = [p50.median, p99.median, p99.min, p99.max]
            .map(|s| milliseconds(Duration::from_secs_f64(s)));
        table.row([(*name).into(), p50, p99, format!("{min} to {max}")]);
    }
    println!("{table}");
    Ok(())
}

async fn answers(contender: Contender, duration: Duration) -> Result<[Duration; 2]> {
    let server = contender.start().await?;
    let messages = Messages::to(recipients());
    let warm_up = Load::closed(server.address, 16, duration);
    Load { max_requests: TWIN_IDS, ..warm_up }.send(messages.clone().fresh()).await?;
    let id = move |number| if contender == Storm { number % TWIN_IDS } else { number + TWIN_IDS };
    let load = Load::open(server.address, CONNECTIONS, duration, PER_SECOND);
    let tally = load.send(move |number, out| messages.write(id(number), out)).await?;
    ensure!(tally.accepted > 0 && tally.shed + tally.rejected == 0, "requests were refused");
    Ok([0.5, 0.99].map(|quantile| tally.latency(quantile)))
}

/// A request waits out the commit under way, and then its own.
fn two_syncs(duration: Duration) -> Result<[Duration; 2]> {
    let file = tempfile::tempfile()?;
    let (start, mut times) = (Instant::now(), Vec::new());
    while start.elapsed() < duration {
        let pair = Instant::now();
        (0..2).try_for_each(|page| sync_page(&file, page))?;
        times.push(pair.elapsed());
    }
    Ok(quantiles(times))
}

/// A stall of the disk is one slow sample to [`two_syncs`], but delays all that falls due in it.
fn bare_commits(duration: Duration) -> Result<[Duration; 2]> {
    let file = tempfile::tempfile()?;
    let due = |number: usize| Duration::from_secs_f64(number as f64 / PER_SECOND);
    let (start, mut times) = (Instant::now(), Vec::new());
    while due(times.len()) < duration {
        std::thread::sleep(due(times.len()).saturating_sub(start.elapsed()));
        let began = start.elapsed();
        sync_page(&file, 0)?;
        let ended = start.elapsed();
        let gathered = (times.len()..).map(due).take_while(|due| *due <= began);
        times.extend(gathered.map(|due| ended - due));
    }
    Ok(quantiles(times))
}

fn sync_page(file: &File, page: u64) -> std::io::Result<()> {
    file.write_all_at(&[rand::random(); 4096], page * 4096)?;
    file.sync_data()
}

fn quantiles(mut times: Vec<Duration>) -> [Duration; 2] {
    times.sort_unstable();
    [times[times.len() / 2], times[times.len() * 99 / 100]]
}
