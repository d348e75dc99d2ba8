//! Each tenant's twins, counted in memory and added to its statement about once a second.

use std::sync::Arc;

use hashbrown::HashMap;
use parking_lot::Mutex;

use crate::ledger::{Ledger, LedgerError};
use crate::message::Time;

#[derive(Default)]
pub struct TwinTally(Mutex<HashMap<Arc<str>, u64>>);

impl TwinTally {
    pub(super) fn add(&self, tenant: Arc<str>, count: u64) {
        *self.0.lock().entry(tenant).or_default() += count;
    }

    pub async fn save(&self, ledger: &Ledger) -> Result<(), LedgerError> {
        let counts = Vec::from_iter(std::mem::take(&mut *self.0.lock()));
        if counts.is_empty() {
            return Ok(());
        }
        let saved = ledger.count_twins(counts.clone(), Time::now()).await;
        if saved.is_err() {
            counts.into_iter().for_each(|(tenant, count)| self.add(tenant, count));
        }
        saved
    }
}
