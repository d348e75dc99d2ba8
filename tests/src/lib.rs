//! Starts the real binary and real servers, on loopback, for tests and benchmarks.

pub mod namespace;
pub mod receiver;
