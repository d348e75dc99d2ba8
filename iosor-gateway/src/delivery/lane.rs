//! Sends one endpoint's deliveries.
//!
//! The endpoint's lease covers all its rows, so a delivery is only read before it is sent. It stays
//! `in_hand` until its result is committed, and so is never read twice.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::circuit::{Circuit, Failure, Flow};
use super::client::Answer;
use super::destination::Destination;
use super::lease::Lease;
use super::metrics::METRICS;
use super::recorder::{Journal, Recorder};
use super::slots::{Slot, Slots};
use super::trim::trim;
use super::{Dispatcher, PAUSE_AFTER_ERROR};
use crate::ledger::deliveries::dead_letters::Reason;
use crate::ledger::deliveries::endpoints::{Endpoint, Kind, State};
use crate::ledger::deliveries::pending::{self, Delivery, Page, Selection};
use crate::ledger::deliveries::results::{Attempt, Change, Fate};
use crate::message::{Class, Key, Time};

pub const SHUTDOWN_GRACE: Duration = Duration::from_secs(3);
/// A lane with nothing to do keeps its lease this long, which saves the next message a commit.
const LINGER: Duration = Duration::from_secs(60);
/// A page grows with each success, so that thousands of hanging endpoints hold little memory.
const FIRST_PAGE: usize = 8;
const MAX_PAGE: usize = 128;
/// Beyond the requests in flight. A crash repeats at most this many that were answered already.
const MAX_UNRECORDED: usize = 512;
const LEASE_LOOK_INTERVAL: Duration = Duration::from_millis(100);
const AT_ONCE: Option<Time> = Some(Time::from_millis(0));

pub struct Lane {
    dispatcher: Arc<Dispatcher>,
    lease: Arc<Lease>,
    slots: Arc<Slots>,
    journal: Journal,
    nudges: watch::Receiver<i64>,
    endpoint: Endpoint,
    /// `None` while it is paused, disabled or without a URL.
    destination: Option<Arc<Destination>>,
    /// It answered 410, which the ledger may not show yet.
    is_gone: bool,
    circuit: Circuit,
    /// In order of priority.
    ready: VecDeque<Delivery>,
    /// A request ends without an answer if the lease lapses.
    in_flight: JoinSet<(Sent, Option<Answer>)>,
    in_hand: HashSet<i64>,
    page_size: usize,
    /// When the ledger will have something due that has not been read.
    more_at: Option<Time>,
    /// New deliveries may outrank those in `ready`.
    has_news: bool,
    needs_trim: bool,
}

struct Sent {
    seq: i64,
    key: Key,
    created_at: Time,
    number: u32,
    is_probe: bool,
    revision: i64,
    /// Held until the answer has been heeded, so that nothing more is sent before that.
    _slot: Slot,
}

impl Lane {
    pub fn new(
        dispatcher: Arc<Dispatcher>,
        lease: Arc<Lease>,
        recorder: Recorder,
        slots: Arc<Slots>,
        endpoint: Endpoint,
        nudges: watch::Receiver<i64>,
    ) -> Self {
        Self {
            dispatcher,
            lease,
            slots,
            journal: Journal::new(recorder, endpoint.id),
            nudges,
            destination: None,
            is_gone: false,
            circuit: Circuit::new(endpoint.failing_since),
            endpoint,
            ready: VecDeque::new(),
            in_flight: JoinSet::new(),
            in_hand: HashSet::default(),
            page_size: FIRST_PAGE,
            more_at: AT_ONCE,
            has_news: false,
            needs_trim: false,
        }
    }

    pub fn endpoint_id(&self) -> i64 {
        self.endpoint.id
    }

    pub fn was_nudged(&self) -> bool {
        self.nudges.has_changed().unwrap_or(false)
    }

    /// Ends at `stop`, or when it has had nothing to do for a while.
    pub async fn run(mut self, stop: CancellationToken) -> Self {
        stop.run_until_cancelled(async { while self.step().await {} }).await;
        let finish = async {
            while let Some(Ok((sent, answer))) = self.in_flight.join_next().await {
                self.conclude(&sent, answer);
            }
        };
        timeout(SHUTDOWN_GRACE, finish).await.ok();
        self.in_flight.abort_all();
        while !self.journal.is_empty() {
            self.journal.committed().await;
        }
        self
    }

