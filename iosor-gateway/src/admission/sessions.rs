//! Active sessions, answered from memory.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use hashbrown::HashMap;
use parking_lot::RwLock;

use crate::ledger::operations::MAX_SESSIONS;
use crate::ledger::{Ledger, LedgerError, Result};
use crate::message::{Key, Time};
use crate::secret::Secret;

const CHANGES_PER_READ: u32 = 4096;
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

pub struct Sessions {
    ledger: Ledger,
    active_until: RwLock<HashMap<Key, Time>>,
    /// When the last session ends, so that a node without any spends nothing on hashing.
    latest_end_millis: AtomicI64,
    cursor: tokio::sync::Mutex<Cursor>,
}

#[derive(Default)]
struct Cursor {
    change: i64,
    swept_at: Time,
}

/// Either order names one session: whoever opens it has just sent a message the other way.
fn pair(one: &str, other: &str) -> Key {
    Key::of("session-pair", &[one.min(other), one.max(other)])
}

fn token_hash(token: &str) -> Key {
    Key::of("session-token", &[token])
}

impl Sessions {
    pub fn new(ledger: Ledger) -> Self {
        let (active_until, latest_end_millis, cursor) = Default::default();
        Self { ledger, active_until, latest_end_millis, cursor }
    }

    pub fn is_active(&self, from: &str, to: &str, now: Time) -> bool {
        now.millis() < self.latest_end_millis.load(Relaxed)
            && self.active_until.read().get(&pair(from, to)).is_some_and(|until| now < *until)
    }

    /// Returns the session's token.
    pub async fn open(&self, from: &str, to: &str, until: Time) -> Result<Secret> {
        if self.active_until.read().len() >= MAX_SESSIONS {
            return Err(LedgerError::unavailable(format_args!("{MAX_SESSIONS} sessions are open")));
        }
        let token = Secret::generate();
        let hash = token_hash(token.expose());
        self.ledger.open_session(hash, pair(from, to), until, Time::now()).await?;
        self.refresh().await.map(|()| token)
    }

    pub async fn set_end(&self, token: &str, until: Time) -> Result<()> {
        self.ledger.set_session_end(token_hash(token), until, Time::now()).await?;
        self.refresh().await
    }

    /// Catches up with the ledger.
    pub async fn refresh(&self) -> Result<()> {
        let mut cursor = self.cursor.lock().await;
        let now = Time::now();
        if now.since(cursor.swept_at) > SWEEP_INTERVAL {
            self.active_until.write().retain(|_, until| now < *until);
            cursor.swept_at = now;
        }
        loop {
            let changes = self.ledger.session_changes(cursor.change, CHANGES_PER_READ).await?;
            let mut active_until = self.active_until.write();
            for changed in &changes {
                active_until.insert(changed.pair, changed.active_until);
                self.latest_end_millis.fetch_max(changed.active_until.millis(), Relaxed);
                cursor.change = changed.change;
            }
            if changes.len() < CHANGES_PER_READ as usize {
                return Ok(());
            }
        }
    }
}
