//! Signed webhooks served while a flood arrives on the gateway's core.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use iosor::xdp::XdpLimits;
use iosor_tests::TO;
use iosor_tests::namespace::{Flood, GATEWAY_V4, Network, PORT, PROVIDER, Signer, Webhook};
use nix::errno::Errno;

use super::filter::Filter;
use super::{ONE, RANDOM, Senders};
use crate::Options;
use crate::kit::load::{Load, Tally, write_post};
use crate::kit::process::{cores, pin_this_thread};
use crate::kit::rounds::{Spread, interleave};
use crate::kit::table::{Table, milliseconds, percent, thousands};

const CONNECTIONS: usize = 128;
/// Providers open connections all the time, and those are what a SYN flood hurts first.
const REQUESTS_PER_CONNECTION: u64 = 20;
const FORGED: Senders = Senders { name: "the provider's address", prefix: (PROVIDER, 32) };

struct Sample {
    tally: Tally,
    per_second: f64,
    flood_per_second: f64,
}

pub async fn run(options: &Options) -> Result<()> {
    // At the full rate, sending takes about a third of the core, and answering more than all of it.
    let (rounds, seconds, rate) = if options.quick { (1, 1, 30_000) } else { (3, 3, 200_000) };
    let filters = [Filter::None, Filter::Nftables, Filter::Iosor];
    let floods = [None, Some(ONE), Some(RANDOM), Some(FORGED)];
    let cases: Vec<_> =
        floods.iter().flat_map(|flood| filters.map(|filter| (*flood, filter))).collect();
    let one = async |case: &_| measure(*case, rate, Duration::from_secs(seconds)).await;
    let samples = interleave(rounds, &cases, one).await?;

    let mut table = Table::new([
        "Flood from",
        "Filter",
        "Webhooks/s",
        "Acknowledged",
        "p99",
        "Flood, packets/s",
    ]);
    for ((flood, filter), own) in cases.iter().zip(&samples) {
        let sum = |count: fn(&Tally) -> u64| own.iter().map(|sample| count(&sample.tally)).sum();
        let p99 = Spread::of(own, |sample| sample.tally.latency(0.99).as_secs_f64()).median;
        table.row([
            flood.map_or("no flood", |senders| senders.name).to_owned(),
            filter.name().to_owned(),
            Spread::of(own, |sample| sample.per_second).whole_numbers(),
            percent(sum(|tally| tally.accepted), sum(|tally| tally.sent)),
            milliseconds(Duration::from_secs_f64(p99)),
            thousands(Spread::of(own, |sample| sample.flood_per_second).median),
        ]);
    }
    println!("## Signed webhooks during a SYN flood\n\n{table}");
    println!(
        "Twilio webhooks over {CONNECTIONS} connections, a new one after every \
         {REQUESTS_PER_CONNECTION} requests, from an address that both filters list as a provider. \
         Both have iosor's default limits. \
         The flood is sent at {} packets/s from the gateway's one core, and takes priority as \
         interrupts do. It falls short of that rate where the core cannot take more.\n",
        thousands(rate.into())
    );
    Ok(())
}

async fn measure(
    (flood, filter): (Option<Senders>, Filter),
    rate: u32,
    duration: Duration,
) -> Result<Sample> {
    let cores = cores()?;
    let (gateway_core, load_core) = (cores[0], *cores.last().context("no cores")?);
    let script = async move |network: Arc<Network>| {
        let flood =
            flood.map(|senders| start_flood(&network, senders, rate, gateway_core)).transpose()?;
        let load = Load::closed((GATEWAY_V4, PORT).into(), CONNECTIONS, duration);
        let signer = Signer::twilio();
        let write = move |number, out: &mut Vec<u8>| {
            let closes = number % REQUESTS_PER_CONNECTION == 0;
            write_webhook(out, &signer.webhook(format!("SM{number}"), TO), closes);
        };
        let sending = network.outside.enter(|| Load { core: Some(load_core), ..load }.send(write));
        let tally = sending.await?;
        let cost = flood.map(Flood::stop).transpose()?;
        let reached = cost.map(|cost| cost.frames as f64 / cost.elapsed.as_secs_f64());
        let per_second = tally.accepted as f64 / tally.elapsed.max(duration).as_secs_f64();
        Ok(Sample { tally, per_second, flood_per_second: reached.unwrap_or_default() })
    };
    filter.stage(gateway_core, XdpLimits::default(), script).await
}

/// The flood's thread inherits the core and the priority of the one that starts it.
#[expect(unsafe_code, reason = "nix has no setpriority")]
fn start_flood(network: &Network, senders: Senders, rate: u32, core: usize) -> Result<Flood> {
    let start = || {
        pin_this_thread(&[core])?;
        // SAFETY: the call takes only numbers. On Linux it applies to this thread alone.
        Errno::result(unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, -20) })?;
        Flood::start(network, senders.prefix, rate)
    };
    std::thread::scope(|scope| scope.spawn(start).join().expect("it does not panic"))
}

fn write_webhook(out: &mut Vec<u8>, webhook: &Webhook, closes: bool) {
    let mut lines = String::from(if closes { "connection: close\r\n" } else { "" });
    for (name, value) in &webhook.request.headers {
        lines.extend([name, ": ", str::from_utf8(value).expect("we wrote it"), "\r\n"]);
    }
    write_post(out, &webhook.path, &lines, &webhook.request.body);
}
