//! A worker subscribes to a lane only while it has work, and to few lanes at once. That bounds
//! what it holds, however many tenants there are.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::StreamExt;
use lapin::types::FieldTable;
use lapin::{Channel, Connection};
use tokio::sync::Semaphore;

use super::error::{BrokerError, answer};
use super::holdings::Holdings;
use super::link::CLOSED_NORMALLY;
use super::topology;
use crate::message::Class;
use crate::queue::Lane;

const PREFETCH: u16 = 512;
const SEATS_PER_LINE: usize = 16;
/// A lane gives up its seat after this many messages if another waits. What was prefetched then
/// goes back, so this is several times that.
const TURN_MESSAGES: usize = 4 * PREFETCH as usize;
/// Or after this long, since a trickle that never pauses would take minutes to get there.
const TURN_TIME: Duration = Duration::from_millis(250);
/// Spares a steady stream a new subscription for each message.
const LINGER: Duration = Duration::from_millis(100);
/// For messages that were counted in the queue. Another worker may have taken them since.
const DELIVERY_PATIENCE: Duration = Duration::from_millis(500);

pub struct Turns {
    connection: Arc<Connection>,
    holdings: Arc<Holdings>,
    /// First come, first served, by whether a lane is critical and whether it is long. So neither
    /// a critical lane nor a short one ever waits behind the backlogs of the rest.
    lines: [[Semaphore; 2]; 2],
}

impl Turns {
    pub fn new(connection: Arc<Connection>, holdings: Arc<Holdings>) -> Self {
        let lines = [(); 2].map(|()| [(); 2].map(|()| Semaphore::new(SEATS_PER_LINE)));
        Self { connection, holdings, lines }
    }

    /// Waits for a seat, and feeds the worker from a lane in which `ready` messages were counted.
    pub async fn take(&self, lane: &Lane, ready: usize) -> Result<(), BrokerError> {
        let is_long = ready > usize::from(PREFETCH);
        let line = &self.lines[usize::from(lane.class == Class::Critical)][usize::from(is_long)];
        let _seat = line.acquire().await;
        // Its own channel lets one acknowledgement cover a batch, and closing returns the rest.
        let channel = answer(self.connection.create_channel()).await?;
        self.consume(channel, lane, ready, || line.available_permits() == 0).await
    }

    async fn consume(
        &self,
        channel: Channel,
        lane: &Lane,
        ready: usize,
        is_crowded: impl Fn() -> bool,
    ) -> Result<(), BrokerError> {
        answer(channel.basic_qos(PREFETCH, Default::default())).await?;
        let (queue, options) = (topology::queue(lane), Default::default());
        let subscribing = channel.basic_consume(queue, "".into(), options, FieldTable::default());
        let mut deliveries = answer(subscribing).await?.ready_chunks(PREFETCH.into());
        let (place, mut received) = (self.holdings.open(lane.clone()), 0);
        let ends = Instant::now() + TURN_TIME;
        while (received < TURN_MESSAGES && Instant::now() < ends) || !is_crowded() {
            let idle = async {
                place.emptied().await;
                if received < ready {
                    tokio::time::sleep(DELIVERY_PATIENCE).await;
                } else if !is_crowded() {
                    tokio::time::sleep(LINGER).await;
                }
            };
            let batch = tokio::select! {
                biased;
                batch = deliveries.next() => batch.ok_or(BrokerError::Closed)?,
                () = idle => break,
            };
            received += batch.len();
            let messages =
                batch.into_iter().map(|it| it.map(|it| (Bytes::from(it.data), it.acker)));
            place.add(messages.collect::<Result<Vec<_>, _>>()?);
        }
        // The subscription is how other nodes know that messages are held, so it ends last.
        place.emptied().await;
        answer(channel.close(CLOSED_NORMALLY, "".into())).await
    }
}
