//! Kannel's `sms-service`: a `get-url` with the parameters named here, or a `post-url`.

use super::prelude::*;
use crate::message::{Body, Charset};
use crate::providers::Ack;
use crate::providers::guard::TOKEN_PARAMETER;
use crate::providers::wire::fields::{Anywhere, text_of, utf16_bytes};
use crate::providers::wire::form::{Form, decode_into};

const GET: Layout = Layout { id: "id", from: "from", to: "to", text: None, time: Some("ts") };
const POST: Layout = Layout {
    from: "header:x-kannel-from",
    to: "header:x-kannel-to",
    time: Some("header:x-kannel-time"),
    ..GET
};

pub struct Kannel;

impl Provider for Kannel {
    fn new(_: &mut Setup) -> Self {
        Self
    }

    fn profile(&self) -> Profile {
        Profile {
            ack: Ack::with_body("text/plain", ""),
            hint: Some(
                "In the sms-service group set max-messages = 0 and get-url = \"{url}?token=TOKEN\
                 &id=%I&from=%p&to=%P&text=%b&coding=%c&charset=%C&udh=%u&ts=%T\". In the smsbox \
                 group set http-request-retry = 360, or Kannel never retries.",
            ),
            ..Profile::default()
        }
    }

    fn parse(&self, request: &Request) -> Result<Items, ParseError> {
        let query = request.query_fields()?;
        if query.has("dlr") {
            let identity = query.without(&[TOKEN_PARAMETER]).encode();
            return Ok(Content::event(EventKind::DeliveryReceipt, identity).alone());
        }
        let is_post = !request.body.is_empty() || request.header("x-kannel-to").is_some();
        let sms = if is_post { read_post(request, query) } else { read_get(query) };
        Ok(Content::message(sms?)?.alone())
    }

    fn draft(&self, sms: &Sms, _: Time) -> Result<RawRequest, CannotCompose> {
        let (coding, charset, text) = match &sms.body {
            Body::Binary(data) => ("1", "8-BIT", data.clone()),
            Body::Undecodable(Charset::Utf16Be, units) => ("2", "UTF-16BE", units.clone()),
            Body::Text(text) if !text.is_ascii() => ("2", "UTF-16BE", utf16_bytes(text).collect()),
            _ => ("0", "UTF-8", text_of(sms)?.into()),
        };
        let mut query = Form::of([
            ("id", sms.id.as_deref().unwrap_or_default()),
            ("from", &sms.from),
            ("to", &sms.to),
            ("coding", coding),
            ("charset", charset),
            ("ts", &sms.sent_at.map(|time| time.secs().to_string()).unwrap_or_default()),
        ]);
        query.add("text", text);
        query.add("udh", &sms.udh);
        Ok(RawRequest::get(&query))
    }
}

fn read_get(query: &Form) -> Result<Sms, ParseError> {
    let text = query.get("text").ok_or_else(|| ParseError::missing("text"))?;
    let body = decode(query.get("coding"), query.get("charset").unwrap_or_default(), text);
    Ok(Sms { body, udh: query.owned_bytes("udh")?, ..GET.read(query)? })
}

fn read_post(request: &Request, query: &Form) -> Result<Sms, ParseError> {
    let fields = Anywhere { request, fields: query };
    // Kannel names the sender in a header only with `send-sender = true`.
    let layout = Layout { from: fields.either(&[POST.from, GET.from]), ..POST };
    let content_type = request.header("content-type").unwrap_or_default();
    let charset = content_type.rsplit(|byte| *byte == b'=').next().unwrap_or_default();
    let body = decode(request.header("x-kannel-coding"), charset, request.body);
    let mut udh = Vec::new();
    decode_into(&mut udh, request.header("x-kannel-udh").unwrap_or_default());
    Ok(Sms { body, udh, ..layout.read(&fields)? })
}

/// `label` is a charset's name, perhaps in quotes, or a content type that has none.
fn decode(coding: Option<&[u8]>, label: &[u8], bytes: &[u8]) -> Body {
    let label = label.strip_prefix(b"\"").and_then(|l| l.strip_suffix(b"\"")).unwrap_or(label);
    let is = |names: &[&str]| names.iter().any(|name| label.eq_ignore_ascii_case(name.as_bytes()));
    let charset = match coding {
        Some(b"1") => None,
        Some(b"2") => Some(Charset::Utf16Be),
        _ if is(&["UTF-16BE", "UCS-2"]) => Some(Charset::Utf16Be),
        _ if is(&["ISO-8859-1", "LATIN1"]) => Some(Charset::Latin1),
        _ if is(&["8-BIT", "application/octet-stream"]) => None,
        _ => Some(Charset::Utf8),
    };
    charset
        .map_or_else(|| Body::Binary(bytes.into()), |charset| Body::decode(charset, bytes.into()))
}
