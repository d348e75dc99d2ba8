//! The lanes that may hold work, and what the broker last said of each. No other lane costs
//! anything.

use std::time::{Duration, Instant};

use hashbrown::HashMap;
use lapin::options::QueueDeclareOptions;
use lapin::protocol::AMQPSoftError;
use lapin::types::FieldTable;
use lapin::{Channel, Connection};

use super::error::{BrokerError, answer};
use super::topology;
use crate::message::Class;
use crate::queue::Lane;

/// Of lanes with news, and again of the others, in one round.
const LOOKS_PER_ROUND: usize = 32;
pub const LOOK_INTERVAL: Duration = Duration::from_millis(100);
/// RabbitMQ reports a quorum queue as empty when it has no answer from it within this time.
const COUNTING_TIMEOUT: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
pub struct Sighting {
    pub ready: u32,
    /// Nothing waits, and no worker is subscribed, so none holds anything.
    pub is_empty: bool,
}

/// Asks the broker about lanes.
pub struct Lookout<'a> {
    connection: &'a Connection,
    channel: Channel,
}

impl<'a> Lookout<'a> {
    pub async fn new(connection: &'a Connection) -> Result<Self, BrokerError> {
        Ok(Self { connection, channel: answer(connection.create_channel()).await? })
    }

    pub async fn look(&mut self, lane: &Lane) -> Result<Sighting, BrokerError> {
        let (asked, options) = (Instant::now(), QueueDeclareOptions::default().passive());
        let asking =
            self.channel.queue_declare(topology::queue(lane), options, FieldTable::default());
        match answer(asking).await {
            Ok(queue) => {
                let (ready, workers) = (queue.message_count(), queue.consumer_count());
                let is_sure = asked.elapsed() < COUNTING_TIMEOUT;
                Ok(Sighting { ready, is_empty: ready == 0 && workers == 0 && is_sure })
            }
            Err(error) if error.is(AMQPSoftError::NOTFOUND) => {
                *self = Self::new(self.connection).await?;
                Ok(Sighting { ready: 0, is_empty: true })
            }
            Err(error) => Err(error),
        }
    }
}

struct Suspect {
    ready: u32,
    /// Something happened since the last look began.
    has_news: bool,
    /// It was rung for. A queue that is recovering counts as empty, so only a turn can clear it.
    is_owed_turn: bool,
    is_served: bool,
    /// When its news came, or else when it was last looked at.
    since: Instant,
}

#[derive(Default)]
pub struct Survey {
    suspects: HashMap<Lane, Suspect>,
}

impl Survey {
    pub fn suspect(&mut self, lane: Lane) {
        let since = Instant::now();
        let new = Suspect { ready: 0, has_news: true, is_owed_turn: true, is_served: false, since };
        let suspect = self.suspects.entry(lane).or_insert(new);
        (suspect.has_news, suspect.is_owed_turn) = (true, true);
    }

    /// The turns of the last connection ended with it.
    pub fn reconnect(&mut self) {
        std::mem::take(&mut self.suspects).into_keys().for_each(|lane| self.suspect(lane));
    }

    pub fn end_turn(&mut self, lane: &Lane) {
        if let Some(suspect) = self.suspects.get_mut(lane) {
            (suspect.is_served, suspect.has_news) = (false, true);
        }
    }

    pub fn has_news(&self) -> bool {
        self.suspects.values().any(|suspect| suspect.has_news)
    }

    /// The lanes to look at next: those with news, critical first, then the longest unseen.
    pub fn begin_round(&mut self) -> Vec<Lane> {
        let now = Instant::now();
        let due = self
            .suspects
            .iter_mut()
            .filter(|(_, it)| it.has_news || now - it.since >= LOOK_INTERVAL);
        let mut due: Vec<_> = due.collect();
        let mut round = Vec::new();
        for wants_news in [true, false] {
            let count = due.len().min(LOOKS_PER_ROUND);
            if count < due.len() {
                due.select_nth_unstable_by_key(count, |(lane, it)| {
                    (
                        wants_news && !it.has_news,
                        wants_news && lane.class != Class::Critical,
                        it.since,
                    )
                });
            }
            for (lane, suspect) in due.drain(..count) {
                (suspect.has_news, suspect.since) = (false, now);
                round.push(lane.clone());
            }
        }
        round.sort_by_key(|lane| lane.class);
        round
    }

    /// Returns whether the lane's turn should begin.
    pub fn record(&mut self, lane: &Lane, sighting: Sighting, is_worker: bool) -> bool {
        let Some(suspect) = self.suspects.get_mut(lane) else { return false };
        suspect.ready = sighting.ready;
        if suspect.is_served {
            return false;
        }
        if is_worker && (suspect.is_owed_turn || sighting.ready > 0) {
            (suspect.is_served, suspect.is_owed_turn) = (true, false);
            return true;
        }
        if sighting.is_empty && !suspect.has_news {
            self.suspects.remove(lane);
        }
        false
    }

    /// What other workers hold cannot be counted, so each lane that may hold any counts as one.
    pub fn backlog(&self, held_here: u64) -> u64 {
        let ready: u64 = self.suspects.values().map(|suspect| u64::from(suspect.ready)).sum();
        (ready + held_here).max(self.suspects.len() as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EMPTY: Sighting = Sighting { ready: 0, is_empty: true };

    fn lane(name: &str) -> Lane {
        Lane::parse(name).unwrap()
    }

    #[test]
    fn a_ring_during_a_look_outweighs_it() {
        let (mut survey, lane) = (Survey::default(), lane("normal:a"));
        survey.suspect(lane.clone());
        survey.begin_round();
        survey.suspect(lane.clone());
        survey.record(&lane, EMPTY, false);
        assert_eq!(survey.backlog(0), 1);
        survey.begin_round();
        survey.record(&lane, EMPTY, false);
        assert_eq!(survey.backlog(0), 0);
    }

    #[test]
    fn a_critical_lane_is_looked_at_before_ten_thousand_others() {
        let mut survey = Survey::default();
        (0..10_000).for_each(|tenant| survey.suspect(lane(&format!("normal:t{tenant}"))));
        survey.suspect(lane("critical:late"));
        let round = survey.begin_round();
        assert_eq!((&round[0], round.len()), (&lane("critical:late"), 2 * LOOKS_PER_ROUND));
    }
}
