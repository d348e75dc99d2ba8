//! CPU per packet of a flood at full speed.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use iosor::xdp::XdpLimits;
use iosor_tests::namespace::{Flood, Network};

use super::filter::Filter;
use super::{ONE, RANDOM, Senders};
use crate::Options;
use crate::kit::process::cores;
use crate::kit::rounds::{Spread, interleave};
use crate::kit::table::{Table, thousands};

/// The floor comes first and the peer second: the other columns refer to them.
const FILTERS: [Filter; 4] = [Filter::BareDrop, Filter::Nftables, Filter::Iosor, Filter::None];

/// Far below what the sender manages, so that nearly every packet is a drop.
const BUDGET: u32 = 100;

struct Sample {
    cpu_ns: f64,
    per_second: f64,
    passed_share: f64,
}

pub async fn run(options: &Options) -> Result<()> {
    let (rounds, millis) = if options.quick { (1, 300) } else { (15, 500) };
    let mut table = Table::new([
        "Sources",
        "Filter",
        "CPU per packet, ns",
        "Above bare drop, ns",
        "Of nftables",
        "Packets/s",
        "Passed",
    ]);
    for senders in [ONE, RANDOM] {
        let one =
            async |filter: &Filter| measure(*filter, senders, Duration::from_millis(millis)).await;
        let samples = interleave(rounds, &FILTERS, one).await?;
        let cpu = |samples: &[Sample]| Spread::of(samples, |sample| sample.cpu_ns);
        let above_floor = |of: &[Sample]| cpu(of).median - cpu(&samples[0]).median;
        for (filter, own) in FILTERS.iter().zip(&samples) {
            table.row([
                senders.name.to_owned(),
                filter.name().to_owned(),
                cpu(own).whole_numbers(),
                thousands(above_floor(own)),
                format!("{:.2}", above_floor(own) / above_floor(&samples[1])),
                thousands(Spread::of(own, |sample| sample.per_second).median),
                format!("{:.1}%", Spread::of(own, |sample| sample.passed_share).median * 100.0),
            ]);
        }
    }
    println!("## CPU per packet of a SYN flood\n\n{table}");
    println!(
        "One thread writes to a packet socket and does the receiver's work, so the bare drop is \
         the cost of sending. That includes the socket buffer, which on a card only XDP saves. \
         Both filters limit each source, and pass {BUDGET} SYNs/s in all. Target: 0.50 of \
         nftables or less.\n"
    );
    Ok(())
}

async fn measure(filter: Filter, senders: Senders, duration: Duration) -> Result<Sample> {
    let flood = async move |network: Arc<Network>| {
        let flood = Flood::start(&network, senders.prefix, u32::MAX)?;
        tokio::time::sleep(duration).await;
        let cost = flood.stop()?;
        let frames = cost.frames as f64;
        Ok(Sample {
            cpu_ns: cost.cpu.as_nanos() as f64 / frames,
            per_second: frames / cost.elapsed.as_secs_f64(),
            passed_share: network.inside.statistic("IpInReceives")? as f64 / frames,
        })
    };
    let limits = XdpLimits { xdp_unknown_syn_per_second: BUDGET, ..XdpLimits::default() };
    filter.stage(cores()?[0], limits, flood).await
}
