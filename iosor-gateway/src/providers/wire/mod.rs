//! The encodings and signatures that providers share.

pub mod fields;
pub mod form;
pub mod json;
pub mod jwt;
pub mod mac;
pub mod standard;
