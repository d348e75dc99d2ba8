//! Vonage's Messages API: JSON, with a token that holds the hash of the body.

use serde_json::json;

use super::prelude::*;
use crate::providers::error::Reason;
use crate::providers::wire::fields::{text_of, without_plus};
use crate::providers::wire::json::Json;
use crate::providers::wire::jwt::{Claims, HS256, Jwt};
use crate::providers::wire::mac::{has_sha256, require, sha256_hex};

const LAYOUT: Layout = Layout {
    id: "message_uuid",
    from: "from",
    to: "to",
    text: Some("text"),
    time: Some("timestamp"),
};
const MEDIA: [&str; 6] = ["image", "audio", "video", "file", "vcard", "content"];

pub struct VonageMessages(Jwt);

impl Provider for VonageMessages {
    fn new(setup: &mut Setup) -> Self {
        Self(Jwt::new(&[HS256], &setup.secrets()))
    }

    fn profile(&self) -> Profile {
        Profile {
            retries_long: true,
            // A fault at Vonage can also leave a real request unsigned, and it then wants a 5xx.
            gives_up_on_4xx: true,
            always_signs: true,
            ..Profile::default()
        }
    }

    /// Ignores `iat`, since a retry may come a day later with the first token.
    fn verify(&self, request: &Request, now: Time) -> Result<(), Reason> {
        let payload = self.0.verify(request.authorization("Bearer").ok_or(Reason::Missing)?)?;
        let hash = Claims::current(&payload, now)?.payload_hash.unwrap_or_default();
        require(has_sha256(&[request.body], hash.as_bytes()), Reason::BodyHash)
    }

    fn parse(&self, request: &Request) -> Result<Items, ParseError> {
        let message = Json::parse(request.body)?;
        let is_receipt = message.has("status");
        let channel = message.string("channel")?;
        if is_receipt || channel.is_some_and(|channel| !matches!(&*channel, "sms" | "mms")) {
            return Ok(Content::event(EventKind::receipt_if(is_receipt), message.raw()).alone());
        }
        let mut layout = LAYOUT;
        let mut media = Vec::new();
        for kind in MEDIA {
            media.extend(message.urls(kind)?);
        }
        if !media.is_empty() {
            let captions = ["text", "image.caption", "video.caption", "file.caption"];
            layout.text = Some(message.either(&captions));
        }
        Ok(Content::message(Sms { media, ..layout.read(&message)? })?.alone())
    }

    fn draft(&self, sms: &Sms, _: Time) -> Result<RawRequest, CannotCompose> {
        let mut message = json!({
            "channel": "sms",
            "message_type": "text",
            "message_uuid": sms.id,
            "from": without_plus(&sms.from),
            "to": without_plus(&sms.to),
            "text": text_of(sms)?,
            "timestamp": sms.sent_at,
        });
        if !sms.media.is_empty() {
            message["channel"] = "mms".into();
            message["message_type"] = "content".into();
            message["content"] = sms.media.iter().map(|url| json!({"url": url})).collect();
        }
        Ok(RawRequest::post_json(&message))
    }

    fn sign(&self, raw: &mut RawRequest, now: Time) -> Result<(), CannotCompose> {
        let claims =
            json!({"iat": now.secs(), "iss": "Vonage", "payload_hash": sha256_hex(&[&raw.body])});
        raw.set_header("authorization", format!("Bearer {}", self.0.sign(&claims)));
        Ok(())
    }
}
