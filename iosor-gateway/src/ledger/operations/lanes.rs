//! The lanes that have a queue in the broker, whose protocol has no way to list them.

use crate::ledger::db::params;
use crate::ledger::{Ledger, Result};

impl Ledger {
    pub async fn list_broker_lane(&self, name: String) -> Result<()> {
        let insert = "INSERT INTO broker_lanes (name) VALUES (?1) ON CONFLICT (name) DO NOTHING";
        self.write(move |tx| tx.execute(insert, params![name]).map(drop)).await
    }

    pub async fn broker_lanes(&self) -> Result<Vec<String>> {
        self.read(|tx| tx.all("SELECT name FROM broker_lanes", &[])).await
    }
}
