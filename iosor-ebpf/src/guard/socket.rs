//! Asks the kernel which socket a TCP segment belongs to.

use aya_ebpf::bindings::BPF_TCP_LISTEN;
use aya_ebpf::helpers::{bpf_sk_release, bpf_skc_lookup_tcp, bpf_tcp_check_syncookie};
use iosor_common::{Frame, Segment, Socket};

use crate::kernel::Kernel;

/// `BPF_F_CURRENT_NETNS`: that of the receiving interface.
const CURRENT_NAMESPACE: u64 = u64::MAX;

/// A `bpf_sock_tuple`: both addresses and both ports, just as they are in the packet.
#[repr(C, align(4))]
struct Tuple<const ADDRESS_BYTES: usize> {
    addresses: [u8; ADDRESS_BYTES],
    ports: [u8; 4],
}

#[inline(always)]
pub fn find(kernel: &Kernel, segment: &Segment) -> Option<Socket> {
    if segment.is_ipv6 {
        find_in::<40, 32>(kernel, segment)
    } else {
        find_in::<20, 8>(kernel, segment)
    }
}

/// In both versions of IP, the fixed header ends with the two addresses.
#[inline(always)]
fn find_in<const IP_BYTES: usize, const ADDRESS_BYTES: usize>(
    kernel: &Kernel,
    segment: &Segment,
) -> Option<Socket> {
    let mut ip = kernel.read::<IP_BYTES>(segment.ip_offset)?;
    let mut tcp = kernel.read::<20>(segment.transport_offset)?;
    let mut tuple =
        Tuple::<ADDRESS_BYTES> { addresses: *ip.last_chunk()?, ports: *tcp.first_chunk()? };
    let tuple_bytes = size_of_val(&tuple) as u32;

    // SAFETY: each pointer is to a local of the size given with it. The socket is checked for
    // null, and released once after its last use.
    unsafe {
        let context = kernel.context.ctx.cast();
        let tuple = (&raw mut tuple).cast();
        let socket = bpf_skc_lookup_tcp(context, tuple, tuple_bytes, CURRENT_NAMESPACE, 0);
        if socket.is_null() {
            return None;
        }
        let (ip, tcp) = (ip.as_mut_ptr().cast(), tcp.as_mut_ptr().cast());
        let found = if (*socket).state != BPF_TCP_LISTEN {
            Socket::Connection
        } else if bpf_tcp_check_syncookie(socket.cast(), ip, IP_BYTES as u32, tcp, 20) == 0 {
            Socket::Cookie
        } else {
            Socket::Listener
        };
        bpf_sk_release(socket.cast());
        Some(found)
    }
}
