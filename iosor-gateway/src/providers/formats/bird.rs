//! Bird's current API: JSON events, signed as Standard Webhooks.

use serde_json::json;

use super::prelude::*;
use crate::providers::error::Reason;
use crate::providers::wire::fields::text_of;
use crate::providers::wire::json::Json;
use crate::providers::wire::standard::StandardSignature;

const LAYOUT: Layout = Layout {
    id: "data.sms_id",
    from: "data.from",
    to: "data.to",
    text: Some("data.text"),
    time: Some("timestamp"),
};

pub struct Bird(StandardSignature);

impl Provider for Bird {
    fn new(setup: &mut Setup) -> Self {
        Self(StandardSignature::new(setup))
    }

    fn profile(&self) -> Profile {
        Profile {
            always_signs: true,
            hint: Some(
                "Subscribe {url} to sms.received. Bird pauses an endpoint that keeps failing, \
                 until you enable it again.",
            ),
            ..Profile::default()
        }
    }

    fn verify(&self, request: &Request, now: Time) -> Result<(), Reason> {
        self.0.verify(request, now)
    }

    fn parse(&self, request: &Request) -> Result<Items, ParseError> {
        let event = Json::parse(request.body)?;
        let content = match &*event.required("type")? {
            "sms.received" => Content::message(LAYOUT.read(&event)?)?,
            other => Content::event(EventKind::receipt_if(other.starts_with("sms.")), event.raw()),
        };
        Ok(content.alone())
    }

    fn draft(&self, sms: &Sms, _: Time) -> Result<RawRequest, CannotCompose> {
        Ok(RawRequest::post_json(&json!({
            "type": "sms.received",
            "timestamp": sms.sent_at,
            "data": {"sms_id": sms.id, "from": sms.from, "to": sms.to, "text": text_of(sms)?},
        })))
    }

    fn sign(&self, raw: &mut RawRequest, now: Time) -> Result<(), CannotCompose> {
        self.0.sign(raw, now);
        Ok(())
    }

    fn refresh(&self, raw: &mut RawRequest, now: Time) {
        self.0.sign(raw, now);
    }
}
