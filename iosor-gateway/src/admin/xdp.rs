//! The kernel guard in the admin API.
