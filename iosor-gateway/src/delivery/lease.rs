//! A dispatcher's right to the endpoints that it claims.
//!
//! A lease that is not renewed in time lapses, and sending stops. It is lost only if another
//! dispatcher sees that first, so a lone worker just waits a stalled ledger out.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::ledger::deliveries::leases;
use crate::ledger::{Ledger, Result};
use crate::message::Time;

const RENEWALS_PER_TERM: u32 = 5;
/// The holder stops with this share of its term used, before anyone else may start.
const SAFE_SHARE: f64 = 0.9;
const MAX_WAIT_TO_GIVE_UP: Duration = Duration::from_secs(2);

pub struct Lease {
    pub holder: i64,
    ledger: Ledger,
    term: Duration,
    renewed_at: Mutex<Instant>,
}

impl Lease {
    pub async fn take(ledger: &Ledger, term: Duration) -> Result<Arc<Self>> {
        let join = ledger.write(move |tx| {
            let (instant, now) = (Instant::now(), Time::now());
            Ok((instant, leases::join(tx, now, now + term)?))
        });
        let (renewed_at, holder) = join.await?;
        Ok(Arc::new(Self { holder, ledger: ledger.clone(), term, renewed_at: renewed_at.into() }))
    }

    fn safe_until(&self) -> Instant {
        *self.renewed_at.lock() + self.term.mul_f64(SAFE_SHARE)
    }

    pub fn is_valid(&self) -> bool {
        Instant::now() < self.safe_until()
    }

    pub async fn lapsed(&self) {
        while self.is_valid() {
            sleep_until(self.safe_until()).await;
        }
    }

    /// Renews the lease. Returns only when it is lost.
    pub async fn keep(&self) {
        let (holder, term) = (self.holder, self.term);
        loop {
            sleep(term / RENEWALS_PER_TERM).await;
            let renew = self.ledger.write(move |tx| {
                let (instant, now) = (Instant::now(), Time::now());
                Ok(leases::renew(tx, holder, now, now + term)?.then_some(instant))
            });
            match renew.await {
                Ok(Some(renewed_at)) => *self.renewed_at.lock() = renewed_at,
                Ok(None) => return,
                Err(error) => tracing::warn!(%error, "cannot renew the delivery lease"),
            }
        }
    }

    /// Lets others take over at once. If that fails, they do when the term is over.
    pub async fn give_up(&self) {
        let holder = self.holder;
        let leave = self.ledger.write(move |tx| leases::leave(tx, holder));
        if let Ok(Err(error)) = timeout(MAX_WAIT_TO_GIVE_UP, leave).await {
            tracing::warn!(%error, "cannot give up the delivery lease");
        }
    }
}
