//! Publishes the queue's work, and vouches only for lanes that the broker has wholly stored.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hashbrown::{HashMap, HashSet};
use lapin::options::BasicPublishOptions;
use lapin::{BasicProperties, Channel, Confirmation, Connection};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::error::{BrokerError, PATIENCE, answer};
use super::link::{CLOSED_NORMALLY, Link};
use super::{BrokerSettings, bell, topology};
use crate::ledger::{Ledger, LedgerError};
use crate::message::Time;
use crate::queue::Lane;
use crate::queue::relay::{self, Claim, ClaimedLane, Feed, Sink};

const PERSISTENT: u8 = 2;
/// A new quorum queue takes tens of milliseconds. Past this in one batch, further new lanes wait
/// for a later one, so that a crowd of them does not hold up the rest.
const DECLARING_BUDGET: Duration = Duration::from_secs(1);
/// RabbitMQ confirms messages before it has saved a new queue's name, and forgets both if it is
/// killed then. So until a queue is this old, its work is published and also stays queued.
const QUEUE_INFANCY: Duration = Duration::from_secs(3);
const LEDGER_PATIENCE: Duration = Duration::from_secs(2);
const STOP_PATIENCE: Duration = Duration::from_secs(2);
const HEALTH_INTERVAL: Duration = Duration::from_millis(200);

pub struct Publisher {
    link: Link,
    ledger: Ledger,
    repair_after: Duration,
    stop: CancellationToken,
    /// Its own, because the broker stops reading from a connection that it blocks.
    line: Mutex<Option<Line>>,
    declared: Mutex<HashMap<Lane, Declared>>,
    ear: Arc<Notify>,
}

#[derive(Default)]
struct Declared {
    at: Time,
    /// Since when its messages have been coming back.
    returned_since: Option<Instant>,
}

#[derive(Clone)]
struct Line {
    connection: Arc<Connection>,
    channel: Channel,
}

impl Line {
    /// Gives up on a silent broker, but not on one that has said why it waits.
    async fn wait_for<T>(&self, event: impl Future<Output = T>) -> Option<T> {
        let mut event = std::pin::pin!(event);
        loop {
            match timeout(PATIENCE, &mut event).await {
                Err(_) if self.connection.status().blocked() => {}
                outcome => return outcome.ok(),
            }
        }
    }

    async fn publish(&self, lane: &Lane, record: &[u8]) -> lapin::Result<Confirmation> {
        let (exchange, key) = (topology::ENTRANCE.into(), topology::routing_key(lane));
        let options = BasicPublishOptions { mandatory: true, immediate: false };
        let properties = BasicProperties::default().with_delivery_mode(PERSISTENT);
        self.channel.basic_publish(exchange, key, options, record, properties).await?.await
    }

    /// Returns the lanes that failed, and why.
    async fn publish_all(
        &self,
        lanes: &[ClaimedLane],
    ) -> Result<HashMap<Lane, BrokerError>, BrokerError> {
        let mut confirmations = FuturesUnordered::new();
        for claimed in lanes {
            for record in claimed.records() {
                let lane = &claimed.lane;
                confirmations.push(async move { (lane, self.publish(lane, record).await) });
            }
        }
        let mut failures = HashMap::new();
        // Every confirmation is read, or none is believed: lapin attaches a returned message to
        // whichever comes next, so only the message itself tells whose it is.
        while let Some((lane, outcome)) =
            self.wait_for(confirmations.next()).await.ok_or(BrokerError::Silent)?
        {
            let confirmation = outcome?;
            if !confirmation.is_ack() {
                failures.insert(lane.clone(), BrokerError::Refused);
            }
            let returned = confirmation.take_message();
            let returned = returned.and_then(|it| Lane::parse(it.delivery.routing_key.as_str()));
            failures.extend(returned.map(|lane| (lane, BrokerError::Returned)));
        }
        Ok(failures)
    }
}

impl Publisher {
    pub fn new(
        settings: &BrokerSettings,
        ledger: Ledger,
        stop: CancellationToken,
    ) -> Result<Self, BrokerError> {
        let (link, repair_after) = (Link::new(settings, ledger.id())?, settings.repair_after);
        let (line, declared, ear) = Default::default();
        Ok(Self { link, ledger, repair_after, stop, line, declared, ear })
    }

    /// Notifies `ear` after each ring, so that this node need not wait for its next look.
    pub(super) fn waking(self, ear: Arc<Notify>) -> Self {
        Self { ear, ..self }
    }

    /// Publishes what `queue` offers, until told to stop.
    pub async fn relay(self: Arc<Self>, queue: Arc<dyn Feed>) {
        let finished = CancellationToken::new();
        let publishing = async {
            relay::run("publish", &*queue, &*self, self.stop.clone()).await;
            finished.cancel();
        };
        let connecting = self.link.keep("publishing", &finished, |line| self.hold(line));
        tokio::join!(publishing, connecting);
    }

