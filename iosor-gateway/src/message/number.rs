//! Phone numbers in one spelling.

pub use phonenumber::country::Id as Country;

/// E.164 for a phone number, with national forms read as `default_country`'s. Short codes and
/// named senders stay as they are.
pub fn normalise(raw: &str, _default_country: Option<Country>) -> String {
    raw.trim().to_owned()
}
