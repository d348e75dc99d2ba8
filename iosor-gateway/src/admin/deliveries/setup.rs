//! What only a tenant's webhook has: a secret, and endpoints for keywords.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use http::StatusCode;
use serde::{Deserialize, Serialize};

use super::Api;
use crate::ledger::deliveries::endpoints::{self, keyword_endpoint_name};
use crate::ledger::deliveries::secrets::{self, DEFAULT_OVERLAP, SigningKey};
use crate::ledger::{LedgerError, tenants};
use crate::message::Time;
use crate::message::keyword::{self, Reserved};
use crate::problem::{JsonBody, Path, Problem};
use crate::secret::Secret;

const MAX_OVERLAP: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rotation {
    #[schema(value_type = Option<String>, pattern = "^whsec_")]
    webhook_secret: Option<Secret>,
    #[schema(maximum = 2_592_000)]
    overlap_seconds: Option<u64>,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Rotated {
    webhook_secret: String,
}

/// Change the signing secret. The old one also signs for a while.
#[utoipa::path(post, path = "/rotate-secret", request_body = Rotation,
    responses((status = OK, body = Rotated)))]
pub async fn rotate_secret(
    State(api): State<Api>,
    Path(tenant): Path<String>,
    JsonBody(rotation): JsonBody<Rotation>,
) -> Result<Json<Rotated>, Problem> {
    let overlap = rotation.overlap_seconds.map_or(DEFAULT_OVERLAP, Duration::from_secs);
    if overlap > MAX_OVERLAP {
        let most = MAX_OVERLAP.as_secs();
        return Err(Problem::bad_request(format_args!("overlap_seconds is at most {most}")));
    }
    let given = rotation.webhook_secret.as_ref().map(SigningKey::parse).transpose()?;
    let key = given.unwrap_or_else(SigningKey::generate);
    let rotate = api.ledger().write(move |tx| {
        tenants::require(tx, &tenant)?;
        secrets::rotate(tx, &tenant, &key, Time::now() + overlap)?;
        Ok(key)
    });
    Ok(Json(Rotated { webhook_secret: rotate.await?.expose() }))
}

#[derive(Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct KeywordEndpoint {
    url: String,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct KeywordRoute {
    name: String,
    url: String,
    /// Only if this call generated it.
    #[serde(skip_serializing_if = "Option::is_none")]
    webhook_secret: Option<String>,
}

/// Send one keyword's messages to a URL of their own.
#[utoipa::path(put, path = "/keywords/{keyword}", request_body = KeywordEndpoint,
    responses((status = OK, body = KeywordRoute)))]
pub async fn put_keyword(
    State(api): State<Api>,
    Path((tenant, word)): Path<(String, String)>,
    JsonBody(KeywordEndpoint { url }): JsonBody<KeywordEndpoint>,
) -> Result<Json<KeywordRoute>, Problem> {
    let name = keyword_endpoint_name(&word);
    let shown = KeywordRoute { name: name.clone(), url: url.clone(), webhook_secret: None };
    let put = api.ledger().write(move |tx| {
        tenants::require(tx, &tenant)?;
        let mut words = tenants::keywords(tx, &tenant)?;
        if let Some(Reserved::OptOut(usual) | Reserved::Help(usual)) = keyword::reserved(&word) {
            words.push(usual.into());
        }
        if words.iter().all(|known| keyword_endpoint_name(known) != name) {
            return Err(LedgerError::conflict(format_args!(
                "{word:?} is not one of this tenant's keywords: add it to `keywords` first"
            )));
        }
        endpoints::set_url(tx, &tenant, &name, Some(&url), Time::now())
    });
    Ok(Json(KeywordRoute { webhook_secret: put.await?, ..shown }))
}

/// Send a keyword's messages to the usual URL again.
#[utoipa::path(delete, path = "/keywords/{keyword}", responses((status = NO_CONTENT)))]
pub async fn delete_keyword(
    State(api): State<Api>,
    Path((tenant, word)): Path<(String, String)>,
) -> Result<StatusCode, Problem> {
    let name = keyword_endpoint_name(&word);
    api.endpoints(&tenant, Some(&name)).await?;
    api.ledger().write(move |tx| endpoints::set_url(tx, &tenant, &name, None, Time::now())).await?;
    Ok(StatusCode::NO_CONTENT)
}