    /// Offers a connection for as long as it is good.
    async fn hold(&self, connection: Arc<Connection>) -> Result<Infallible, BrokerError> {
        let channel = answer(connection.create_channel()).await?;
        answer(channel.confirm_select(Default::default())).await?;
        *self.line.lock() = Some(Line { connection: connection.clone(), channel: channel.clone() });
        let mut was_blocked = false;
        while channel.status().connected() && self.line.lock().is_some() {
            let is_blocked = connection.status().blocked();
            if is_blocked && !was_blocked {
                BrokerError::Blocked.count();
                tracing::error!(error = %BrokerError::Blocked, "the work stays queued");
            }
            was_blocked = is_blocked;
            sleep(HEALTH_INTERVAL).await;
        }
        *self.line.lock() = None;
        Err(BrokerError::Closed)
    }

    /// Declares the lanes that are new or due for repair. Returns those that must wait.
    async fn declare(&self, connection: &Connection, lanes: &[ClaimedLane]) -> HashSet<Lane> {
        let (started, mut waiting) = (Instant::now(), HashSet::new());
        for ClaimedLane { lane, .. } in lanes {
            let is_due = |since: Instant| since.elapsed() >= self.repair_after;
            let returned_since = self.declared.lock().get(lane).map(|it| it.returned_since);
            if returned_since.is_some_and(|since| !since.is_some_and(is_due)) {
                continue;
            }
            if started.elapsed() > DECLARING_BUDGET {
                waiting.insert(lane.clone());
            } else if let Err(error) = self.declare_one(connection, lane).await {
                report(lane, &error);
                waiting.insert(lane.clone());
            }
        }
        waiting
    }

    async fn declare_one(&self, connection: &Connection, lane: &Lane) -> Result<(), BrokerError> {
        // A refusal closes the channel that it happens on.
        let channel = answer(connection.create_channel()).await?;
        topology::declare_lane(&channel, lane).await?;
        answer(channel.close(CLOSED_NORMALLY, "".into())).await?;
        let listing = self.ledger.list_broker_lane(lane.to_string(), Time::now());
        let listed_at =
            timeout(LEDGER_PATIENCE, listing).await.map_err(LedgerError::unavailable)??;
        let mut declared = self.declared.lock();
        // A repair may have made the queue anew.
        let at = if declared.contains_key(lane) { Time::now() } else { listed_at };
        declared.insert(lane.clone(), Declared { at, returned_since: None });
        Ok(())
    }

    async fn publish(&self, line: Line, mut claim: Claim) -> Result<Claim, BrokerError> {
        let waiting = self.declare(&line.connection, &claim.lanes).await;
        claim.lanes.retain(|claimed| !waiting.contains(&claimed.lane));
        let published_at = Time::now();
        let failures = line.publish_all(&claim.lanes).await?;
        // Also for a lane that failed: what it did store must be settled, to make room.
        let names = claim.lanes.iter().map(|claimed| claimed.lane.to_string()).collect();
        line.wait_for(bell::ring(&line.channel, names)).await.ok_or(BrokerError::Silent)??;
        self.ear.notify_one();

        let mut declared = self.declared.lock();
        claim.lanes.retain(|ClaimedLane { lane, .. }| {
            let failure = failures.get(lane);
            let Declared { at, returned_since } = declared.entry(lane.clone()).or_default();
            let was_returned = matches!(failure, Some(BrokerError::Returned));
            *returned_since = was_returned.then(|| returned_since.unwrap_or_else(Instant::now));
            failure.inspect(|error| report(lane, error)).is_none()
                && published_at.since(*at) >= QUEUE_INFANCY
        });
        Ok(claim)
    }
}

fn report(lane: &Lane, error: &BrokerError) {
    error.count();
    let queue = topology::queue(lane);
    tracing::error!(%error, %queue, "cannot publish a lane; its work stays queued");
}

impl Sink for Publisher {
    type Error = BrokerError;

    async fn hand_on(&self, claim: Claim) -> Result<Claim, BrokerError> {
        let line = self.line.lock().clone().ok_or(BrokerError::Closed)?;
        let stopping = async {
            self.stop.cancelled().await;
            sleep(STOP_PATIENCE).await;
        };
        let published = tokio::select! {
            published = self.publish(line, claim) => published,
            () = stopping => Err(BrokerError::Silent),
        };
        // An abandoned confirmation could swallow the return of a later message.
        published.inspect_err(|_| *self.line.lock() = None)
    }

    fn is_ready(&self) -> bool {
        self.line.lock().as_ref().is_some_and(|line| {
            line.channel.status().connected() && !line.connection.status().blocked()
        })
    }
}
