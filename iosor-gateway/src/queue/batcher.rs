//! Gathers requests' entries into commits. It commits whatever has gathered, and never waits for more.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use prometheus::{Histogram, IntCounter, exponential_buckets, register_histogram};
use smallvec::{SmallVec, smallvec};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::{Entry, MAX_BATCH, Outcome, Queue, QueueError};
use crate::message::{Class, Key};
use crate::metrics::counters_by_class;
use crate::run_queue::wait_a_turn;

/// Past this many waiting requests, nothing more can be stored at all.
const MAX_WAITING: usize = 65_536;
/// Keeps one commit, and so one chunk of a lane, to a size that is quick to write and to settle.
const MAX_BATCH_BYTES: usize = 4 << 20;
const UPKEEP_INTERVAL: Duration = Duration::from_secs(1);

static ACCEPTED: LazyLock<[IntCounter; 3]> =
    LazyLock::new(|| counters_by_class("iosor_accepted_total", "New messages stored"));
static COMMIT_SECONDS: LazyLock<Histogram> = LazyLock::new(|| {
    let buckets = exponential_buckets(0.000_25, 2.0, 15).expect("valid buckets");
    let help = "From a batch's oldest request to its durable commit";
    register_histogram!("iosor_commit_seconds", help, buckets).expect("registered once")
});

type Outcomes = SmallVec<[Outcome; 1]>;

/// One request's place among those in flight. It travels with the entries, so a client that hangs
/// up does not free it early.
pub struct Slot {
    in_flight: Arc<AtomicUsize>,
    /// How many were in flight before this one.
    pub ahead: usize,
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.in_flight.fetch_sub(1, Relaxed);
    }
}

pub struct Receipt {
    outcomes: oneshot::Receiver<Outcomes>,
    count: usize,
}

impl Receipt {
    /// One for each entry, once it is durable.
    pub async fn outcomes(self) -> Outcomes {
        self.outcomes.await.unwrap_or_else(|_| smallvec![Outcome::Failed; self.count])
    }
}

struct Submission {
    entries: SmallVec<[Entry; 1]>,
    submitted_at: Instant,
    reply: oneshot::Sender<Outcomes>,
    _slot: Slot,
}

pub struct Batcher {
    queue: Arc<dyn Queue>,
    submissions: mpsc::UnboundedSender<Submission>,
    in_flight: Arc<AtomicUsize>,
    delay: Delay,
    can_store: AtomicBool,
    stored_lately: AtomicBool,
}

impl Batcher {
    /// The future commits and tidies until `stop`.
    pub fn new(
        queue: Arc<dyn Queue>,
        stop: CancellationToken,
    ) -> (Arc<Self>, impl Future<Output = ()> + Send) {
        LazyLock::force(&ACCEPTED);
        let (submissions, waiting) = mpsc::unbounded_channel();
        let batcher = Arc::new(Self {
            queue,
            submissions,
            in_flight: Arc::default(),
            delay: Delay::new(),
            can_store: AtomicBool::new(true),
            stored_lately: AtomicBool::new(false),
        });
        let running = Arc::clone(&batcher);
        let run = async move {
            let work = async { tokio::join!(running.commit_forever(waiting), running.upkeep()) };
            tokio::join!(stop.run_until_cancelled(work), running.queue.run(stop.clone()));
        };
        (batcher, run)
    }

    pub fn enter(&self) -> Slot {
        let ahead = self.in_flight.fetch_add(1, Relaxed);
        Slot { in_flight: Arc::clone(&self.in_flight), ahead }
    }

    /// Dropping the receipt does not cancel the commit.
    pub fn submit(&self, entries: SmallVec<[Entry; 1]>, slot: Slot) -> Receipt {
        let count = entries.len();
        let (reply, outcomes) = oneshot::channel();
        // A submission that is dropped, here or by a batcher that has stopped, fails its receipt.
        if slot.ahead < MAX_WAITING {
            let submitted_at = Instant::now();
            let _ = self.submissions.send(Submission { entries, submitted_at, reply, _slot: slot });
        }
        Receipt { outcomes, count }
    }

    pub fn in_flight(&self) -> usize {
        self.in_flight.load(Relaxed)
    }

    /// How long commits are taking at present.
    pub fn commit_delay(&self) -> Duration {
        self.delay.current()
    }

    /// Whether the last durable write succeeded.
    pub fn can_store(&self) -> bool {
        self.can_store.load(Relaxed)
    }

    /// New messages stored since this process started.
    pub fn accepted() -> u64 {
        ACCEPTED.iter().map(IntCounter::get).sum()
    }

