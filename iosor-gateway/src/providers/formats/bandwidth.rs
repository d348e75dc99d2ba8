//! Bandwidth: a JSON array of events, behind a Basic challenge.

use serde_json::json;

use super::prelude::*;
use crate::providers::item::batch;
use crate::providers::wire::fields::text_of;
use crate::providers::wire::json::Json;

const RECEIPT_TYPES: [&str; 5] =
    ["message-sending", "message-sent", "message-delivered", "message-failed", "message-read"];

pub struct Bandwidth;

impl Provider for Bandwidth {
    fn new(_: &mut Setup) -> Self {
        Self
    }

    fn profile(&self) -> Profile {
        Profile { retries_long: true, waits_for_challenge: true, ..Profile::default() }
    }

    fn parse(&self, request: &Request) -> Result<Items, ParseError> {
        batch(request.body, &Json::parse(request.body)?, |event, _| read(event))
    }

    fn draft(&self, sms: &Sms, _: Time) -> Result<RawRequest, CannotCompose> {
        let message = json!({
            "id": sms.id,
            "owner": sms.to,
            "direction": "in",
            "from": sms.from,
            "to": [sms.to],
            "text": text_of(sms)?,
            "media": sms.media,
            "time": sms.sent_at,
        });
        Ok(RawRequest::post_json(&json!([
            {"type": "message-received", "time": sms.sent_at, "to": sms.to, "message": message}
        ])))
    }
}

fn read(event: &Json) -> Result<Content, ParseError> {
    let event_type = event.required("type")?;
    if event_type != "message-received" {
        let kind = EventKind::receipt_if(RECEIPT_TYPES.contains(&&*event_type));
        return Ok(Content::event(kind, event.raw()));
    }
    let layout = Layout {
        id: "message.id",
        from: "message.from",
        // `message.to` lists everyone in a group.
        to: event.either(&["message.owner", "to"]),
        text: Some("message.text"),
        time: Some("message.time"),
    };
    Content::message(Sms { media: event.urls("message.media")?, ..layout.read(event)? })
}
