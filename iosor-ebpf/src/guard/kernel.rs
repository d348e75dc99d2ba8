//! The frame, the clock and the maps, as the verdict sees them.

use core::arch::asm;
use core::cell::Cell;
use core::mem::MaybeUninit;
use core::ops::Deref;

use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::helpers::{bpf_ktime_get_ns, bpf_xdp_load_bytes};
use aya_ebpf::macros::map;
use aya_ebpf::maps::lpm_trie::Key;
use aya_ebpf::maps::{Array, HashMap, LpmTrie, LruHashMap};
use aya_ebpf::programs::XdpContext;
use iosor_common::{
    Address, BUDGETS, Bucket, Budget, BudgetSlot, Frame, Host, MAX_LEARNED, MAX_RANGES,
    MAX_SOURCES, PORT_WORDS, Policy, Range, Segment, Socket, SourceBuckets, port_bit,
};

// Only the gateway writes these three, so no flood can push a provider out of them.
#[map]
static RANGES: LpmTrie<Address, u32> = LpmTrie::with_max_entries(MAX_RANGES, 0);
#[map]
static LEARNED: HashMap<Address, u64> = HashMap::with_max_entries(MAX_LEARNED, 0);
#[map]
static NONESSENTIAL: Array<u64> = Array::with_max_entries(PORT_WORDS, 0);

#[map]
static SOURCES: LruHashMap<Address, SourceBuckets> = LruHashMap::with_max_entries(MAX_SOURCES, 0);
#[map]
static CLASS_BUDGETS: Array<BudgetSlot> = Array::with_max_entries(BUDGETS, 0);

pub struct Kernel<'a> {
    pub context: &'a XdpContext,
    /// Zero until first needed: most traffic to other ports never pays for the clock.
    now_ns: Cell<u64>,
}

impl<'a> Kernel<'a> {
    #[inline(always)]
    pub fn new(context: &'a XdpContext, policy: &Policy) -> Self {
        Self { context, now_ns: Cell::new(policy.fixed_clock_ns) }
    }

    /// Where nearly all headers are. Reading them there is several times faster than the helper.
    #[inline(always)]
    fn in_first_buffer<const N: usize>(&self, offset: u32) -> Option<[u8; N]> {
        let offset = opaque(offset as usize);
        if offset > MAX_DIRECT_OFFSET {
            return None;
        }
        let start = opaque(self.context.data() + offset);
        // SAFETY: the bytes end inside the buffer.
        (start + N <= self.context.data_end()).then(|| unsafe { *(start as *const [u8; N]) })
    }
}

/// The verifier wants a bound on any offset into a packet.
const MAX_DIRECT_OFFSET: usize = 256;

/// Keeps the compiler from removing or regrouping a check that the verifier has to see.
#[inline(always)]
fn opaque(mut value: usize) -> usize {
    // SAFETY: the assembly is empty.
    unsafe { asm!("/* {0} */", inout(reg) value, options(nomem, nostack)) };
    value
}

/// Lets the compiler read whole words from a header.
#[repr(align(8))]
struct Aligned<T>(T);

impl Frame for Kernel<'_> {
    #[inline(always)]
    fn read<const N: usize>(&self, offset: u32) -> Option<[u8; N]> {
        if let Some(bytes) = self.in_first_buffer(offset) {
            return Some(bytes);
        }
        let mut bytes = MaybeUninit::<Aligned<[u8; N]>>::uninit();
        // SAFETY: the helper checks the frame's bounds, and fills all `N` bytes if it returns 0.
        unsafe {
            let error =
                bpf_xdp_load_bytes(self.context.ctx, offset, bytes.as_mut_ptr().cast(), N as u32);
            (error == 0).then(|| bytes.assume_init().0)
        }
    }
}

impl Host for Kernel<'_> {
    #[inline(always)]
    fn now_ns(&self) -> u64 {
        if self.now_ns.get() == 0 {
            // SAFETY: the helper takes no arguments.
            self.now_ns.set(unsafe { bpf_ktime_get_ns() });
        }
        self.now_ns.get()
    }

    #[inline(always)]
    fn range(&self, sender: &Address) -> Range {
        let key = Aligned(Key::new(128, *sender));
        RANGES.get(&key.0).map_or(Range::Unlisted, |stored| Range::from(*stored))
    }

    #[inline(always)]
    fn learned_until_ns(&self, sender: &Address) -> u64 {
        // SAFETY: the map is preallocated, so a removed entry is still readable memory.
        unsafe { LEARNED.get(sender) }.map_or(0, |until_ns| *until_ns)
    }

    #[inline(always)]
    fn is_nonessential(&self, port: u16) -> bool {
        let (word, bit) = port_bit(port);
        NONESSENTIAL.get(word).is_some_and(|word| word & bit != 0)
    }

    #[inline(always)]
    fn budget(&self, budget: Budget) -> Option<&Bucket> {
        CLASS_BUDGETS.get(budget as u32).map(|slot| &slot.bucket)
    }

    #[inline(always)]
    fn source(&self, source: Address) -> Option<impl Deref<Target = SourceBuckets>> {
        // SAFETY: as for learned peers. At worst, an evicted entry bills one packet to its heir.
        unsafe { SOURCES.get(source) }
    }

    #[inline(always)]
    fn add_source(&self, source: Address) {
        // The lookup that follows shows whether this, or another CPU's insert, worked.
        let _ = SOURCES.insert(source, SourceBuckets::default(), BPF_NOEXIST.into());
    }

    #[inline(always)]
    fn socket(&self, segment: &Segment) -> Socket {
        crate::socket::find(self, segment).unwrap_or(Socket::None)
    }
}
