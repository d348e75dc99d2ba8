//! The Standard Webhooks signature.
//!
//! The reference crate reads the clock itself and takes one key, so it only checks this in tests.

use base64::prelude::{BASE64_STANDARD, Engine};
use smallvec::SmallVec;

use super::mac::{Algorithm, Keys, base64_tag, require};
use crate::message::{RawRequest, Time};
use crate::providers::Request;
use crate::providers::error::Reason;
use crate::providers::setup::Setup;

pub const ID: &str = "webhook-id";
const TIMESTAMP: &str = "webhook-timestamp";
const SIGNATURE: &str = "webhook-signature";

const TOLERANCE_SECONDS: u64 = 300;

pub struct StandardSignature(Keys);

impl StandardSignature {
    pub fn new(setup: &mut Setup) -> Self {
        let mut keys = Vec::new();
        for secret in setup.secrets() {
            let encoded = secret.expose().strip_prefix("whsec_").unwrap_or(secret.expose());
            match BASE64_STANDARD.decode(encoded) {
                Ok(key) if !key.is_empty() => keys.push(key),
                _ => setup.mistake("a secret of this provider is base64, with or without whsec_"),
            }
        }
        Self(Keys::from_bytes(Algorithm::HmacSha256, keys.into_iter()))
    }

    pub fn verify(&self, request: &Request, now: Time) -> Result<(), Reason> {
        let header = |name| request.header(name).ok_or(Reason::Missing);
        let (id, timestamp) = (header(ID)?, header(TIMESTAMP)?);
        let entries = header(SIGNATURE)?.split(|byte| *byte == b' ');
        let offered: SmallVec<[_; 2]> =
            entries.filter_map(|entry| entry.strip_prefix(b"v1,")).map(base64_tag).collect();
        let input = [id, b".", timestamp, b".", request.body];
        require(self.0.signed(&input, &offered), Reason::BadSignature)?;
        require_recent(timestamp, now)
    }

    /// Keeps the request's id if it has one.
    pub fn sign(&self, raw: &mut RawRequest, now: Time) {
        let random_id = || format!("msg_{:032x}", rand::random::<u128>()).into_bytes();
        let id = raw.header(ID).map_or_else(random_id, Vec::from);
        let timestamp = now.secs().to_string();
        let signature = self.0.sign_base64(&[&id, b".", timestamp.as_bytes(), b".", &raw.body]);
        raw.set_header(ID, id);
        raw.set_header(TIMESTAMP, timestamp);
        raw.set_header(SIGNATURE, format!("v1,{signature}"));
    }
}

/// Within five minutes, either way, of a time in Unix seconds.
pub fn require_recent(timestamp: &[u8], now: Time) -> Result<(), Reason> {
    let seconds = str::from_utf8(timestamp).ok().and_then(|digits| digits.parse::<i64>().ok());
    let recent = seconds.is_some_and(|seconds| seconds.abs_diff(now.secs()) <= TOLERANCE_SECONDS);
    require(recent, Reason::Timestamp)
}
