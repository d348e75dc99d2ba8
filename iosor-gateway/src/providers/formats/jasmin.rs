//! Jasmin's HTTP connector: a query or form that holds the undecoded SMPP bytes.

use super::prelude::*;
use crate::message::{Body, Charset};
use crate::providers::Ack;
use crate::providers::guard::TOKEN_PARAMETER;
use crate::providers::wire::fields::{text_of, utf16_bytes, without_plus};
use crate::providers::wire::form::Form;

const CHARSETS: [(&str, Charset); 4] = [
    ("gsm", Charset::Gsm),
    ("ascii", Charset::Ascii),
    ("latin1", Charset::Latin1),
    ("utf8", Charset::Utf8),
];

const LAYOUT: Layout = Layout { id: "id", from: "from", to: "to", text: None, time: None };

pub struct Jasmin {
    /// What the SMSC means by data coding 0.
    default_alphabet: Charset,
}

impl Provider for Jasmin {
    fn new(setup: &mut Setup) -> Self {
        let chosen = setup.left.charset.take();
        Self { default_alphabet: setup.choice("charset", chosen, &CHARSETS) }
    }

    fn profile(&self) -> Profile {
        Profile {
            ack: Ack::with_body("text/plain", "ACK/Jasmin"),
            hint: Some(
                "Give the HTTP connector the URL {url}?token=TOKEN, and raise max_retries in \
                 [deliversm-thrower]: Jasmin drops a message after three retries.",
            ),
            ..Profile::default()
        }
    }

    fn parse(&self, request: &Request) -> Result<Items, ParseError> {
        let fields = request.fields()?;
        let bytes = if fields.has("binary") {
            fields.hex("binary")?
        } else if let Some(content) = fields.get("content") {
            content.to_vec()
        } else if fields.has("message_status") {
            let identity = fields.without(&[TOKEN_PARAMETER]).encode();
            return Ok(Content::event(EventKind::DeliveryReceipt, identity).alone());
        } else {
            return Err(ParseError::missing("content"));
        };
        let body = match self.charset(fields.get("coding").unwrap_or_default()) {
            Some(charset) => Body::decode(charset, bytes),
            None => Body::Binary(bytes),
        };
        Ok(Content::message(Sms { body, ..LAYOUT.read(fields)? })?.alone())
    }

    fn draft(&self, sms: &Sms, _: Time) -> Result<RawRequest, CannotCompose> {
        let (coding, content) = match &sms.body {
            Body::Binary(data) => (4, data.clone()),
            Body::Text(text) if text.is_ascii() => (3, text.as_bytes().to_vec()),
            _ => (8, utf16_bytes(text_of(sms)?).collect()),
        };
        let mut form = Form::of([
            ("id", sms.id.as_deref().unwrap_or_default()),
            ("from", without_plus(&sms.from)),
            ("to", without_plus(&sms.to)),
            ("binary", &hex::encode(&content)),
        ]);
        form.add("content", content);
        form.add("coding", [coding]);
        Ok(RawRequest::post_form(&form))
    }
}

impl Jasmin {
    /// Nothing for binary data, and for the codings whose bytes are best left as they are.
    fn charset(&self, coding: &[u8]) -> Option<Charset> {
        // Jasmin's guide says that this is a number, but it sends one raw byte.
        let data_coding = match coding {
            [] => 0,
            [byte] if !byte.is_ascii_digit() => *byte,
            digits => str::from_utf8(digits).ok()?.parse().ok()?,
        };
        // The ranges are the same alphabets with a message class, such as flash.
        match data_coding {
            0 | 0x10..=0x13 | 0xf0..=0xf3 => Some(self.default_alphabet),
            1 => Some(Charset::Ascii),
            3 => Some(Charset::Latin1),
            8 | 0x18..=0x1b => Some(Charset::Utf16Be),
            _ => None,
        }
    }
}
