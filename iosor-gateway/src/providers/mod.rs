//! What each SMS provider sends, how it is verified and what it wants back.
//!
//! A [`Source`] is one `[sources.NAME]` table, ready to serve. `formats` has a file for each
//! provider, and `wire` the encodings and signatures that they share.

mod error;
mod formats;
mod guard;
mod item;
mod provider;
mod request;
mod settings;
mod setup;
mod source;
mod starter;
#[cfg(test)]
mod tests;
mod wire;

pub use error::{CannotCompose, ParseError, Rejection};
pub use formats::names;
pub use item::{Content, EventKind, Item, Items};
pub use provider::Ack;
pub use request::{Request, request_parts};
pub use settings::{MappingSettings, OneOrMany, SourceSettings};
pub use source::Source;
pub use starter::starter;
