//! Plivo: a form. Its V2 signature covers only the URL and a nonce, and V3 the fields as well.

use percent_encoding::percent_decode_str;
use smallvec::SmallVec;

use super::prelude::*;
use crate::providers::Ack;
use crate::providers::error::Reason;
use crate::providers::guard::TOKEN_PARAMETER;
use crate::providers::wire::fields::{text_of, without_plus};
use crate::providers::wire::form::Form;
use crate::providers::wire::mac::{Algorithm, Keys, base64_tag, require};

#[derive(Clone, Copy)]
struct Scheme {
    /// Signed with the subaccount's token, and with the main account's.
    signatures: [&'static str; 2],
    nonce: &'static str,
    covers_fields: bool,
}

const V2: Scheme = Scheme {
    signatures: ["x-plivo-signature-v2", "x-plivo-signature-ma-v2"],
    nonce: "x-plivo-signature-v2-nonce",
    covers_fields: false,
};
const V3: Scheme = Scheme {
    signatures: ["x-plivo-signature-v3", "x-plivo-signature-ma-v3"],
    nonce: "x-plivo-signature-v3-nonce",
    covers_fields: true,
};

pub struct Plivo {
    keys: Keys,
    scheme: Scheme,
    urls: Vec<Vec<u8>>,
}

impl Provider for Plivo {
    fn new(setup: &mut Setup) -> Self {
        let chosen = setup.left.scheme.take();
        let scheme = setup.choice("scheme", chosen, &[("v2", V2), ("v3", V3)]);
        let keys = Keys::new(Algorithm::HmacSha256, &setup.secrets());
        let urls = setup.signed_urls().into_iter().map(|url| match scheme.covers_fields {
            true => percent_decode_str(&url.to_string()).collect(),
            false => url.to_string().into_bytes(),
        });
        Self { keys, scheme, urls: urls.collect() }
    }

    fn profile(&self) -> Profile {
        let hint = (!self.scheme.covers_fields).then_some(
            "Set the application's message URL to {url}. Plivo's V2 signature does not cover the \
             message: use HTTPS, and `scheme = \"v3\"` if its requests carry a V3 signature.",
        );
        Profile { ack: Ack::empty_xml(), always_signs: true, hint, ..Profile::default() }
    }

    fn verify(&self, request: &Request, _: Time) -> Result<(), Reason> {
        let nonce = request.header(self.scheme.nonce).ok_or(Reason::Missing)?;
        let headers = self.scheme.signatures.iter().filter_map(|name| request.header(name));
        let offered: SmallVec<[_; 2]> =
            headers.flat_map(|list| list.split(|byte| *byte == b',')).map(base64_tag).collect();
        require(!offered.is_empty(), Reason::Missing)?;
        let fields = match self.scheme.covers_fields {
            true => signed_fields(request.query_fields()?, request.body_fields()?),
            false => Vec::new(),
        };
        let signed = |url: &Vec<u8>| self.keys.signed(&[url, &fields, nonce], &offered);
        require(self.urls.iter().any(signed), Reason::BadSignature)
    }

    fn parse(&self, request: &Request) -> Result<Items, ParseError> {
        let fields = request.fields()?;
        if fields.string("Status")?.is_some_and(|status| status != "received") {
            let identity = fields.without(&[TOKEN_PARAMETER]).encode();
            return Ok(Content::event(EventKind::DeliveryReceipt, identity).alone());
        }
        let is_mms = fields.get("Type") == Some(b"mms");
        let text = Some(fields.either(if is_mms { &["Body", "Text"] } else { &["Text", "Body"] }));
        let layout = Layout { id: "MessageUUID", from: "From", to: "To", text, time: None };
        let sms = Sms { media: fields.numbered("Media")?, ..layout.read(fields)? };
        Ok(Content::message(sms)?.alone())
    }

    fn draft(&self, sms: &Sms, _: Time) -> Result<RawRequest, CannotCompose> {
        let (kind, text) = if sms.media.is_empty() { ("sms", "Text") } else { ("mms", "Body") };
        let mut form = Form::of([
            ("From", without_plus(&sms.from)),
            ("MessageUUID", sms.id.as_deref().unwrap_or_default()),
            (text, text_of(sms)?),
            ("To", without_plus(&sms.to)),
            ("Type", kind),
            ("Units", "1"),
        ]);
        for (number, url) in (1..).zip(&sms.media) {
            form.add(format!("Media{number}"), url);
        }
        Ok(RawRequest::post_form(&form))
    }

    fn sign(&self, raw: &mut RawRequest, _: Time) -> Result<(), CannotCompose> {
        let nonce = rand::random::<u64>().to_string();
        let fields = match self.scheme.covers_fields {
            true => {
                signed_fields(&Form::parse(raw.query.as_bytes())?, &Form::from_body(&raw.body)?)
            }
            false => Vec::new(),
        };
        let signature = self.keys.sign_base64(&[&self.urls[0], &fields, nonce.as_bytes()]);
        raw.set_header(self.scheme.signatures[0], signature);
        raw.set_header(self.scheme.nonce, nonce);
        Ok(())
    }
}

/// What V3 puts between the URL and the nonce.
fn signed_fields(query: &Form, body: &Form) -> Vec<u8> {
    // Of a name that repeats in the query, only the first value is signed, or read.
    let mut query_pairs: Vec<_> = query.pairs().collect();
    query_pairs.sort_by_key(|(name, _)| *name);
    query_pairs.dedup_by_key(|(name, _)| *name);
    let body_pairs = body.sorted();
    let mut signed = Vec::with_capacity(2 * query.size_bytes() + body.size_bytes() + 3);
    for (name, value) in &query_pairs {
        signed.push(if signed.is_empty() { b'?' } else { b'&' });
        signed.extend([name, &b"="[..], value].into_iter().flatten());
    }
    if !body_pairs.is_empty() {
        signed.push(if query_pairs.is_empty() { b'?' } else { b'.' });
    }
    for (name, value) in body_pairs {
        signed.extend_from_slice(name);
        signed.extend_from_slice(value);
    }
    signed.push(b'.');
    signed
}
