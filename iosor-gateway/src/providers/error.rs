//! Why a request was refused.

use std::fmt::Display;
use std::sync::Arc;

use http::{HeaderValue, StatusCode};

use super::Item;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reason {
    Network,
    Missing,
    BadCredentials,
    BadSignature,
    BodyHash,
    UrlHash,
    Timestamp,
}

/// Fields that cannot be read cannot have been signed.
impl From<ParseError> for Reason {
    fn from(_: ParseError) -> Self {
        Self::BadSignature
    }
}

/// A request that did not prove that it comes from the source's provider.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", self.words().1)]
pub struct Rejection {
    pub(super) reason: Reason,
    pub(super) status: StatusCode,
    pub(super) challenge: Option<&'static str>,
    pub(super) routine: bool,
    pub(super) url: Arc<str>,
    pub(super) had_query: bool,
}

impl Rejection {
    /// 503 for providers that take a 4xx as final, so that a wrong secret loses no messages.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// One of seven words.
    pub fn reason(&self) -> &'static str {
        self.words().0
    }

    /// For `WWW-Authenticate`.
    pub fn challenge(&self) -> Option<HeaderValue> {
        self.challenge.map(HeaderValue::from_static)
    }

    /// Whether this is no failure, but the first half of a provider's normal Basic exchange.
    pub fn is_routine_challenge(&self) -> bool {
        self.routine
    }

    /// The URL that was verified. Its query is left out, since it can hold a token or a message.
    pub fn url(&self) -> String {
        format!("{}{}", self.url, if self.had_query { "?..." } else { "" })
    }

    fn words(&self) -> (&'static str, &'static str) {
        match self.reason {
            Reason::Network => ("network", "this address may not send to this source"),
            Reason::Missing => ("missing", "the signature or credentials are missing"),
            Reason::BadCredentials => ("bad_credentials", "the credentials are wrong"),
            Reason::BadSignature => ("bad_signature", "the signature does not match"),
            Reason::BodyHash => ("body_hash", "the body is not the one that was signed"),
            Reason::UrlHash => ("url_hash", "the URL is not the one that was signed"),
            Reason::Timestamp => ("timestamp", "the signature's time is too far from now"),
        }
    }
}

/// An authenticated request that cannot be read. Sending it again will not help.
/// Its text names fields and never quotes their values.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{problem}")]
pub struct ParseError {
    problem: String,
    status: StatusCode,
    /// The other items of a provider's batch, to be stored before the request is refused: the
    /// provider would only ever send them again beside the same bad one.
    pub readable: Vec<Item>,
}

impl ParseError {
    pub(super) fn new(problem: impl Display) -> Self {
        Self { problem: problem.to_string(), status: StatusCode::BAD_REQUEST, readable: Vec::new() }
    }

    pub(super) fn missing(field: &str) -> Self {
        Self::new(format_args!("`{field}` is missing"))
    }

    pub(super) fn expected(field: &str, what: &str) -> Self {
        Self::new(format_args!("`{field}` must be {what}"))
    }

    pub(super) fn too_large(what: &str, limit: usize, unit: &str) -> Self {
        let error = Self::new(format_args!("{what} has more than {limit} {unit}"));
        Self { status: StatusCode::PAYLOAD_TOO_LARGE, ..error }
    }

    pub(super) fn in_item(self, position: usize) -> Self {
        Self { problem: format!("item {position}: {}", self.problem), ..self }
    }

    pub fn status(&self) -> StatusCode {
        self.status
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CannotCompose {
    #[error("only the provider can sign its requests: this source holds just a public key")]
    NoPrivateKey,
    #[error("that is not the private key of this source's `public_key`, as 32 bytes in base64")]
    UnusableKey,
    #[error("this provider's format cannot carry a message of that kind")]
    Unsupported,
}

impl From<ParseError> for CannotCompose {
    fn from(_: ParseError) -> Self {
        Self::Unsupported
    }
}
