//! What changes while iosor runs, and every node must learn: sessions, limits, the broker's lanes.

mod lanes;
mod limits;
mod sessions;

pub use limits::SavedLimits;
pub use sessions::{MAX_SESSIONS, PairChange};

pub(crate) const SCHEMA: &str = "
    CREATE TABLE broker_lanes (name TEXT PRIMARY KEY) STRICT;
    CREATE TABLE limits (name TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT;
    CREATE TABLE sessions (
        token_hash BLOB PRIMARY KEY,
        pair BLOB NOT NULL,
        expires_at INTEGER NOT NULL,
        change INTEGER NOT NULL
    ) STRICT, WITHOUT ROWID;
    CREATE INDEX sessions_by_pair ON sessions (pair, expires_at);
    CREATE INDEX sessions_by_change ON sessions (change);
    CREATE INDEX sessions_by_expiry ON sessions (expires_at);
";
