//! Errors as HTTP answers (RFC 9457), and extractors that fail with them.

use std::fmt::Display;
use std::sync::{Arc, OnceLock};

use axum::body::Bytes;
use axum::extract::{self, FromRequest, FromRequestParts, Request};
use axum::response::{IntoResponse, Response};
use http::request::Parts;
use http::{StatusCode, Uri, header};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use utoipa::ToSchema;

#[derive(Debug)]
pub struct Problem {
    pub status: StatusCode,
    pub detail: String,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Problem)]
pub struct ProblemBody {
    title: Option<&'static str>,
    status: u16,
    detail: String,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Display) -> Self {
        Self { status, detail: detail.to_string() }
    }

    pub fn bad_request(detail: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub fn not_found(detail: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, detail)
    }

    pub fn conflict(detail: impl Display) -> Self {
        Self::new(StatusCode::CONFLICT, detail)
    }

    /// Trying again can help.
    pub fn unavailable(detail: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let (title, status) = (self.status.canonical_reason(), self.status.as_u16());
        let body = serde_json::json!(ProblemBody { title, status, detail: self.detail });
        let content_type = [(header::CONTENT_TYPE, "application/problem+json")];
        let mut response = (self.status, content_type, format!("{body}\n")).into_response();
        if self.status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(header::RETRY_AFTER, 1.into());
        }
        response
    }
}

/// Put in a request's extensions, it receives the body that [`JsonBody`] reads.
#[derive(Clone, Default)]
pub struct SeenBody(pub Arc<OnceLock<Bytes>>);

/// A JSON object, whatever its declared type: `curl -d` calls it a form. No body is `{}`.
pub struct JsonBody<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let seen = request.extensions().get::<SeenBody>().cloned().unwrap_or_default();
        let body = Bytes::from_request(request, state)
            .await
            .map_err(|error| Problem::new(error.status(), error.body_text()))?;
        let body = seen.0.get_or_init(|| if body.is_empty() { "{}".into() } else { body });
        // serde would fill a struct's fields from an array, by position.
        if !body.trim_ascii_start().starts_with(b"{") {
            return Err(Problem::bad_request("the body must be a JSON object"));
        }
        let mut value = parse(body)?;
        match make_integers(&mut value) {
            true => parse(value.to_string().as_bytes()).map(Self),
            false => parse(body).map(Self),
        }
    }
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Problem> {
    let parsed = axum::Json::from_bytes(body);
    parsed.map(|json| json.0).map_err(|error| Problem::bad_request(error.body_text()))
}

/// In JSON Schema `300.0` is an integer, and clients do write one so. Says whether there was any.
fn make_integers(value: &mut Value) -> bool {
    const EXACT_BELOW: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    let any_of = |found, child| make_integers(child) | found;
    let whole = value.as_f64().filter(|n| n.fract() == 0.0 && n.abs() < EXACT_BELOW);
    match (whole.filter(|_| value.is_f64()), value) {
        (Some(whole), value) => {
            *value = (whole as i64).into();
            true
        }
        (None, Value::Array(items)) => items.iter_mut().fold(false, any_of),
        (None, Value::Object(fields)) => fields.values_mut().fold(false, any_of),
        (None, _) => false,
    }
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned> Query<T> {
    pub fn of(uri: &Uri) -> Result<Self, Problem> {
        extract::Query::try_from_uri(uri)
            .map(|query| Self(query.0))
            .map_err(|error| Problem::bad_request(error.body_text()))
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        Self::of(&parts.uri)
    }
}

pub struct Path<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        extract::Path::from_request_parts(parts, state)
            .await
            .map(|path| Self(path.0))
            .map_err(|error| Problem::new(error.status(), error.body_text()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn read(body: &'static str) -> Option<Vec<u64>> {
        #[derive(serde::Deserialize)]
        struct Counts {
            counts: Vec<u64>,
        }
        let read = JsonBody::<Counts>::from_request(Request::new(body.into()), &()).await;
        read.ok().map(|body| body.0.counts)
    }

    #[tokio::test]
    async fn a_whole_number_is_an_integer_however_it_is_written_and_nothing_is_rounded() {
        assert_eq!(read(r#"{"counts": [300.0, 2e3, 7]}"#).await, Some(vec![300, 2000, 7]));
        assert_eq!(read(r#"{"counts": [300.5]}"#).await, None);
        assert_eq!(read(r#"{"counts": [9007199254740993.0]}"#).await, None);
    }
}
