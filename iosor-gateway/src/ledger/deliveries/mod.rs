//! Endpoints and deliveries.

pub(crate) const SCHEMA: &str = "";
