//! What the benchmarks share with `peer`, the Rust servers that iosor is compared with.

pub mod bare_ledger;

/// The peers' queue, on Redis.
pub const PEER_QUEUE: &str = "peer:queue";
/// The peers' stream and its subject, on NATS.
pub const PEER_STREAM: &str = "peer";
pub const PEER_WINDOW: std::time::Duration = std::time::Duration::from_hours(72);
