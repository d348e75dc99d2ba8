//! Finds the endpoints that have work, claims them and keeps a lane running for each.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use futures_util::{Stream, StreamExt, stream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::lane::{Lane, SHUTDOWN_GRACE};
use super::lease::Lease;
use super::metrics::METRICS;
use super::recorder::Recorder;
use super::slots::SlotPool;
use super::{Dispatcher, PAUSE_AFTER_ERROR};
use crate::ledger::Ledger;
use crate::ledger::deliveries::endpoints::{Endpoint, Kind, State};
use crate::ledger::deliveries::leases::{self, Waiting};

/// This process's commits wake the scout. Only those of another process wait for this.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A sweep finds what no new row shows: a dead worker's endpoints, a replay, a new URL.
const SWEEP_INTERVAL: Duration = Duration::from_millis(500);
/// With thousands of endpoints waiting, sweeps still take no more than this part of a reader.
const SWEEP_REST_FACTOR: u32 = 20;

enum Found {
    /// Endpoints with new deliveries.
    New(Vec<Waiting>),
    /// Every endpoint with pending deliveries.
    All(Vec<Waiting>),
}

struct Scout<'a> {
    dispatcher: &'a Arc<Dispatcher>,
    lease: &'a Arc<Lease>,
    stop: &'a CancellationToken,
    recorder: Recorder,
    slots: SlotPool,
    /// Each carries the latest revision seen of its endpoint.
    nudges: HashMap<i64, watch::Sender<i64>>,
    lanes: JoinSet<Lane>,
    /// Endpoints whose lanes have ended, and which are still held.
    idle: HashSet<i64>,
}

/// Runs until `stop` and the lanes have wound down. Dropping it ends every request at once.
pub async fn run(dispatcher: &Arc<Dispatcher>, lease: &Arc<Lease>, stop: &CancellationToken) {
    let (recorder, write_records) = Recorder::new(dispatcher.ledger.clone());
    let settings = &dispatcher.settings;
    let scout = Scout {
        dispatcher,
        lease,
        stop,
        recorder,
        slots: SlotPool::new(settings.concurrency, settings.tenant_concurrency),
        nudges: HashMap::default(),
        lanes: JoinSet::new(),
        idle: HashSet::default(),
    };
    tokio::select! {
        () = scout.run() => {}
        () = write_records => {}
    }
}

