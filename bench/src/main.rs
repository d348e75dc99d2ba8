//! The benchmarks and the demo. `cargo xtask bench` and `cargo xtask demo` run this.

mod broker;
mod connections;
mod delivery;
mod demo;
mod ingest;
mod kit;
mod overload;
mod providers;
mod settle;
mod xdp;

use clap::{Parser, ValueEnum};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
pub struct Options {
    /// What to run. By default, every benchmark.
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
    Broker,
    Delivery,
    Overload,
    Connections,
    Xdp,
    Demo,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let by_default = |suite: &Suite| options.suites.is_empty() && *suite != Suite::Demo;
    for suite in Suite::value_variants() {
        if !options.suites.contains(suite) && !by_default(suite) {
            continue;
        }
        match suite {
            Suite::Ingest => ingest::run(&options).await?,
            Suite::Providers => providers::run(&options).await?,
            Suite::Settle => settle::run(&options).await?,
            Suite::Broker => broker::run(&options).await?,
            Suite::Delivery => delivery::run(&options).await?,
            Suite::Overload => overload::run(&options).await?,
            Suite::Connections => connections::run(&options).await?,
            Suite::Xdp => xdp::run(&options).await?,
            Suite::Demo => demo::run(&options).await?,
        }
    }
    Ok(())
}