    /// Does one thing, or waits for one. False when the lane has been idle for long enough.
    async fn step(&mut self) -> bool {
        let now = Time::now();
        let flow = if self.lease.is_valid() {
            self.circuit.flow(now)
        } else {
            Flow::RestUntil(now + LEASE_LOOK_INTERVAL)
        };
        let max_in_hand = self.dispatcher.settings.tenant_concurrency as usize + MAX_UNRECORDED;
        let may_send = match flow {
            Flow::Free => self.in_hand.len() < max_in_hand,
            Flow::Probe => self.in_flight.is_empty(),
            Flow::RestUntil(_) => false,
        };
        let wants_page = self.ready.is_empty() && self.more_at.is_some_and(|at| at <= now);
        let is_revised = *self.nudges.borrow() > self.endpoint.revision;
        if is_revised || (may_send && (wants_page || self.has_news)) {
            self.read(flow == Flow::Probe).await;
            return true;
        }
        if self.needs_trim && self.in_flight.is_empty() && self.journal.is_empty() {
            self.trim().await;
            return true;
        }
        let wake_at = match flow {
            Flow::RestUntil(at) => Some(at),
            _ => self.more_at.filter(|&at| at > now),
        };
        let nap = wake_at.map_or(LINGER, |at| at.since(now).min(LINGER));
        tokio::select! {
            biased;
            committed = self.journal.committed(), if !self.journal.is_empty() => {
                committed.seqs.iter().for_each(|seq| _ = self.in_hand.remove(seq));
                if committed.reschedules {
                    self.more_at = AT_ONCE;
                }
            }
            Some(finished) = self.in_flight.join_next() => {
                let (sent, answer) = finished.expect("an attempt does not panic");
                self.conclude(&sent, answer);
            }
            slot = self.slots.take(), if may_send && !self.ready.is_empty() => {
                self.send_next(slot, flow == Flow::Probe);
            }
            Ok(()) = self.nudges.changed() => self.has_news = true,
            () = sleep(nap) => {
                return wake_at.is_some() || !self.in_hand.is_empty() || !self.ready.is_empty();
            }
        }
        true
    }

    /// Reads the endpoint as it is now, and what outranks the deliveries that are ready.
    async fn read(&mut self, is_probe: bool) {
        let classes: &[Class; 3] = &Class::ALL;
        let selection = Selection {
            classes: &classes
                [..self.ready.front().map_or(classes.len(), |next| next.class as usize)],
            // The oldest may be a run of messages that the endpoint will never take.
            newest_first: is_probe,
            limit: if is_probe { 1 } else { self.page_size },
            except: self.in_hand.clone(),
        };
        let id = self.endpoint.id;
        let read = self.dispatcher.ledger.read(move |tx| {
            let now = Time::now();
            let target = pending::target(tx, id, now)?;
            let is_active = target.endpoint.state == State::Active;
            let page = is_active.then(|| pending::due(tx, id, &selection, now)).transpose()?;
            Ok((target, page.unwrap_or_default()))
        });
        let (target, page) = match read.await {
            Ok(found) => found,
            Err(error) => {
                tracing::warn!(%error, owner = %self.endpoint.owner(), "cannot read deliveries");
                return sleep(PAUSE_AFTER_ERROR).await;
            }
        };
        let destination = self.dispatcher.destinations.of(&target);
        self.adopt(target.endpoint, destination, page);
    }

    fn adopt(&mut self, endpoint: Endpoint, destination: Option<Destination>, page: Page) {
        if endpoint.revision != self.endpoint.revision {
            self.circuit = Circuit::new(endpoint.failing_since);
            self.is_gone = false;
        }
        let is_open = endpoint.state == State::Active && !self.is_gone;
        self.destination = destination.filter(|_| is_open).map(Arc::new);
        self.endpoint = endpoint;
        self.has_news = false;
        if self.destination.is_some() {
            self.more_at = page.more_at;
            page.deliveries.into_iter().rev().for_each(|next| self.ready.push_front(next));
        } else {
            self.more_at = None;
            self.ready.clear();
        }
    }

