//! The `[ledger]` and `[billing]` settings.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

use super::db::{Location, Server};
use crate::secret::Secret;

/// USD 1 billion. Far below the integers' limit, and exact in any JSON reader.
pub const MAX_MICROS: i64 = 1_000_000_000_000_000;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LedgerSettings {
    /// A secret, because a database's URL can hold a password.
    pub url: Option<Secret>,
    /// The authorities that PostgreSQL's certificate must come from. Makes TLS a must.
    pub ca_file: Option<PathBuf>,
    /// Text and numbers are erased this long after they arrived. Absent: never.
    #[serde(with = "humantime_serde")]
    pub retention: Option<Duration>,
    /// How far apart in time two parts of one long message may be.
    #[serde(with = "humantime_serde")]
    pub join_window: Duration,
}

impl Default for LedgerSettings {
    fn default() -> Self {
        Self { url: None, ca_file: None, retention: None, join_window: Duration::from_hours(24) }
    }
}

impl LedgerSettings {
    pub fn mistakes(&self) -> Vec<String> {
        let mut mistakes = Vec::from_iter(self.location(Path::new("")).err());
        if self.ca_file.is_some() && !self.is_postgres() {
            mistakes.push("ledger.ca_file needs a postgres:// ledger.url".into());
        }
        if self.retention.is_some_and(|retention| retention.is_zero()) {
            mistakes.push("ledger.retention must be above zero; leave it out to keep all".into());
        }
        if self.join_window.is_zero() {
            mistakes.push("ledger.join_window must be above zero".into());
        }
        mistakes
    }

    pub fn is_postgres(&self) -> bool {
        self.url.as_ref().is_some_and(|url| Server::is_named_by(url.expose()))
    }

    pub fn location(&self, data_dir: &Path) -> Result<Location, String> {
        match self.url.as_ref().filter(|_| self.is_postgres()) {
            Some(url) => Server::new(url.expose(), self.ca_file.as_deref())
                .map(Location::Postgres)
                .map_err(|mistake| format!("ledger.url {mistake}")),
            None => self.sqlite_path(data_dir).map(Location::Sqlite),
        }
    }

    /// An error for any other database.
    pub fn sqlite_path(&self, data_dir: &Path) -> Result<PathBuf, String> {
        let Some(url) = &self.url else { return Ok(data_dir.join("ledger.sqlite")) };
        match url.expose().strip_prefix("sqlite://") {
            Some(path) if path.starts_with('/') && !path.ends_with('/') => Ok(path.into()),
            _ => Err("ledger.url must be postgres://USER:PASSWORD@HOST/DATABASE, or \
                      sqlite:///FILE with an absolute path, or be left out"
                .into()),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BillingSettings {
    /// A tenant is active once its credits reach this.
    pub activation_floor_micros: i64,
    /// For tenants that have none of their own, as are the next two.
    pub price_micros: i64,
    pub monthly_limit_micros: i64,
    pub low_balance_micros: i64,
    /// The share of the monthly limit at which a tenant is warned.
    pub limit_warning_percent: u8,
    /// How long after a release no other tenant's allocation of that number may begin.
    #[serde(with = "humantime_serde")]
    pub quarantine: Duration,
}

impl Default for BillingSettings {
    fn default() -> Self {
        Self {
            activation_floor_micros: 20_000_000,
            price_micros: 7_500,
            monthly_limit_micros: 1_000_000_000,
            low_balance_micros: 5_000_000,
            limit_warning_percent: 80,
            quarantine: Duration::from_hours(7 * 24),
        }
    }
}

impl BillingSettings {
    pub fn mistakes(&self) -> Vec<String> {
        let amounts = [
            ("activation_floor_micros", self.activation_floor_micros),
            ("price_micros", self.price_micros),
            ("monthly_limit_micros", self.monthly_limit_micros),
            ("low_balance_micros", self.low_balance_micros),
        ];
        let mut mistakes: Vec<_> = amounts
            .iter()
            .filter(|(_, micros)| !(0..=MAX_MICROS).contains(micros))
            .map(|(name, _)| format!("billing.{name} must be from 0 to {MAX_MICROS}"))
            .collect();
        if !(1..=100).contains(&self.limit_warning_percent) {
            mistakes.push("billing.limit_warning_percent must be from 1 to 100".into());
        }
        mistakes
    }
}
