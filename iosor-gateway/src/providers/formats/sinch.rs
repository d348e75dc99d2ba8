//! Sinch's SMS REST API: JSON, signed together with a nonce and a time.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::prelude::*;
use crate::message::Body;
use crate::providers::error::Reason;
use crate::providers::wire::fields::{text_of, without_plus};
use crate::providers::wire::json::Json;
use crate::providers::wire::mac::{Algorithm, Keys, base64_tag, require};

const SIGNATURE: &str = "x-sinch-webhook-signature";
const NONCE: &str = "x-sinch-webhook-signature-nonce";
const TIMESTAMP: &str = "x-sinch-webhook-signature-timestamp";

pub struct Sinch(Keys);

impl Provider for Sinch {
    fn new(setup: &mut Setup) -> Self {
        Self(Keys::new(Algorithm::HmacSha256, &setup.secrets()))
    }

    fn profile(&self) -> Profile {
        Profile {
            retries_long: true,
            gives_up_on_4xx: true,
            hint: Some(
                "Set the service plan's callback to {url}. Sinch signs it only once your account \
                 manager has switched that on.",
            ),
            ..Profile::default()
        }
    }

    /// Accepts any time, since a retry may come a day later with the first one.
    fn verify(&self, request: &Request, _: Time) -> Result<(), Reason> {
        let header = |name| request.header(name).ok_or(Reason::Missing);
        let input = [request.body, &b"."[..], header(NONCE)?, b".", header(TIMESTAMP)?];
        require(self.0.signed(&input, &[base64_tag(header(SIGNATURE)?)]), Reason::BadSignature)
    }

    fn parse(&self, request: &Request) -> Result<Items, ParseError> {
        let message = Json::parse(request.body)?;
        let time = Some(message.either(&["sent_at", "received_at"]));
        let read = |text| Layout { id: "id", from: "from", to: "to", text, time }.read(&message);
        let sms = match &*message.required("type")? {
            "mo_text" => read(Some("body"))?,
            "mo_media" => Sms { media: message.urls("body.media")?, ..read(Some("body.message"))? },
            "mo_binary" => {
                let data = BASE64_STANDARD.decode(message.owned_bytes("body")?);
                let data = data.map_err(|_| ParseError::expected("body", "base64"))?;
                Sms { body: Body::Binary(data), udh: message.hex("udh")?, ..read(None)? }
            }
            other => {
                let kind = EventKind::receipt_if(other.contains("delivery_report"));
                return Ok(Content::event(kind, message.raw()).alone());
            }
        };
        Ok(Content::message(sms)?.alone())
    }

    fn draft(&self, sms: &Sms, _: Time) -> Result<RawRequest, CannotCompose> {
        let mut message = json!({
            "id": sms.id,
            "from": without_plus(&sms.from),
            "to": without_plus(&sms.to),
            "received_at": sms.sent_at,
        });
        let (kind, body) = if let Body::Binary(data) = &sms.body {
            message["udh"] = hex::encode(&sms.udh).into();
            ("mo_binary", BASE64_STANDARD.encode(data).into())
        } else if sms.media.is_empty() {
            ("mo_text", text_of(sms)?.into())
        } else {
            let media: Value = sms.media.iter().map(|url| json!({"url": url})).collect();
            ("mo_media", json!({"message": text_of(sms)?, "media": media}))
        };
        message["type"] = kind.into();
        message["body"] = body;
        Ok(RawRequest::post_json(&message))
    }

    fn sign(&self, raw: &mut RawRequest, now: Time) -> Result<(), CannotCompose> {
        let (nonce, timestamp) = (rand::random::<u64>().to_string(), now.secs().to_string());
        let input = [&raw.body[..], b".", nonce.as_bytes(), b".", timestamp.as_bytes()];
        raw.set_header(SIGNATURE, self.0.sign_base64(&input));
        raw.set_header("x-sinch-webhook-signature-algorithm", "HmacSHA256");
        raw.set_header(NONCE, nonce);
        raw.set_header(TIMESTAMP, timestamp);
        Ok(())
    }
}
