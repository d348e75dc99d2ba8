//! Where a PostgreSQL is, and how to connect to it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::config::{SslMode, TargetSessionAttrs};
use tokio_postgres::{Client, Config};

use super::session::Fault;
use super::tls::{Check, Trust};
use crate::ledger::LedgerError;

/// For each host of the URL, so that one that is gone leaves time for the next.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Server {
    config: Box<Config>,
    trust: Trust,
}

impl Server {
    pub fn is_named_by(url: &str) -> bool {
        url.starts_with("postgres://") || url.starts_with("postgresql://")
    }

    /// The error never quotes the URL.
    pub fn new(url: &str, ca_file: Option<&Path>) -> Result<Self, String> {
        // The driver knows neither `sslrootcert` nor the modes that verify.
        let (base, query) = url.rsplit_once('?').unwrap_or((url, ""));
        let (mut mode, mut root, mut others) = (None, None, Vec::new());
        for pair in query.split('&') {
            match pair.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value),
                Some(("sslrootcert", value)) => root = Some(percent_decode_str(value)),
                _ => others.push(pair),
            }
        }
        let parsed = format!("{base}?{}", others.join("&")).parse::<Config>().ok();
        let has_host =
            |config: &Config| config.get_hosts().len() + config.get_hostaddrs().len() > 0;
        let mut config = parsed.filter(has_host).ok_or(
            "must be postgres://USER:PASSWORD@HOST:PORT/DATABASE, with special characters \
             percent-encoded and only the parameters that docs/postgres.md lists",
        )?;
        let root = root.map(|root| PathBuf::from(&*root.decode_utf8_lossy()));
        let ca_file = ca_file.map(PathBuf::from).or(root);
        let (mode, check) = match (mode.unwrap_or("prefer"), ca_file.is_some()) {
            ("disable", false) => (SslMode::Disable, Check::Nothing),
            ("disable", true) => return Err("has sslmode=disable, yet a CA is given".into()),
            ("prefer", false) => (SslMode::Prefer, Check::Nothing),
            ("require", false) => (SslMode::Require, Check::Nothing),
            ("verify-ca", true) => (SslMode::Require, Check::Issuer),
            ("verify-ca", false) => return Err("has sslmode=verify-ca, but no CA is given".into()),
            ("verify-full" | "prefer" | "require", _) => (SslMode::Require, Check::IssuerAndName),
            _ => {
                return Err("needs an sslmode of disable, prefer, require, verify-ca or \
                            verify-full"
                    .into());
            }
        };
        // A replica would answer reads with old routes.
        config.ssl_mode(mode).target_session_attrs(TargetSessionAttrs::ReadWrite);
        fill_in_defaults(&mut config);
        let ca_file = ca_file.filter(|path| path != Path::new("system"));
        Ok(Self { config: Box::new(config), trust: Trust { check, ca_file } })
    }

    pub(super) async fn connect(&self) -> Result<Client, Fault> {
        let tls = self.trust.connector().map_err(LedgerError::Unavailable)?;
        let (client, connection) = self.config.connect(tls).await?;
        tokio::spawn(connection);
        Ok(client)
    }
}

fn fill_in_defaults(config: &mut Config) {
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    if config.get_application_name().is_none() {
        config.application_name("iosor");
    }
    if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
        config.password(password);
    }
}
