//! Bounds the requests in flight, so that no number of hanging tenants can stop another.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::ledger::deliveries::endpoints::Owner;

/// Hands each owner its [`Slots`].
pub struct SlotPool {
    shared: Arc<Semaphore>,
    per_owner: usize,
    owners: HashMap<Owner, Weak<Slots>>,
}

/// What the endpoints of one owner share.
pub struct Slots {
    allowance: Arc<Semaphore>,
    /// The one slot that nobody else can take.
    own: Arc<Semaphore>,
    shared: Arc<Semaphore>,
}

/// Leave to make one request, until it is dropped.
pub struct Slot(#[expect(dead_code, reason = "held for its drop")] [OwnedSemaphorePermit; 2]);

impl SlotPool {
    pub fn new(shared: u32, per_owner: u32) -> Self {
        let shared = Arc::new(Semaphore::new(shared as usize));
        Self { shared, per_owner: per_owner as usize, owners: HashMap::default() }
    }

    pub fn slots_of(&mut self, owner: Owner) -> Arc<Slots> {
        let known = self.owners.entry(owner).or_default();
        known.upgrade().unwrap_or_else(|| {
            let slots = Arc::new(Slots {
                allowance: Arc::new(Semaphore::new(self.per_owner)),
                own: Arc::new(Semaphore::new(1)),
                shared: self.shared.clone(),
            });
            *known = Arc::downgrade(&slots);
            slots
        })
    }

    pub fn forget_idle_owners(&mut self) {
        self.owners.retain(|_, slots| slots.strong_count() > 0);
    }
}

impl Slots {
    pub async fn take(&self) -> Slot {
        let allowance = self.allowance.clone().acquire_owned().await;
        let slot = tokio::select! {
            biased;
            own = self.own.clone().acquire_owned() => own,
            shared = self.shared.clone().acquire_owned() => shared,
        };
        Slot([allowance, slot].map(|permit| permit.expect("these semaphores are never closed")))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn take_all(slots: &Slots) -> Vec<Slot> {
        std::iter::from_fn(|| slots.take().now_or_never()).collect()
    }

    #[test]
    fn every_tenant_has_a_slot_however_many_others_hang() {
        let mut pool = SlotPool::new(4, 3);
        let tenants = ["a", "a", "b", "c"].map(|tenant| pool.slots_of(Owner::tenant(tenant)));
        let [a, a_again, b, c] = tenants.each_ref().map(|slots| take_all(slots));
        assert_eq!([a.len(), a_again.len(), b.len(), c.len()], [3, 0, 3, 1]);
        drop(a);
        assert_eq!(take_all(&tenants[3]).len(), 2);
    }
}
