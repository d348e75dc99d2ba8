//! Locks in memory: all of them for the embedded queue, the recent ones for Redis.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use foldhash::fast::RandomState;
use hashbrown::{HashMap, HashTable};
use parking_lot::Mutex;

use crate::message::{FINGERPRINT_WINDOW, Key, Lock, Time};

/// Enough that growing or sweeping one shard holds nobody up for long.
const SHARDS: usize = 256;
const SHARDS_PER_SWEEP: usize = 16;
/// How many ids a [`Loader`] puts into one shard at a time.
const LOADED_RUN: usize = 1024;

/// With the bits that chose its shard, about 104 bits of a key: among a billion ids, two collide
/// with a chance below one in ten trillion.
struct Held {
    tag: [u8; 12],
    accepted_secs: u32,
}

pub struct LockTable {
    window: Duration,
    capacity: u64,
    shards: Box<[Mutex<HashTable<Held>>]>,
    /// A shard for each value of a key's first 12 bits.
    shard_of: Box<[u8]>,
    hasher: RandomState,
    /// A spool is asked about every message, and has mostly never held one.
    has_been_used: AtomicBool,
    /// Ids accepted in or before this second are forgotten.
    horizon_secs: AtomicU32,
    generations: Mutex<Generations>,
    fingerprints: Mutex<HashMap<Key, Time>>,
}

/// How many ids each second added, oldest first.
#[derive(Default)]
struct Generations {
    counts: VecDeque<(u32, u64)>,
    total: u64,
    next_shard: usize,
    shards_to_sweep: usize,
}

fn whole_secs(time: Time) -> u32 {
    time.secs().clamp(0, u32::MAX.into()) as u32
}

impl LockTable {
    pub fn new(window: Duration, capacity: u64) -> Self {
        // A table is half empty just after it doubles. Shards whose sizes spread over a factor of
        // two double at different times, so that the whole stays near 27 bytes an id.
        let shard_of = (0..4096)
            .map(|prefix| ((1.0 + f64::from(prefix) / 4096.0).log2() * SHARDS as f64) as u8)
            .collect();
        Self {
            window,
            capacity,
            shards: (0..SHARDS).map(|_| Mutex::default()).collect(),
            shard_of,
            hasher: RandomState::default(),
            has_been_used: AtomicBool::new(false),
            horizon_secs: AtomicU32::new(0),
            generations: Mutex::default(),
            fingerprints: Mutex::default(),
        }
    }

