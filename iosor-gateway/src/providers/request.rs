//! A webhook request, as it arrives and as it is stored.

use std::sync::OnceLock;

use bytes::Bytes;
use http::HeaderMap;
use http::request::Parts;

use super::ParseError;
use super::wire::form::Form;
use super::wire::json;
use crate::message::RawRequest;

/// Headers about one connection, which mean nothing on the next.
const HOP_HEADERS: [&str; 11] = [
    "accept-encoding",
    "connection",
    "content-length",
    "expect",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Decodes its query and form at most once, however often they are asked for.
pub struct Request<'a> {
    method: &'a str,
    headers: &'a HeaderMap,
    pub(super) query: &'a str,
    pub(super) body: &'a Bytes,
    query_fields: OnceLock<Result<Form, ParseError>>,
    body_fields: OnceLock<Result<Form, ParseError>>,
}

impl<'a> Request<'a> {
    pub fn new(parts: &'a Parts, body: &'a Bytes) -> Self {
        Self {
            method: parts.method.as_str(),
            headers: &parts.headers,
            query: parts.uri.query().unwrap_or_default(),
            body,
            query_fields: OnceLock::new(),
            body_fields: OnceLock::new(),
        }
    }

    /// The whole request, credentials included: see [`super::Source::redact`].
    pub fn to_raw(&self) -> RawRequest {
        // A copy, since a slice would keep the connection's whole buffer alive.
        self.with_body(Bytes::copy_from_slice(self.body))
    }

    pub(super) fn with_body(&self, body: Bytes) -> RawRequest {
        let headers = self.headers.iter().filter(|(name, _)| !HOP_HEADERS.contains(&name.as_str()));
        RawRequest {
            method: self.method.to_owned(),
            query: self.query.to_owned(),
            headers: headers
                .map(|(name, value)| (name.to_string(), value.as_bytes().into()))
                .collect(),
            body,
        }
    }

    pub fn header(&self, name: &str) -> Option<&'a [u8]> {
        self.headers.get(name).map(|value| value.as_bytes())
    }

    /// What follows `scheme` in the `Authorization` header.
    pub(super) fn authorization(&self, scheme: &str) -> Option<&'a [u8]> {
        let header = self.headers.get(http::header::AUTHORIZATION)?.as_bytes();
        let (offered, rest) = header.split_at_checked(scheme.len())?;
        let credentials = rest.strip_prefix(b" ")?.trim_ascii();
        offered.eq_ignore_ascii_case(scheme.as_bytes()).then_some(credentials)
    }

    /// Goes by the body, because no provider signs `Content-Type`.
    pub(super) fn is_json(&self) -> bool {
        json::begins(self.body)
    }

    pub(super) fn query_fields(&self) -> Result<&Form, ParseError> {
        let fields = self.query_fields.get_or_init(|| Form::parse(self.query.as_bytes()));
        fields.as_ref().map_err(Clone::clone)
    }

    pub(super) fn body_fields(&self) -> Result<&Form, ParseError> {
        let fields = self.body_fields.get_or_init(|| Form::from_body(self.body));
        fields.as_ref().map_err(Clone::clone)
    }

    /// Those of the body, or else of the query. Never a mix, which a signature might not cover.
    pub(super) fn fields(&self) -> Result<&Form, ParseError> {
        if self.body.is_empty() { self.query_fields() } else { self.body_fields() }
    }
}

/// The head of a stored or composed request to `url`, which has no query.
pub fn request_parts(raw: &RawRequest, url: &str) -> Result<Parts, http::Error> {
    let uri = if raw.query.is_empty() { url.to_owned() } else { format!("{url}?{}", raw.query) };
    let mut builder = http::Request::builder().method(raw.method.as_str()).uri(uri);
    for (name, value) in &raw.headers {
        builder = builder.header(name, value.as_slice());
    }
    Ok(builder.body(())?.into_parts().0)
}

impl RawRequest {
    pub(super) fn post(content_type: &str, body: impl Into<Bytes>) -> Self {
        let mut raw = Self { method: "POST".into(), body: body.into(), ..Self::default() };
        raw.set_header("content-type", content_type);
        raw
    }

    pub(super) fn post_json(body: &serde_json::Value) -> Self {
        Self::post("application/json", body.to_string())
    }

    pub(super) fn post_form(form: &Form) -> Self {
        Self::post("application/x-www-form-urlencoded", form.encode())
    }

    pub(super) fn get(form: &Form) -> Self {
        Self { method: "GET".into(), query: form.encode(), ..Self::default() }
    }

    /// The value of the header of that name, in any case.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        let header = self.headers.iter().find(|(held, _)| held.eq_ignore_ascii_case(name));
        header.map(|(_, value)| value.as_slice())
    }

    /// Replaces any header of that name.
    pub fn set_header(&mut self, name: &str, value: impl Into<Vec<u8>>) {
        self.headers.retain(|(held, _)| !held.eq_ignore_ascii_case(name));
        self.headers.push((name.to_ascii_lowercase(), value.into()));
    }

    pub(super) fn add_to_query(&mut self, name: &str, value: &str) {
        let query = std::mem::take(&mut self.query);
        self.query =
            form_urlencoded::Serializer::for_suffix(query, 0).append_pair(name, value).finish();
    }
}
