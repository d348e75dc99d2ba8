//! The one answer to a request, however its items fared.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::{HeaderName, HeaderValue, StatusCode, header};

use crate::message::Key;
use crate::problem::Problem;
use crate::providers::{Ack, Rejection};

const RESULT: HeaderName = HeaderName::from_static("iosor-result");
const KEY: HeaderName = HeaderName::from_static("iosor-key");

/// In rising order of weight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    #[default]
    Ignored,
    Duplicate,
    Accepted,
    Shed,
    Failed,
}

#[derive(Default)]
pub struct Answer {
    pub fate: Fate,
    pub is_anything_new: bool,
    pub is_anything_critical: bool,
    messages: usize,
    key: Option<Key>,
}

impl Answer {
    pub fn acknowledge(&mut self, fate: Fate, key: Key) {
        self.fate = self.fate.max(fate);
        self.is_anything_new |= fate == Fate::Accepted;
        self.messages += 1;
        self.key = Some(key);
    }

    /// The whole request is then refused. What was stored of it will be a twin when it comes again.
    pub fn refuse(&mut self, fate: Fate) {
        self.fate = self.fate.max(fate);
    }

    pub fn respond(&self, ack: &Ack) -> Response {
        let result = match self.fate {
            Fate::Ignored => "ignored",
            Fate::Duplicate => "duplicate",
            Fate::Accepted => "accepted",
            Fate::Shed => return Problem::unavailable("overloaded: send it again").into_response(),
            Fate::Failed => {
                return Problem::unavailable("cannot store it now: send it again").into_response();
            }
        };
        let body = if ack.body.is_empty() { Body::empty() } else { ack.body.clone().into() };
        let mut response = Response::new(body);
        *response.status_mut() = ack.status;
        let headers = response.headers_mut();
        headers.insert(RESULT, HeaderValue::from_static(result));
        if let (1, Some(key)) = (self.messages, self.key) {
            headers.insert(KEY, HeaderValue::from_bytes(&key.hex()).expect("hex digits"));
        }
        if let Some(content_type) = &ack.content_type {
            headers.insert(header::CONTENT_TYPE, content_type.clone());
        }
        response
    }
}

pub fn rejection(rejection: &Rejection) -> Response {
    let mut response = Problem::new(rejection.status(), rejection).into_response();
    if let Some(challenge) = rejection.challenge() {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
    }
    response
}

/// Closing lets a balancer that picks a node for each connection pick another.
pub fn draining() -> Response {
    let problem = Problem::unavailable("this node is being retired: send it again");
    ([(header::CONNECTION, "close")], problem).into_response()
}

/// Closing makes the peer's next try start with a SYN, which the kernel guard can drop.
pub fn too_many_failures() -> Response {
    let detail = "too many requests from this address failed verification";
    let headers = [(header::RETRY_AFTER, "1"), (header::CONNECTION, "close")];
    (headers, Problem::new(StatusCode::TOO_MANY_REQUESTS, detail)).into_response()
}
