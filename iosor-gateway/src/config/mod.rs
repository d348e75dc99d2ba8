//! The settings file. Each module owns its section; this reads them all and gathers every mistake.

mod mistakes;
mod overlay;
mod reader;

use std::fmt;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Map, Value};

use self::mistakes::Mistakes;
use self::reader::Reader;
use crate::admin::AdminSettings;
use crate::admission::Limits;
use crate::broker::BrokerSettings;
use crate::delivery::DeliverySettings;
use crate::ledger::{BillingSettings, LedgerSettings};
use crate::listener::ListenSettings;
use crate::logging::LogSettings;
use crate::providers::Source;
use crate::queue::QueueSettings;
use crate::xdp::XdpSettings;

pub struct Settings {
    pub file: PathBuf,
    pub data_dir: PathBuf,
    /// Threads that serve requests. Absent: one for each core.
    pub threads: Option<NonZeroUsize>,
    pub log: LogSettings,
    pub listen: ListenSettings,
    pub admin: AdminSettings,
    pub queue: QueueSettings,
    pub ledger: LedgerSettings,
    pub broker: BrokerSettings,
    pub billing: BillingSettings,
    pub xdp: XdpSettings,
    pub limits: Limits,
    /// The keys that `limits` was read from.
    pub limit_keys: Map<String, Value>,
    pub delivery: DeliverySettings,
    pub sources: Vec<Arc<Source>>,
}

#[derive(Debug, thiserror::Error)]
pub struct SettingsError {
    pub file: PathBuf,
    pub mistakes: Vec<String>,
}

impl fmt::Display for SettingsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot use {}:", self.file.display())?;
        self.mistakes.iter().try_for_each(|mistake| write!(f, "\n  {mistake}"))
    }
}

impl Settings {
    pub fn load(file: &Path) -> Result<Self, SettingsError> {
        let unreadable = |error: std::io::Error| SettingsError {
            file: file.into(),
            mistakes: vec![error.to_string()],
        };
        let bytes = std::fs::read(file).map_err(unreadable)?;
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) => Self::from_text(&text, file),
            _ => Err(unreadable(std::io::Error::other("it is not UTF-8: save it as that"))),
        }
    }

    /// Reads `text` as if it were `file`, under this process's environment.
    pub fn from_text(text: &str, file: &Path) -> Result<Self, SettingsError> {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Self::parse(text, variables, file)
            .map_err(|mistakes| SettingsError { file: file.into(), mistakes })
    }

    /// Relative paths start from `file`'s folder.
    pub fn parse(
        text: &str,
        variables: impl IntoIterator<Item = (String, String)>,
        file: &Path,
    ) -> Result<Self, Vec<String>> {
        let folder = file.parent().unwrap_or(Path::new(""));
        let (text, variables) = (text.trim_start_matches('\u{feff}'), Vec::from_iter(variables));
        let mut mistakes = Mistakes::in_valid_toml(text, &variables)?;
        let mut table = overlay::merge(text, variables).map_err(|error| vec![error.to_string()])?;
        overlay::read_secret_files(&mut table, "", folder, &mut mistakes);
        let mut reader = Reader { table, mistakes };
        let (limit_keys, limits) = reader.limits();
        let mut settings = Self {
            file: file.into(),
            data_dir: folder.join(reader.key("data_dir").unwrap_or_else(|| PathBuf::from("data"))),
            threads: reader.key("threads"),
            log: reader.section("log", LogSettings::mistakes),
            listen: reader.section("listen", ListenSettings::mistakes),
            admin: reader.section("admin", AdminSettings::mistakes),
            queue: reader.section("queue", QueueSettings::mistakes),
            ledger: reader.section("ledger", LedgerSettings::mistakes),
            broker: reader.section("broker", BrokerSettings::mistakes),
            billing: reader.section("billing", BillingSettings::mistakes),
            xdp: reader.section("xdp", XdpSettings::mistakes),
            delivery: reader.section("delivery", DeliverySettings::mistakes),
            sources: reader.sources(),
            limits,
            limit_keys,
        };
        if let Some(tls) = &mut settings.listen.tls {
            (tls.certificate, tls.key) = (folder.join(&tls.certificate), folder.join(&tls.key));
        }
        settings.queue.ca_file = settings.queue.ca_file.map(|file| folder.join(file));
        settings.ledger.ca_file = settings.ledger.ca_file.map(|file| folder.join(file));
        settings.broker.ca_file = settings.broker.ca_file.map(|file| folder.join(file));
        reader.finish().map(|()| settings)
    }
}

#[cfg(test)]
mod tests;
