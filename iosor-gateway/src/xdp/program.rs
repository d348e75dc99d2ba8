//! The embedded kernel program, loaded but not attached, and its maps.

use std::collections::BTreeMap;
use std::net::IpAddr;

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::{Array, HashMap, Map, MapData, MapError, PerCpuArray};
use aya::programs::Xdp;
use iosor_common::{Address, Count, Noise, Policy, Range, Reason, port_bit};
use ipnet::IpNet;
use nix::time::ClockId;
use parking_lot::Mutex;

use super::ranges::Ranges;
use super::{XdpLimits, XdpSettings};

const PROGRAM_NAME: &str = "iosor_guard";

/// The clock of `bpf_ktime_get_ns`.
pub fn now_ns() -> u64 {
    let now = ClockId::CLOCK_MONOTONIC.now().expect("Linux always has a monotonic clock");
    std::time::Duration::from(now).as_nanos() as u64
}

pub struct Program {
    object: Ebpf,
    policy: Mutex<Array<MapData, Policy>>,
    learned: Mutex<HashMap<MapData, Address, u64>>,
    ranges: Mutex<Ranges>,
    counters: PerCpuArray<MapData, Count>,
    noise: PerCpuArray<MapData, Noise>,
    flush_log: Mutex<Box<dyn FnMut() + Send>>,
}

impl Program {
    /// Needs `CAP_BPF`, `CAP_NET_ADMIN` and `CAP_PERFMON`. Trusted proxies rank as providers.
    pub fn load(settings: &XdpSettings, trusted_proxies: &[IpNet]) -> Result<Self> {
        let mut object = Ebpf::load(aya::include_bytes_aligned!("guard.o"))?;
        let program = object.program_mut(PROGRAM_NAME).context("the object has no program")?;
        <&mut Xdp>::try_from(program)?.load()?;

        let mut nonessential: Array<_, u64> = take(&mut object, "NONESSENTIAL")?;
        for (word, bit) in settings.nonessential_ports.iter().copied().map(port_bit) {
            nonessential.set(word, nonessential.get(&word, 0)? | bit, 0)?;
        }

        let ranges = Ranges::new(take(&mut object, "RANGES")?, settings, trusted_proxies)
            .context("cannot store the ranges")?;

        let mut logger = aya_log::EbpfLogger::init(&mut object)?;
        Ok(Self {
            policy: Mutex::new(take(&mut object, "POLICY")?),
            learned: Mutex::new(take(&mut object, "LEARNED")?),
            ranges: Mutex::new(ranges),
            counters: take(&mut object, "COUNTERS")?,
            noise: take(&mut object, "NOISE")?,
            flush_log: Mutex::new(Box::new(move || logger.flush())),
            object,
        })
    }

    pub fn xdp(&self) -> &Xdp {
        let program = self.object.program(PROGRAM_NAME).and_then(|any| any.try_into().ok());
        program.expect("`load` found and loaded it")
    }

    pub fn set_policy(&self, policy: &Policy) -> Result<(), MapError> {
        self.policy.lock().set(0, policy, 0)
    }

    pub fn learn(&self, peer: IpAddr, until_ns: u64) -> Result<(), MapError> {
        self.learned.lock().insert(Address::from(peer), until_ns, 0)
    }

    pub fn forget(&self, peer: IpAddr) -> Result<(), MapError> {
        self.learned.lock().remove(&peer.into())
    }

    pub fn range(&self, peer: IpAddr) -> Result<Range, MapError> {
        self.ranges.lock().of(peer)
    }

    pub fn set_ranges(&self, limits: &XdpLimits) -> Result<(), MapError> {
        self.ranges.lock().follow(limits)
    }

    /// The sum over all CPUs.
    pub fn count(&self, reason: Reason) -> Result<Count, MapError> {
        let per_cpu = self.counters.get(&(reason as u32), 0)?;
        Ok(Count {
            enforced: per_cpu.iter().map(|count| count.enforced).sum(),
            observed: per_cpu.iter().map(|count| count.observed).sum(),
        })
    }

    /// Packets dropped from each source that lost some lately.
    pub fn noise(&self) -> Result<BTreeMap<Address, u64>, MapError> {
        let (now_ns, mut dropped) = (now_ns(), BTreeMap::new());
        for slot in self.noise.iter() {
            for noise in slot?.iter().filter(|noise| noise.is_recent(now_ns)) {
                *dropped.entry(noise.source).or_default() += noise.dropped;
            }
        }
        Ok(dropped)
    }

    /// Hands the program's log lines to the process's logger.
    pub fn flush_log(&self) {
        self.flush_log.lock()();
    }
}

fn take<M: TryFrom<Map, Error = MapError>>(object: &mut Ebpf, name: &str) -> Result<M> {
    Ok(object
        .take_map(name)
        .with_context(|| format!("the object has no map {name}"))?
        .try_into()?)
}