    async fn commit_forever(&self, mut waiting: mpsc::UnboundedReceiver<Submission>) {
        let mut gathered = Vec::new();
        let mut is_busy = false;
        while let Some(first) = waiting.recv().await {
            let since = first.submitted_at;
            if is_busy {
                // Requests that have already arrived join this commit, instead of causing another.
                wait_a_turn().await;
            }
            let (mut count, mut bytes) = (0, 0);
            let mut next = Some(first);
            while let Some(submission) = next {
                count += submission.entries.len();
                bytes += submission.entries.iter().map(|entry| entry.record.len()).sum::<usize>();
                gathered.push(submission);
                let has_room = count < MAX_BATCH / 2 && bytes < MAX_BATCH_BYTES;
                next = has_room.then(|| waiting.try_recv().ok()).flatten();
            }
            is_busy = gathered.len() > 1;
            self.delay.begin(since);
            let counts: Vec<_> = gathered.iter().map(|s| s.entries.len()).collect();
            let entries = gathered.iter_mut().flat_map(|s| std::mem::take(&mut s.entries));
            let mut outcomes = self.commit_distinct(entries, count).await.into_iter();
            self.delay.end(since);
            for (submission, count) in gathered.drain(..).zip(counts) {
                let _ = submission.reply.send(outcomes.by_ref().take(count).collect());
            }
        }
    }

    /// Commits the first entry of each lock. Its copies in the batch share its fate.
    async fn commit_distinct(
        &self,
        entries: impl Iterator<Item = Entry>,
        count: usize,
    ) -> Vec<Outcome> {
        let mut batch: Vec<Entry> = Vec::with_capacity(count);
        let mut first_of = HashMap::with_capacity(count);
        let mut roles = Vec::with_capacity(count);
        for entry in entries {
            let first = *first_of.entry(entry.lock).or_insert(batch.len());
            roles.push(match batch.get(first) {
                Some(original) => (first, Role::Copy(original.lock.key(original.received_at))),
                None => (first, Role::First(entry.counts_as)),
            });
            if first == batch.len() {
                batch.push(entry);
            }
        }
        let committed = self.queue.commit(batch).await;
        let Some(outcomes) = self.note_health(committed) else {
            return vec![Outcome::Failed; count];
        };
        let mut stored = [0; 3];
        let outcomes = roles.into_iter().map(|(first, role)| match (outcomes[first], role) {
            (Outcome::Stored, Role::Copy(key)) => Outcome::Twin(key),
            (Outcome::Stored, Role::First(Some(class))) => {
                stored[class as usize] += 1;
                Outcome::Stored
            }
            (outcome, _) => outcome,
        });
        let outcomes = outcomes.collect();
        if stored != [0; 3] {
            self.stored_lately.store(true, Relaxed);
        }
        ACCEPTED.iter().zip(stored).for_each(|(counter, count)| counter.inc_by(count));
        outcomes
    }

    /// Logs only the change, since a broken queue fails thousands of times a second.
    fn note_health<T>(&self, written: Result<T, QueueError>) -> Option<T> {
        match (&written, self.can_store.swap(written.is_ok(), Relaxed)) {
            (Err(error), true) => tracing::error!(%error, "the queue cannot store; answering 503"),
            (Ok(_), false) => tracing::info!("the queue can store again"),
            _ => {}
        }
        written.ok()
    }

    async fn upkeep(&self) {
        let mut is_failing = false;
        loop {
            tokio::time::sleep(UPKEEP_INTERVAL).await;
            if !self.stored_lately.swap(false, Relaxed) {
                self.note_health(self.queue.probe().await);
            }
            let tidied = self.queue.tidy().await;
            if let (Err(error), false) =
                (&tidied, std::mem::replace(&mut is_failing, tidied.is_err()))
            {
                tracing::warn!(%error, "cannot look after the queue; still trying");
            }
        }
    }
}

enum Role {
    First(Option<Class>),
    Copy(Key),
}

/// The delay of commits, in microseconds since `epoch`. One slow commit is a hiccup, so what counts
/// is the faster of the last two, or half the age of one that hangs.
struct Delay {
    epoch: Instant,
    pending_since: AtomicU64,
    last: AtomicU64,
    sustained: AtomicU64,
    /// When everything is shed nothing is measured, so a measurement must lapse.
    valid_until: AtomicU64,
}

impl Delay {
    const NOT_PENDING: u64 = u64::MAX;

    fn new() -> Self {
        Self {
            epoch: Instant::now(),
            pending_since: Self::NOT_PENDING.into(),
            last: 0.into(),
            sustained: 0.into(),
            valid_until: 0.into(),
        }
    }

    fn micros(&self, instant: Instant) -> u64 {
        instant.duration_since(self.epoch).as_micros() as u64
    }

    fn begin(&self, since: Instant) {
        self.pending_since.store(self.micros(since), Relaxed);
    }

    fn end(&self, since: Instant) {
        let now = Instant::now();
        COMMIT_SECONDS.observe((now - since).as_secs_f64());
        let delay = (now - since).as_micros() as u64;
        self.sustained.store(self.last.swap(delay, Relaxed).min(delay), Relaxed);
        self.valid_until.store(self.micros(now + UPKEEP_INTERVAL), Relaxed);
        self.pending_since.store(Self::NOT_PENDING, Relaxed);
    }

    fn current(&self) -> Duration {
        let now = self.micros(Instant::now());
        let hanging = now.saturating_sub(self.pending_since.load(Relaxed)) / 2;
        let is_valid = now < self.valid_until.load(Relaxed);
        Duration::from_micros(hanging.max(if is_valid { self.sustained.load(Relaxed) } else { 0 }))
    }
}
