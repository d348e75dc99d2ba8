use std::fmt;

use serde::Deserialize;
use subtle::ConstantTimeEq;

/// A credential, which is never logged and is compared in constant time.
#[derive(Clone, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    pub fn new(value: impl Into<String>) -> Self {
        Self(value.into())
    }

    /// 192 random bits, in hex.
    pub fn generate() -> Self {
        Self(hex::encode(rand::random::<[u8; 24]>()))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Takes the same time wherever `offered` differs.
    pub fn matches(&self, offered: &[u8]) -> bool {
        self.0.as_bytes().ct_eq(offered).into()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}