    /// Makes room for this many ids at once, which saves moving them each time a shard doubles.
    pub fn loader(&self, ids: usize) -> Loader<'_> {
        for prefixes in self.shard_of.chunk_by(|one, next| one == next) {
            let share = ids * prefixes.len() / self.shard_of.len();
            let mut shard = self.shards[usize::from(prefixes[0])].lock();
            shard.reserve(share, |held| self.hasher.hash_one(held.tag));
        }
        Loader { table: self, waiting: (0..SHARDS).map(|_| Vec::new()).collect() }
    }

    fn locate(&self, key: Key) -> (usize, [u8; 12]) {
        let [first, second, _, _, tag @ ..] = key.0;
        let prefix = usize::from(u16::from_be_bytes([first, second]) >> 4);
        (usize::from(self.shard_of[prefix]), tag)
    }

    /// The key of the message that holds this lock at `now`.
    pub fn holder(&self, lock: Lock, now: Time) -> Option<Key> {
        if !self.has_been_used.load(Acquire) {
            return None;
        }
        match lock {
            Lock::Id(key) => {
                let (shard, tag) = self.locate(key);
                let hash = self.hasher.hash_one(tag);
                let shard = self.shards[shard].lock();
                let accepted_secs = shard.find(hash, |held| held.tag == tag)?.accepted_secs;
                (accepted_secs > self.horizon_secs.load(Relaxed)).then_some(key)
            }
            Lock::Fingerprint(content) => {
                let accepted_at = *self.fingerprints.lock().get(&content)?;
                (now.since(accepted_at).max(accepted_at.since(now)) < FINGERPRINT_WINDOW)
                    .then(|| lock.key(accepted_at))
            }
        }
    }

    /// Records locks that are durable, each with the time at which its message was accepted.
    pub fn hold(&self, locks: impl IntoIterator<Item = (Lock, Time)>) {
        self.record(locks, |shard, held| self.insert(shard, [held]));
    }

    /// Counts the locks and keeps their fingerprints. `place` gets each id, with its shard.
    fn record(
        &self,
        locks: impl IntoIterator<Item = (Lock, Time)>,
        mut place: impl FnMut(usize, Held),
    ) {
        self.has_been_used.store(true, Release);
        let (mut added, mut latest_secs) = (0, 0);
        for (lock, accepted_at) in locks {
            match lock {
                Lock::Id(key) => {
                    let (shard, tag) = self.locate(key);
                    place(shard, Held { tag, accepted_secs: whole_secs(accepted_at) });
                    latest_secs = latest_secs.max(whole_secs(accepted_at));
                    added += 1;
                }
                Lock::Fingerprint(content) => {
                    // A spool that drains late brings older times.
                    let mut fingerprints = self.fingerprints.lock();
                    let latest = fingerprints.entry(content).or_insert(accepted_at);
                    *latest = accepted_at.max(*latest);
                }
            }
        }
        let mut generations = self.generations.lock();
        generations.total += added;
        match generations.counts.back_mut() {
            Some((secs, count)) if *secs >= latest_secs => *count += added,
            _ if added > 0 => generations.counts.push_back((latest_secs, added)),
            _ => {}
        }
    }

    fn insert(&self, shard: usize, ids: impl IntoIterator<Item = Held>) {
        let mut shard = self.shards[shard].lock();
        let hash = |held: &Held| self.hasher.hash_one(held.tag);
        for new in ids {
            shard.entry(hash(&new), |held| held.tag == new.tag, hash).insert(new);
        }
    }

    /// Forgets what is past the window or over the cap, and frees some of its memory. Returns the
    /// time up to which ids are forgotten.
    pub fn expire(&self, now: Time) -> Time {
        let mut fingerprints = self.fingerprints.lock();
        fingerprints.retain(|_, accepted_at| now.since(*accepted_at) <= FINGERPRINT_WINDOW * 2);
        fingerprints.shrink_to(1024);
        drop(fingerprints);

        let mut horizon_secs = whole_secs(now - self.window).saturating_sub(1);
        let mut generations = self.generations.lock();
        while let Some(&(secs, count)) = generations.counts.front() {
            // The current second stays, or ids accepted later in it would be forgotten at once.
            let over_cap = generations.total > self.capacity && secs < whole_secs(now);
            if secs > horizon_secs && !over_cap {
                break;
            }
            horizon_secs = horizon_secs.max(secs);
            generations.counts.pop_front();
            generations.total -= count;
            generations.shards_to_sweep = SHARDS;
        }
        // A clock that was set back must not hide the ids accepted since.
        let reached_secs = self.horizon_secs.load(Relaxed).min(whole_secs(now).saturating_sub(1));
        let horizon_secs = horizon_secs.max(reached_secs);
        self.horizon_secs.store(horizon_secs, Relaxed);

        let sweeping = generations.shards_to_sweep.min(SHARDS_PER_SWEEP);
        let first = generations.next_shard;
        generations.shards_to_sweep -= sweeping;
        generations.next_shard = (first + sweeping) % SHARDS;
        drop(generations);
        for shard in &self.shards[first..first + sweeping] {
            let mut shard = shard.lock();
            shard.retain(|held| held.accepted_secs > horizon_secs);
            shard.shrink_to_fit(|held| self.hasher.hash_one(held.tag));
        }
        Time::from_secs(horizon_secs.into())
    }

    pub fn clear(&self) {
        self.shards.iter().for_each(|shard| shard.lock().clear());
        self.fingerprints.lock().clear();
        *self.generations.lock() = Generations::default();
    }

    pub fn count(&self) -> u64 {
        self.generations.lock().total
    }

    /// The window in force.
    pub fn window(&self, now: Time) -> Duration {
        now.since(Time::from_secs(self.horizon_secs.load(Relaxed).into())).min(self.window)
    }
}

