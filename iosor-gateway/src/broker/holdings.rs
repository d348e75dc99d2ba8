//! What the broker has delivered to this worker and is not settled yet, as a [`Feed`].

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use lapin::Acker;
use lapin::options::BasicAckOptions;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::message::Class;
use crate::queue::relay::{Claim, ClaimedLane, Feed};
use crate::queue::{LEASE, Lane, QueueError};

const ACKNOWLEDGING_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Holdings {
    /// One for each turn under way, so a few dozen at most.
    hands: Mutex<Vec<Hand>>,
    next_id: AtomicUsize,
    arrived: Notify,
}

struct Hand {
    id: usize,
    lane: Lane,
    /// In the order of delivery on one channel.
    messages: VecDeque<(Bytes, Acker)>,
    free_at: Instant,
    released: Arc<Notify>,
}

/// A turn's place among the holdings. What is in it when it drops goes back with the channel.
pub struct Place<'a> {
    holdings: &'a Holdings,
    id: usize,
    released: Arc<Notify>,
}

impl Place<'_> {
    fn with_hand<T>(&self, action: impl FnOnce(&mut Hand) -> T) -> T {
        let mut hands = self.holdings.hands.lock();
        action(hands.iter_mut().find(|hand| hand.id == self.id).expect("there until this drops"))
    }

    pub fn add(&self, messages: impl IntoIterator<Item = (Bytes, Acker)>) {
        self.with_hand(|hand| hand.messages.extend(messages));
        self.holdings.arrived.notify_one();
    }

    /// Returns once all that was added is acknowledged.
    pub async fn emptied(&self) {
        while !self.with_hand(|hand| hand.messages.is_empty()) {
            self.released.notified().await;
        }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.holdings.hands.lock().retain(|hand| hand.id != self.id);
    }
}

impl Holdings {
    pub fn open(&self, lane: Lane) -> Place<'_> {
        let (id, released) = (self.next_id.fetch_add(1, Relaxed), Arc::<Notify>::default());
        let (messages, free_at) = (VecDeque::new(), Instant::now());
        self.hands.lock().push(Hand { id, lane, messages, free_at, released: released.clone() });
        Place { holdings: self, id, released }
    }

    pub fn count(&self) -> u64 {
        self.hands.lock().iter().map(|hand| hand.messages.len() as u64).sum()
    }

    fn lease(&self, limit: usize, now: Instant) -> Claim {
        let mut hands = self.hands.lock();
        let free = hands.iter_mut().filter(|hand| hand.free_at <= now && !hand.messages.is_empty());
        let (critical, rest): (Vec<_>, Vec<_>) =
            free.partition(|hand| hand.lane.class == Class::Critical);
        // Critical work goes first, but cannot starve the rest.
        let reserved = if rest.is_empty() { 0 } else { limit / 4 };
        let mut lanes = share_out(critical, limit - reserved, now);
        let used: usize = lanes.iter().map(|lane| lane.chunks.len()).sum();
        lanes.extend(share_out(rest, limit.saturating_sub(used), now));
        Claim { lanes }
    }

    fn last_of(&self, claimed: &ClaimedLane) -> Option<Acker> {
        let hands = self.hands.lock();
        let hand = hands.iter().find(|hand| hand.id == claimed.partition)?;
        Some(hand.messages.get(claimed.chunks.len().checked_sub(1)?)?.1.clone())
    }

    fn forget(&self, claimed: &ClaimedLane) {
        let mut hands = self.hands.lock();
        if let Some(hand) = hands.iter_mut().find(|hand| hand.id == claimed.partition) {
            hand.messages.drain(..claimed.chunks.len());
            hand.free_at = Instant::now();
            hand.released.notify_one();
        }
    }
}

/// Equal shares, the shortest lane first, so that what it leaves goes to the long ones.
fn share_out(mut hands: Vec<&mut Hand>, mut budget: usize, now: Instant) -> Vec<ClaimedLane> {
    hands.sort_by_key(|hand| hand.messages.len());
    let count = hands.len();
    let leased = hands.into_iter().enumerate().map(|(served, hand)| {
        let share = (budget / (count - served)).clamp(1, hand.messages.len());
        budget = budget.saturating_sub(share);
        hand.free_at = now + LEASE;
        let chunks =
            hand.messages.iter().take(share).map(|(body, _)| (String::new(), body.clone()));
        ClaimedLane { lane: hand.lane.clone(), partition: hand.id, chunks: chunks.collect() }
    });
    leased.collect()
}

/// For one relay, which releases a claim, if at all, before it takes the next.
#[async_trait]
impl Feed for Holdings {
    async fn take(&self, limit: usize) -> Result<Claim, QueueError> {
        Ok(self.lease(limit, Instant::now()))
    }

    async fn release(&self, claim: Claim) -> Result<(), QueueError> {
        let ackers: Vec<_> = claim.lanes.iter().filter_map(|lane| self.last_of(lane)).collect();
        let acknowledging = ackers.iter().map(|last| last.ack(BasicAckOptions { multiple: true }));
        // What is not acknowledged is delivered again, and meets the ledger's second lock.
        let acknowledging = futures_util::future::join_all(acknowledging);
        let _ = tokio::time::timeout(ACKNOWLEDGING_PATIENCE, acknowledging).await;
        claim.lanes.iter().for_each(|claimed| self.forget(claimed));
        Ok(())
    }

    async fn work_arrived(&self) {
        self.arrived.notified().await;
    }
}

#[cfg(test)]
mod tests {
    use lapin::message::Delivery;

    use super::*;

    fn filled<'a>(holdings: &'a Holdings, lane: &str, count: usize) -> Place<'a> {
        let place = holdings.open(Lane::parse(lane).unwrap());
        let acker = || Delivery::mock(0, "".into(), "".into(), false, Vec::new()).acker;
        place.add((0..count).map(|_| (Bytes::new(), acker())));
        place
    }

    fn shares(claim: &Claim) -> Vec<String> {
        claim.lanes.iter().map(|it| format!("{} {}", it.lane, it.chunks.len())).collect()
    }

    #[test]
    fn critical_goes_first_and_the_rest_share_what_it_must_leave() {
        let holdings = Holdings::default();
        let lanes = [("bulk:a", 500), ("normal:b", 500), ("normal:c", 5), ("critical:d", 500)];
        let _places = lanes.map(|(lane, count)| filled(&holdings, lane, count));
        let claim = holdings.lease(100, Instant::now());
        assert_eq!(shares(&claim), ["critical:d 75", "normal:c 5", "bulk:a 10", "normal:b 10"]);
    }

    #[tokio::test]
    async fn what_is_not_released_is_offered_again_after_the_lease() {
        let holdings = Holdings::default();
        let _place = filled(&holdings, "normal:a", 3);
        let now = Instant::now();
        assert_eq!(shares(&holdings.lease(2, now)), ["normal:a 2"]);
        assert!(holdings.lease(2, now).lanes.is_empty());
        holdings.release(holdings.lease(2, now + LEASE)).await.unwrap();
        assert_eq!(shares(&holdings.lease(2, Instant::now())), ["normal:a 1"]);
    }
}
