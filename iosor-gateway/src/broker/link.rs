//! Connects to the broker, and connects again whenever that fails.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use lapin::tcp::OwnedTLSConfig;
use lapin::uri::AMQPUri;
use lapin::{Connection, ConnectionProperties, DefaultConnectionBuilder};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio_util::sync::CancellationToken;

use super::error::{BrokerError, answer};
use super::{BrokerSettings, topology};

/// The broker takes back what a silent worker holds after two of these. Its own default is 60.
const HEARTBEAT_SECONDS: u16 = 10;
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
const CLOSE_PATIENCE: Duration = Duration::from_secs(1);
pub const CLOSED_NORMALLY: u16 = 200;

pub struct Link {
    uri: AMQPUri,
    extra_roots: Option<String>,
    ledger_id: String,
}

impl Link {
    pub fn new(settings: &BrokerSettings, ledger_id: &str) -> Result<Self, BrokerError> {
        let unusable = || BrokerError::Settings("broker.url is not an AMQP URL".into());
        let mut uri = settings.uri().ok_or_else(unusable)?;
        uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
        let extra_roots = settings.ca_file.as_ref().map(|file| {
            let unusable = |reason: String| {
                BrokerError::Settings(format!("broker.ca_file: {}: {reason}", file.display()))
            };
            let pem = std::fs::read_to_string(file).map_err(|error| unusable(error.to_string()))?;
            let first = CertificateDer::from_pem_slice(pem.as_bytes());
            first.map(|_| pem).map_err(|_| unusable("expected PEM certificates".into()))
        });
        Ok(Self { uri, extra_roots: extra_roots.transpose()?, ledger_id: ledger_id.into() })
    }

    /// `purpose` names the connection in the broker's lists.
    pub async fn connect(&self, purpose: &str) -> Result<Connection, BrokerError> {
        let name = format!("iosor {purpose}");
        let builder = DefaultConnectionBuilder::new()?
            .with_uri(self.uri.clone())
            .with_properties(ConnectionProperties::default().with_connection_name(name.into()))
            .with_tls_config(OwnedTLSConfig {
                identity: None,
                cert_chain: self.extra_roots.clone(),
            });
        let connection = answer(builder.connect()).await?;
        topology::declare_shared(&answer(connection.create_channel()).await?, &self.ledger_id)
            .await?;
        Ok(connection)
    }

    /// Runs `session` on one connection after another, until `stop`.
    pub async fn keep<F: Future<Output = Result<Infallible, BrokerError>>>(
        &self,
        purpose: &str,
        stop: &CancellationToken,
        session: impl Fn(Arc<Connection>) -> F,
    ) {
        let mut last_reported = String::new();
        while let Some(connected) = stop.run_until_cancelled(self.connect(purpose)).await {
            let error = match connected.map(Arc::new) {
                Err(error) => error,
                Ok(connection) => {
                    tracing::info!(purpose, "connected to the broker");
                    last_reported.clear();
                    let ended = stop.run_until_cancelled(session(connection.clone())).await;
                    let closing = connection.close(CLOSED_NORMALLY, "".into());
                    let _ = tokio::time::timeout(CLOSE_PATIENCE, closing).await;
                    let Some(Err(error)) = ended else { return };
                    error
                }
            };
            error.count();
            if last_reported != error.to_string() {
                tracing::error!(%error, purpose, "cannot use the broker; the work stays queued");
                last_reported = error.to_string();
            }
            stop.run_until_cancelled(tokio::time::sleep(RETRY_INTERVAL)).await;
        }
    }
}
