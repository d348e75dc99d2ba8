//! The `[sources.NAME]` table. `docs/providers.md` explains each key.

use std::fmt;
use std::time::Duration;

use ipnet::IpNet;
use serde::de::value::SeqAccessDeserializer;
use serde::{Deserialize, Deserializer, de};
use url::Url;

use crate::message::number::Country;
use crate::secret::Secret;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SourceSettings {
    pub provider: String,
    pub public_url: OneOrMany,

    pub secret: Option<Secret>,
    pub previous_secret: Option<Secret>,
    pub public_key: Option<String>,
    pub previous_public_key: Option<String>,
    pub token: Option<Secret>,
    pub previous_token: Option<Secret>,
    /// A header that carries the bare token.
    pub token_header: Option<String>,
    pub username: Option<String>,
    pub password: Option<Secret>,
    pub previous_password: Option<Secret>,
    pub allow_networks: Vec<IpNet>,
    /// Accept requests from anyone.
    pub open: bool,

    /// The hash that Vonage's SMS API signs with.
    pub algorithm: Option<String>,
    /// The version of Plivo's signature.
    pub scheme: Option<String>,
    /// The default alphabet of the SMSC behind Jasmin.
    pub charset: Option<String>,
    pub mapping: Option<MappingSettings>,

    pub scope: Option<String>,
    pub default_country: Option<Country>,
    #[serde(with = "humantime_serde")]
    pub window: Option<Duration>,
    /// Whether the sender retries a 503 for an hour or more.
    pub retries: Option<bool>,
    /// Key messages by content and timestamp, for an upstream that resends under new ids.
    pub content_key: bool,

    pub forward_to: Option<Url>,
    pub forward_events_to: Option<Url>,
}

impl SourceSettings {
    /// The keys that hold secrets.
    pub const SECRETS: [&str; 6] =
        ["secret", "previous_secret", "token", "previous_token", "password", "previous_password"];
}

/// Where a webhook of any shape keeps each field, and what it wants back.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MappingSettings {
    pub items: Option<String>,
    pub id: Option<String>,
    pub from: Option<String>,
    pub to: Option<String>,
    pub text: Option<String>,
    pub timestamp: Option<String>,
    pub media: Option<String>,
    pub part_ref: Option<String>,
    pub part_index: Option<String>,
    pub part_total: Option<String>,
    /// The field that tells messages from other events.
    #[serde(rename = "type")]
    pub type_field: Option<String>,
    pub message_types: OneOrMany,
    pub receipt_types: OneOrMany,
    pub reply_status: Option<u16>,
    pub reply_content_type: Option<String>,
    pub reply_body: Option<String>,
}

/// A string, or a list of them.
#[derive(Clone, Debug, Default)]
pub struct OneOrMany(pub Vec<String>);

impl<'de> Deserialize<'de> for OneOrMany {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Vec<String>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a string or a list of strings")
            }

            fn visit_str<E>(self, one: &str) -> Result<Self::Value, E> {
                Ok(vec![one.to_owned()])
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, many: A) -> Result<Self::Value, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(many))
            }
        }

        deserializer.deserialize_any(Visitor).map(Self)
    }
}
