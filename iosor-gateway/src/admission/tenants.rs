//! Which tenants are offering more than their share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashMap;

const HALF_LIFE: Duration = Duration::from_secs(1);

/// Recent messages offered by each tenant. Quiet tenants decay out of it.
pub struct Offered {
    counts: HashMap<Arc<str>, u64>,
    total: u64,
    halved_at: Instant,
}

impl Offered {
    pub fn new(now: Instant) -> Self {
        Self { counts: HashMap::new(), total: 0, halved_at: now }
    }

    /// Counts one message, and says whether its tenant is above the average.
    pub fn note(&mut self, tenant: &Arc<str>, now: Instant) -> bool {
        let halvings = (now - self.halved_at).as_millis() / HALF_LIFE.as_millis();
        if halvings > 0 {
            self.counts.retain(|_, count| {
                *count >>= halvings.min(63);
                *count > 0
            });
            self.total = self.counts.values().sum();
            self.halved_at = now;
        }
        self.total += 1;
        let count = *self.counts.entry(Arc::clone(tenant)).and_modify(|n| *n += 1).or_insert(1);
        count * self.counts.len() as u64 > self.total
    }
}
