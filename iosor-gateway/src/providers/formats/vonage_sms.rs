//! Vonage's classic SMS API: flat fields in a query, a form or JSON, with the signature among them.

use serde_json::Value;

use super::prelude::*;
use crate::message::Body;
use crate::providers::error::Reason;
use crate::providers::guard::TOKEN_PARAMETER;
use crate::providers::wire::fields::{text_of, without_plus};
use crate::providers::wire::form::{Form, Pair};
use crate::providers::wire::json;
use crate::providers::wire::mac::{Algorithm, Keys, hex_tag, require};

const ALGORITHMS: [(&str, Algorithm); 5] = [
    ("md5hash", Algorithm::Md5Suffix),
    ("md5", Algorithm::HmacMd5),
    ("sha1", Algorithm::HmacSha1),
    ("sha256", Algorithm::HmacSha256),
    ("sha512", Algorithm::HmacSha512),
];

const LAYOUT: Layout = Layout {
    id: "messageId",
    from: "msisdn",
    to: "to",
    text: Some("text"),
    time: Some("message-timestamp"),
};
const PART: [&str; 3] = ["concat-ref", "concat-part", "concat-total"];

/// Vonage's Java library refuses a signature after five minutes. A younger request than this is
/// forwarded byte for byte.
const REFRESH_AFTER_SECONDS: i64 = 60;

pub struct VonageSms(Keys);

impl Provider for VonageSms {
    fn new(setup: &mut Setup) -> Self {
        let chosen = setup.left.algorithm.take();
        let algorithm = setup.choice("algorithm", chosen, &ALGORITHMS);
        Self(Keys::new(algorithm, &setup.secrets()))
    }

    fn profile(&self) -> Profile {
        Profile {
            retries_long: true,
            gives_up_on_4xx: true,
            hint: Some(
                "Set the inbound SMS webhook to {url}. Vonage signs it only once you have asked \
                 for that, and `algorithm` must be the method chosen in its dashboard.",
            ),
            ..Profile::default()
        }
    }

    /// Ignores `timestamp`, since a retry may come a day later with the first one.
    fn verify(&self, request: &Request, _: Time) -> Result<(), Reason> {
        let fields = request.fields()?;
        let offered = [hex_tag(fields.get("sig").ok_or(Reason::Missing)?)];
        let mut pairs = fields.sorted();
        // Either would let other fields than the signed ones give the same input.
        let repeats = pairs.windows(2).any(|two| two[0].0 == two[1].0);
        let ambiguous = pairs.iter().any(|(name, _)| name.iter().any(is_separator));
        require(!repeats && !ambiguous, Reason::BadSignature)?;
        if self.0.signed(&[&input(fields, &pairs)], &offered) {
            return Ok(());
        }
        // Vonage's own libraries disagree on whether blank values are signed.
        let count = pairs.len();
        pairs.retain(|(_, value)| !value.trim_ascii().is_empty());
        let signed = pairs.len() < count && self.0.signed(&[&input(fields, &pairs)], &offered);
        require(signed, Reason::BadSignature)
    }

    fn parse(&self, request: &Request) -> Result<Items, ParseError> {
        let fields = request.fields()?;
        if fields.string("status")?.is_some() && fields.string("text").is_ok_and(|t| t.is_none()) {
            let identity = fields.without(&["sig", "nonce", "timestamp", TOKEN_PARAMETER]).encode();
            return Ok(Content::event(EventKind::DeliveryReceipt, identity).alone());
        }
        let mut sms =
            Sms { part: fields.part(PART), udh: fields.hex("udh")?, ..LAYOUT.read(fields)? };
        if fields.get("type") == Some(b"binary") {
            // How `data` is encoded is not documented, so it stays as it came.
            sms.body = Body::Binary(fields.owned_bytes(fields.either(&["data", "text"]))?);
        }
        Ok(Content::message(sms)?.alone())
    }

    fn draft(&self, sms: &Sms, _: Time) -> Result<RawRequest, CannotCompose> {
        let mut form = Form::of([
            (LAYOUT.from, without_plus(&sms.from)),
            (LAYOUT.to, without_plus(&sms.to)),
            (LAYOUT.id, sms.id.as_deref().unwrap_or_default()),
        ]);
        if let Body::Binary(data) = &sms.body {
            form.add("type", "binary");
            form.add("data", data);
            form.add("udh", hex::encode(&sms.udh));
        } else {
            form.add("type", "unicode");
            form.add("text", text_of(sms)?);
        }
        if let Some(time) = sms.sent_at {
            form.add("message-timestamp", time.timestamp().strftime("%F %T").to_string());
        }
        if let Some(part) = &sms.part {
            form.add("concat", "true");
            let values = [part.reference.clone(), part.index.to_string(), part.total.to_string()];
            PART.into_iter().zip(values).for_each(|(name, value)| form.add(name, value));
        }
        Ok(RawRequest::post_form(&form))
    }

    fn sign(&self, raw: &mut RawRequest, now: Time) -> Result<(), CannotCompose> {
        let mut fields = stored_fields(raw)?.without(&["sig", "timestamp"]);
        fields.add("timestamp", now.secs().to_string());
        let signature = self.0.sign(&[&input(&fields, &fields.sorted())]);
        fields.add("sig", hex::encode(signature));
        if raw.body.is_empty() {
            raw.query = fields.encode();
        } else if json::begins(&raw.body) {
            raw.body = to_json(&fields).ok_or(CannotCompose::Unsupported)?.to_string().into();
        } else {
            raw.body = fields.encode().into();
        }
        Ok(())
    }

    fn refresh(&self, raw: &mut RawRequest, now: Time) {
        let signed_at = stored_fields(raw).and_then(|fields| fields.time("timestamp"));
        if matches!(signed_at, Ok(Some(at)) if now.secs() - at.secs() > REFRESH_AFTER_SECONDS) {
            // One that cannot be written again keeps its old signature, which most libraries accept.
            _ = self.sign(raw, now);
        }
    }
}

fn stored_fields(raw: &RawRequest) -> Result<Form, ParseError> {
    if raw.body.is_empty() { Form::parse(raw.query.as_bytes()) } else { Form::from_body(&raw.body) }
}

fn to_json(fields: &Form) -> Option<Value> {
    let text = |bytes| str::from_utf8(bytes).ok();
    fields.pairs().map(|(name, value)| text(name).zip(text(value))).collect()
}

fn is_separator(byte: &u8) -> bool {
    matches!(byte, b'&' | b'=')
}

fn input(fields: &Form, sorted: &[Pair]) -> Vec<u8> {
    let mut input = Vec::with_capacity(fields.size_bytes() + 2 * sorted.len());
    for (name, value) in sorted.iter().filter(|(name, _)| name != b"sig") {
        input.push(b'&');
        input.extend_from_slice(name);
        input.push(b'=');
        input.extend(value.iter().map(|byte| if is_separator(byte) { b'_' } else { *byte }));
    }
    input
}
