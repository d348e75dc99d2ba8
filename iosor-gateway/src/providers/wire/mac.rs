//! Keyed hashes, compared in constant time.

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::digest::KeyInit;
use hmac::{Hmac, Mac};
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha384, Sha512};
use smallvec::SmallVec;
use subtle::ConstantTimeEq;

use crate::providers::error::Reason;
use crate::secret::Secret;

const MAX_TAG_BYTES: usize = 64;

pub type Tag = SmallVec<[u8; MAX_TAG_BYTES]>;
type Signer = Box<dyn Fn(&[&[u8]]) -> Tag + Send + Sync>;

#[derive(Clone, Copy)]
pub enum Algorithm {
    /// MD5 of the input followed by the secret.
    Md5Suffix,
    HmacMd5,
    HmacSha1,
    HmacSha256,
    HmacSha384,
    HmacSha512,
}

/// The current key, and the previous one during a rotation. Input comes in pieces, to spare a copy.
pub struct Keys(Vec<Signer>);

impl Keys {
    pub fn new(algorithm: Algorithm, secrets: &[Secret]) -> Self {
        Self::from_bytes(algorithm, secrets.iter().map(|secret| secret.expose().into()))
    }

    pub fn from_bytes(algorithm: Algorithm, keys: impl Iterator<Item = Vec<u8>>) -> Self {
        let signer = |key: Vec<u8>| match algorithm {
            Algorithm::Md5Suffix => md5_suffix(key),
            Algorithm::HmacMd5 => hmac::<Hmac<Md5>>(&key),
            Algorithm::HmacSha1 => hmac::<Hmac<Sha1>>(&key),
            Algorithm::HmacSha256 => hmac::<Hmac<Sha256>>(&key),
            Algorithm::HmacSha384 => hmac::<Hmac<Sha384>>(&key),
            Algorithm::HmacSha512 => hmac::<Hmac<Sha512>>(&key),
        };
        Self(keys.map(signer).collect())
    }

    /// With the current key.
    pub fn sign(&self, input: &[&[u8]]) -> Tag {
        self.0.first().map(|sign| sign(input)).unwrap_or_default()
    }

    pub fn sign_base64(&self, input: &[&[u8]]) -> String {
        BASE64_STANDARD.encode(self.sign(input))
    }

    /// Whether any of `offered` is the signature of `input` under any key. Hashes once per key,
    /// however many are offered.
    pub fn signed(&self, input: &[&[u8]], offered: &[Tag]) -> bool {
        self.0.iter().any(|sign| {
            let expected = sign(input);
            offered.iter().any(|offered| expected.ct_eq(offered).into())
        })
    }
}

fn hmac<M: Mac + KeyInit + Clone + Send + Sync + 'static>(key: &[u8]) -> Signer {
    // The key is hashed into the state here, once, and not for each request.
    let keyed = <M as KeyInit>::new_from_slice(key).expect("HMAC takes a key of any length");
    Box::new(move |input| {
        let mut mac = keyed.clone();
        input.iter().for_each(|piece| mac.update(piece));
        Tag::from_slice(&mac.finalize().into_bytes())
    })
}

fn md5_suffix(key: Vec<u8>) -> Signer {
    Box::new(move |input| {
        let md5 = input.iter().fold(Md5::new(), Digest::chain_update);
        Tag::from_slice(&md5.chain_update(&key).finalize())
    })
}

/// Empty if it is not base64 or is too long, and then it matches nothing.
pub fn decode_tag(base64: &impl Engine, encoded: &[u8]) -> Tag {
    let mut buffer = [0; MAX_TAG_BYTES];
    let length = base64.decode_slice(encoded.trim_ascii(), &mut buffer).unwrap_or(0);
    Tag::from_buf_and_len(buffer, length)
}

pub fn base64_tag(encoded: &[u8]) -> Tag {
    decode_tag(&BASE64_STANDARD, encoded)
}

/// In either case. Empty if it is not hexadecimal or is too long.
pub fn hex_tag(encoded: &[u8]) -> Tag {
    let mut buffer = [0; MAX_TAG_BYTES];
    let length = encoded.len() / 2;
    let decoded = buffer.get_mut(..length).map(|tag| hex::decode_to_slice(encoded, tag));
    Tag::from_buf_and_len(buffer, if decoded == Some(Ok(())) { length } else { 0 })
}

fn sha256(input: &[&[u8]]) -> [u8; 32] {
    input.iter().fold(Sha256::new(), Digest::chain_update).finalize().into()
}

pub fn sha256_hex(input: &[&[u8]]) -> String {
    hex::encode(sha256(input))
}

pub fn has_sha256(input: &[&[u8]], hex: &[u8]) -> bool {
    // Encoding the digest is quicker than decoding what was offered.
    let mut expected = [0; 64];
    hex::encode_to_slice(sha256(input), &mut expected).is_ok() && expected.eq_ignore_ascii_case(hex)
}

pub fn require(holds: bool, otherwise: Reason) -> Result<(), Reason> {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// A URL with its raw query, in pieces.
pub fn url_with_query<'a>(url: &'a str, query: &'a str) -> [&'a [u8]; 3] {
    [url.as_bytes(), if query.is_empty() { b"" } else { b"?" }, query.as_bytes()]
}
