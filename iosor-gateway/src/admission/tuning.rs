//! The limits in force: the file's, under those saved through the API.

use std::sync::Arc;

use serde_json::{Map, Value};
use tokio::sync::Mutex;

use super::{Admission, Limits};
use crate::ledger::operations::SavedLimits;
use crate::ledger::{Ledger, LedgerError, Result};
use crate::xdp::Guard;

pub struct Tuning {
    from_file: Map<String, Value>,
    ledger: Ledger,
    admission: Arc<Admission>,
    guard: Arc<Guard>,
    in_force: Mutex<(SavedLimits, Limits)>,
}

impl Tuning {
    /// `from_file` holds the keys that `limits` was read from.
    pub fn new(
        (from_file, limits): (Map<String, Value>, Limits),
        ledger: Ledger,
        admission: Arc<Admission>,
        guard: Arc<Guard>,
    ) -> Self {
        Self { from_file, ledger, admission, guard, in_force: Mutex::new((Map::new(), limits)) }
    }

    pub async fn limits(&self) -> Limits {
        self.in_force.lock().await.1.clone()
    }

    pub async fn saved(&self) -> SavedLimits {
        self.in_force.lock().await.0.clone()
    }

    /// Saves and applies a change to the saved limits, or refuses all of it.
    pub async fn change(
        &self,
        change: impl FnOnce(&mut SavedLimits) + Send + 'static,
    ) -> Result<()> {
        let from_file = self.from_file.clone();
        let checked = move |saved: &mut SavedLimits| {
            change(saved);
            let limits = Limits::from_keys(from_file.iter().chain(&*saved));
            limits.map(drop).map_err(|mistakes| LedgerError::invalid(mistakes.join("; ")))
        };
        self.ledger.change_limits(checked).await?;
        self.refresh().await
    }

    /// Catches up with the ledger.
    pub async fn refresh(&self) -> Result<()> {
        let mut in_force = self.in_force.lock().await;
        let saved = self.ledger.saved_limits().await?;
        if saved == in_force.0 {
            return Ok(());
        }
        match Limits::from_keys(self.from_file.iter().chain(&saved)) {
            Ok(limits) => {
                self.admission.set_limits(limits.gateway.clone());
                self.guard.set_limits(&limits.xdp);
                let saved = Value::Object(saved.clone());
                tracing::info!(%saved, "limits saved through the API are in force");
                in_force.1 = limits;
            }
            Err(mistakes) => tracing::error!(
                mistakes = mistakes.join("; "),
                "the saved limits do not fit this node's settings file and are not applied; \
                 correct them with PATCH or DELETE /v1/limits"
            ),
        }
        in_force.0 = saved;
        Ok(())
    }
}
