//! Keeps connections from taking memory faster than the sweeper checks it.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::Notify;

/// Small beside the limit, and large enough that a check costs less than filling it did.
const CHECK_AT_BYTES: usize = 4 << 20;
const PAUSE_AT_BYTES: usize = 2 * CHECK_AT_BYTES;

/// The memory that a port's connections have taken since the last check.
#[derive(Default)]
pub struct Growth {
    unchecked_bytes: AtomicUsize,
    due: Notify,
    done: Notify,
}

impl Growth {
    pub fn add(&self, bytes: usize) {
        if self.unchecked_bytes.fetch_add(bytes, Relaxed) + bytes >= CHECK_AT_BYTES {
            self.due.notify_one();
        }
    }

    pub async fn check_is_due(&self) {
        self.due.notified().await;
    }

    /// Paused connections go on after `check`, and so run behind those that it closed.
    pub fn check_with(&self, check: impl FnOnce()) {
        let covered = self.unchecked_bytes.load(Relaxed);
        check();
        self.unchecked_bytes.fetch_sub(covered, Relaxed);
        self.done.notify_waiters();
    }

    /// Waits while the sweeper is behind. Meanwhile the client's bytes stay in the kernel.
    pub async fn keep_pace(&self) {
        loop {
            let done = self.done.notified();
            if self.unchecked_bytes.load(Relaxed) < PAUSE_AT_BYTES {
                return;
            }
            done.await;
        }
    }
}

/// Memory on a connection's account, until this is dropped.
pub struct Charge<'a> {
    account: &'a AtomicUsize,
    growth: &'a Growth,
    bytes: usize,
}

impl<'a> Charge<'a> {
    pub fn new(account: &'a AtomicUsize, growth: &'a Growth, bytes: usize) -> Self {
        let mut charge = Self { account, growth, bytes: 0 };
        charge.raise_to(bytes);
        charge
    }

    pub fn raise_to(&mut self, bytes: usize) {
        if bytes > self.bytes {
            self.account.fetch_add(bytes - self.bytes, Relaxed);
            self.growth.add(bytes - self.bytes);
            self.bytes = bytes;
        }
    }
}

impl Drop for Charge<'_> {
    fn drop(&mut self) {
        self.account.fetch_sub(self.bytes, Relaxed);
    }
}
