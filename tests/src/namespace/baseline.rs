//! XDP programs that stand in for the guard when it is compared with something else.

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::programs::Xdp;
use iosor::xdp::{Link, ethernet_index};

use super::{INTERFACE, Network};

#[derive(Clone, Copy)]
pub enum Baseline {
    PassAll,
    DropAll,
}

impl Network {
    pub fn attach(&self, baseline: Baseline) -> Result<Link> {
        let name = match baseline {
            Baseline::PassAll => "pass_all",
            Baseline::DropAll => "drop_all",
        };
        let mut object = Ebpf::load(aya::include_bytes_aligned!("baseline.o"))?;
        let program: &mut Xdp = object.program_mut(name).context("no such program")?.try_into()?;
        program.load()?;
        self.inside.enter(|| Link::attach(program, ethernet_index(INTERFACE)?, false))
    }
}
