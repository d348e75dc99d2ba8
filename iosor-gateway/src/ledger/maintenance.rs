//! What time brings about, and what one call left unfinished, in steps that hold nobody up.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::db::{Tx, params};
use super::wallet::keep_books;
use super::{BillingSettings, Ledger, Result, STEP_ROWS, erasure, metrics, numbers};
use crate::message::Time;

const INTERVAL: Duration = Duration::from_millis(500);
/// Of each kind of task, so that no kind waits long for another.
const TASKS_PER_ROUND: u32 = 32;

impl Ledger {
    /// Runs until `stop`. Any number of processes may run it at once.
    pub async fn maintain(&self, stop: CancellationToken) {
        let run = async {
            while let Err(error) = self.review_all_holds().await {
                tracing::warn!(%error, "cannot start the ledger's maintenance");
                tokio::time::sleep(INTERVAL).await;
            }
            let mut was_failing = false;
            loop {
                let round = self.maintain_once(Time::now()).await;
                if let (Err(error), false) = (&round, was_failing) {
                    tracing::warn!(%error, "the ledger's maintenance fails, and is being retried");
                }
                was_failing = round.is_err();
                if !round.unwrap_or(false) {
                    tokio::time::sleep(INTERVAL).await;
                }
            }
        };
        stop.run_until_cancelled(run).await;
    }

    /// The settings may have changed since the last start, and may now pay for what is held.
    pub(super) async fn review_all_holds(&self) -> Result<()> {
        let sql = "UPDATE wallets SET review_at = 0 WHERE review_at IS NOT NULL";
        self.write(|tx| tx.execute(sql, &[]).map(drop)).await
    }

    /// Returns whether there may be more to do. A task that fails does not stop the others.
    pub async fn maintain_once(&self, now: Time) -> Result<bool> {
        let (tenants, allocations) = self.read(move |tx| due(tx, now)).await?;
        let mut steps = Vec::new();
        for tenant in tenants {
            let review = move |tx: &mut Tx<'_>, billing: &BillingSettings| {
                keep_books(tx, billing, now, |tx, books| books.release(tx, &tenant, STEP_ROWS))
            };
            steps.push(self.step(review).await.map(|()| true));
        }
        for id in allocations {
            let routed =
                self.step(move |tx, billing| numbers::continue_routing(tx, billing, id, now));
            steps.push(routed.await.map(|()| true));
        }
        if let Some(retention) = self.settings().retention {
            let cutoff = now - retention;
            steps.push(
                self.step(move |tx, billing| erasure::erase_before(tx, billing, cutoff, now)).await,
            );
        }
        steps.push(self.summarise().await);
        steps.into_iter().try_fold(false, |more, step| Ok(step? || more))
    }

    async fn step<T: Send + 'static>(
        &self,
        task: impl FnOnce(&mut Tx<'_>, &BillingSettings) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let billing = self.billing().clone();
        self.write(move |tx| task(tx, &billing)).await
    }
}

/// The tenants whose holds are to be reviewed, and the allocations with messages still to route.
fn due(tx: &mut Tx<'_>, now: Time) -> Result<(Vec<Arc<str>>, Vec<i64>)> {
    metrics::measure(tx, now)?;
    let tenants = tx.all(
        "SELECT tenant FROM wallets WHERE review_at <= ?1 ORDER BY review_at LIMIT ?2",
        params![now, TASKS_PER_ROUND],
    )?;
    Ok((tenants, numbers::still_routing(tx, TASKS_PER_ROUND)?))
}
