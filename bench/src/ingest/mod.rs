//! How fast messages are durably taken in, beside the usual ways to build this.

mod latency;
mod memory;
mod sustained;
mod targets;

use std::time::Duration;

use anyhow::{Context, Result};
use iosor_tests::{QueueKind, SOURCE_TOKEN};

use self::sustained::Sustained;
use crate::Options;
use crate::kit::process::cpu_time;
use crate::kit::rounds::{Spread, interleave};
use crate::kit::servers::Server;
use crate::kit::table::{Table, milliseconds};
use crate::kit::wrk::{Traffic, Wrk};

#[derive(Clone, Copy, PartialEq)]
enum Contender {
    Floor,
    Nginx,
    Recipe,
    RecipeWithWorker,
    Idempotent,
    JetStream,
    Gateway(QueueKind),
    WithWorker,
    /// The embedded gateway, sent nothing but twins.
    Storm,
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
            Self::RecipeWithWorker => "The Rust recipe with a transaction per message, sustained",
            Self::JetStream => "Rust, NATS JetStream's `Nats-Msg-Id`",
            Self::Idempotent => "Rust, Redis 8.6's `XADD IDMP`",
            Self::Gateway(QueueKind::Redis) => "iosor on Redis, gateway role",
            Self::Gateway(QueueKind::Embedded) => "iosor embedded, gateway role",
            Self::Storm => "iosor embedded, a storm of twins",
            Self::WithWorker => "iosor embedded with its worker, sustained",
        }
    }

    async fn start(self) -> Result<Server> {
        match self {
            Self::Floor => Server::floor().await,
            Self::Nginx => Server::nginx(None).await,
            Self::Recipe => Server::recipe().await,
            Self::RecipeWithWorker => Server::recipe_with_worker().await,
            Self::JetStream => Server::jetstream().await?.context("no NATS"),
            Self::Idempotent => Server::idempotent().await?.context("no `XADD IDMP`"),
            Self::Gateway(queue) => Server::iosor(queue, "gateway", "").await,
            Self::Storm => Server::iosor(QueueKind::Embedded, "gateway", "").await,
            Self::WithWorker => Server::iosor(QueueKind::Embedded, "gateway,worker", "").await,
        }
    }
}

struct Sample {
    per_second: f64,
    p99: Duration,
    cpu_per_request: Duration,
    /// The part of it that Redis spends.
    redis_cpu_per_request: Duration,
}

pub async fn run(options: &Options) -> Result<()> {
    let (rounds, seconds) = if options.quick { (1, 1) } else { (5, 3) };
    let mut ours = Sustained::estimate(Contender::WithWorker, seconds).await?;
    let mut theirs = Sustained::estimate(Contender::RecipeWithWorker, seconds).await?;
    let mut cases =
        [128, 512].map(|connections| Contender::ALL.map(|who| (connections, who))).concat();
    cases.extend([(512, Contender::RecipeWithWorker), (512, Contender::Storm)]);
    match Server::idempotent().await? {
        Some(_) => cases.push((512, Contender::Idempotent)),
        None => eprintln!("SKIPPED `XADD IDMP`: set REDIS_SERVER to Redis 8.6 or later"),
    }
    match Server::jetstream().await? {
        Some(_) => cases.push((512, Contender::JetStream)),
        None => eprintln!("SKIPPED JetStream: set NATS_SERVER to NATS 2.10 or later"),
    }
    cases.extend(Contender::ALL[1..5].iter().map(|who| (1, *who)));
    let cases = &cases;
    let samples = interleave(rounds, cases, async |&(connections, contender)| {
        let sample = match contender {
            Contender::WithWorker => ours.measure(connections, seconds).await,
            Contender::RecipeWithWorker => theirs.measure(connections, seconds).await,
            _ => flat_out(contender, connections, seconds).await,
        };
        sample.with_context(|| format!("{}, {connections} connections", contender.name()))
    })
    .await?;

    println!("## Ingest\n");
    println!(
        "Fresh ids and 20% twins; medians of {rounds} interleaved rounds of {seconds} s. Redis has \
         `appendfsync always`, and its CPU time counts. In every round, what was stored matched \
         what was acknowledged. wrk drives all rows but the workers', where an open loop offers \
         the highest rate found at which the backlog does not grow.\n"
    );
    println!("{}", table(cases, &samples));
    println!("{}", targets::table(cases, &samples));
    latency::run(rounds, seconds).await?;
    memory::run(if options.quick { 5_000 } else { 1_000_000 }).await?;
    memory::after_restart(if options.quick { 50_000 } else { 10_000_000 }).await
}

/// Each measurement has servers and storage of its own, warmed up for a second.
async fn flat_out(contender: Contender, connections: usize, seconds: u64) -> Result<Sample> {
    let server = contender.start().await?;
    let url = format!("http://{}/in/main", server.address);
    let traffic = if contender == Contender::Storm { Traffic::OnlyTwins } else { Traffic::Usual };
    let wrk = Wrk { url: &url, token: SOURCE_TOKEN, connections, seconds, traffic };
    Wrk { seconds: 1, ..wrk }.run().await?;
    let stored_before = server.queued().await?;
    let pids = server.pids();
    let (cpu_before, redis_before) = (cpu_time(&pids)?, cpu_time(&pids[1..])?);
    let report = wrk.run().await?;
    let (cpu, redis_cpu) = (cpu_time(&pids)? - cpu_before, cpu_time(&pids[1..])? - redis_before);
    anyhow::ensure!(report.refused == 0, "{} requests were refused", report.refused);
    if contender != Contender::Floor {
        report.check_stored(server.queued().await? - stored_before)?;
    }
    Ok(Sample {
        per_second: report.acknowledged_per_second(),
        p99: report.p99(),
        cpu_per_request: cpu.div_f64(report.acknowledged() as f64),
        redis_cpu_per_request: redis_cpu.div_f64(report.acknowledged() as f64),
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
