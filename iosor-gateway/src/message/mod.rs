//! What a message is, whoever sent it and wherever it is stored.

mod charset;
mod key;
pub mod keyword;
pub mod number;
mod time;

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use key::{FINGERPRINT_WINDOW, Key, KeyRecipe, Lock};
pub use time::Time;

/// One inbound SMS, or one part of a long one, with its numbers normalised.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sms {
    /// The provider's id. Never empty.
    pub id: Option<String>,
    pub from: String,
    pub to: String,
    pub body: Body,
    /// URLs, which iosor carries and never fetches.
    pub media: Vec<String>,
    pub part: Option<Part>,
    /// The user data header, or nothing.
    pub udh: Vec<u8>,
    /// When the provider says that it was sent.
    pub sent_at: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Body {
    Text(String),
    Binary(Vec<u8>),
    /// Bytes that are not valid in the charset that they were declared in. One part of a long
    /// message can be, when a character is split between two parts.
    Undecodable(Charset, Vec<u8>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Charset {
    Utf8,
    Utf16Be,
    Latin1,
    Ascii,
    /// GSM 03.38, one septet to a byte.
    Gsm,
}

impl Default for Body {
    fn default() -> Self {
        Self::Text(String::new())
    }
}

impl Body {
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Binary(_) | Self::Undecodable(..) => None,
        }
    }

    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Binary(bytes) | Self::Undecodable(_, bytes) => bytes,
        }
    }
}

/// A position in a long message. `index` runs from 1 to `total`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub reference: String,
    pub index: u16,
    pub total: u16,
}

/// In order of priority.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    Critical,
    #[default]
    Normal,
    Bulk,
}

impl Class {
    pub const ALL: [Self; 3] = [Self::Critical, Self::Normal, Self::Bulk];

    pub fn name(self) -> &'static str {
        match self {
            Self::Critical => "critical",
            Self::Normal => "normal",
            Self::Bulk => "bulk",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|class| class.name() == name)
    }
}

/// What the gateway queues for a worker. Its field order is part of the queue's stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Work {
    pub key: Key,
    /// Set when the message had neither id nor timestamp: see [`Lock::Fingerprint`].
    pub fingerprint: Option<Key>,
    pub source: Arc<str>,
    pub class: Class,
    pub received_at: Time,
    pub payload: Payload,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Payload {
    /// For a tenant to pay for and receive. `scope` is the source's lock scope.
    Message { scope: Arc<str>, sms: Sms },
    /// For the source's `forward_to`.
    ForwardMessage(RawRequest),
    /// A receipt or other event, for the source's `forward_events_to`.
    ForwardEvent(RawRequest),
}

/// An HTTP request as a provider sends it, without the headers that belong to its connection.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RawRequest {
    pub method: String,
    /// Without the `?`.
    pub query: String,
    pub headers: Vec<(String, Vec<u8>)>,
    pub body: Bytes,
}

impl RawRequest {
    /// A number's last digits are the same in national and international spellings.
    pub const TELLING_DIGITS: usize = 9;

    pub fn mentions(&self, number: &str) -> bool {
        let digits = number.trim_start_matches('+').as_bytes();
        let ending = &digits[digits.len().saturating_sub(Self::TELLING_DIGITS)..];
        let headers = self.headers.iter().map(|(_, value)| value.as_slice());
        let mut places = [self.query.as_bytes(), &self.body].into_iter().chain(headers);
        !ending.is_empty() && places.any(|place| place.windows(ending.len()).any(|w| w == ending))
    }
}

impl Work {
    /// Neither a part nor a forwarded request.
    pub fn is_whole_message(&self) -> bool {
        matches!(&self.payload, Payload::Message { sms, .. } if sms.part.is_none())
    }
}
