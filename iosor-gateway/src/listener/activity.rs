//! What a connection tells the sweeper, and the sweeper's two orders in return.
//!
//! Everything is a relaxed atomic: the sweeper needs no exact picture, since it looks again.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use super::memory::{Charge, Growth};

/// What a connection is waiting for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// The PROXY header or the TLS handshake.
    Handshake,
    /// The first byte of the first request.
    Silence,
    Header,
    /// The next request.
    KeepAlive,
    Body,
    /// The handler, or the next piece of a streamed answer: not the client's fault.
    Work,
    /// The client, to take its answer.
    Send,
}

/// The phases in which no request is open, by their number.
const BETWEEN_REQUESTS: [Phase; 4] =
    [Phase::Handshake, Phase::Silence, Phase::Header, Phase::KeepAlive];

// Estimates, checked against the process's memory by the `connections` benchmark.
const SOCKET_BYTES: usize = 2 << 10;
const OPEN_REQUEST_BYTES: usize = 4 << 10;
const HTTP2_HEADER_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Activity {
    /// Changes whenever a deadline starts afresh. Trickling bytes do not change it.
    epoch: AtomicUsize,
    between_requests: AtomicU8,
    open_requests: AtomicUsize,
    working: AtomicUsize,
    write_blocked: AtomicBool,
    multiplexed: AtomicBool,
    authenticated: AtomicBool,
    refused: AtomicBool,
    header_bytes: AtomicUsize,
    protocol_bytes: AtomicUsize,
    body_bytes: AtomicUsize,
    park: AtomicBool,
    retire: AtomicBool,
    task: OnceLock<Waker>,
    growth: Arc<Growth>,
}

impl Activity {
    pub fn new(growth: Arc<Growth>) -> Self {
        Self { growth, ..Self::default() }
    }

    pub fn epoch(&self) -> usize {
        self.epoch.load(Relaxed)
    }

    pub fn note_progress(&self) {
        self.epoch.fetch_add(1, Relaxed);
    }

    pub fn phase(&self) -> Phase {
        if self.working.load(Relaxed) > 0 {
            Phase::Work
        } else if self.body_bytes.load(Relaxed) > 0 {
            Phase::Body
        } else if self.open_requests.load(Relaxed) > 0 || self.write_blocked.load(Relaxed) {
            Phase::Send
        } else {
            BETWEEN_REQUESTS[usize::from(self.between_requests.load(Relaxed))]
        }
    }

    pub fn is_between_requests(&self) -> bool {
        BETWEEN_REQUESTS.contains(&self.phase())
    }

    /// `phase` is one of those between requests.
    pub fn wait_for(&self, phase: Phase) {
        self.between_requests.store(phase as u8, Relaxed);
        self.header_bytes.store(0, Relaxed);
        self.note_progress();
    }

    pub fn note_read(&self, bytes: usize) {
        if bytes == 0 {
            return;
        }
        // In HTTP/2 a ping starts no deadline, but any of a stranger's bytes may be a header.
        if self.is_multiplexed() {
            if !self.is_authenticated() && self.header_bytes.load(Relaxed) < HTTP2_HEADER_BYTES {
                self.add_header_bytes(bytes);
            }
            return;
        }
        match self.phase() {
            Phase::Silence | Phase::KeepAlive => {
                self.wait_for(Phase::Header);
                self.header_bytes.store(bytes, Relaxed);
            }
            Phase::Handshake | Phase::Header => self.add_header_bytes(bytes),
            Phase::Body | Phase::Work | Phase::Send => {}
        }
    }

    fn add_header_bytes(&self, bytes: usize) {
        self.header_bytes.fetch_add(bytes, Relaxed);
        self.growth.add(bytes);
    }

    pub fn note_write(&self, blocked: bool) {
        self.write_blocked.store(blocked, Relaxed);
    }

    pub fn begin_request(&self) {
        self.open_requests.fetch_add(1, Relaxed);
        self.wait_for(Phase::KeepAlive);
    }

    pub fn end_request(&self) {
        self.note_progress();
        self.open_requests.fetch_sub(1, Relaxed);
    }

    pub fn begin_work(&self) {
        self.working.fetch_add(1, Relaxed);
    }

    pub fn end_work(&self) {
        self.note_progress();
        self.working.fetch_sub(1, Relaxed);
    }

    pub fn mark_multiplexed(&self) {
        self.multiplexed.store(true, Relaxed);
    }

    pub fn is_multiplexed(&self) -> bool {
        self.multiplexed.load(Relaxed)
    }

    pub fn mark_authenticated(&self) {
        self.authenticated.store(true, Relaxed);
        self.header_bytes.store(0, Relaxed);
    }

    pub fn is_authenticated(&self) -> bool {
        self.authenticated.load(Relaxed)
    }

    /// A request was answered before all of it had been read.
    pub fn mark_refused(&self) {
        self.refused.store(true, Relaxed);
    }

    pub fn was_refused(&self) -> bool {
        self.refused.load(Relaxed)
    }

    pub async fn keep_pace(&self) {
        self.growth.keep_pace().await;
    }

    /// Accounts for the buffers of TLS or HTTP.
    pub async fn charge_protocol(&self, bytes: usize) -> Charge<'_> {
        self.keep_pace().await;
        Charge::new(&self.protocol_bytes, &self.growth, bytes)
    }

    /// Accounts for a request whose body is still arriving.
    pub fn charge_body(&self, bytes: usize) -> Charge<'_> {
        Charge::new(&self.body_bytes, &self.growth, bytes)
    }

    /// What counts towards `max_buffered_bytes`. Bodies always do, because a proxy's connection
    /// carries strangers' requests after a provider's.
    pub fn buffered_bytes(&self) -> usize {
        // Twice, for the allocator's holes as these come and go.
        let arriving = 2 * (self.header_bytes.load(Relaxed) + self.body_bytes.load(Relaxed));
        if self.is_authenticated() {
            return arriving;
        }
        let requests = self.open_requests.load(Relaxed) * OPEN_REQUEST_BYTES;
        arriving + SOCKET_BYTES + self.protocol_bytes.load(Relaxed) + requests
    }

    /// Names the task that orders wake.
    pub fn take_orders_in(&self, task: &Waker) {
        self.task.get_or_init(|| task.clone());
    }

    /// Asks an HTTP/1 connection to free its buffers until more bytes come.
    pub fn order_park(&self) {
        self.order(&self.park);
    }

    pub fn take_park_order(&self) -> bool {
        self.park.load(Relaxed) && self.park.swap(false, Relaxed)
    }

    /// Asks the connection to tell its client to send no further requests.
    pub fn order_retire(&self) {
        self.order(&self.retire);
    }

    pub fn is_retiring(&self) -> bool {
        self.retire.load(Relaxed)
    }

    /// An order stands until it is taken, so a connection that ignores it is woken only once.
    fn order(&self, order: &AtomicBool) {
        if !order.swap(true, Relaxed)
            && let Some(task) = self.task.get()
        {
            task.wake_by_ref();
        }
    }
}
