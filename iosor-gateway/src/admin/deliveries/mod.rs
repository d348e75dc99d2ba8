//! Endpoints, deliveries and dead letters.
