//! The settings file. Each module owns its section; this reads them all and gathers every mistake.

mod overlay;

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use self::overlay::Table;
use crate::admin::AdminSettings;
use crate::admission::Limits;
use crate::broker::BrokerSettings;
use crate::delivery::DeliverySettings;
use crate::ledger::{BillingSettings, LedgerSettings};
use crate::listener::ListenSettings;
use crate::logging::LogSettings;
use crate::providers::{Source, SourceSettings};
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
        let unreadable =
            |error| SettingsError { file: file.into(), mistakes: vec![format!("{error}")] };
        Self::from_text(&std::fs::read_to_string(file).map_err(unreadable)?, file)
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
        let mut table = overlay::merge(text, variables).map_err(|mistake| vec![mistake])?;
        let mut mistakes = Vec::new();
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

struct Reader {
    table: Table,
    mistakes: Vec<String>,
}

impl Reader {
    fn key<T: DeserializeOwned>(&mut self, name: &str) -> Option<T> {
        let value = self.table.remove(name)?;
        self.convert(name, value)
    }

    fn convert<T: DeserializeOwned>(&mut self, name: &str, value: config::Value) -> Option<T> {
        T::deserialize(value).map_err(|error| self.note(name, [error.to_string()])).ok()
    }

    fn section<T: DeserializeOwned + Default>(
        &mut self,
        name: &str,
        check: impl Fn(&T) -> Vec<String>,
    ) -> T {
        let section = self.key(name).unwrap_or_default();
        self.note(name, check(&section));
        section
    }

    fn note(&mut self, section: &str, mistakes: impl IntoIterator<Item = String>) {
        let place = |mistake: String| match mistake.starts_with(section) {
            true => mistake,
            false => format!("[{section}] {mistake}"),
        };
        self.mistakes.extend(mistakes.into_iter().map(place));
    }

    fn limits(&mut self) -> (Map<String, Value>, Limits) {
        let mut keys: Map<String, Value> = self.key("limits").unwrap_or_default();
        for value in keys.values_mut() {
            // The environment spells numbers as text.
            if let Some(Ok(typed)) = value.as_str().map(serde_json::from_str) {
                *value = typed;
            }
        }
        let limits = Limits::from_keys(&keys).map_err(|mistakes| self.note("limits", mistakes));
        (keys, limits.unwrap_or_default())
    }

    fn sources(&mut self) -> Vec<Arc<Source>> {
        let tables = self.table.remove("sources").map(config::Value::into_table);
        let tables = tables.and_then(|t| t.map_err(|e| self.note("sources", [e.to_string()])).ok());
        let sorted: BTreeMap<_, _> = tables.into_iter().flatten().collect();
        let sources = sorted.into_iter().filter_map(|(name, table)| {
            let section = format!("sources.{name}");
            let settings: SourceSettings = self.convert(&section, table)?;
            Source::new(&name, &settings).map_err(|mistakes| self.note(&section, mistakes)).ok()
        });
        sources.map(Arc::new).collect()
    }

    fn finish(mut self) -> Result<(), Vec<String>> {
        let unknown: BTreeMap<_, _> = self.table.into_iter().collect();
        self.mistakes.extend(unknown.into_keys().map(|name| format!("unknown key `{name}`")));
        if self.mistakes.is_empty() { Ok(()) } else { Err(self.mistakes) }
    }
}

#[cfg(test)]
mod tests;