impl Scout<'_> {
    async fn run(mut self) {
        let (ledger, stop) = (&self.dispatcher.ledger, self.stop);
        let mut findings = pin!(stream::select(new_deliveries(ledger), sweeps(ledger)));
        let scouting = async {
            loop {
                tokio::select! {
                    Some(found) = findings.next() => self.follow_up(found).await,
                    Some(ended) = self.lanes.join_next() => {
                        self.retire(ended.expect("a lane does not panic"));
                    }
                }
            }
        };
        stop.run_until_cancelled(scouting).await;
        // Once for the requests in flight, and once for their records.
        timeout(2 * SHUTDOWN_GRACE, self.lanes.join_all()).await.ok();
    }

    async fn follow_up(&mut self, found: Found) {
        let (all_waiting, has_new_deliveries) = match found {
            Found::New(waiting) => (waiting, true),
            Found::All(waiting) => {
                show_states(&waiting);
                self.slots.forget_idle_owners();
                (waiting, false)
            }
        };
        let mut unclaimed = Vec::new();
        for Waiting { endpoint, holder } in all_waiting {
            if let Some(nudge) = self.nudges.get(&endpoint.id) {
                nudge.send_if_modified(|revision| {
                    let is_revised = endpoint.revision > *revision;
                    *revision = endpoint.revision.max(*revision);
                    is_revised || has_new_deliveries
                });
            } else if self.idle.remove(&endpoint.id) {
                self.start_lane(endpoint);
            } else if holder.is_none_or(|holder| holder == self.lease.holder)
                && self.serves(&endpoint)
            {
                unclaimed.push(endpoint);
            }
        }
        let is_time_to_release = !has_new_deliveries && !self.idle.is_empty();
        if is_time_to_release || !unclaimed.is_empty() {
            self.claim_and_release(unclaimed).await;
        }
    }

    /// A source's requests are left to a worker whose settings say where they go.
    fn serves(&self, endpoint: &Endpoint) -> bool {
        endpoint.kind == Kind::Tenant
            || self.dispatcher.destinations.forwarding(&endpoint.owner, &endpoint.name).is_some()
    }

    async fn claim_and_release(&mut self, unclaimed: Vec<Endpoint>) {
        let (holder, idle) = (self.lease.holder, std::mem::take(&mut self.idle));
        let claim = self.dispatcher.ledger.write(move |tx| {
            idle.iter().try_for_each(|&endpoint| leases::release(tx, holder, endpoint))?;
            let mut claimed = Vec::new();
            for endpoint in unclaimed {
                if leases::claim(tx, holder, endpoint.id)? {
                    claimed.push(endpoint);
                }
            }
            Ok(claimed)
        });
        match claim.await {
            Ok(claimed) => claimed.into_iter().for_each(|endpoint| self.start_lane(endpoint)),
            Err(error) => tracing::warn!(%error, "cannot claim endpoints, and will try again"),
        }
    }

    fn start_lane(&mut self, endpoint: Endpoint) {
        let (nudge, nudges) = watch::channel(endpoint.revision);
        self.nudges.insert(endpoint.id, nudge);
        let (dispatcher, lease) = (self.dispatcher.clone(), self.lease.clone());
        let slots = self.slots.slots_of(endpoint.owner());
        let lane = Lane::new(dispatcher, lease, self.recorder.clone(), slots, endpoint, nudges);
        self.lanes.spawn(lane.run(self.stop.clone()));
    }

    fn retire(&mut self, lane: Lane) {
        if lane.was_nudged() {
            self.lanes.spawn(lane.run(self.stop.clone()));
        } else {
            self.nudges.remove(&lane.endpoint_id());
            self.idle.insert(lane.endpoint_id());
        }
    }
}

fn new_deliveries(ledger: &Ledger) -> impl Stream<Item = Found> {
    stream::unfold(None, move |cursor: Option<i64>| async move {
        if cursor.is_some() {
            timeout(POLL_INTERVAL, ledger.dispatcher_wake().notified()).await.ok();
        }
        match ledger.read(move |tx| leases::newly_waiting(tx, cursor)).await {
            Ok((waiting, last)) => Some((Found::New(waiting), Some(last))),
            Err(error) => {
                tracing::warn!(%error, "cannot look for new deliveries");
                sleep(PAUSE_AFTER_ERROR).await;
                Some((Found::New(Vec::new()), cursor))
            }
        }
    })
}

fn sweeps(ledger: &Ledger) -> impl Stream<Item = Found> {
    stream::unfold(Duration::ZERO, move |mut rest| async move {
        loop {
            sleep(rest).await;
            let swept = ledger.read(|tx| {
                let started = std::time::Instant::now();
                Ok((leases::all_waiting(tx)?, started.elapsed()))
            });
            match swept.await {
                Ok((waiting, took)) => {
                    let rest =
                        (took * SWEEP_REST_FACTOR).clamp(SWEEP_INTERVAL, 10 * SWEEP_INTERVAL);
                    return Some((Found::All(waiting), rest));
                }
                Err(error) => tracing::warn!(%error, "cannot look for pending deliveries"),
            }
            rest = SWEEP_INTERVAL;
        }
    })
}

fn show_states(all_waiting: &[Waiting]) {
    let state = |Waiting { endpoint, holder }: &Waiting| match endpoint.state {
        State::Active if holder.is_none() => "unclaimed",
        State::Active if endpoint.failing_since.is_some() => "failing",
        state => state.name(),
    };
    for label in ["active", "unclaimed", "failing", "paused", "disabled"] {
        let count = all_waiting.iter().filter(|waiting| state(waiting) == label).count();
        METRICS.waiting_endpoints.with_label_values(&[label]).set(count as i64);
    }
}
