//! Turns sections into their types, and carries on past each key that does not fit.

use std::sync::Arc;

use config::{ConfigError, ValueKind};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use super::mistakes::Mistakes;
use super::overlay::Table;
use crate::admission::Limits;
use crate::providers::{Source, SourceSettings};

pub struct Reader {
    pub table: Table,
    pub mistakes: Mistakes,
}

impl Reader {
    pub fn key<T: DeserializeOwned>(&mut self, name: &str) -> Option<T> {
        let value = self.table.remove(name)?;
        self.convert(name, value)
    }

    /// Serde stops at the first bad key, so each is taken out and the rest are tried again.
    fn convert<T: DeserializeOwned>(&mut self, name: &str, mut value: config::Value) -> Option<T> {
        loop {
            let error = match serde_path_to_error::deserialize(value.clone()) {
                Ok(converted) => return Some(converted),
                Err(error) => error,
            };
            let keys = error.path().iter().map_while(|segment| match segment {
                Segment::Map { key } => Some(key.as_str()),
                _ => None,
            });
            let keys: Vec<_> = keys.collect();
            self.mistakes.at(&[&[name], &keys[..]].concat().join("."), describe(error.inner()));
            remove(&mut value, &keys)?;
        }
    }

    pub fn section<T: DeserializeOwned + Default>(
        &mut self,
        name: &str,
        check: impl Fn(&T) -> Vec<String>,
    ) -> T {
        let section = self.key(name).unwrap_or_default();
        self.mistakes.in_section(name, check(&section));
        section
    }

    pub fn limits(&mut self) -> (Map<String, Value>, Limits) {
        let mut keys: Map<String, Value> = self.key("limits").unwrap_or_default();
        for value in keys.values_mut() {
            // The environment spells numbers as text.
            if let Some(Ok(typed)) = value.as_str().map(serde_json::from_str) {
                *value = typed;
            }
        }
        let limits =
            Limits::from_keys(&keys).map_err(|all| self.mistakes.in_section("limits", all));
        (keys, limits.unwrap_or_default())
    }

    pub fn sources(&mut self) -> Vec<Arc<Source>> {
        let tables = self.table.remove("sources").map(config::Value::into_table).transpose();
        let tables = tables.map_err(|error| self.mistakes.at("sources", describe(&error)));
        let mut tables = Vec::from_iter(tables.unwrap_or_default().unwrap_or_default());
        tables.sort_by(|a, b| a.0.cmp(&b.0));
        let sources = tables.into_iter().filter_map(|(name, table)| {
            let section = format!("sources.{name}");
            let settings: SourceSettings = self.convert(&section, table)?;
            Source::new(&name, &settings)
                .map_err(|all| self.mistakes.in_section(&section, all))
                .ok()
        });
        sources.map(Arc::new).collect()
    }

    pub fn finish(mut self) -> Result<(), Vec<String>> {
        for name in self.table.keys() {
            self.mistakes.at(name, "unknown key or section: docs/settings.md lists them");
        }
        let mistakes = self.mistakes.in_order();
        if mistakes.is_empty() { Ok(()) } else { Err(mistakes) }
    }
}

fn remove(value: &mut config::Value, keys: &[&str]) -> Option<config::Value> {
    let ValueKind::Table(table) = &mut value.kind else { return None };
    match keys {
        [] => None,
        [key] => table.remove(*key),
        [key, rest @ ..] => remove(table.get_mut(*key)?, rest),
    }
}

/// What was expected, and never what was found: any value may be a secret in the wrong place.
fn describe(error: &ConfigError) -> String {
    let text = match error {
        ConfigError::At { error, .. } => return describe(error),
        ConfigError::Type { expected, .. } => return format!("expected {expected}"),
        ConfigError::NotFound(key) => {
            return format!("needs `{}`", key.rsplit('.').next().unwrap_or(key));
        }
        other => other.to_string(),
    };
    match text.rsplit_once(", expected ") {
        Some((_, known)) if text.starts_with("unknown field") => {
            format!("unknown key; expected {known}")
        }
        Some((_, "a duration")) => "expected a duration with its unit, such as \"30s\"".into(),
        Some((_, expected)) => format!("expected {expected}"),
        None if text.starts_with("enum ") => "not one of its choices: see docs/settings.md".into(),
        None => text.split([':', '"', '`']).next().unwrap_or_default().into(),
    }
}
