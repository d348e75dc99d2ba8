//! A number in a map, which several CPUs read and write at once.

use core::sync::atomic::AtomicU64;
#[cfg(not(target_arch = "bpf"))]
use core::sync::atomic::Ordering::Relaxed;

#[repr(transparent)]
#[derive(Debug, Default)]
pub struct SharedWord(AtomicU64);

#[cfg(not(target_arch = "bpf"))]
impl SharedWord {
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    pub fn add(&self, value: u64) {
        self.0.fetch_add(value, Relaxed);
    }
}

#[cfg(target_arch = "bpf")]
#[expect(unsafe_code, reason = "the methods of atomics do not compile for this target")]
impl SharedWord {
    #[inline(always)]
    pub fn get(&self) -> u64 {
        // SAFETY: the pointer comes from a live atomic, and BPF moves an aligned word in one piece.
        unsafe { self.0.as_ptr().read_volatile() }
    }

    #[inline(always)]
    pub fn set(&self, value: u64) {
        // SAFETY: as for `get`.
        unsafe { self.0.as_ptr().write_volatile(value) }
    }

    #[inline(always)]
    pub fn add(&self, value: u64) {
        use core::intrinsics::{AtomicOrdering, atomic_xadd};
        // SAFETY: as for `get`.
        unsafe { atomic_xadd::<u64, u64, { AtomicOrdering::Relaxed }>(self.0.as_ptr(), value) };
    }
}
