//! Who may call: the root token of the settings, and the check on every call.

use std::io;
use std::path::Path;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, StatusCode, header};
use serde::Deserialize;

use super::Node;
use crate::ledger::operations::Scope;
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

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

pub fn unauthorised(detail: &str) -> Response {
    let problem = Problem::new(StatusCode::UNAUTHORIZED, detail);
    ([(header::WWW_AUTHENTICATE, "Bearer")], problem).into_response()
}

pub fn is_guarded(path: &str) -> bool {
    path.starts_with("/v1")
}

pub fn is_about_sessions(path: &str) -> bool {
    path == "/v1/sessions" || path.starts_with("/v1/sessions/")
}

/// Paths under `/v1` need a token whether or not they exist.
pub async fn guard(State(node): State<Arc<Node>>, request: Request, next: Next) -> Response {
    let path = request.uri().path();
    if !is_guarded(path) {
        return next.run(request).await;
    }
    let Some((name, scope)) = bearer(request.headers()).and_then(|token| node.tokens.find(token))
    else {
        return unauthorised("send Authorization: Bearer <admin token>");
    };
    let only_reads = request.method().is_safe();
    let refusal = match scope {
        Scope::Read if !only_reads => "this token may only read",
        Scope::Sessions if !is_about_sessions(path) => {
            "this token may only open, extend and end sessions"
        }
        _ if only_reads => return next.run(request).await,
        _ => return node.audit_log.clone().record(name, request, next).await,
    };
    Problem::new(StatusCode::FORBIDDEN, refusal).into_response()
}
