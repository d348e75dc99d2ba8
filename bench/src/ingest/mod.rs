//! How fast messages are durably taken in, beside the usual ways to build this.

mod memory;
mod sustained;

use std::time::Duration;

use anyhow::{Context, Result};
use iosor_tests::{QueueKind, SOURCE_TOKEN};

use self::sustained::Sustained;
use crate::Options;
use crate::kit::process::cpu_time;
use crate::kit::rounds::{Spread, interleave};
use crate::kit::servers::Server;
use crate::kit::table::{Table, milliseconds};
use crate::kit::wrk::Wrk;

const CONNECTIONS: [usize; 2] = [128, 512];

#[derive(Clone, Copy, PartialEq)]
enum Contender {
    Floor,
    Nginx,
    Recipe,
    Gateway(QueueKind),
    WithWorker,
}

impl Contender {
    const ALL: [Self; 6] = [
        Self::Floor,
        Self::Nginx,
        Self::Recipe,
        Self::Gateway(QueueKind::Redis),
        Self::Gateway(QueueKind::Embedded),
        Self::WithWorker,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Floor => "axum doing nothing (the floor)",
            Self::Nginx => "nginx + Lua, one Redis script each",
            Self::Recipe => "Rust, `SET NX` then `XADD`",
            Self::Gateway(QueueKind::Redis) => "iosor on Redis, gateway role",
            Self::Gateway(QueueKind::Embedded) => "iosor embedded, gateway role",
            Self::WithWorker => "iosor embedded with its worker, sustained",
        }
    }

    async fn start(self) -> Result<Server> {
        match self {
            Self::Floor => Server::floor().await,
            Self::Nginx => Server::nginx(None).await,
            Self::Recipe => Server::recipe().await,
            Self::Gateway(queue) => Server::iosor(queue, "gateway", "").await,
            Self::WithWorker => Server::iosor(QueueKind::Embedded, "gateway,worker", "").await,
        }
    }
}

struct Sample {
    per_second: f64,
    p99: Duration,
    cpu_per_request: Duration,
}

pub async fn run(options: &Options) -> Result<()> {
    let (rounds, seconds) = if options.quick { (1, 1) } else { (3, 3) };
    let mut sustained = Sustained::estimate(seconds).await?;
    let cases = CONNECTIONS.map(|connections| Contender::ALL.map(|who| (connections, who)));
    let cases = cases.as_flattened();
    let samples = interleave(rounds, cases, async |&(connections, contender)| {
        let sample = match contender {
            Contender::WithWorker => sustained.measure(connections, seconds).await,
            _ => flat_out(contender, connections, seconds).await,
        };
        sample.with_context(|| format!("{}, {connections} connections", contender.name()))
    })
    .await?;

    println!("## Ingest\n");
    println!(
        "Fresh ids and 20% twins; medians of {rounds} interleaved rounds of {seconds} s. Redis has \
         `appendfsync always`, and its CPU time counts. In every round, what was stored matched \
         what was acknowledged. wrk drives all rows but the worker's, where an open loop offers \
         the highest rate found at which the backlog does not grow.\n"
    );
    println!("{}", table(cases, &samples));
    memory::run(if options.quick { 5_000 } else { 1_000_000 }).await
}

/// Each measurement has servers and storage of its own, warmed up for a second.
async fn flat_out(contender: Contender, connections: usize, seconds: u64) -> Result<Sample> {
    let server = contender.start().await?;
    let url = format!("http://{}/in/main", server.address);
    let wrk = Wrk { url: &url, token: SOURCE_TOKEN, connections, seconds };
    Wrk { seconds: 1, ..wrk }.run().await?;
    let stored_before = server.queued().await?;
    let cpu_before = cpu_time(&server.pids())?;
    let report = wrk.run().await?;
    let cpu = cpu_time(&server.pids())? - cpu_before;
    anyhow::ensure!(report.refused == 0, "{} requests were refused", report.refused);
    if contender != Contender::Floor {
        report.check_stored(server.queued().await? - stored_before)?;
    }
    Ok(Sample {
        per_second: report.acknowledged_per_second(),
        p99: report.p99(),
        cpu_per_request: cpu.div_f64(report.acknowledged() as f64),
    })
}

fn table(cases: &[(usize, Contender)], samples: &[Vec<Sample>]) -> Table {
    let rate = |samples: &[Sample]| Spread::of(samples, |sample| sample.per_second);
    let rows = || cases.iter().zip(samples);
    let mut table = Table::new([
        "Server",
        "Connections",
        "Requests/s (range)",
        "Against nginx",
        "p99",
        "CPU per request",
    ]);
    for (&(connections, contender), samples) in rows() {
        let nginx = rows().find(|(case, _)| **case == (connections, Contender::Nginx));
        let (_, nginx) = nginx.expect("nginx is a contender");
        let p99 = Spread::of(samples, |sample| sample.p99.as_secs_f64()).median;
        let cpu = Spread::of(samples, |sample| sample.cpu_per_request.as_secs_f64()).median;
        table.row([
            contender.name().to_owned(),
            connections.to_string(),
            rate(samples).whole_numbers(),
            format!("{:.2}x", rate(samples).median / rate(nginx).median),
            milliseconds(Duration::from_secs_f64(p99)),
            format!("{:.1} µs", cpu * 1e6),
        ]);
    }
    table
}
