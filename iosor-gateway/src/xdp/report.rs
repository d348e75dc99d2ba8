//! What the guard tells operators: its status, the noisiest sources and metrics.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use aya::maps::MapError;
use iosor_common::Reason;
use ipnet::IpNet;
use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{IntCounterVec, IntGauge, opts};
use serde::Serialize;
use tracing::warn;

use super::Mode;
use super::program::Program;
use super::steering::Steering;

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct XdpStatus {
    pub mode: Mode,
    /// Why the mode is not native.
    pub reason: Option<String>,
    pub observe_only: bool,
    pub shedding: bool,
    pub learned_peers: usize,
    pub passed: u64,
    pub dropped: u64,
    /// The part of `passed` that was spared only because the guard was observing.
    pub would_drop: u64,
    pub dropped_by_reason: BTreeMap<&'static str, u64>,
}

impl XdpStatus {
    pub(super) fn new(mode: Mode, reason: Option<String>, steering: Option<&Steering>) -> Self {
        let standing = steering.map(Steering::standing).unwrap_or_default();
        let counts = steering.map(|steering| counts(&steering.program)).unwrap_or_default();
        let with = |wanted| counts.iter().filter(move |(verdict, ..)| *verdict == wanted);
        let sum = |verdict| with(verdict).map(|(.., packets)| packets).sum::<u64>();
        Self {
            mode,
            reason,
            observe_only: standing.observe_only,
            shedding: standing.shedding,
            learned_peers: standing.learned_peers,
            passed: sum(PASS) + sum(WOULD_DROP),
            dropped: sum(DROP),
            would_drop: sum(WOULD_DROP),
            dropped_by_reason: with(DROP).map(|(_, reason, packets)| (*reason, *packets)).collect(),
        }
    }
}

const PASS: &str = "pass";
const DROP: &str = "drop";
const WOULD_DROP: &str = "would_drop";

/// Packets by verdict and reason, straight from the kernel.
fn counts(program: &Program) -> Vec<(&'static str, &'static str, u64)> {
    let mut counts = Vec::new();
    for reason in Reason::ALL {
        match program.count(*reason) {
            Ok(count) if reason.drops() => counts.extend([
                (DROP, reason.name(), count.enforced),
                (WOULD_DROP, reason.name(), count.observed),
            ]),
            Ok(count) => counts.push((PASS, reason.name(), count.enforced)),
            Err(error) => warn!(%error, "cannot read an XDP counter"),
        }
    }
    counts
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct NoisySource {
    #[schema(value_type = String)]
    pub source: IpNet,
    /// A lower bound. It includes what observe-only mode spared.
    pub dropped: u64,
}

pub(super) fn noisiest(program: &Program, limit: usize) -> Result<Vec<NoisySource>, MapError> {
    let mut sources: Vec<_> = program
        .noise()?
        .into_iter()
        .map(|(source, dropped)| NoisySource {
            source: IpNet::new_assert(source.into(), if source.is_ipv4() { 32 } else { 64 }),
            dropped,
        })
        .collect();
    sources.sort_by_key(|source| Reverse(source.dropped));
    sources.truncate(limit);
    Ok(sources)
}

/// Reads the kernel's counters at each scrape.
struct Metrics {
    steering: Arc<Steering>,
    packets: IntCounterVec,
    shedding: IntGauge,
    learned_peers: IntGauge,
    /// Two scrapes at once would both add the same difference.
    scrape: parking_lot::Mutex<()>,
}

pub(super) fn register_metrics(
    mode: Mode,
    steering: Option<&Arc<Steering>>,
) -> prometheus::Result<()> {
    let attached = prometheus::register_int_gauge_vec!(
        "iosor_xdp_attached",
        "1 for the mode in which the XDP guard is attached",
        &["mode"]
    )?;
    attached.with_label_values(&["native"]).set((mode == Mode::Native).into());
    attached.with_label_values(&["generic"]).set((mode == Mode::Generic).into());
    let Some(steering) = steering else { return Ok(()) };
    prometheus::register(Box::new(Metrics {
        steering: Arc::clone(steering),
        packets: IntCounterVec::new(
            opts!("iosor_xdp_packets_total", "Packets seen by the XDP guard"),
            &["verdict", "reason"],
        )?,
        shedding: IntGauge::new("iosor_xdp_shedding", "1 while the shed lease holds")?,
        learned_peers: IntGauge::new("iosor_xdp_learned_peers", "Peers learned from webhooks")?,
        scrape: parking_lot::Mutex::default(),
    }))
}

impl Metrics {
    fn parts(&self) -> [&dyn Collector; 3] {
        [&self.packets, &self.shedding, &self.learned_peers]
    }
}

impl Collector for Metrics {
    fn desc(&self) -> Vec<&Desc> {
        self.parts().into_iter().flat_map(Collector::desc).collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let _alone = self.scrape.lock();
        for (verdict, reason, packets) in counts(&self.steering.program) {
            let counter = self.packets.with_label_values(&[verdict, reason]);
            counter.inc_by(packets - counter.get());
        }
        let standing = self.steering.standing();
        self.shedding.set(standing.shedding.into());
        self.learned_peers.set(standing.learned_peers as i64);
        self.parts().into_iter().flat_map(Collector::collect).collect()
    }
}
