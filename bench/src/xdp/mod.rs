//! What a SYN flood costs under each filter, and what is left for signed webhooks.

mod filter;
mod packets;
mod program;
mod webhooks;

use std::net::Ipv4Addr;

use anyhow::{Result, ensure};

use crate::Options;

/// Where a flood claims to come from.
#[derive(Clone, Copy)]
struct Senders {
    name: &'static str,
    prefix: (Ipv4Addr, u32),
}

const ONE: Senders = Senders { name: "one address", prefix: (Ipv4Addr::new(198, 51, 100, 7), 32) };
const RANDOM: Senders = Senders { name: "random", prefix: (Ipv4Addr::new(10, 0, 0, 0), 8) };

pub async fn run(options: &Options) -> Result<()> {
    ensure!(nix::unistd::geteuid().is_root(), "the XDP benchmarks need root");
    program::run()?;
    packets::run(options).await?;
    webhooks::run(options).await?;
    println!(
        "All filters ran on a veth, with XDP in native mode. A veth is not a network card: it has \
         no DMA, interrupts or driver, so compare the rows and do not carry the rates over.\n"
    );
    Ok(())
}
