//! Twilio: a form, signed together with the URL.

use super::prelude::*;
use crate::providers::Ack;
use crate::providers::error::Reason;
use crate::providers::guard::TOKEN_PARAMETER;
use crate::providers::setup::PublicUrl;
use crate::providers::wire::fields::text_of;
use crate::providers::wire::form::Form;
use crate::providers::wire::json;
use crate::providers::wire::mac::{
    Algorithm, Keys, base64_tag, has_sha256, require, sha256_hex, url_with_query,
};

const SIGNATURE: &str = "x-twilio-signature";
const SIGNATURE_SETTINGS: &str = "x-twilio-webhooks-signature-settings";
const BODY_HASH: &str = "bodySHA256";

pub struct Twilio {
    sha1: Keys,
    sha256: Keys,
    urls: Vec<String>,
}

impl Provider for Twilio {
    fn new(setup: &mut Setup) -> Self {
        let secrets = setup.secrets();
        let mut urls = Vec::new();
        for spelling in setup.signed_urls().iter().flat_map(spellings) {
            if !urls.contains(&spelling) {
                urls.push(spelling);
            }
        }
        Self {
            sha1: Keys::new(Algorithm::HmacSha1, &secrets),
            sha256: Keys::new(Algorithm::HmacSha256, &secrets),
            urls,
        }
    }

    fn profile(&self) -> Profile {
        Profile {
            ack: Ack::empty_xml(),
            always_signs: true,
            hint: Some(
                "Set the number's webhook to {url}#rc=3&rp=ct,rt,5xx and give it a fallback URL. \
                 Without that fragment Twilio retries only a failed connection.",
            ),
            ..Profile::default()
        }
    }

    fn verify(&self, request: &Request, _: Time) -> Result<(), Reason> {
        let offered = [base64_tag(request.header(SIGNATURE).ok_or(Reason::Missing)?)];
        let body_hash = match request.query {
            "" => None,
            _ => request.query_fields()?.get(BODY_HASH),
        };
        let fields = match body_hash {
            Some(_) => Vec::new(),
            None if request.is_json() => return Err(Reason::BodyHash),
            None => signed_fields(request.body_fields()?),
        };
        let settings = request.header(SIGNATURE_SETTINGS).unwrap_or_default();
        let mut settings = settings.split(|byte| *byte == b',').map(<[u8]>::trim_ascii);
        let names_sha256 = settings.any(|pair| pair.eq_ignore_ascii_case(b"algorithm=HMAC_SHA256"));
        let keys = if names_sha256 { &self.sha256 } else { &self.sha1 };
        let signed = |url: &String| keys.signed(&input(url, request.query, &fields), &offered);
        require(self.urls.iter().any(signed), Reason::BadSignature)?;
        require(body_hash.is_none_or(|hash| has_sha256(&[request.body], hash)), Reason::BodyHash)
    }

    fn parse(&self, request: &Request) -> Result<Items, ParseError> {
        let fields = request.fields()?;
        let id = fields.either(&["MessageSid", "SmsSid", "SmsMessageSid"]);
        let status = fields.string(fields.either(&["MessageStatus", "SmsStatus"]))?;
        let is_receipt = status.is_some_and(|status| !matches!(&*status, "received" | "receiving"));
        if is_receipt || (!fields.has(id) && (fields.has("CallSid") || fields.has("EventType"))) {
            let identity = fields.without(&[TOKEN_PARAMETER]).encode();
            return Ok(Content::event(EventKind::receipt_if(is_receipt), identity).alone());
        }
        let layout = Layout { id, from: "From", to: "To", text: Some("Body"), time: None };
        let sms = Sms { media: fields.numbered("MediaUrl")?, ..layout.read(fields)? };
        Ok(Content::message(sms)?.alone())
    }

    fn draft(&self, sms: &Sms, _: Time) -> Result<RawRequest, CannotCompose> {
        let id = sms.id.as_deref().unwrap_or_default();
        let mut form = Form::of([
            ("SmsMessageSid", id),
            ("NumMedia", &sms.media.len().to_string()),
            ("SmsSid", id),
            ("SmsStatus", "received"),
            ("Body", text_of(sms)?),
            ("To", &sms.to),
            ("NumSegments", "1"),
            ("MessageSid", id),
            ("From", &sms.from),
            ("ApiVersion", "2010-04-01"),
        ]);
        for (position, url) in sms.media.iter().enumerate() {
            form.add(format!("MediaUrl{position}"), url);
        }
        Ok(RawRequest::post_form(&form))
    }

    fn sign(&self, raw: &mut RawRequest, _: Time) -> Result<(), CannotCompose> {
        let fields = if json::begins(&raw.body) {
            raw.add_to_query(BODY_HASH, &sha256_hex(&[&raw.body]));
            Vec::new()
        } else {
            signed_fields(&Form::parse(&raw.body)?)
        };
        let signature = self.sha1.sign_base64(&input(&self.urls[0], &raw.query, &fields));
        raw.set_header(SIGNATURE, signature);
        Ok(())
    }
}

/// Twilio signs the URL with its port on some routes and without it on others.
fn spellings(url: &PublicUrl) -> [String; 3] {
    let PublicUrl { scheme, authority, path, port } = url;
    let host = authority.strip_suffix(&format!(":{port}")).unwrap_or(authority);
    [url.to_string(), format!("{scheme}://{host}{path}"), format!("{scheme}://{host}:{port}{path}")]
}

fn input<'a>(url: &'a str, query: &'a str, fields: &'a [u8]) -> [&'a [u8]; 4] {
    let [url, mark, query] = url_with_query(url, query);
    [url, mark, query, fields]
}

fn signed_fields(form: &Form) -> Vec<u8> {
    let mut pairs = form.sorted();
    pairs.dedup();
    let mut signed = Vec::with_capacity(form.size_bytes());
    for (name, value) in pairs {
        signed.extend_from_slice(name);
        signed.extend_from_slice(value);
    }
    signed
}
