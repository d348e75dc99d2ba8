//! SYN floods across the private veth pair, sent from inside the kernel so that sending costs little.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::Array;
use aya::programs::{TestRun, TestRunAttrs, TestRunOptions, Xdp};
use etherparse::PacketBuilder;
use iosor::xdp::{Link, ethernet_index};
use nix::time::ClockId;

use super::{GATEWAY_MAC, GATEWAY_V4, INTERFACE, Network, OUTSIDE_INTERFACE, PORT};

/// One poll of the receiver takes a whole batch, so its ring never overflows.
const BATCH: u32 = 64;
/// Each call into the kernel first waits for other CPUs, so a call has to be long.
const FRAMES_PER_CALL: u32 = 1 << 16;
/// A flood that nobody stops ends by itself.
const LONGEST: Duration = Duration::from_secs(120);

fn load(name: &str) -> Result<Ebpf> {
    let mut object = Ebpf::load(aya::include_bytes_aligned!("flood.o"))?;
    <&mut Xdp>::try_from(object.program_mut(name).context("no such program")?)?.load()?;
    Ok(object)
}

fn program<'a>(object: &'a Ebpf, name: &str) -> Result<&'a Xdp> {
    Ok(object.program(name).context("no such program")?.try_into()?)
}

/// What stands in for the guard when it is compared with something else.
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
        let object = load(name)?;
        self.inside
            .enter(|| Link::attach(program(&object, name)?, ethernet_index(INTERFACE)?, false))
    }
}

/// The receiver's work runs on the sending thread, so `cpu` covers both.
pub struct FloodCost {
    pub frames: u64,
    pub cpu: Duration,
    pub elapsed: Duration,
}

/// Runs until it is stopped or dropped. The interface needs a program in native mode.
pub struct Flood {
    progress: Arc<Progress>,
    sender: Option<JoinHandle<Result<FloodCost>>>,
}

#[derive(Default)]
struct Progress {
    stop: AtomicBool,
    frames: AtomicU64,
}

impl Flood {
    /// SYNs from every address of `first/prefix_bits` in turn, at most `per_second` of them.
    pub fn start(
        network: &Network,
        (first, prefix_bits): (Ipv4Addr, u32),
        per_second: u32,
    ) -> Result<Self> {
        let mut object = load("send")?;
        let senders = object.map_mut("SENDERS").context("no such map")?;
        let mask = u32::MAX.checked_shr(prefix_bits).unwrap_or(0);
        Array::<_, [u32; 3]>::try_from(senders)?.set(0, [first.to_bits(), mask, 0], 0)?;

        let progress = Arc::<Progress>::default();
        let shared = Arc::clone(&progress);
        let sender =
            network.outside.enter(|| thread::spawn(move || send(&object, per_second, &shared)));
        Ok(Self { progress, sender: Some(sender) })
    }

    pub fn frames(&self) -> u64 {
        self.progress.frames.load(Relaxed)
    }

    pub fn stop(mut self) -> Result<FloodCost> {
        self.progress.stop.store(true, Relaxed);
        self.sender.take().expect("only `stop` takes it").join().expect("it does not panic")
    }
}

impl Drop for Flood {
    fn drop(&mut self) {
        self.progress.stop.store(true, Relaxed);
    }
}

fn send(object: &Ebpf, per_second: u32, progress: &Progress) -> Result<FloodCost> {
    let mut frame = Vec::new();
    PacketBuilder::ethernet2([2, 0, 0, 0, 0, 2], GATEWAY_MAC)
        .ipv4([0; 4], GATEWAY_V4.octets(), 64)
        .tcp(0, PORT, 1, u16::MAX)
        .syn()
        .write(&mut frame, &[])?;
    // An `xdp_md` that gives the frame's length and the interface to send it from.
    let context = [0, frame.len() as u32, 0, ethernet_index(OUTSIDE_INTERFACE)?, 0, 0];
    let context = context.map(u32::to_ne_bytes);

    let (started, cpu_before) = (Instant::now(), thread_cpu()?);
    while !progress.stop.load(Relaxed) && started.elapsed() < LONGEST {
        program(object, "send")?.test_run(TestRunOptions {
            data_in: Some(&frame),
            ctx_in: Some(context.as_flattened()),
            repeat: FRAMES_PER_CALL,
            attrs: TestRunAttrs::new().xdp_live_frames(BATCH),
            ..TestRunOptions::new()
        })?;
        progress.frames.fetch_add(FRAMES_PER_CALL.into(), Relaxed);
        let due = Duration::from_secs_f64(progress.frames.load(Relaxed) as f64 / per_second as f64);
        thread::sleep(due.saturating_sub(started.elapsed()));
    }
    let (cpu, elapsed) = (thread_cpu()? - cpu_before, started.elapsed());
    Ok(FloodCost { frames: progress.frames.load(Relaxed), cpu, elapsed })
}

fn thread_cpu() -> Result<Duration> {
    Ok(ClockId::CLOCK_THREAD_CPUTIME_ID.now()?.into())
}