/// Fills a table from storage. Ids that go one by one to random shards each miss the CPU's cache
/// of page addresses, which takes several times as long as going in runs.
pub struct Loader<'a> {
    table: &'a LockTable,
    waiting: Vec<Vec<Held>>,
}

impl Loader<'_> {
    /// As [`LockTable::hold`], but sure to show only after [`Self::finish`].
    pub fn hold(&mut self, locks: impl IntoIterator<Item = (Lock, Time)>) {
        self.table.record(locks, |shard, held| {
            let waiting = &mut self.waiting[shard];
            waiting.push(held);
            if waiting.len() == LOADED_RUN {
                self.table.insert(shard, waiting.drain(..));
            }
        });
    }

    pub fn finish(self) {
        for (shard, waiting) in self.waiting.into_iter().enumerate() {
            self.table.insert(shard, waiting);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    const START: Time = Time::from_millis(1_800_000_000_900);
    const HOUR: Duration = Duration::from_secs(3600);

    fn ids(seed: u64, count: usize) -> Vec<Lock> {
        let mut random = StdRng::seed_from_u64(seed);
        (0..count).map(|_| Lock::Id(Key(random.random()))).collect()
    }

    fn bytes(table: &LockTable) -> usize {
        table.shards.iter().map(|shard| shard.lock().allocation_size()).sum()
    }

    #[test]
    fn an_id_is_held_for_its_whole_window_and_then_freed() {
        let table = LockTable::new(HOUR, u64::MAX);
        let locks = ids(1, 1000);
        table.hold(locks.iter().map(|lock| (*lock, START)));
        table.expire(START + HOUR);
        assert!(locks.iter().all(|lock| table.holder(*lock, START + HOUR).is_some()));

        let later = START + HOUR + Duration::from_secs(2);
        for _ in 0..SHARDS / SHARDS_PER_SWEEP {
            table.expire(later);
        }
        assert!(locks.iter().all(|lock| table.holder(*lock, later).is_none()));
        assert_eq!((table.count(), bytes(&table)), (0, 0));
    }

    #[test]
    fn over_the_cap_the_oldest_go_and_the_window_says_so() {
        let table = LockTable::new(HOUR, 150);
        let (old, new) = (ids(1, 100), ids(2, 100));
        let now = START + Duration::from_secs(10);
        table.hold(old.iter().map(|lock| (*lock, START)));
        table.hold(new.iter().map(|lock| (*lock, now)));
        table.expire(now);
        assert!(old.iter().all(|lock| table.holder(*lock, now).is_none()));
        assert!(new.iter().all(|lock| table.holder(*lock, now).is_some()));
        assert_eq!(table.window(now).as_secs(), 10);
    }

    #[test]
    fn a_clock_set_back_hides_no_new_id() {
        let table = LockTable::new(HOUR, u64::MAX);
        table.expire(START + HOUR * 100);
        table.expire(START);
        let lock = ids(1, 1)[0];
        table.hold([(lock, START)]);
        assert!(table.holder(lock, START).is_some());
    }

    #[test]
    fn a_loader_holds_every_id_from_its_latest_acceptance() {
        let table = LockTable::new(HOUR, u64::MAX);
        // Some shards get a whole run and a part of one, and others only a part.
        let (locks, later) = (ids(1, SHARDS * LOADED_RUN), START + HOUR * 2);
        let mut loader = table.loader(locks.len());
        loader.hold(locks[..1000].iter().map(|lock| (*lock, START)));
        loader.hold(locks.iter().map(|lock| (*lock, later)));
        loader.finish();
        table.expire(later);
        assert!(locks.iter().all(|lock| table.holder(*lock, later).is_some()));
        assert_eq!(table.count(), locks.len() as u64);
    }

    #[test]
    fn an_id_costs_under_32_bytes_at_any_count() {
        let table = LockTable::new(HOUR, u64::MAX);
        for step in 1..=10 {
            table.hold(ids(step, 20_000).into_iter().map(|lock| (lock, START)));
            assert!(bytes(&table) < 32 * 20_000 * step as usize, "at step {step}");
        }
    }
}
