//! JSON Web Tokens signed with a shared secret.

use std::borrow::Cow;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use serde::Deserialize;
use serde_json::Value;

use super::mac::{Algorithm, Keys, decode_tag, require};
use crate::message::Time;
use crate::providers::error::Reason;
use crate::secret::Secret;

pub const HS256: (&str, Algorithm) = ("HS256", Algorithm::HmacSha256);
pub const HS384: (&str, Algorithm) = ("HS384", Algorithm::HmacSha384);
pub const HS512: (&str, Algorithm) = ("HS512", Algorithm::HmacSha512);

/// As in MessageBird's own libraries.
const LEEWAY_SECONDS: f64 = 1.0;

/// The claims that any provider's token is checked for.
#[derive(Deserialize)]
pub struct Claims<'a> {
    #[serde(borrow)]
    pub iss: Option<Cow<'a, str>>,
    pub nbf: Option<f64>,
    pub exp: Option<f64>,
    pub url_hash: Option<&'a str>,
    pub payload_hash: Option<&'a str>,
}

impl<'a> Claims<'a> {
    /// Fails outside the token's lifetime, if it has one.
    pub fn current(payload: &'a [u8], now: Time) -> Result<Self, Reason> {
        let claims: Self = serde_json::from_slice(payload).map_err(|_| Reason::BadSignature)?;
        let now = now.secs() as f64;
        let begun = claims.nbf.is_none_or(|nbf| nbf <= now + LEEWAY_SECONDS);
        let ended = claims.exp.is_some_and(|exp| exp <= now - LEEWAY_SECONDS);
        require(begun && !ended, Reason::Timestamp).map(|()| claims)
    }
}

/// Keys for each algorithm that a provider uses. The first one signs.
pub struct Jwt(Vec<(&'static str, Keys)>);

impl Jwt {
    pub fn new(algorithms: &[(&'static str, Algorithm)], secrets: &[Secret]) -> Self {
        Self(algorithms.iter().map(|&(name, hash)| (name, Keys::new(hash, secrets))).collect())
    }

    /// The payload of a token whose signature is right.
    pub fn verify(&self, token: &[u8]) -> Result<Vec<u8>, Reason> {
        self.verified_payload(token).ok_or(Reason::BadSignature)
    }

    fn verified_payload(&self, token: &[u8]) -> Option<Vec<u8>> {
        #[derive(Deserialize)]
        struct Header<'a> {
            alg: &'a str,
        }

        let (signed, signature) = str::from_utf8(token).ok()?.rsplit_once('.')?;
        let (header, payload) = signed.split_once('.')?;
        let header = BASE64.decode(header).ok()?;
        let Header { alg } = serde_json::from_slice(&header).ok()?;
        let (_, keys) = self.0.iter().find(|(name, _)| *name == alg)?;
        let offered = decode_tag(&BASE64, signature.as_bytes());
        keys.signed(&[signed.as_bytes()], &[offered]).then(|| BASE64.decode(payload).ok())?
    }

    pub fn sign(&self, claims: &Value) -> String {
        let (name, keys) = &self.0[0];
        let header = BASE64.encode(format!(r#"{{"alg":"{name}","typ":"JWT"}}"#));
        let signed = format!("{header}.{}", BASE64.encode(claims.to_string()));
        format!("{signed}.{}", BASE64.encode(keys.sign(&[signed.as_bytes()])))
    }
}

/// For a token that was verified when it arrived, perhaps with a key that has gone since.
pub fn unverified_claims(token: &[u8]) -> Option<serde_json::Map<String, Value>> {
    serde_json::from_slice(&BASE64.decode(token.split(|byte| *byte == b'.').nth(1)?).ok()?).ok()
}
