//! The secret that signs a tenant's webhooks, and the one that it replaced.

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::endpoints::{self, Owner};
use crate::ledger::db::{Tx, params};
use crate::ledger::{LedgerError, Result};
use crate::message::Time;
use crate::secret::Secret;

/// How long a replaced secret goes on signing, unless the rotation says otherwise.
pub const DEFAULT_OVERLAP: Duration = Duration::from_secs(24 * 3600);

const PREFIX: &str = "whsec_";
const KEY_BYTES: RangeInclusive<usize> = 16..=128;

#[derive(Clone)]
pub struct SigningKey(Vec<u8>);

impl SigningKey {
    pub fn generate() -> Self {
        Self(rand::random::<[u8; 32]>().into())
    }

    pub fn parse(secret: &Secret) -> Result<Self> {
        let encoded = secret.expose().strip_prefix(PREFIX).unwrap_or(secret.expose());
        match BASE64_STANDARD.decode(encoded) {
            Ok(bytes) if KEY_BYTES.contains(&bytes.len()) => Ok(Self(bytes)),
            _ => Err(LedgerError::invalid(format_args!(
                "a webhook secret is {PREFIX} followed by {} to {} bytes in base64",
                KEY_BYTES.start(),
                KEY_BYTES.end()
            ))),
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// As the tenant's library takes it.
    pub fn expose(&self) -> String {
        format!("{PREFIX}{}", BASE64_STANDARD.encode(&self.0))
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<signing key>")
    }
}

/// The keys that sign at `now`, newest first.
pub fn keys(tx: &mut Tx<'_>, tenant: &str, now: Time) -> Result<Vec<SigningKey>> {
    let found: Option<(Vec<u8>, Option<Vec<u8>>)> = tx.optional(
        "SELECT secret, CASE WHEN previous_until > ?2 THEN previous END
         FROM signing_secrets WHERE tenant = ?1",
        params![tenant, now],
    )?;
    let keys = found.into_iter().flat_map(|(secret, previous)| [Some(secret), previous]);
    Ok(keys.flatten().map(SigningKey).collect())
}

/// Makes `key` the tenant's. The key that it replaces signs too, until `previous_until`.
pub fn rotate(tx: &mut Tx<'_>, tenant: &str, key: &SigningKey, previous_until: Time) -> Result<()> {
    let changed = tx.execute(
        "INSERT INTO signing_secrets (tenant, secret) VALUES (?1, ?2)
         ON CONFLICT (tenant) DO UPDATE
         SET previous = signing_secrets.secret, previous_until = ?3, secret = ?2
         WHERE signing_secrets.secret <> ?2",
        params![tenant, key.0, previous_until],
    )?;
    if changed > 0 {
        endpoints::revise_all(tx, &Owner::tenant(tenant))?;
    }
    Ok(())
}

/// Gives the tenant a secret if it has none, and then returns it.
pub(super) fn ensure(tx: &mut Tx<'_>, tenant: &str, now: Time) -> Result<Option<String>> {
    if !keys(tx, tenant, now)?.is_empty() {
        return Ok(None);
    }
    let key = SigningKey::generate();
    rotate(tx, tenant, &key, now)?;
    Ok(Some(key.expose()))
}
