//! The embedded kernel program, loaded but not attached, and its maps.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::lpm_trie::Key;
use aya::maps::{Array, HashMap, LpmTrie, Map, MapData, MapError, PerCpuArray};
use aya::programs::Xdp;
use iosor_common::{Address, Count, Noise, Policy, Range, Reason, port_bit};
use ipnet::IpNet;
use nix::time::ClockId;
use parking_lot::Mutex;

use super::XdpSettings;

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
    ranges: LpmTrie<MapData, Address, u32>,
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

        let mut ranges: LpmTrie<_, _, _> = take(&mut object, "RANGES")?;
        // IPv4 lives inside IPv6 here. This entry keeps a prefix such as ::/0 from covering it.
        let all_ipv4 = (IpNet::new_assert(Ipv4Addr::UNSPECIFIED.into(), 0), Range::Unlisted);
        let proxies = trusted_proxies.iter().map(|prefix| (*prefix, Range::Provider));
        for (prefix, range) in [all_ipv4].into_iter().chain(settings.ranges()).chain(proxies) {
            ranges
                .insert(&range_key(prefix), range as u32, 0)
                .with_context(|| format!("cannot store the range {prefix}"))?;
        }

        let mut logger = aya_log::EbpfLogger::init(&mut object)?;
        Ok(Self {
            policy: Mutex::new(take(&mut object, "POLICY")?),
            learned: Mutex::new(take(&mut object, "LEARNED")?),
            ranges,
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
        match self.ranges.get(&range_key(peer.into()), 0) {
            Err(MapError::KeyNotFound) => Ok(Range::Unlisted),
            stored => stored.map(Range::from),
        }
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

fn range_key(prefix: IpNet) -> Key<Address> {
    let mapping_bits = 128 - prefix.max_prefix_len();
    Key::new(u32::from(mapping_bits + prefix.prefix_len()), prefix.network().into())
}
