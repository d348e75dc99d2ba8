//! `/v1/tokens`: named admin tokens, checked from memory so that they outlast the ledger.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use http::StatusCode;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::paging::{NamePaging, Page};
use crate::ledger::operations::{Scope, Token};
use crate::ledger::{self, Ledger};
use crate::message::{Key, Time};
use crate::problem::{JsonBody, Path, Problem, Query};
use crate::secret::Secret;

/// What the audit log calls the token of the settings.
const ROOT: &str = "root";
const MAX_NAME_BYTES: usize = 64;

pub struct Tokens {
    ledger: Ledger,
    root: RwLock<Secret>,
    by_digest: RwLock<HashMap<Key, Token>>,
    /// Held during a refresh, so that an older reading never replaces a newer one.
    version: tokio::sync::Mutex<i64>,
}

/// A token is 192 random bits, so a fast hash is enough.
fn digest(token: &str) -> Key {
    Key::of("admin-token", &[token])
}

impl Tokens {
    pub fn new(ledger: Ledger, root: Secret) -> Self {
        Self { ledger, root: root.into(), by_digest: RwLock::default(), version: 0.into() }
    }

    pub fn set_root(&self, root: Secret) {
        *self.root.write() = root;
    }

    /// The name and scope of a valid token.
    pub(super) fn find(&self, offered: &str) -> Option<(String, Scope)> {
        if self.root.read().matches(offered.as_bytes()) {
            return Some((ROOT.into(), Scope::Full));
        }
        self.by_digest.read().get(&digest(offered)).map(|token| (token.name.clone(), token.scope))
    }

    /// Catches up with the ledger.
    pub async fn refresh(&self) -> ledger::Result<()> {
        let mut version = self.version.lock().await;
        if let Some((newer, tokens)) = self.ledger.changed_tokens(*version).await? {
            *self.by_digest.write() =
                tokens.into_iter().map(|token| (token.digest, token)).collect();
            *version = newer;
        }
        Ok(())
    }
}

pub fn routes() -> OpenApiRouter<Arc<Tokens>> {
    OpenApiRouter::new().routes(routes!(list, create)).routes(routes!(revoke))
}

/// List the named admin tokens.
#[utoipa::path(get, path = "/v1/tokens", params(NamePaging),
    responses((status = OK, body = Page<Token, String>)))]
async fn list(
    State(tokens): State<Arc<Tokens>>,
    Query(NamePaging { after, limit }): Query<NamePaging>,
) -> Json<Page<Token, String>> {
    let mut rest: Vec<_> =
        tokens.by_digest.read().values().filter(|token| token.name > after).cloned().collect();
    rest.sort_by(|one, other| one.name.cmp(&other.name));
    Json(Page::new(rest, limit, |token| token.name.clone()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct TokenRequest {
    /// What the audit log calls it.
    #[schema(pattern = "^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")]
    name: String,
    scope: Scope,
}

#[derive(Serialize, ToSchema)]
struct NewToken {
    name: String,
    scope: Scope,
    /// Shown only this once.
    token: String,
}

/// Make an admin token.
#[utoipa::path(post, path = "/v1/tokens", request_body = TokenRequest,
    responses((status = CREATED, body = NewToken)))]
async fn create(
    State(tokens): State<Arc<Tokens>>,
    JsonBody(TokenRequest { name, scope }): JsonBody<TokenRequest>,
) -> Result<(StatusCode, Json<NewToken>), Problem> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if !is_plain || !name.starts_with(char::is_alphanumeric) || name.len() > MAX_NAME_BYTES {
        return Err(Problem::bad_request(format_args!(
            "a token's name is up to {MAX_NAME_BYTES} ASCII letters, digits, dots, hyphens and \
             underscores, and starts with a letter or digit"
        )));
    }
    if name.eq_ignore_ascii_case(ROOT) {
        return Err(Problem::conflict("root is the name of the token in the settings"));
    }
    let token = format!("admin_{}", Secret::generate().expose());
    let stored =
        Token { name: name.clone(), scope, created_at: Time::now(), digest: digest(&token) };
    tokens.ledger.add_token(stored).await?;
    tokens.refresh().await?;
    Ok((StatusCode::CREATED, Json(NewToken { name, scope, token })))
}

/// Revoke an admin token, on every node.
#[utoipa::path(delete, path = "/v1/tokens/{name}", responses((status = NO_CONTENT)))]
async fn revoke(
    State(tokens): State<Arc<Tokens>>,
    Path(name): Path<String>,
) -> Result<StatusCode, Problem> {
    tokens.ledger.revoke_token(name).await?;
    tokens.refresh().await?;
    Ok(StatusCode::NO_CONTENT)
}
