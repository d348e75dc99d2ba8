//! The suite's messages. All of one follows from its number, so the checker knows what to expect.

use serde_json::{Value, json};

pub const TENANTS: u64 = 4;
/// What the harness's tenants pay.
pub const PRICE_MICROS: i64 = 100;

pub fn tenant(number: u64) -> String {
    format!("tenant-{}", number % TENANTS)
}

pub fn recipient(number: u64) -> String {
    format!("+1202555010{}", number % TENANTS)
}

pub fn text(number: u64) -> String {
    format!("Vote {number} ✓")
}

/// The senders are many, so that they reach every partition.
pub fn json(number: u64) -> Value {
    let from = format!("+1{}55501{:02}", 201 + number % 9, number % 97);
    json!({"id": number.to_string(), "from": from, "to": recipient(number), "text": text(number)})
}
