//! The values in the program's maps. Both sides are built from this file and ship in one binary.

use crate::{Address, Bucket, Rate, SharedWord};

pub const MAX_RANGES: u32 = 65_536;
pub const MAX_LEARNED: u32 = 16_384;
pub const MAX_SOURCES: u32 = 65_536;
pub const NOISE_SLOTS: u32 = 1024;
/// The non-essential ports are a bitmap in this many words.
pub const PORT_WORDS: u32 = 1024;
/// A source that has lost nothing for this long no longer counts as noisy.
pub const NOISE_MEMORY_NS: u64 = 60_000_000_000;

/// The word and the bit that stand for `port`.
#[inline(always)]
pub fn port_bit(port: u16) -> (u32, u64) {
    (u32::from(port / 64), 1 << (port % 64))
}

/// Everything that can change while the program runs.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Policy {
    pub normal: UnknownRates,
    pub shedding: UnknownRates,
    pub provider_syn: Rate,
    pub learned_syn: Rate,
    pub stray: Rate,
    /// The end of the shed lease, on the monotonic clock.
    pub shed_until_ns: u64,
    /// Unless zero, replaces the kernel's clock, so that a test can replay the shipped program.
    pub fixed_clock_ns: u64,
    pub port: u16,
    pub observe_only: u8,
    pub syn_only: u8,
    pub padding: [u8; 4],
}

/// What unknown sources may send.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct UnknownRates {
    pub total_syn: Rate,
    pub source_syn: Rate,
    pub source_packets: Rate,
}

/// What the operator said about a prefix.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Range {
    Unlisted,
    Provider,
    Bulk,
    Denied,
}

impl From<u32> for Range {
    #[inline(always)]
    fn from(stored: u32) -> Self {
        match stored {
            1 => Self::Provider,
            2 => Self::Bulk,
            3 => Self::Denied,
            _ => Self::Unlisted,
        }
    }
}

/// The buckets that a whole class of sources shares.
#[derive(Clone, Copy, Debug)]
pub enum Budget {
    ProviderSyn,
    LearnedSyn,
    UnknownSyn,
    ProviderStray,
    LearnedStray,
    UnknownStray,
}

pub const BUDGETS: u32 = Budget::UnknownStray as u32 + 1;

/// A cache line each, so that a flood on one class does not slow the others.
#[repr(C)]
#[derive(Debug, Default)]
pub struct BudgetSlot {
    pub bucket: Bucket,
    padding: [u64; 7],
}

/// The buckets of one unknown source.
#[repr(C)]
#[derive(Debug, Default)]
pub struct SourceBuckets {
    pub(crate) syn: Bucket,
    pub(crate) packets: Bucket,
    /// The window under which `syn` was spent. A debt from other limits is forgiven.
    pub(crate) syn_window_ns: SharedWord,
}

/// Packets that one CPU saw for one reason.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Count {
    pub enforced: u64,
    /// Passed only because the guard was observing.
    pub observed: u64,
}

/// One CPU's candidate for the noisiest of the sources that hash to a slot.
///
/// This is a majority vote: memory is fixed, and a million one-packet sources cancel each other
/// out while a heavy one keeps its place.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Noise {
    pub source: Address,
    /// Since the source won the slot.
    pub dropped: u64,
    pub last_dropped_ns: u64,
    lead: u64,
}

impl Noise {
    /// Bounds how many packets it takes to unseat a source that has gone quiet.
    const MAX_LEAD: u64 = 1024;

    #[inline(always)]
    pub fn slot(source: Address) -> u32 {
        let folded = source.0[0].rotate_left(13) ^ source.0[1].rotate_left(7) ^ source.0[3];
        folded.wrapping_mul(0x9e37_79b1) >> (u32::BITS - NOISE_SLOTS.ilog2())
    }

    #[inline(always)]
    pub fn note_drop(&mut self, source: Address, now_ns: u64) {
        if self.lead == 0 || !self.is_recent(now_ns) {
            *self = Self { source, dropped: 1, last_dropped_ns: now_ns, lead: 1 };
        } else if self.source == source {
            self.dropped += 1;
            self.last_dropped_ns = now_ns;
            self.lead = Self::MAX_LEAD.min(self.lead + 1);
        } else {
            self.lead -= 1;
        }
    }

    #[inline(always)]
    pub fn is_recent(&self, now_ns: u64) -> bool {
        self.dropped > 0 && now_ns < self.last_dropped_ns + NOISE_MEMORY_NS
    }
}

// Each size is the sum of its fields: no padding is hidden.
const _: () = {
    assert!(size_of::<Policy>() == 9 * 16 + 2 * 8 + 8);
    assert!(size_of::<BudgetSlot>() == 64);
    assert!(size_of::<SourceBuckets>() == 3 * 8);
    assert!(size_of::<Count>() == 2 * 8);
    assert!(size_of::<Noise>() == 16 + 3 * 8);
};

#[cfg(feature = "user")]
#[expect(unsafe_code, reason = "aya copies map values as bytes")]
mod plain_data {
    // SAFETY: only integers, and no padding.
    unsafe impl aya::Pod for super::Address {}
    // SAFETY: as above.
    unsafe impl aya::Pod for super::Policy {}
    // SAFETY: as above.
    unsafe impl aya::Pod for super::Count {}
    // SAFETY: as above.
    unsafe impl aya::Pod for super::Noise {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heavy_source_keeps_its_slot_among_forged_ones_until_it_goes_quiet() {
        let (heavy, mut noise) = (Address([7, 0, 0, 0]), Noise::default());
        for forged in 100..1100 {
            noise.note_drop(heavy, 1);
            noise.note_drop(heavy, 1);
            noise.note_drop(Address([forged, 0, 0, 0]), 1);
        }
        assert_eq!((noise.source, noise.dropped), (heavy, 2000));

        let next = Address([8, 0, 0, 0]);
        noise.note_drop(next, 1 + NOISE_MEMORY_NS);
        assert_eq!((noise.source, noise.dropped), (next, 1));
    }
}
