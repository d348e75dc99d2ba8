//! The one trait that every provider implements.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, StatusCode};

use super::error::Reason;
use super::item::Excerpt;
use super::setup::Setup;
use super::{CannotCompose, Items, ParseError, Request};
use crate::message::{RawRequest, Sms, Time};

pub(super) trait Provider: Send + Sync {
    /// Takes the settings that it needs. Mistakes go to `setup`, and then the result is not used.
    fn new(setup: &mut Setup) -> Self
    where
        Self: Sized;

    fn profile(&self) -> Profile;

    /// Checks the signature. Called only if the source has a key; tokens, passwords and networks
    /// are the same for all providers, and are checked before.
    fn verify(&self, _: &Request, _now: Time) -> Result<(), Reason> {
        Ok(())
    }

    /// Leaves numbers as they were sent.
    fn parse(&self, request: &Request) -> Result<Items, ParseError>;

    /// The request that the provider would send, before it is signed.
    fn draft(&self, sms: &Sms, now: Time) -> Result<RawRequest, CannotCompose>;

    /// Called only if the source has a key.
    fn sign(&self, _: &mut RawRequest, _now: Time) -> Result<(), CannotCompose> {
        Ok(())
    }

    /// For a provider whose sources hold only a public key: signs with a test set-up's private one.
    fn sign_with(&self, _: &mut RawRequest, _key: &str, _now: Time) -> Result<(), CannotCompose> {
        Err(CannotCompose::UnusableKey)
    }

    /// Renews the signature of a verified request, if it is of a kind that expires.
    fn refresh(&self, _: &mut RawRequest, _now: Time) {}

    /// The body of a batch, had it held only one of its items.
    fn body_of_one(&self, body: &[u8], excerpt: &Excerpt) -> Vec<u8> {
        let Excerpt { list, item } = excerpt;
        [&body[..list.start], b"[", &body[item.clone()], b"]", &body[list.end..]].concat()
    }
}

/// How a provider behaves.
pub(super) struct Profile {
    pub ack: Ack,
    /// Its retry horizon, with a margin.
    pub window: Duration,
    /// Known to retry a 503 for an hour or more.
    pub retries_long: bool,
    /// It does not retry after a 4xx, although it does after a 5xx.
    pub gives_up_on_4xx: bool,
    /// It signs every request, so a token or password is no substitute for the key.
    pub always_signs: bool,
    /// It sends a password only after a 401.
    pub waits_for_challenge: bool,
    /// It presents a token in a header, where others can only be given a URL.
    pub sends_bearer_token: bool,
    /// Any sender chooses its ids, so sources must not share locks.
    pub ids_are_per_source: bool,
    /// What to enter at the provider, with `{url}` for the source's URL.
    pub hint: Option<&'static str>,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            ack: Ack { status: StatusCode::OK, content_type: None, body: Bytes::new() },
            window: Duration::from_hours(72),
            retries_long: false,
            gives_up_on_4xx: false,
            always_signs: false,
            waits_for_challenge: false,
            sends_bearer_token: false,
            ids_are_per_source: false,
            hint: None,
        }
    }
}

/// The answer that tells a provider not to send a request again.
#[derive(Clone, Debug)]
pub struct Ack {
    pub status: StatusCode,
    pub content_type: Option<HeaderValue>,
    pub body: Bytes,
}

impl Ack {
    pub(super) fn with_body(content_type: &'static str, body: &'static str) -> Self {
        let content_type = Some(HeaderValue::from_static(content_type));
        Self { status: StatusCode::OK, content_type, body: body.into() }
    }

    /// Asks for no reply to be sent, in both Twilio's and Plivo's XML.
    pub(super) fn empty_xml() -> Self {
        Self::with_body("text/xml", "<Response/>")
    }
}