    fn send_next(&mut self, slot: Slot, is_probe: bool) {
        let (Some(delivery), Some(destination)) = (self.ready.pop_front(), &self.destination)
        else {
            return;
        };
        let Delivery { seq, key, created_at, attempts, content, .. } = delivery;
        self.in_hand.insert(seq);
        let content = match content {
            Ok(content) => content,
            Err(reason) => {
                METRICS.dead_letters.with_label_values(&[reason.name()]).inc();
                return self.journal.add(Change::Unsendable { seq, reason });
            }
        };
        let revision = self.endpoint.revision;
        let sent =
            Sent { seq, key, created_at, number: attempts + 1, is_probe, revision, _slot: slot };
        let (dispatcher, destination) = (self.dispatcher.clone(), destination.clone());
        let lease = self.lease.clone();
        self.in_flight.spawn(async move {
            let answer = tokio::select! {
                biased;
                () = lease.lapsed() => None,
                answer = dispatcher.destinations.send(&destination, key, content) => Some(answer),
            };
            (sent, answer)
        });
    }

    fn conclude(&mut self, sent: &Sent, answer: Option<Answer>) {
        let Some(answer) = answer else {
            self.in_hand.remove(&sent.seq);
            return self.forget_ready();
        };
        let now = Time::now();
        let failing_before = self.circuit.failing_since();
        let (result, fate) = if answer.is_success() {
            METRICS.lag_seconds.observe(now.since(sent.created_at).as_secs_f64());
            self.circuit.succeed();
            self.page_size = MAX_PAGE.min(self.page_size + 1);
            ("delivered", Fate::Delivered)
        } else {
            ("failed", self.fail(sent, &answer, now))
        };
        METRICS.attempts.with_label_values(&[self.endpoint.kind.name(), result]).inc();
        METRICS.attempt_seconds.observe(answer.duration.as_secs_f64());
        let attempt = Attempt {
            key: sent.key,
            number: sent.number,
            at: answer.started_at,
            duration_ms: answer.duration_ms(),
            status: answer.status.as_ref().ok().copied(),
            error: answer.status.clone().err(),
        };
        self.journal.add(Change::Attempted { seq: sent.seq, attempt, fate });

        let Endpoint { kind, owner, name, revision, .. } = &self.endpoint;
        let kind = kind.name();
        match (failing_before, self.circuit.failing_since()) {
            (None, Some(since)) => {
                let last_answer = answer.status;
                tracing::warn!(kind, owner, name, ?last_answer, "an endpoint is failing");
                self.journal.add(Change::Failing { revision: *revision, since });
                self.forget_ready();
            }
            (Some(failing_since), None) => {
                tracing::info!(kind, owner, name, "an endpoint has recovered");
                self.journal.add(Change::Recovered { failing_since });
            }
            _ => {}
        }
    }

    fn fail(&mut self, sent: &Sent, answer: &Answer, now: Time) -> Fate {
        let Endpoint { kind, owner, name, revision, .. } = &self.endpoint;
        if answer.status == Ok(410) && *kind == Kind::Tenant {
            // An answer from before the last change may be that of another URL.
            if sent.revision == *revision && !self.is_gone {
                tracing::warn!(
                    owner,
                    name,
                    "an endpoint answered 410, and is disabled until resumed"
                );
                self.journal.add(Change::Gone { revision: *revision });
                self.is_gone = true;
                self.forget_ready();
            }
            return Fate::Retry { at: now, not_before: now };
        }
        let schedule = &self.dispatcher.schedule;
        if sent.revision == *revision {
            let (started_at, is_probe) = (answer.started_at, sent.is_probe);
            let failure = Failure { started_at, is_first_attempt: sent.number == 1, is_probe };
            self.circuit.fail(failure, schedule, now);
            if let (Ok(429 | 503), Some(asked)) = (&answer.status, answer.retry_after) {
                self.circuit.rest(asked, now);
            }
        }
        self.needs_trim = true;
        let fate = schedule.after_failure(sent.number, answer.retry_after, now, &mut rand::rng());
        if fate == Fate::Dead {
            METRICS.dead_letters.with_label_values(&[Reason::Exhausted.name()]).inc();
        }
        fate
    }

    fn forget_ready(&mut self) {
        self.ready.clear();
        self.page_size = FIRST_PAGE;
        self.more_at = AT_ONCE;
    }

    async fn trim(&mut self) {
        self.needs_trim = false;
        let Some(failing_since) = self.circuit.failing_since() else { return };
        self.forget_ready();
        if let Err(error) = trim(&self.dispatcher, self.endpoint.id, failing_since).await {
            tracing::warn!(%error, owner = %self.endpoint.owner(), "cannot trim a backlog");
        }
    }
}
