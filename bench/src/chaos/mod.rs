//! The fault suite: a provider sends while things break, and a checker then reads the history.

mod checker;
mod endpoint;
mod faults;
mod message;
mod provider;
mod queue;
mod world;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use iosor_tests::postgres::Postgres;
use iosor_tests::rabbitmq::RabbitMq;
use iosor_tests::{Cluster, Redis, Sentinel};
use nix::sys::signal::Signal;
use tokio::time::sleep;

use self::checker::{Breach, History};
use self::faults::{Fault, Step};
use self::provider::{Provider, Tally};
use self::queue::Queue;
use self::world::{Servers, World};
use crate::kit::table::{Table, thousands};

/// Only a failing run waits this long.
const PATIENCE: Duration = Duration::from_secs(180);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const SECOND: Duration = Duration::from_secs(1);
/// Messages flow for this long before each fault, so that it finds work in hand, and after it.
const MARGIN: Duration = Duration::from_millis(500);
const CONTROL: &str = "control";
const CONTROL_MESSAGES: u64 = 500;

#[derive(Args)]
pub struct Options {
    /// Decides the faults' order, lengths and victims, and the twins. By default, a new one.
    #[arg(long)]
    seed: Option<u64>,
    /// More messages, faults that outlast leases, and the time to catch up after each.
    #[arg(long)]
    long: bool,
    /// At least this many on each topology. By default 100,000, or 250,000 with --long.
    #[arg(long)]
    messages: Option<u64>,
    /// By default, both.
    #[arg(long, value_delimiter = ',')]
    topology: Vec<Topology>,
    /// By default, all.
    #[arg(long, value_delimiter = ',')]
    fault: Vec<Fault>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Topology {
    Sentinel,
    Cluster,
}

fn chosen<T: ValueEnum>(given: &[T]) -> &[T] {
    if given.is_empty() { T::value_variants() } else { given }
}

pub async fn run(options: &Options) -> Result<()> {
    let seed = options.seed.unwrap_or_else(|| rand::random::<u32>().into());
    println!("Seed {seed}\n");
    let virtual_hosts = ["Sentinel", "Cluster", CONTROL].map(String::from);
    let (postgres, broker) =
        tokio::join!(Postgres::start(), RabbitMq::start_with("", &virtual_hosts));
    let mut servers = Servers { postgres, broker };

    for topology in chosen(&options.topology) {
        let queue = match topology {
            Topology::Sentinel => Queue::Sentinel(Sentinel::start(1).await.into()),
            Topology::Cluster => Queue::Cluster(Cluster::start(3).await),
        };
        let mut world = World::start(&mut servers, queue, &format!("{topology:?}"), "").await?;
        let ended = endure(&mut world, *topology, options, seed).await;
        ended
            .map_err(|failure| world.explain(failure))
            .with_context(|| format!("seed {seed} fails on {topology:?}"))?;
    }

    let queue = Queue::Forgetful(Redis::start_with(&["--appendonly", "no"]).await.into());
    let mut world =
        World::start(&mut servers, queue, CONTROL, "queue.durability = 'memory'").await?;
    lose_on_purpose(&mut world, seed).await.map_err(|failure| world.explain(failure))
}

fn provider_for(world: &World, seed: u64) -> Result<Provider> {
    Provider::new(world.proxies.gateways.iter().map(|proxy| proxy.address).collect(), seed)
}

async fn endure(
    world: &mut World<'_>,
    topology: Topology,
    options: &Options,
    seed: u64,
) -> Result<()> {
    // Leases last 5 s.
    let (messages, holds) = match options.long {
        true => (250_000, SECOND * 3..SECOND * 7),
        false => (100_000, SECOND..SECOND * 3),
    };
    let seed = seed.wrapping_add(topology as u64);
    let steps = faults::schedule(chosen(&options.fault), topology, holds, seed);
    let share = options.messages.unwrap_or(messages).div_ceil(steps.len().max(1) as u64);
    let mut provider = provider_for(world, seed)?;
    let mut rows = Vec::new();
    for mut step in steps {
        let Step { fault, hold, .. } = step;
        eprintln!("{topology:?}: {} for {hold:.1?}", fault.name());
        if fault.needs_primary() {
            step.victim = world.queue.primary(step.victim).await?;
        }
        let event = async {
            sleep(MARGIN).await;
            faults::inflict(world, step).await
        };
        let tally = provider.send_during(share, hold + MARGIN * 2, event).await?;
        world.ensure_nodes_run()?;
        // A short run does not wait, so each fault strikes during the recovery from the last.
        if options.long {
            let Some(caught_up) = world.delivered(provider.sent, PATIENCE).await else { break };
            rows.push((fault, [hold, tally.longest_wait, caught_up], tally));
        }
    }
    world.delivered(provider.sent, PATIENCE).await;
    let emptied = world.emptied().await;
    let history = world.history(provider.sent).await?;
    let verdict = checker::check(&history);
    println!("## {topology:?}\n");
    if options.long {
        println!("{}", table_of_faults(rows));
    }
    println!("{}", table_of_totals(&provider, &history, &verdict));
    emptied?;
    ensure!(verdict.breaches().is_empty(), "the history is broken:\n{verdict}");
    Ok(())
}

fn table_of_faults(mut rows: Vec<(Fault, [Duration; 3], Tally)>) -> Table {
    let mut table = Table::new([
        "Fault",
        "Held for",
        "Longest wait for a 2xx",
        "All delivered after",
        "503s",
        "Unanswered",
    ]);
    rows.sort_by_key(|(fault, ..)| *fault as u8);
    for (fault, times, Tally { retries, refused, .. }) in rows {
        let [hold, wait, caught_up] = times.map(|time| format!("{:.2} s", time.as_secs_f64()));
        let [refused, unanswered] = [refused, retries - refused].map(|count| count.to_string());
        table.row([format!("`{}`", fault.name()), hold, wait, caught_up, refused, unanswered]);
    }
    table
}

fn table_of_totals(provider: &Provider, history: &History, verdict: &checker::Verdict) -> Table {
    let totals = [
        ("Acknowledged", provider.sent as usize),
        ("Twins", (provider.total.copies - provider.sent) as usize),
        ("Retries", provider.total.retries as usize),
        ("Rows", history.rows.len()),
        ("Debits", history.debits.len()),
        ("Deliveries", history.deliveries.len()),
        ("Lost", verdict.count(Breach::Lost)),
        ("Second rows", verdict.count(Breach::SecondRow)),
        ("Second debits", verdict.count(Breach::SecondDebit)),
        ("Undelivered", verdict.count(Breach::Undelivered)),
    ];
    let mut table = Table::new(totals.map(|(heading, _)| heading));
    table.row(totals.map(|(_, count)| thousands(count as f64)));
    table
}

/// Proves that the checker can fail: a Redis that keeps nothing dies with acknowledged work in it.
async fn lose_on_purpose(world: &mut World<'_>, seed: u64) -> Result<()> {
    let mut provider = provider_for(world, seed)?;
    provider.send_during(CONTROL_MESSAGES, SECOND, async { Ok(()) }).await?;
    world.emptied().await?;
    let settled = provider.sent;

    world.nodes.workers.iter_mut().for_each(|node| node.process.signal(Signal::SIGSTOP));
    provider.send_during(CONTROL_MESSAGES, SECOND, async { Ok(()) }).await?;
    for gateway in &world.nodes.gateways {
        until("an empty spool", async || Ok(gateway.status().await["spool"]["waiting"] == 0))
            .await?;
    }
    world.queue.kill(0, Duration::ZERO).await?;
    world.nodes.workers.iter_mut().for_each(|node| node.process.signal(Signal::SIGCONT));
    world.emptied().await?;

    let verdict = checker::check(&world.history(provider.sent).await?);
    ensure!(verdict.breaches() == [Breach::Lost], "the checker should find loss alone:\n{verdict}");
    println!(
        "## Control\n\nWith `durability = \"memory\"` and a Redis that keeps nothing, killed while \
         the workers were stopped, the checker reports {} lost of the {} that were waiting.",
        verdict.count(Breach::Lost),
        provider.sent - settled
    );
    Ok(())
}

async fn until(what: &str, mut check: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !check().await? {
        ensure!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        sleep(POLL_INTERVAL).await;
    }
    Ok(())
}
