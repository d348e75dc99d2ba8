use serde_json::{Map, Value};

use crate::ledger::db::{Tx, params};
use crate::ledger::{Ledger, LedgerError, Result};

/// The limits that were changed through the API, by name.
pub type SavedLimits = Map<String, Value>;

fn load(tx: &mut Tx<'_>) -> Result<SavedLimits> {
    let rows = tx.all::<(String, String)>("SELECT name, json FROM limits", &[])?;
    let parse = |(name, json): (String, String)| Ok((name, serde_json::from_str(&json)?));
    rows.into_iter().map(parse).collect::<serde_json::Result<_>>().map_err(LedgerError::failed)
}

impl Ledger {
    pub async fn saved_limits(&self) -> Result<SavedLimits> {
        self.read(load).await
    }

    /// Saves what `change` makes of the limits, unless it fails.
    pub async fn change_limits(
        &self,
        change: impl FnOnce(&mut SavedLimits) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.write(|tx| {
            let mut limits = load(tx)?;
            change(&mut limits)?;
            tx.execute("DELETE FROM limits", &[])?;
            limits.iter().try_for_each(|(name, value)| {
                let insert = "INSERT INTO limits (name, json) VALUES (?1, ?2)";
                tx.execute(insert, params![name, value.to_string()]).map(drop)
            })
        })
        .await
    }
}
