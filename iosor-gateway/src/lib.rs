//! iosor, an edge gateway for inbound SMS webhooks: one message id, one event.
//!
//! `docs/architecture.md` maps these modules.

pub mod admin;
pub mod admission;
pub mod broker;
pub mod cli;
pub mod config;
pub mod delivery;
pub mod files;
pub mod ingress;
pub mod ledger;
pub mod listener;
pub mod logging;
pub mod message;
pub mod metrics;
pub mod problem;
pub mod providers;
pub mod queue;
pub mod routing;
mod run_queue;
pub mod secret;
pub mod serve;
pub mod worker;
pub mod xdp;
