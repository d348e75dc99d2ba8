//! What the benchmarks share: load, measurement and reporting.

pub mod load;
pub mod messages;
mod nats;
pub mod process;
pub mod rounds;
pub mod servers;
pub mod steal;
pub mod table;
pub mod tls;
pub mod wrk;
