//! TLS, with a certificate that follows its files.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use rustls::ServerConfig;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

use super::TlsSettings;
use super::metrics::TLS_RELOADS;

/// Polling also notices the swapped symbolic links of certbot and Kubernetes.
const CHECK_EVERY: Duration = Duration::from_secs(1);

/// Trying again helps only once the files have changed.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("listen.tls: cannot read {0}: {1}")]
    Unreadable(PathBuf, io::Error),
    #[error("listen.tls.certificate: {0} holds no PEM certificate")]
    NoCertificate(PathBuf),
    #[error("listen.tls.key: {0} holds no unencrypted PEM private key")]
    NoKey(PathBuf),
    #[error("listen.tls: the certificate and key are not a usable pair: {0}")]
    Unusable(rustls::Error),
}

#[derive(Debug)]
struct Current(ArcSwap<CertifiedKey>);

impl ResolvesServerCert for Current {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.load_full())
    }
}

pub struct Tls {
    pub acceptor: TlsAcceptor,
    current: Arc<Current>,
    files: TlsSettings,
}

impl Tls {
    pub fn load(files: &TlsSettings) -> Result<Self, TlsError> {
        let current = Arc::new(Current(ArcSwap::from_pointee(read_pair(files)?)));
        let mut config = ServerConfig::builder_with_provider(crypto().into())
            .with_safe_default_protocol_versions()
            .map_err(TlsError::Unusable)?
            .with_no_client_auth()
            .with_cert_resolver(current.clone());
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec(), b"http/1.0".to_vec()];
        Ok(Self { acceptor: Arc::new(config).into(), current, files: files.clone() })
    }

    /// Gives new handshakes the files' latest usable content. Open connections are not touched.
    pub async fn follow_files(self: Arc<Self>) {
        let mut reported = None;
        loop {
            tokio::time::sleep(CHECK_EVERY).await;
            let this = self.clone();
            let Ok(outcome) = tokio::task::spawn_blocking(move || this.reload()).await else {
                return;
            };
            let fault = outcome.err().map(|error| error.to_string());
            if let Some(error) = &fault
                && fault != reported
            {
                TLS_RELOADS.with_label_values(&["failed"]).inc();
                tracing::warn!(error, "keeping the previous TLS certificate");
            }
            reported = fault;
        }
    }

    fn reload(&self) -> Result<(), TlsError> {
        let pair = read_pair(&self.files)?;
        if pair.cert != self.current.0.load().cert {
            self.current.0.store(pair.into());
            TLS_RELOADS.with_label_values(&["loaded"]).inc();
            tracing::info!("loaded a new TLS certificate");
        }
        Ok(())
    }
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but is far lighter to build")]
fn crypto() -> CryptoProvider {
    ring::default_provider()
}

/// Parser errors are left out of the message, since they can quote the key.
fn read_pair(files: &TlsSettings) -> Result<CertifiedKey, TlsError> {
    let read = |path: &Path| std::fs::read(path).map_err(|e| TlsError::Unreadable(path.into(), e));
    let chain = CertificateDer::pem_slice_iter(&read(&files.certificate)?)
        .collect::<Result<Vec<_>, pem::Error>>()
        .ok()
        .filter(|chain| !chain.is_empty())
        .ok_or_else(|| TlsError::NoCertificate(files.certificate.clone()))?;
    let key = PrivateKeyDer::from_pem_slice(&read(&files.key)?)
        .map_err(|_| TlsError::NoKey(files.key.clone()))?;
    CertifiedKey::from_der(chain, key, &crypto()).map_err(TlsError::Unusable)
}
