//! What requests say about their peers, gathered without a system call until the next tick.

use std::hash::BuildHasher;
use std::net::IpAddr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

/// Per tick and kind. Each peer costs the tick a system call or two.
const MAX_PEERS: usize = 1024;
const RECENT_SLOTS: usize = 16_384;

pub struct Notes {
    /// Hashes of peers whose acceptance is already noted, so that their requests take no lock.
    recent: Box<[AtomicU64]>,
    hasher: RandomState,
    batch: Mutex<Batch>,
}

#[derive(Default)]
pub struct Batch {
    pub accepted: HashSet<IpAddr>,
    pub rejected: HashMap<IpAddr, u64>,
    /// From peers that did not fit. So many peers at once are no provider.
    pub rejected_from_others: u64,
    pub shed: HashMap<IpAddr, u64>,
}

impl Notes {
    pub fn new() -> Self {
        Self {
            recent: (0..RECENT_SLOTS).map(|_| AtomicU64::new(0)).collect(),
            hasher: RandomState::default(),
            batch: Mutex::default(),
        }
    }

    pub fn accepted(&self, peer: IpAddr) {
        let hash = self.hasher.hash_one(peer);
        let slot = &self.recent[hash as usize % RECENT_SLOTS];
        if slot.load(Relaxed) == hash {
            return;
        }
        // A peer that does not fit is noted on its next request.
        let accepted = &mut self.batch.lock().accepted;
        if accepted.len() < MAX_PEERS {
            accepted.insert(peer);
            slot.store(hash, Relaxed);
        }
    }

    pub fn rejected(&self, peer: IpAddr) {
        let mut batch = self.batch.lock();
        if !tally(&mut batch.rejected, peer) {
            batch.rejected_from_others += 1;
        }
    }

    pub fn shed(&self, peer: IpAddr) {
        tally(&mut self.batch.lock().shed, peer);
    }

    pub fn take(&self) -> Batch {
        std::mem::take(&mut self.batch.lock())
    }

    /// Makes each peer's next acceptance count again, which renews its standing.
    pub fn forget_recent(&self) {
        self.recent.iter().for_each(|slot| slot.store(0, Relaxed));
    }
}

fn tally(counts: &mut HashMap<IpAddr, u64>, peer: IpAddr) -> bool {
    let fits = counts.len() < MAX_PEERS || counts.contains_key(&peer);
    if fits {
        *counts.entry(peer).or_default() += 1;
    }
    fits
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    fn peer(number: u32) -> IpAddr {
        Ipv4Addr::from(number).into()
    }

    #[test]
    fn a_peer_is_noted_once_until_its_renewal_is_due() {
        let notes = Notes::new();
        notes.accepted(peer(1));
        assert_eq!(notes.take().accepted.len(), 1);
        notes.accepted(peer(1));
        assert!(notes.take().accepted.is_empty());
        notes.forget_recent();
        notes.accepted(peer(1));
        assert_eq!(notes.take().accepted.len(), 1);
    }

    #[test]
    fn many_peers_take_bounded_memory_and_all_count() {
        let notes = Notes::new();
        for number in 0..5000 {
            notes.rejected(peer(number));
            notes.accepted(peer(number));
        }
        let batch = notes.take();
        assert_eq!((batch.accepted.len(), batch.rejected.len()), (MAX_PEERS, MAX_PEERS));
        assert_eq!(batch.rejected.values().sum::<u64>() + batch.rejected_from_others, 5000);

        notes.accepted(peer(4999));
        assert!(notes.take().accepted.contains(&peer(4999)));
    }
}
