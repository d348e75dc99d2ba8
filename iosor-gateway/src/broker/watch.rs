//! Follows which lanes hold work: for the status in every role, and in a worker to give them turns.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use lapin::Connection;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::bell::Listener;
use super::error::BrokerError;
use super::holdings::Holdings;
use super::link::Link;
use super::survey::{LOOK_INTERVAL, Lookout, Survey};
use super::topology;
use super::turn::Turns;
use crate::ledger::Ledger;
use crate::queue::Lane;

const STATUS_PATIENCE: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// Sweeps come soon after connecting, when queues may still be recovering, and then ever later.
const LONGEST_SWEEP_INTERVAL: Duration = Duration::from_mins(5);

pub struct Watch {
    ledger: Ledger,
    /// Only a worker has them.
    holdings: Option<Arc<Holdings>>,
    survey: Mutex<Survey>,
    news: Notify,
    /// Notify it to have the bell's queue read at once.
    pub ear: Arc<Notify>,
    /// Every ring from before this is in the survey. Absent without a connection.
    heard_until: watch::Sender<Option<Instant>>,
    /// Whether the survey also has what was rung for before this connection.
    is_swept: AtomicBool,
}

impl Watch {
    pub fn new(ledger: Ledger, holdings: Option<Arc<Holdings>>) -> Self {
        let (survey, news, ear, heard_until, is_swept) = Default::default();
        Self { ledger, holdings, survey, news, ear, heard_until, is_swept }
    }

    pub async fn run(self: Arc<Self>, link: Link, stop: CancellationToken) {
        link.keep("consuming", &stop, |connection| self.follow(connection)).await;
    }

    /// Takes in every ring so far. Returns whether the broker answered.
    pub async fn catch_up(&self) -> bool {
        let (asked, mut heard) = (Instant::now(), self.heard_until.subscribe());
        self.ear.notify_one();
        let hearing = heard.wait_for(|until| until.is_none_or(|until| until >= asked));
        matches!(timeout(STATUS_PATIENCE, hearing).await, Ok(Ok(until)) if until.is_some())
    }

    pub fn backlog(&self) -> Option<u64> {
        let held_here = self.holdings.as_ref().map_or(0, |holdings| holdings.count());
        self.is_swept.load(SeqCst).then(|| self.survey.lock().backlog(held_here))
    }

    async fn follow(&self, connection: Arc<Connection>) -> Result<Infallible, BrokerError> {
        // Before the sweep, so that no lane fills unseen between the two.
        let listener = Listener::new(&connection).await?;
        self.survey.lock().reconnect();
        let ended = tokio::select! {
            ended = self.listen(listener) => ended,
            ended = self.sweep(&connection) => ended,
            ended = self.look(&connection) => ended,
        };
        self.is_swept.store(false, SeqCst);
        self.heard_until.send_replace(None);
        ended
    }

    fn suspect(&self, lanes: impl IntoIterator<Item = Lane>) {
        let mut survey = self.survey.lock();
        lanes.into_iter().for_each(|lane| survey.suspect(lane));
        self.news.notify_one();
    }

    async fn listen(&self, listener: Listener) -> Result<Infallible, BrokerError> {
        loop {
            let asked = Instant::now();
            if let Some(lanes) = listener.next().await? {
                self.suspect(lanes);
                continue;
            }
            self.heard_until.send_replace(Some(asked));
            let _ = timeout(LOOK_INTERVAL, self.ear.notified()).await;
        }
    }

    /// Looks at every lane that any node has ever declared.
    async fn sweep(&self, connection: &Connection) -> Result<Infallible, BrokerError> {
        let (mut lookout, mut interval) = (Lookout::new(connection).await?, RETRY_INTERVAL);
        loop {
            // Other parts of the node report a ledger that is down.
            if let Ok(names) = self.ledger.broker_lanes().await {
                for lane in names.iter().filter_map(|name| Lane::parse(name)) {
                    if !lookout.look(&lane).await?.is_empty {
                        self.suspect([lane]);
                    }
                }
                self.is_swept.store(true, SeqCst);
                interval = LONGEST_SWEEP_INTERVAL.min(interval * 2);
            }
            sleep(interval).await;
        }
    }

    /// Looks at the lanes that may hold work until they are empty.
    async fn look(&self, connection: &Arc<Connection>) -> Result<Infallible, BrokerError> {
        let mut lookout = Lookout::new(connection).await?;
        let turns =
            self.holdings.clone().map(|held| Arc::new(Turns::new(connection.clone(), held)));
        let mut under_way = JoinSet::new();
        loop {
            let round = self.survey.lock().begin_round();
            for lane in round {
                let sighting = lookout.look(&lane).await?;
                let is_due = self.survey.lock().record(&lane, sighting, turns.is_some());
                if let Some(turns) = turns.clone().filter(|_| is_due) {
                    under_way.spawn(take_turn(turns, lane, sighting.ready as usize));
                }
            }
            let mut ended = under_way.try_join_next();
            if ended.is_none() && !self.survey.lock().has_news() {
                tokio::select! {
                    Some(turn) = under_way.join_next() => ended = Some(turn),
                    _ = timeout(LOOK_INTERVAL, self.news.notified()) => {}
                }
            }
            for turn in ended.into_iter().chain(std::iter::from_fn(|| under_way.try_join_next())) {
                self.survey.lock().end_turn(&turn.map_err(|_| BrokerError::Closed)?);
            }
        }
    }
}

async fn take_turn(turns: Arc<Turns>, lane: Lane, ready: usize) -> Lane {
    if let Err(error) = turns.take(&lane, ready).await {
        // If the whole connection has failed, this task ends meanwhile, and that is reported once.
        sleep(RETRY_INTERVAL).await;
        error.count();
        let queue = topology::queue(&lane);
        tracing::error!(%error, %queue, "cannot consume a lane; its work stays in the broker");
    }
    lane
}
