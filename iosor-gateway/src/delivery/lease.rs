//! A dispatcher's right to the endpoints that it claims.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout, timeout_at};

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
    renewed_at: Instant,
}

impl Lease {
    pub async fn take(ledger: &Ledger, term: Duration) -> Result<Self> {
        let (renewed_at, holder) = ledger
            .write(move |tx| {
                let (instant, now) = (Instant::now(), Time::now());
                Ok((instant, leases::join(tx, now, now + term)?))
            })
            .await?;
        Ok(Self { holder, ledger: ledger.clone(), term, renewed_at })
    }

    /// Renews the lease. Returns only when it is lost, and then all sending must stop at once.
    pub async fn keep(&mut self) {
        loop {
            let safe_until = self.renewed_at + self.term.mul_f64(SAFE_SHARE);
            match timeout_at(safe_until, self.renew()).await {
                Ok(Ok(Some(renewed_at))) => self.renewed_at = renewed_at,
                Ok(Err(error)) => tracing::warn!(%error, "cannot renew the delivery lease"),
                Ok(Ok(None)) | Err(_) => return,
            }
        }
    }

    async fn renew(&self) -> Result<Option<Instant>> {
        sleep(self.term / RENEWALS_PER_TERM).await;
        let (holder, term) = (self.holder, self.term);
        self.ledger
            .write(move |tx| {
                let (instant, now) = (Instant::now(), Time::now());
                Ok(leases::renew(tx, holder, now, now + term)?.then_some(instant))
            })
            .await
    }

    /// Lets others take over at once. If that fails, they do when the term is over.
    pub async fn give_up(self) {
        let leave = self.ledger.write(move |tx| leases::leave(tx, self.holder));
        if let Ok(Err(error)) = timeout(MAX_WAIT_TO_GIVE_UP, leave).await {
            tracing::warn!(%error, "cannot give up the delivery lease");
        }
    }
}
