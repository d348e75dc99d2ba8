//! The benchmarks, the demo, the fault suite and a cluster to try. `cargo xtask` runs them.

mod broker;
mod chaos;
mod cluster;
mod connections;
mod console;
mod delivery;
mod demo;
mod ingest;
mod kit;
mod overload;
mod providers;
mod redis;
mod settle;
mod soak;
mod wide;
mod xdp;

use anyhow::Context;
use clap::{Args, Parser, Subcommand, ValueEnum};
use tokio::signal::unix::{SignalKind, signal};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    benchmarks: Options,
}

#[derive(Subcommand)]
enum Command {
    /// Breaks a cluster under load, and checks that nothing was lost or doubled.
    Chaos(chaos::Options),
    /// Starts a cluster on loopback, until Ctrl-C.
    Cluster,
}

#[derive(Args)]
pub struct Options {
    /// What to run. By default, every benchmark but the soak.
    suites: Vec<Suite>,
    /// One short round at small sizes: shows that a suite works, and measures nothing well.
    #[arg(long)]
    pub quick: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Suite {
    Ingest,
    Providers,
    Settle,
    Postgres,
    Broker,
    Redis,
    Delivery,
    Overload,
    Connections,
    Console,
    Xdp,
    Wide,
    Soak,
    Demo,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    kit::process::end_children_on_abort();
    let Arguments { command, benchmarks } = Arguments::parse();
    match command {
        None => until_interrupted(run_suites(benchmarks)).await?.context("interrupted"),
        Some(Command::Cluster) => until_interrupted(cluster::run()).await.map(drop),
        Some(Command::Chaos(options)) => {
            until_interrupted(chaos::run(&options)).await?.context("interrupted")
        }
    }
}

/// Drops `work` on a signal, which stops its servers and deletes their folders.
async fn until_interrupted(
    work: impl Future<Output = anyhow::Result<()>>,
) -> anyhow::Result<Option<()>> {
    let [interrupt, terminate, hangup] =
        [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(signal);
    let (mut interrupt, mut terminate, mut hangup) = (interrupt?, terminate?, hangup?);
    tokio::select! {
        biased;
        _ = interrupt.recv() => Ok(None),
        _ = terminate.recv() => Ok(None),
        _ = hangup.recv() => Ok(None),
        ended = work => ended.map(Some),
    }
}

async fn run_suites(options: Options) -> anyhow::Result<()> {
    let by_default =
        |suite: &Suite| options.suites.is_empty() && ![Suite::Soak, Suite::Demo].contains(suite);
    for suite in Suite::value_variants() {
        if !options.suites.contains(suite) && !by_default(suite) {
            continue;
        }
        match suite {
            Suite::Ingest => ingest::run(&options).await?,
            Suite::Providers => providers::run(&options).await?,
            Suite::Settle => settle::run(&options).await?,
            Suite::Postgres => settle::on_postgres(&options).await?,
            Suite::Broker => broker::run(&options).await?,
            Suite::Redis => redis::run(&options).await?,
            Suite::Delivery => delivery::run(&options).await?,
            Suite::Overload => overload::run(&options).await?,
            Suite::Connections => connections::run(&options).await?,
            Suite::Console => console::run(&options).await?,
            Suite::Xdp => xdp::run(&options).await?,
            Suite::Wide => wide::run(&options).await?,
            Suite::Soak => soak::run(&options).await?,
            Suite::Demo => demo::run(&options).await?,
        }
    }
    Ok(())
}
