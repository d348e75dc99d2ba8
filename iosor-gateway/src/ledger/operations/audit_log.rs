//! Which admin token made each change.

use serde::Serialize;
use utoipa::ToSchema;

use crate::ledger::db::{Record, ToValue, params, record};
use crate::ledger::{Ledger, Result};
use crate::message::Time;

const COUNTER: &str = "audit_log";

record! {
    #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
    pub struct AdminCall {
        // The token's name.
        pub token: String,
        pub method: String,
        pub path: String,
        // The body's fields as JSON, without the values that could be secret or personal.
        pub fields: String,
        pub status: u16,
    }
}

#[derive(Serialize, ToSchema)]
pub struct LoggedCall {
    pub seq: i64,
    /// Of the first, where calls are counted together.
    pub at: Time,
    pub calls: u32,
    #[serde(flatten)]
    pub call: AdminCall,
}

impl Ledger {
    /// Each comes with when it was first made, and how often.
    pub async fn log_admin_calls(&self, calls: Vec<(AdminCall, (Time, u32))>) -> Result<()> {
        self.write(move |tx| {
            let seqs: Vec<i64> = (tx.next_ids(COUNTER, calls.len())?..).take(calls.len()).collect();
            let rows = seqs.iter().zip(&calls).map(|(seq, (call, (at, count)))| {
                let AdminCall { token, method, path, fields, status } = call;
                let values: [&dyn ToValue; 8] =
                    [seq, at, count, token, method, path, fields, status];
                values.map(ToValue::to_value)
            });
            let columns = ["seq", "at", "calls", "token", "method", "path", "fields", "status"];
            tx.insert("audit_log", columns, rows)
        })
        .await
    }

    /// Newest first.
    pub async fn admin_calls(&self, before_seq: i64, limit: u32) -> Result<Vec<LoggedCall>> {
        self.read(move |tx| {
            let select = format!(
                "SELECT seq, at, calls, {} FROM audit_log WHERE seq < ?1 ORDER BY seq DESC LIMIT ?2",
                AdminCall::COLUMNS
            );
            let rows = tx.all(&select, params![before_seq, limit])?;
            Ok(rows.into_iter().map(|(seq, at, calls, call)| LoggedCall { seq, at, calls, call }).collect())
        })
        .await
    }
}
