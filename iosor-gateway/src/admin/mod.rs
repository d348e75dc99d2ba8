//! The admin API.

pub mod accounts;
pub mod deliveries;
pub mod export;
pub mod xdp;
