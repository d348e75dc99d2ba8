//! Classic MessageBird: a query or form, with a token that holds the hashes of URL and body.

use serde_json::{Value, json};

use super::prelude::*;
use crate::providers::error::Reason;
use crate::providers::guard::TOKEN_PARAMETER;
use crate::providers::wire::fields::{text_of, without_plus};
use crate::providers::wire::form::Form;
use crate::providers::wire::jwt::{Claims, HS256, HS384, HS512, Jwt, unverified_claims};
use crate::providers::wire::mac::{has_sha256, require, sha256_hex, url_with_query};

const SIGNATURE: &str = "messagebird-signature-jwt";
const ISSUER: &str = "MessageBird";
/// Of the tokens that iosor signs.
const LIFETIME_SECONDS: i64 = 300;

pub struct MessageBird {
    jwt: Jwt,
    urls: Vec<String>,
}

impl Provider for MessageBird {
    fn new(setup: &mut Setup) -> Self {
        let jwt = Jwt::new(&[HS256, HS384, HS512], &setup.secrets());
        Self { jwt, urls: setup.signed_urls().iter().map(ToString::to_string).collect() }
    }

    fn profile(&self) -> Profile {
        Profile { always_signs: true, ..Profile::default() }
    }

    fn verify(&self, request: &Request, now: Time) -> Result<(), Reason> {
        let payload = self.jwt.verify(request.header(SIGNATURE).ok_or(Reason::Missing)?)?;
        let claims = Claims::current(&payload, now)?;
        require(claims.iss.as_deref() == Some(ISSUER), Reason::BadSignature)?;
        require(claims.nbf.is_some() && claims.exp.is_some(), Reason::Timestamp)?;
        let url_hash = claims.url_hash.unwrap_or_default().as_bytes();
        let called = |url: &String| has_sha256(&url_with_query(url, request.query), url_hash);
        require(self.urls.iter().any(called), Reason::UrlHash)?;
        let body_matches = match claims.payload_hash.filter(|hash| !hash.is_empty()) {
            Some(hash) => !request.body.is_empty() && has_sha256(&[request.body], hash.as_bytes()),
            None => request.body.is_empty(),
        };
        require(body_matches, Reason::BodyHash)
    }

    fn parse(&self, request: &Request) -> Result<Items, ParseError> {
        let fields = request.fields()?;
        // Each second name is the one used for short codes.
        let text = fields.either(&["body", "message"]);
        if fields.has("status") && !fields.has(text) {
            let identity = fields.without(&[TOKEN_PARAMETER]).encode();
            return Ok(Content::event(EventKind::DeliveryReceipt, identity).alone());
        }
        let layout = Layout {
            id: fields.either(&["id", "mid"]),
            from: "originator",
            to: fields.either(&["recipient", "shortcode"]),
            text: Some(text),
            // `receive_datetime`, for short codes, is in an unknown time zone.
            time: Some("createdDatetime"),
        };
        Ok(Content::message(layout.read(fields)?)?.alone())
    }

    fn draft(&self, sms: &Sms, _: Time) -> Result<RawRequest, CannotCompose> {
        Ok(RawRequest::get(&Form::of([
            ("id", sms.id.as_deref().unwrap_or_default()),
            ("recipient", without_plus(&sms.to)),
            ("originator", without_plus(&sms.from)),
            ("body", text_of(sms)?),
            ("createdDatetime", &sms.sent_at.map(|time| time.to_string()).unwrap_or_default()),
        ])))
    }

    fn sign(&self, raw: &mut RawRequest, now: Time) -> Result<(), CannotCompose> {
        let url_hash = sha256_hex(&url_with_query(&self.urls[0], &raw.query));
        let mut claims = json!({"iss": ISSUER, "url_hash": url_hash});
        if !raw.body.is_empty() {
            claims["payload_hash"] = sha256_hex(&[&raw.body]).into();
        }
        self.attach(raw, claims, now);
        Ok(())
    }

    /// Keeps the other claims, and so the public URL that was really called.
    fn refresh(&self, raw: &mut RawRequest, now: Time) {
        if let Some(claims) = raw.header(SIGNATURE).and_then(unverified_claims) {
            self.attach(raw, claims.into(), now);
        }
    }
}

impl MessageBird {
    fn attach(&self, raw: &mut RawRequest, mut claims: Value, now: Time) {
        claims["nbf"] = now.secs().into();
        claims["exp"] = (now.secs() + LIFETIME_SECONDS).into();
        raw.set_header(SIGNATURE, self.jwt.sign(&claims));
    }
}
