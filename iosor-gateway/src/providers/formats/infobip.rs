//! Infobip, in its default `MO_JSON_2` format: a JSON list of messages or delivery reports.

use serde_json::json;

use super::prelude::*;
use crate::providers::item::{Excerpt, batch};
use crate::providers::wire::fields::{text_of, without_plus};
use crate::providers::wire::json::Json;

/// `cleanText` would lack the keyword.
const LAYOUT: Layout = Layout {
    id: "messageId",
    from: "from",
    to: "to",
    text: Some("text"),
    time: Some("receivedAt"),
};

pub struct Infobip;

impl Provider for Infobip {
    fn new(_: &mut Setup) -> Self {
        Self
    }

    /// It is said to retry for 41 hours, but not after which answers.
    fn profile(&self) -> Profile {
        Profile::default()
    }

    fn parse(&self, request: &Request) -> Result<Items, ParseError> {
        let body = Json::parse(request.body)?;
        batch(request.body, body.required_at("results")?, |result, _| {
            if result.has("doneAt") || (result.has("status") && !result.has("receivedAt")) {
                return Ok(Content::event(EventKind::DeliveryReceipt, result.raw()));
            }
            Content::message(LAYOUT.read(result)?)
        })
    }

    fn draft(&self, sms: &Sms, _: Time) -> Result<RawRequest, CannotCompose> {
        let written = |time: Time| time.timestamp().strftime("%FT%T%.3f+0000").to_string();
        let result = json!({
            "messageId": sms.id,
            "from": without_plus(&sms.from),
            "to": without_plus(&sms.to),
            "text": text_of(sms)?,
            "receivedAt": sms.sent_at.map(written),
            "smsCount": 1,
        });
        Ok(RawRequest::post("application/json", list_of_one(result.to_string().as_bytes())))
    }

    fn body_of_one(&self, body: &[u8], excerpt: &Excerpt) -> Vec<u8> {
        list_of_one(&body[excerpt.item.clone()])
    }
}

fn list_of_one(result: &[u8]) -> Vec<u8> {
    [br#"{"results":["#, result, br#"],"messageCount":1,"pendingMessageCount":0}"#].concat()
}
