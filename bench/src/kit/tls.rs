//! A certificate for benchmarks over TLS.

use std::sync::Arc;

use anyhow::Result;
use rustls::{ClientConfig, RootCertStore};
use tempfile::TempDir;
use tokio_rustls::TlsConnector;

pub const SERVER_NAME: &str = "localhost";

/// The `[listen.tls]` table for a new certificate, and a client that trusts it.
pub fn self_signed(folder: &TempDir) -> Result<(String, TlsConnector)> {
    let pair = rcgen::generate_simple_self_signed([SERVER_NAME.to_owned()])?;
    let [certificate, key] = ["cert.pem", "key.pem"].map(|name| folder.path().join(name));
    std::fs::write(&certificate, pair.cert.pem())?;
    std::fs::write(&key, pair.signing_key.serialize_pem())?;
    let mut roots = RootCertStore::empty();
    roots.add(pair.cert.der().clone())?;
    #[expect(deprecated, reason = "it selects ring, as the server does")]
    let config = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    let settings = format!("[listen.tls]\ncertificate = {certificate:?}\nkey = {key:?}\n");
    Ok((settings, Arc::new(config).into()))
}
