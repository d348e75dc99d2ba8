//! The guard's program alone, timed by the kernel, with no sender or veth in the way.

use anyhow::Result;
use aya::programs::{TestRun, TestRunOptions};
use etherparse::PacketBuilder;
use iosor::xdp::{Program, XdpLimits, XdpSettings};
use iosor_tests::namespace::{GATEWAY_V4, PORT};

use super::ONE;
use crate::kit::rounds::Spread;
use crate::kit::table::Table;

const RUNS: u32 = 20_000;
const ROUNDS: usize = 15;

pub fn run() -> Result<()> {
    let program = Program::load(&XdpSettings::default(), &[])?;
    let no_budget = XdpLimits { xdp_unknown_syn_per_second: 1, ..XdpLimits::default() };
    let mut table = Table::new(["Packet", "ns"]);
    for (name, port, limits) in [
        ("to another port", 22, XdpLimits::default()),
        ("SYN over its source's rate", PORT, XdpLimits::default()),
        ("SYN over the unknown class's budget", PORT, no_budget),
    ] {
        program.set_policy(&limits.policy(PORT, false))?;
        let mut frame = Vec::new();
        PacketBuilder::ethernet2([2; 6], [2; 6])
            .ipv4(ONE.prefix.0.octets(), GATEWAY_V4.octets(), 64)
            .tcp(5000, port, 1, u16::MAX)
            .syn()
            .write(&mut frame, &[])?;
        let options =
            || TestRunOptions { data_in: Some(&frame), repeat: RUNS, ..Default::default() };
        let runs: Result<Vec<_>, _> =
            (0..ROUNDS).map(|_| program.xdp().test_run(options())).collect();
        let each = Spread::of(&runs?, |run| run.duration.as_nanos() as f64);
        table.row([name.to_owned(), each.whole_numbers()]);
    }
    println!("## The guard's program alone\n\n{table}");
    Ok(())
}
