//! The headers of Standard Webhooks.

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, Mac};
use sha2::Sha256;

use crate::ledger::deliveries::secrets::SigningKey;
use crate::message::{Key, Time};

/// There is one signature for each of `keys`, so that either secret verifies during a rotation.
pub fn headers(
    keys: &[SigningKey],
    id: Key,
    now: Time,
    body: &[u8],
) -> [(&'static str, String); 3] {
    let signed_prefix = format!("{id}.{}.", now.secs());
    let sign = |key: &SigningKey| {
        let mac = Hmac::<Sha256>::new_from_slice(key.bytes()).expect("HMAC takes any key");
        let signature = mac.chain_update(&signed_prefix).chain_update(body).finalize();
        format!("v1,{}", BASE64_STANDARD.encode(signature.into_bytes()))
    };
    [
        ("webhook-id", id.to_string()),
        ("webhook-timestamp", now.secs().to_string()),
        ("webhook-signature", keys.iter().map(sign).collect::<Vec<_>>().join(" ")),
    ]
}

#[cfg(test)]
mod tests {
    use standardwebhooks::Webhook;

    use super::*;

    #[test]
    fn the_reference_library_verifies_with_either_secret_and_no_other() {
        let [new, old, other] = [(); 3].map(|()| SigningKey::generate());
        let body = r#"{"text":"שלום 🎉"}"#.as_bytes();
        let headers: http::HeaderMap =
            headers(&[new.clone(), old.clone()], Key([7; 16]), Time::now(), body)
                .into_iter()
                .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
                .collect();
        let verifies = |key: &SigningKey, body| {
            Webhook::new(&key.expose()).unwrap().verify(body, &headers).is_ok()
        };
        assert!(verifies(&new, body) && verifies(&old, body));
        assert!(!verifies(&other, body) && !verifies(&new, b"{}"));
    }
}
