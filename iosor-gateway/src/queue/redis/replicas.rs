//! How many replicas must confirm a write.

use std::time::{Duration, Instant};

use crate::queue::{Durability, QueueSettings};

/// A replica that drops off may be the one being promoted, so it stays required for a failover's
/// length. Meanwhile writes are unconfirmed, and are kept in the spool.
const FAILOVER_TIME: Duration = Duration::from_secs(60);

pub struct Replicas {
    durability: Durability,
    at_least: u32,
    most_seen: u32,
    seen_at: Instant,
}

impl Replicas {
    pub fn new(settings: &QueueSettings) -> Self {
        let QueueSettings { durability, replicas: at_least, .. } = *settings;
        Self { durability, at_least, most_seen: 0, seen_at: Instant::now() }
    }

    pub fn note_connected(&mut self, connected: u32, now: Instant) {
        if connected >= self.most_seen || now - self.seen_at > FAILOVER_TIME {
            (self.most_seen, self.seen_at) = (connected, now);
        }
    }

    pub fn wanted(&self, has_had_replica: bool) -> u32 {
        match self.durability {
            Durability::Memory => 0,
            Durability::Fsync if !has_had_replica || self.at_least == 0 => 0,
            Durability::Fsync | Durability::Replica => self.at_least.max(self.most_seen),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replica_that_drops_off_is_awaited_for_a_failovers_length() {
        let (mut replicas, now) = (Replicas::new(&QueueSettings::default()), Instant::now());
        assert_eq!(replicas.wanted(false), 0);
        replicas.note_connected(2, now);
        replicas.note_connected(0, now + FAILOVER_TIME);
        assert_eq!(replicas.wanted(true), 2);
        replicas.note_connected(0, now + FAILOVER_TIME * 2);
        assert_eq!(replicas.wanted(true), 1);
    }
}
