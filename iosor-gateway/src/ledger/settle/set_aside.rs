//! Queue entries that could not be settled. They are kept, so that they block nothing.

use serde::{Serialize, Serializer};
use sha2::{Digest, Sha256};

use super::{SETTLED, settle};
use crate::ledger::db::{params, record};
use crate::ledger::{Ledger, LedgerError, Result};
use crate::message::{Payload, Time, Work};

/// An entry that was decoded is in `work`, as JSON, and any other in `data`.
pub const SCHEMA: &str = "
CREATE TABLE set_aside (
    seq INTEGER PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE,
    sender BLOB,
    work TEXT,
    data BLOB,
    reason TEXT NOT NULL,
    at INTEGER NOT NULL
) STRICT;
CREATE INDEX set_aside_by_time ON set_aside (at);";

record! {
    #[derive(Debug, Serialize, utoipa::ToSchema)]
    pub struct SetAside {
        pub seq: i64,
        pub at: Time,
        pub reason: String,
        #[serde(serialize_with = "as_json")]
        #[schema(value_type = Option<Object>)]
        pub work: Option<String>,
        #[serde(rename = "data_hex", serialize_with = "as_hex")]
        #[schema(value_type = Option<String>)]
        pub data: Option<Vec<u8>>,
    }
}

fn as_json<S: Serializer>(json: &Option<String>, serializer: S) -> Result<S::Ok, S::Error> {
    let value = serde_json::from_str::<serde_json::Value>(json.as_deref().unwrap_or("null"));
    value.map_err(serde::ser::Error::custom)?.serialize(serializer)
}

fn as_hex<S: Serializer>(data: &Option<Vec<u8>>, serializer: S) -> Result<S::Ok, S::Error> {
    data.as_ref().map(hex::encode).serialize(serializer)
}

#[derive(Debug, Default, PartialEq, Eq, Serialize, utoipa::ToSchema)]
pub struct Retried {
    pub settled: u64,
    pub still_failing: u64,
}

impl Ledger {
    /// Keeps a queue entry that could not be decoded. The same bytes are kept once.
    pub async fn set_aside(&self, entry: Vec<u8>, reason: String, now: Time) -> Result<()> {
        self.keep_aside(None, None, Some(entry), reason, now).await
    }

    pub(super) async fn set_work_aside(
        &self,
        work: &Work,
        error: &LedgerError,
        now: Time,
    ) -> Result<()> {
        let sender = match &work.payload {
            Payload::Message { sms, .. } => Some(sms.from.clone().into_bytes()),
            Payload::ForwardMessage(_) | Payload::ForwardEvent(_) => None,
        };
        let json = serde_json::to_string(work).map_err(LedgerError::failed)?;
        self.keep_aside(sender, Some(json), None, error.to_string(), now).await
    }

    async fn keep_aside(
        &self,
        sender: Option<Vec<u8>>,
        work: Option<String>,
        data: Option<Vec<u8>>,
        reason: String,
        now: Time,
    ) -> Result<()> {
        self.write(move |tx| {
            let content = work.as_deref().map(str::as_bytes).or(data.as_deref());
            let digest = Sha256::digest(content.unwrap_or_default()).to_vec();
            let seq = tx.next_ids("set_aside", 1)?;
            tx.execute(
                "INSERT INTO set_aside (seq, digest, sender, work, data, reason, at)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (digest) DO NOTHING",
                params![seq, digest, sender, work, data, reason, now],
            )?;
            tracing::error!(reason, "a queue entry is set aside: see /v1/set-aside/export");
            Ok(())
        })
        .await?;
        SETTLED.with_label_values(&["set_aside"]).inc();
        Ok(())
    }

    /// Settles what was set aside, once its cause is mended.
    pub async fn retry_set_aside(&self, now: Time) -> Result<Retried> {
        let next = "SELECT seq, work FROM set_aside WHERE seq > ?1 AND work IS NOT NULL
                    ORDER BY seq LIMIT 1";
        let (mut retried, mut after) = (Retried::default(), 0);
        while let Some((seq, json)) =
            self.read(move |tx| tx.optional::<(i64, String)>(next, params![after])).await?
        {
            after = seq;
            let ledger = self.clone();
            let settling = self.write(move |tx| {
                let work = serde_json::from_str(&json).map_err(LedgerError::failed)?;
                tx.execute("DELETE FROM set_aside WHERE seq = ?1", params![seq])?;
                settle(tx, &ledger, &[work], now)
            });
            match settling.await {
                Ok(settled) => {
                    settled.count();
                    retried.settled += 1;
                }
                Err(error) if error.retry_helps() => return Err(error),
                Err(_) => retried.still_failing += 1,
            }
        }
        Ok(retried)
    }
}
