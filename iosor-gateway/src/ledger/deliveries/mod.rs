//! Endpoints, the deliveries that wait for them, and the record of attempts.
//!
//! A delivery is one row, which is pending while it has a `due_at`, a dead letter once it has none,
//! and deleted when it has been delivered. Only the dispatcher that holds an endpoint's lease sends
//! to it.

pub mod dead_letters;
pub mod endpoints;
mod enqueue;
pub mod leases;
pub mod pending;
pub mod results;
pub mod secrets;
#[cfg(test)]
mod tests;

pub use endpoints::{set_tenant_endpoint, tenant_endpoint_url};
pub use enqueue::{
    Deliverable, enqueue_event, enqueue_forwards, enqueue_messages, erase_before, webhook_body,
};

pub(crate) const SCHEMA: &str = "
CREATE TABLE endpoints (
    id INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,
    owner TEXT NOT NULL,
    name TEXT NOT NULL,
    -- A source's is in the settings, and never here.
    url TEXT,
    state TEXT NOT NULL,
    -- Raised by each change that an operator makes.
    revision INTEGER NOT NULL,
    failing_since INTEGER,
    -- Holds the lease while it has a row in `dispatchers`.
    holder INTEGER,
    UNIQUE (kind, owner, name)
) STRICT;

CREATE TABLE signing_secrets (
    tenant TEXT PRIMARY KEY,
    secret BLOB NOT NULL,
    previous BLOB,
    previous_until INTEGER
) STRICT, WITHOUT ROWID;

CREATE TABLE dispatchers (id INTEGER PRIMARY KEY, alive_until INTEGER NOT NULL) STRICT;

CREATE TABLE deliveries (
    seq INTEGER PRIMARY KEY,
    endpoint INTEGER NOT NULL,
    key BLOB NOT NULL,
    class INTEGER NOT NULL,
    -- One of these three, or none once erased.
    message INTEGER,
    event BLOB,
    request BLOB,
    created_at INTEGER NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    due_at INTEGER,
    -- The last failure's time, plus its Retry-After.
    not_before INTEGER,
    dead_at INTEGER,
    dead_reason TEXT
) STRICT;
CREATE INDEX deliveries_pending ON deliveries (endpoint, class, due_at, seq)
    WHERE due_at IS NOT NULL;
CREATE INDEX deliveries_critical ON deliveries (created_at)
    WHERE class = 0 AND event IS NULL AND due_at IS NOT NULL;
CREATE INDEX deliveries_dead ON deliveries (endpoint, seq) WHERE due_at IS NULL;
CREATE INDEX deliveries_to_erase ON deliveries (created_at) WHERE request IS NOT NULL;

CREATE TABLE attempts (
    endpoint INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    key BLOB NOT NULL,
    number INTEGER NOT NULL,
    at INTEGER NOT NULL,
    duration_ms INTEGER NOT NULL,
    status INTEGER,
    error TEXT,
    PRIMARY KEY (endpoint, seq)
) STRICT, WITHOUT ROWID;
";
