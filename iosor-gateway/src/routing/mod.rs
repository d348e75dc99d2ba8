//! Which tenant and class a recipient has, answered from memory.
//!
//! A route only picks a lane. The ledger decides who owns a message when it settles it.

mod table;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::ledger::{Ledger, Result, numbers, tenants};
use crate::message::Class;
use table::Table;

const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);
const CHANGES_PER_READ: u32 = 8192;
/// Requests wait while these are applied.
const CHANGES_PER_LOCK: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    pub tenant: Arc<str>,
    pub class: Class,
    pub messages_per_second: Option<u32>,
}

pub struct Routes {
    ledger: Ledger,
    table: RwLock<Table>,
    /// Held through a refresh, so that changes are applied in order.
    applied: Mutex<Versions>,
}

#[derive(Clone, Copy, Default)]
struct Versions {
    tenants: i64,
    allocations: i64,
}

impl Routes {
    pub async fn load(ledger: Ledger) -> Result<Arc<Self>> {
        let routes = Self { ledger, table: RwLock::default(), applied: Mutex::default() };
        routes.refresh().await?;
        Ok(Arc::new(routes))
    }

    /// `to` is normalised.
    pub fn lookup(&self, source: &str, to: &str) -> Option<Route> {
        self.table.read().lookup(source, to)
    }

    /// Takes in other processes' changes until `stop`. While the ledger is down, the routes stay.
    pub async fn follow(&self, stop: CancellationToken) {
        let run = async {
            let mut was_failing = false;
            loop {
                tokio::time::sleep(FOLLOW_INTERVAL).await;
                let refreshed = self.refresh().await;
                if let (Err(error), false) = (&refreshed, was_failing) {
                    tracing::warn!(%error, "cannot refresh the routes, so the last ones stay");
                }
                was_failing = refreshed.is_err();
            }
        };
        stop.run_until_cancelled(run).await;
    }

    /// Reads only what has changed, and returns how many changes there were.
    pub async fn refresh(&self) -> Result<usize> {
        let mut applied = self.applied.lock().await;
        let mut total = 0;
        loop {
            let known = *applied;
            let reading = self.ledger.read(move |tx| {
                let rates = tenants::changes(tx, known.tenants, CHANGES_PER_READ)?;
                Ok((rates, numbers::changes(tx, known.allocations, CHANGES_PER_READ)?))
            });
            let (rates, allocations) = reading.await?;
            self.apply(&rates, |table, rate| table.set_rate(&rate.id, rate.messages_per_second));
            self.apply(&allocations, Table::set_allocation);
            applied.tenants = rates.last().map_or(known.tenants, |last| last.version);
            applied.allocations = allocations.last().map_or(known.allocations, |last| last.version);
            total += rates.len() + allocations.len();
            if rates.len().max(allocations.len()) < CHANGES_PER_READ as usize {
                return Ok(total);
            }
        }
    }

    fn apply<T>(&self, changes: &[T], set: impl Fn(&mut Table, &T)) {
        for some in changes.chunks(CHANGES_PER_LOCK) {
            let mut table = self.table.write();
            some.iter().for_each(|change| set(&mut table, change));
        }
    }
}
