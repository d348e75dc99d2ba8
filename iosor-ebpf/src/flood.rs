//! For tests and benchmarks only: a cheap sender of SYNs, and the two baseline filters.

#![no_std]
#![no_main]

use aya_ebpf::bindings::xdp_action::{XDP_ABORTED, XDP_DROP, XDP_PASS, XDP_TX};
use aya_ebpf::macros::{map, xdp};
use aya_ebpf::maps::Array;
use aya_ebpf::programs::XdpContext;
use iosor_ebpf as _;

/// The first address, the mask of the bits that vary, and the number of frames so far.
#[map]
static SENDERS: Array<[u32; 3]> = Array::with_max_entries(1, 0);

// Positions of 16-bit words in an untagged IPv4 TCP frame without options.
const IP_CHECKSUM: usize = 12;
const SENDER: usize = 13;
const SENDER_PORT: usize = 17;
const TCP_CHECKSUM: usize = 25;
type Words = [u16; 27];

/// Gives the frame its next sender and port, and sends it out of the interface.
#[xdp]
fn send(context: XdpContext) -> u32 {
    let Some(senders) = SENDERS.get_ptr_mut(0) else { return XDP_ABORTED };
    if context.data() + size_of::<Words>() > context.data_end() {
        return XDP_ABORTED;
    }
    // SAFETY: the frame is long enough, and one thread runs each loaded copy of this program.
    let (words, [first, mask, sent]) =
        unsafe { (&mut *(context.data() as *mut Words), &mut *senders) };
    *sent = sent.wrapping_add(1);
    // An odd multiplier visits every address under the mask once, in a scattered order.
    let scattered = sent.wrapping_mul(0x9e37_79b1);
    let sender = *first | scattered & *mask;
    for (at, half) in [(SENDER, sender >> 16), (SENDER + 1, sender)] {
        let new = (half as u16).to_be();
        words[IP_CHECKSUM] = adjust(words[IP_CHECKSUM], words[at], new);
        replace(words, at, new);
    }
    // Below the ephemeral range, so that real connections from the same address are left alone.
    replace(words, SENDER_PORT, (0x4000 | (scattered >> 18) as u16).to_be());
    XDP_TX
}

#[inline(always)]
fn replace(words: &mut Words, at: usize, new: u16) {
    words[TCP_CHECKSUM] = adjust(words[TCP_CHECKSUM], words[at], new);
    words[at] = new;
}

/// The checksum after one word changes (RFC 1624).
#[inline(always)]
fn adjust(checksum: u16, old: u16, new: u16) -> u16 {
    let sum = u32::from(!checksum) + u32::from(!old) + u32::from(new);
    let sum = (sum & 0xffff) + (sum >> 16);
    !((sum + (sum >> 16)) as u16)
}

#[xdp(frags)]
fn drop_all(_: XdpContext) -> u32 {
    XDP_DROP
}

/// A veth takes frames from `send` only while it has a program.
#[xdp(frags)]
fn pass_all(_: XdpContext) -> u32 {
    XDP_PASS
}
