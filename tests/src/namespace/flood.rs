//! SYN floods across the private veth pair.

use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use etherparse::PacketBuilder;
use nix::errno::Errno;
use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockType};
use nix::time::ClockId;

use super::{GATEWAY_MAC, GATEWAY_V4, Network, OUTSIDE_INTERFACE, PORT};

/// Frames between two looks at the clock.
const BATCH: u32 = 256;
/// A flood that nobody stops ends by itself.
const LONGEST: Duration = Duration::from_secs(120);

/// The receiver's work runs on the sending thread, so `cpu` covers both.
pub struct FloodCost {
    pub frames: u64,
    pub cpu: Duration,
    pub elapsed: Duration,
}

/// Runs until it is stopped or dropped.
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
    /// SYNs from every address of a prefix in turn, at most `per_second` of them.
    pub fn start(network: &Network, senders: (Ipv4Addr, u32), per_second: u32) -> Result<Self> {
        let (wire, syns) = (network.outside.enter(open_wire)?, Syns::new(senders)?);
        let progress = Arc::<Progress>::default();
        let shared = Arc::clone(&progress);
        let sender = thread::spawn(move || send(&wire, &syns, per_second, &shared));
        Ok(Self { progress, sender: Some(sender) })
    }

    /// How many were sent so far. `None` if the flood has ended by itself: `stop` says why.
    pub fn frames(&self) -> Option<u64> {
        let running = self.sender.as_ref().filter(|sender| !sender.is_finished());
        running.map(|_| self.progress.frames.load(Relaxed))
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

/// A packet socket that writes to the far end of the pair, and receives nothing.
fn open_wire() -> Result<OwnedFd> {
    let address = nix::ifaddrs::getifaddrs()?
        .filter(|interface| interface.interface_name == OUTSIDE_INTERFACE)
        .find_map(|interface| interface.address?.as_link_addr().copied())
        .context("the far end is gone")?;
    let wire = socket::socket(AddressFamily::Packet, SockType::Raw, SockFlag::SOCK_CLOEXEC, None)?;
    socket::bind(wire.as_raw_fd(), &address)?;
    Ok(wire)
}

fn send(wire: &OwnedFd, syns: &Syns, per_second: u32, progress: &Progress) -> Result<FloodCost> {
    let thread_cpu = || ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from);
    let (started, cpu_before, mut frames) = (Instant::now(), thread_cpu()?, 0_u32);
    while !progress.stop.load(Relaxed) && started.elapsed() < LONGEST {
        for _ in 0..BATCH {
            match socket::send(wire.as_raw_fd(), &syns.nth(frames), MsgFlags::empty()) {
                Ok(_) => frames += 1,
                // The receiver's ring is full.
                Err(Errno::ENOBUFS) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
        progress.frames.store(frames.into(), Relaxed);
        let due = Duration::from_secs(frames.into()) / per_second;
        thread::sleep(due.saturating_sub(started.elapsed()));
    }
    let (cpu, elapsed) = (thread_cpu()? - cpu_before, started.elapsed());
    Ok(FloodCost { frames: frames.into(), cpu, elapsed })
}

/// Patches one frame rather than building each, which would make the sender the bottleneck.
struct Syns {
    /// From address 0 and port 0.
    template: [u8; 54],
    first: u32,
    varying_bits: u32,
}

impl Syns {
    const IP_CHECKSUM: usize = 24;
    const SENDER: usize = 26;
    const SENDER_PORT: usize = 34;
    const TCP_CHECKSUM: usize = 50;

    fn new((first, prefix_bits): (Ipv4Addr, u32)) -> Result<Self> {
        let mut template = [0; 54];
        PacketBuilder::ethernet2([2, 0, 0, 0, 0, 2], GATEWAY_MAC)
            .ipv4([0; 4], GATEWAY_V4.octets(), 64)
            .tcp(0, PORT, 1, u16::MAX)
            .syn()
            .write(&mut &mut template[..], &[])?;
        let varying_bits = u32::MAX.checked_shr(prefix_bits).unwrap_or(0);
        Ok(Self { template, first: first.to_bits(), varying_bits })
    }

    fn nth(&self, number: u32) -> [u8; 54] {
        // An odd multiplier visits every address of the prefix once, in a scattered order.
        let scattered = number.wrapping_mul(0x9e37_79b1);
        let sender = self.first | scattered & self.varying_bits;
        // Below the ephemeral range, so that real connections from the same address are left alone.
        let port = 0x4000 | scattered >> 18;

        let mut frame = self.template;
        let mut put =
            |at: usize, word: u32| (frame[at], frame[at + 1]) = ((word >> 8) as u8, word as u8);
        let sender_sum = (sender >> 16) + (sender & 0xffff);
        put(Self::SENDER, sender >> 16);
        put(Self::SENDER + 2, sender);
        put(Self::SENDER_PORT, port);
        put(Self::IP_CHECKSUM, self.checksum(Self::IP_CHECKSUM, sender_sum));
        put(Self::TCP_CHECKSUM, self.checksum(Self::TCP_CHECKSUM, sender_sum + port));
        frame
    }

    /// The template's checksum at `at`, once words that add up to `added` replace zeros.
    fn checksum(&self, at: usize, added: u32) -> u32 {
        let sum =
            u32::from(!u16::from_be_bytes([self.template[at], self.template[at + 1]])) + added;
        let sum = (sum & 0xffff) + (sum >> 16);
        !(sum + (sum >> 16))
    }
}
