//! Telnyx, API v2: JSON events, signed with Ed25519.

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::{Signature, Signer, SigningKey, Verifier, VerifyingKey};
use serde_json::{Value, json};

use super::prelude::*;
use crate::providers::error::Reason;
use crate::providers::wire::fields::text_of;
use crate::providers::wire::json::Json;
use crate::providers::wire::mac::{base64_tag, require};
use crate::providers::wire::standard::require_recent;

pub struct Telnyx(Vec<VerifyingKey>);

impl Provider for Telnyx {
    fn new(setup: &mut Setup) -> Self {
        let mut keys = Vec::new();
        for encoded in setup.public_keys() {
            let bytes = BASE64_STANDARD.decode(encoded.expose()).unwrap_or_default();
            match VerifyingKey::try_from(bytes.as_slice()) {
                Ok(key) if !key.is_weak() => keys.push(key),
                _ => setup.mistake("a public key is 32 bytes of Ed25519, in base64"),
            }
        }
        Self(keys)
    }

    fn profile(&self) -> Profile {
        Profile {
            always_signs: true,
            hint: Some(
                "Set the messaging profile's webhook to {url}, API v2, and give it a failover URL. \
                 Telnyx waits 2 s for an answer and tries only two or three times.",
            ),
            ..Profile::default()
        }
    }

    fn verify(&self, request: &Request, now: Time) -> Result<(), Reason> {
        let header = |name| request.header(name).ok_or(Reason::Missing);
        let timestamp = header("telnyx-timestamp")?;
        let offered = base64_tag(header("telnyx-signature-ed25519")?);
        let signature = Signature::from_slice(&offered).map_err(|_| Reason::BadSignature)?;
        // First, because it costs a thousandth of the signature.
        require_recent(timestamp, now)?;
        let input = [timestamp, b"|", request.body].concat();
        require(
            self.0.iter().any(|key| key.verify(&input, &signature).is_ok()),
            Reason::BadSignature,
        )
    }

    fn parse(&self, request: &Request) -> Result<Items, ParseError> {
        let body = Json::parse(request.body)?;
        // `meta`, beside it, counts the attempts.
        let event = body.required_at("data")?;
        let event_type = event.required("event_type")?;
        if event_type != "message.received" {
            let is_receipt = matches!(&*event_type, "message.sent" | "message.finalized");
            return Ok(Content::event(EventKind::receipt_if(is_receipt), event.raw()).alone());
        }
        let message = event.required_at("payload")?;
        let layout = Layout {
            id: "id",
            from: message.either(&["from.phone_number", "from"]),
            to: message.either(&["to.0.phone_number", "to"]),
            text: Some("text"),
            time: Some("received_at"),
        };
        Ok(Content::message(Sms { media: message.urls("media")?, ..layout.read(message)? })?
            .alone())
    }

    fn draft(&self, sms: &Sms, _: Time) -> Result<RawRequest, CannotCompose> {
        let payload = json!({
            "id": sms.id,
            "direction": "inbound",
            "from": {"phone_number": sms.from},
            "to": [{"phone_number": sms.to}],
            "text": text_of(sms)?,
            "media": sms.media.iter().map(|url| json!({"url": url})).collect::<Value>(),
            "received_at": sms.sent_at,
        });
        Ok(RawRequest::post_json(&json!({
            "data": {"event_type": "message.received", "record_type": "event", "payload": payload},
            "meta": {"attempt": 1},
        })))
    }

    fn sign(&self, _: &mut RawRequest, _: Time) -> Result<(), CannotCompose> {
        Err(CannotCompose::NoPrivateKey)
    }

    fn sign_with(&self, raw: &mut RawRequest, key: &str, now: Time) -> Result<(), CannotCompose> {
        let seed = BASE64_STANDARD.decode(key).unwrap_or_default();
        let key = SigningKey::try_from(seed.as_slice()).ok();
        let key = key.filter(|key| self.0.contains(&key.verifying_key()));
        let timestamp = now.secs().to_string();
        let input = [timestamp.as_bytes(), b"|", &raw.body].concat();
        let signature = key.ok_or(CannotCompose::UnusableKey)?.sign(&input);
        raw.set_header("telnyx-timestamp", timestamp);
        raw.set_header("telnyx-signature-ed25519", BASE64_STANDARD.encode(signature.to_bytes()));
        Ok(())
    }
}
