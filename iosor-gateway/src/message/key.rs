//! The lock key. Its recipe is a stored format: `docs/formats.md` spells it out.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::{Digest, Sha256};

use super::{Body, Sms, Time};

/// How long equal content is one message, when it has neither id nor timestamp.
pub const FINGERPRINT_WINDOW: Duration = Duration::from_secs(60);

/// The first 128 bits of a SHA-256.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, utoipa::ToSchema)]
#[schema(value_type = String, pattern = "^[0-9a-fA-F]{32}$")]
pub struct Key(pub [u8; 16]);

/// What copies of one message have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lock {
    /// Names one message for good, and is its key.
    Id(Key),
    /// Content alone, which names one message only for [`FINGERPRINT_WINDOW`].
    Fingerprint(Key),
}

impl Lock {
    /// The key of the message that took this lock at `accepted_at`.
    pub fn key(self, accepted_at: Time) -> Key {
        match self {
            Self::Id(key) => key,
            Self::Fingerprint(content) => {
                Fields::new("accepted").add(content.0).add(accepted_at.millis().to_be_bytes()).key()
            }
        }
    }

    pub fn fingerprint(self) -> Option<Key> {
        match self {
            Self::Id(_) => None,
            Self::Fingerprint(content) => Some(content),
        }
    }
}

/// How one source's messages are keyed.
#[derive(Clone, Copy, Debug)]
pub struct KeyRecipe<'a> {
    pub scope: &'a str,
    /// Ignore ids where there is a timestamp, for an upstream that resends under new ids.
    pub by_content: bool,
}

impl KeyRecipe<'_> {
    /// `stand_in` is the request's `Idempotency-Key` and the item's position in the request.
    pub fn lock(self, sms: &Sms, stand_in: Option<(&[u8], usize)>) -> Lock {
        let ignore_ids = self.by_content && sms.sent_at.is_some();
        let id = sms.id.as_deref().filter(|id| !id.is_empty() && !ignore_ids);
        let stand_in = stand_in.filter(|(header, _)| !header.is_empty() && !ignore_ids);
        match (id, stand_in, sms.sent_at) {
            (Some(id), ..) => Lock::Id(self.envelope("id", sms).add(id).key()),
            (None, Some((header, position)), _) => Lock::Id(
                self.envelope("idempotency-key", sms)
                    .add(header)
                    .add((position as u64).to_be_bytes())
                    .key(),
            ),
            (None, None, Some(sent_at)) => {
                Lock::Id(self.content("timed", sms).add(sent_at.millis().to_be_bytes()).key())
            }
            (None, None, None) => Lock::Fingerprint(self.content("untimed", sms).key()),
        }
    }

    /// Receipts repeat their message's id, so an event is known by its content.
    pub fn event_lock(self, content: &[u8]) -> Lock {
        Lock::Id(Fields::new("event").add(self.scope).add(content).key())
    }

    fn envelope(self, kind: &str, sms: &Sms) -> Fields {
        let index = sms.part.as_ref().map_or(0, |part| part.index);
        Fields::new(kind).add(self.scope).add(&sms.from).add(&sms.to).add(index.to_be_bytes())
    }

    fn content(self, kind: &str, sms: &Sms) -> Fields {
        let fields = self
            .envelope(kind, sms)
            .add(sms.part.as_ref().map_or("", |part| &part.reference))
            .add([u8::from(matches!(sms.body, Body::Text(_)))])
            .add(sms.body.as_bytes())
            .add(&sms.udh);
        sms.media.iter().fold(fields, Fields::add)
    }
}

/// Hashes each field behind its length, so that no two lists of fields give the same input.
struct Fields(Sha256);

impl Fields {
    fn new(kind: &str) -> Self {
        Self(Sha256::new()).add(kind)
    }

    #[inline]
    fn add(mut self, field: impl AsRef<[u8]>) -> Self {
        let field = field.as_ref();
        self.0.update((field.len() as u32).to_be_bytes());
        self.0.update(field);
        self
    }

    fn key(self) -> Key {
        let mut key = [0; 16];
        key.copy_from_slice(&self.0.finalize()[..16]);
        Key(key)
    }
}

impl Key {
    /// A hash of anything else that must be recognised and not kept.
    pub fn of(kind: &str, fields: &[&str]) -> Self {
        fields.iter().fold(Fields::new(kind), Fields::add).key()
    }

    pub fn hex(self) -> [u8; 32] {
        let mut digits = [0; 32];
        hex::encode_to_slice(self.0, &mut digits).expect("two digits a byte");
        digits
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(str::from_utf8(&self.hex()).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Key {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self).map_err(|_| "a key is 32 hexadecimal digits")
    }
}

impl Serialize for Key {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
        } else {
            <[u8; 16]>::deserialize(deserializer).map(Self)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::Part;

    const RECIPE: KeyRecipe = KeyRecipe { scope: "twilio", by_content: false };
    const NOON: Time = Time::from_secs(1_798_804_800);

    fn sms(id: Option<&str>, sent_at: Option<Time>) -> Sms {
        let (from, to) = ("+12025550143".into(), "+12025550100".into());
        let body = Body::Text("YES".into());
        Sms { id: id.map(Into::into), from, to, body, sent_at, ..Sms::default() }
    }

    /// The answers were computed apart from this code, from the recipe in the docs.
    #[test]
    fn the_recipe_is_pinned() {
        let untimed = RECIPE.lock(&sms(None, None), None);
        let keys = [
            RECIPE.lock(&sms(Some("m-1"), None), None).key(NOON),
            RECIPE.lock(&sms(None, None), Some((b"req-1", 2))).key(NOON),
            RECIPE.lock(&sms(None, Some(NOON)), None).key(NOON),
            untimed.fingerprint().unwrap(),
            untimed.key(NOON),
            RECIPE.event_lock(b"x").key(NOON),
        ];
        let known = [
            "3294646d456d3ad939ff6fe32a00123e",
            "3a2339d88cc1ac03ed485ed86aed8f50",
            "30a05beba39371806ead9948e76d6d6d",
            "c74fcf3726afcbbf9fa9360cb69b5c53",
            "6e1ffc86110b54681fb149ddccd36931",
            "fc889530ef424151dc3721040a309e44",
        ];
        assert_eq!(keys.map(|key| key.to_string()), known);
    }

    #[test]
    fn different_messages_are_never_merged() {
        let part = |index| Some(Part { reference: "7".into(), index, total: 2 });
        let plain = sms(Some("1"), None);
        let untimed = sms(None, None);
        let messages = [
            Sms { from: "+120255501431".into(), to: "2025550100".into(), ..plain.clone() },
            Sms { from: "+12025550143".into(), to: "12025550100".into(), ..plain.clone() },
            Sms { part: part(1), ..plain.clone() },
            Sms { part: part(2), ..plain.clone() },
            Sms { body: Body::Binary(b"YES".into()), ..untimed.clone() },
            Sms { media: vec!["ab".into()], ..untimed.clone() },
            Sms { media: vec!["a".into(), "b".into()], ..untimed.clone() },
            plain,
            untimed,
        ];
        let locks: std::collections::HashSet<_> =
            messages.iter().map(|sms| RECIPE.lock(sms, None)).collect();
        assert_eq!(locks.len(), messages.len());
    }

    #[test]
    fn an_empty_id_or_header_is_a_missing_one() {
        let missing = RECIPE.lock(&sms(None, None), None);
        assert_eq!(RECIPE.lock(&sms(Some(""), None), Some((b"", 0))), missing);
    }
}
