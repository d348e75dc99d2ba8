//! Sessions and saved limits.

pub(crate) const SCHEMA: &str = "";
