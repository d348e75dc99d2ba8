//! Sends the ledger's deliveries: signed webhooks to tenants, and providers' requests to the
//! application behind a forwarding source.
//!
//! While a worker holds a [`lease`], its [`scout`] finds the endpoints that have work and starts a
//! [`lane`] for each. Lanes share nothing but their [`slots`] and the [`recorder`].

mod circuit;
mod client;
mod destination;
mod forward;
mod guard;
mod lane;
mod lease;
mod metrics;
mod recorder;
mod resolver;
mod schedule;
mod scout;
mod settings;
mod signature;
mod slots;
mod trim;

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

pub use client::Answer;
use destination::Destinations;
use lease::Lease;
use metrics::METRICS;
use schedule::Schedule;
pub use settings::DeliverySettings;

use crate::ledger::Ledger;
use crate::providers::Source;

const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
#[error("cannot set up the client for deliveries")]
pub struct SetupError(#[from] reqwest::Error);

pub struct Dispatcher {
    pub ledger: Ledger,
    pub destinations: Destinations,
    settings: DeliverySettings,
    schedule: Schedule,
}

impl Dispatcher {
    /// Sends nothing until it is [run](Self::run).
    pub fn new(
        ledger: Ledger,
        settings: &DeliverySettings,
        sources: Vec<Arc<Source>>,
    ) -> Result<Arc<Self>, SetupError> {
        Ok(Arc::new(Self {
            ledger,
            destinations: Destinations::new(settings, sources)?,
            settings: settings.clone(),
            schedule: Schedule::new(settings.retry_after.iter().map(|wait| **wait)),
        }))
    }

    /// Delivers until `stop`, then gives the requests in flight a few seconds and records them.
    pub async fn run(self: Arc<Self>, stop: CancellationToken) {
        let take_lease = || Lease::take(&self.ledger, self.settings.lease);
        while let Some(taken) = stop.run_until_cancelled(take_lease()).await {
            let lease = match taken {
                Ok(lease) => lease,
                Err(error) => {
                    tracing::warn!(%error, "cannot start delivering, and will try again");
                    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                    continue;
                }
            };
            tokio::select! {
                biased;
                () = lease.keep() => {
                    METRICS.leases_lost.inc();
                    tracing::warn!("delivery.lease ran out, and another worker took over");
                }
                () = scout::run(&self, &lease, &stop) => lease.give_up().await,
            }
        }
    }
}
