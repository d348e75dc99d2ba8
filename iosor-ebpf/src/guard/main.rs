//! The XDP guard: applies the verdict of `iosor_common::decide`, and keeps count.

#![no_std]
#![no_main]
#![feature(asm_experimental_arch)]

mod kernel;
mod socket;

use aya_ebpf::bindings::xdp_action::{XDP_DROP, XDP_PASS};
use aya_ebpf::macros::{map, xdp};
use aya_ebpf::maps::{Array, PerCpuArray};
use aya_ebpf::programs::XdpContext;
use aya_log_ebpf::warn;
use iosor_common::{Address, Count, Host, NOISE_SLOTS, Noise, Policy, Reason, SharedWord, decide};
use iosor_ebpf as _;

use crate::kernel::Kernel;

const LOG_INTERVAL_NS: u64 = 10_000_000_000;
const REASONS: u32 = Reason::ALL.len() as u32;

#[map]
static POLICY: Array<Policy> = Array::with_max_entries(1, 0);
#[map]
static COUNTERS: PerCpuArray<Count> = PerCpuArray::with_max_entries(REASONS, 0);
#[map]
static NOISE: PerCpuArray<Noise> = PerCpuArray::with_max_entries(NOISE_SLOTS, 0);
#[map]
static QUIET_UNTIL_NS: Array<SharedWord> = Array::with_max_entries(REASONS, 0);

#[xdp(frags)]
fn iosor_guard(context: XdpContext) -> u32 {
    let Some(policy) = POLICY.get(0) else { return XDP_PASS };
    let kernel = Kernel::new(&context, policy);
    let (reason, sender) = decide(&kernel, policy, &kernel);
    let observed = reason.drops() && policy.observe_only != 0;
    if let Some(count) = COUNTERS.get_ptr_mut(reason as u32) {
        // SAFETY: the value is this CPU's own, and the program is not re-entered.
        let count = unsafe { &mut *count };
        *if observed { &mut count.observed } else { &mut count.enforced } += 1;
    }
    if !reason.drops() && reason != Reason::Failure {
        return XDP_PASS;
    }

    let now_ns = kernel.now_ns();
    if is_time_to_log(reason, now_ns) {
        log(&context, reason, &sender);
    }
    if !reason.drops() {
        return XDP_PASS;
    }
    let source = sender.source();
    if let Some(noise) = NOISE.get_ptr_mut(Noise::slot(source)) {
        // SAFETY: as for the counter.
        unsafe { &mut *noise }.note_drop(source, now_ns);
    }
    if observed { XDP_PASS } else { XDP_DROP }
}

#[inline(always)]
fn is_time_to_log(reason: Reason, now_ns: u64) -> bool {
    // CPUs that race here log a line each.
    let due = QUIET_UNTIL_NS.get(reason as u32).filter(|until_ns| now_ns >= until_ns.get());
    due.inspect(|until_ns| until_ns.set(now_ns + LOG_INTERVAL_NS)).is_some()
}

#[inline(always)]
fn log(context: &XdpContext, reason: Reason, sender: &Address) {
    let sender = sender.octets();
    match reason {
        Reason::Failure => warn!(context, "XDP map failed, passing packets from {:i}", sender),
        Reason::ProviderCeiling | Reason::LearnedCeiling => {
            warn!(context, "XDP ceiling reached: SYNs from provider address {:i} exceed it", sender)
        }
        Reason::UnknownBudget => {
            warn!(context, "XDP budget for unknown sources is spent, last by {:i}", sender)
        }
        Reason::SourceSynRate | Reason::SourcePacketRate => {
            warn!(context, "XDP limit per source exceeded by {:i}", sender)
        }
        _ => {}
    }
}
