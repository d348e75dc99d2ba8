//! The admin token.

use std::io;
use std::path::Path;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use serde::Deserialize;

use crate::problem::Problem;
use crate::secret::Secret;

const TOKEN_FILE: &str = "admin-token";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AdminSettings {
    /// Absent: generated once and kept in the data folder.
    pub token: Option<Secret>,
}

impl AdminSettings {
    pub fn mistakes(&self) -> Vec<String> {
        let is_usable = |token: &Secret| {
            !token.expose().is_empty() && token.expose().bytes().all(|byte| byte.is_ascii_graphic())
        };
        let mistake =
            "token: must be printable ASCII without spaces; leave it out to have one made";
        Vec::from_iter((!self.token.as_ref().is_none_or(is_usable)).then(|| mistake.into()))
    }

    /// The token that a server with these settings uses.
    pub fn token(&self, data_dir: &Path) -> io::Result<Secret> {
        if let Some(token) = &self.token {
            return Ok(token.clone());
        }
        match std::fs::read_to_string(data_dir.join(TOKEN_FILE))?.trim() {
            "" => Err(io::Error::other(format!("{TOKEN_FILE} is empty: delete it"))),
            token => Ok(Secret::new(token)),
        }
    }

    pub fn token_or_generate(&self, data_dir: &Path) -> io::Result<Secret> {
        let path = data_dir.join(TOKEN_FILE);
        if self.token.is_none() && !path.try_exists()? {
            crate::files::replace(&path, format!("{}\n", Secret::generate().expose()).as_bytes())?;
            tracing::info!(file = %path.display(), "generated the admin token");
        }
        self.token(data_dir)
    }
}

pub async fn require_token(State(token): State<Secret>, request: Request, next: Next) -> Response {
    let authorization = request.headers().get(header::AUTHORIZATION);
    let is_admin = authorization
        .and_then(|value| value.to_str().ok()?.split_once(' '))
        .is_some_and(|(scheme, offered)| {
            scheme.eq_ignore_ascii_case("bearer") && token.matches(offered.trim().as_bytes())
        });
    if is_admin || !request.uri().path().starts_with("/v1") {
        return next.run(request).await;
    }
    let problem =
        Problem::new(StatusCode::UNAUTHORIZED, "send Authorization: Bearer <admin token>");
    ([(header::WWW_AUTHENTICATE, "Bearer")], problem).into_response()
}
