//! What changes while iosor runs, and every node must learn: sessions, limits, admin tokens
//! and the broker's lanes. Also the log of who changed what.

mod audit_log;
mod lanes;
mod limits;
mod sessions;
mod tokens;

pub use audit_log::{AdminCall, LoggedCall};
pub use limits::SavedLimits;
pub use sessions::{MAX_SESSIONS, PairChange};
pub use tokens::{Scope, Token};

pub(crate) const SCHEMA: &str = "
    CREATE TABLE admin_tokens (
        name TEXT PRIMARY KEY,
        scope TEXT NOT NULL,
        created_at INTEGER NOT NULL,
        digest BLOB NOT NULL
    ) STRICT;
    CREATE TABLE audit_log (
        seq INTEGER PRIMARY KEY,
        at INTEGER NOT NULL,
        token TEXT NOT NULL,
        method TEXT NOT NULL,
        path TEXT NOT NULL,
        fields TEXT NOT NULL,
        status INTEGER NOT NULL,
        calls INTEGER NOT NULL
    ) STRICT;
    CREATE TABLE broker_lanes (name TEXT PRIMARY KEY, listed_at INTEGER NOT NULL) STRICT;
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
