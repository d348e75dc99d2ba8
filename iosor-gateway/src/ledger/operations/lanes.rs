//! The lanes that have a queue in the broker, whose protocol has no way to list them.

use crate::ledger::db::params;
use crate::ledger::{Ledger, Result};
use crate::message::Time;

impl Ledger {
    /// Returns when any node first listed it.
    pub async fn list_broker_lane(&self, name: String, now: Time) -> Result<Time> {
        self.write(move |tx| {
            let insert = "INSERT INTO broker_lanes (name, listed_at) VALUES (?1, ?2)
                          ON CONFLICT (name) DO NOTHING";
            tx.execute(insert, params![name, now])?;
            tx.one("SELECT listed_at FROM broker_lanes WHERE name = ?1", params![name])
        })
        .await
    }

    pub async fn broker_lanes(&self) -> Result<Vec<String>> {
        self.read(|tx| tx.all("SELECT name FROM broker_lanes", &[])).await
    }
}
