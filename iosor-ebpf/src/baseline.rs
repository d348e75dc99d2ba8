//! For tests and benchmarks only: the two programs that the guard is compared with.

#![no_std]
#![no_main]

use aya_ebpf::bindings::xdp_action::{XDP_DROP, XDP_PASS};
use aya_ebpf::macros::xdp;
use aya_ebpf::programs::XdpContext;
use iosor_ebpf as _;

#[xdp(frags)]
fn drop_all(_: XdpContext) -> u32 {
    XDP_DROP
}

#[xdp(frags)]
fn pass_all(_: XdpContext) -> u32 {
    XDP_PASS
}
