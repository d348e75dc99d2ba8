//! iosor, an edge gateway for inbound SMS webhooks: one message id, one event.
//!
//! `docs/architecture.md` maps these modules.

pub mod admin;
pub mod delivery;
pub mod ledger;
pub mod listener;
pub mod message;
pub mod problem;
pub mod providers;
pub mod routing;
pub mod secret;
pub mod xdp;
