//! What is laid over the settings file: environment variables, and secrets kept in files.

use std::path::Path;

use config::{Config, ConfigError, Environment, File, FileFormat, Source, Value, ValueKind};

use super::mistakes::Mistakes;

pub type Table = config::Map<String, Value>;

/// Each of these can be given as `NAME_file` instead.
const SECRET_KEYS: &[&str] = &crate::providers::SourceSettings::SECRETS;

/// The key that a variable sets: `IOSOR_QUEUE__URL` sets `queue.url`.
pub fn key_of(variable: &str) -> Option<String> {
    let name = variable.strip_prefix("IOSOR_")?;
    // Orchestrators set variables such as IOSOR_SERVICE_HOST, which are not ours.
    let is_ours = name.contains("__") || ["DATA_DIR", "THREADS"].contains(&name);
    is_ours.then(|| name.to_lowercase().replace("__", "."))
}

pub fn merge(text: &str, variables: Vec<(String, String)>) -> Result<Table, ConfigError> {
    let variables = variables.into_iter().filter(|(name, _)| key_of(name).is_some());
    let (lists, plain): (Vec<_>, Vec<_>) =
        variables.partition(|(_, value)| as_list(value).is_some());
    let environment = Environment::with_prefix("IOSOR").prefix_separator("_").separator("__");
    let mut builder = Config::builder()
        .add_source(File::from_str(text, FileFormat::Toml))
        .add_source(environment.source(Some(plain.into_iter().collect())));
    for (name, value) in lists {
        if let Some(key) = key_of(&name) {
            builder = builder.set_override(key, as_list(&value))?;
        }
    }
    builder.build()?.collect()
}

fn as_list(value: &str) -> Option<Vec<String>> {
    let items: Vec<serde_json::Value> = serde_json::from_str(value).ok()?;
    Some(
        items
            .iter()
            .map(|item| item.as_str().map_or_else(|| item.to_string(), Into::into))
            .collect(),
    )
}

pub fn read_secret_files(table: &mut Table, place: &str, folder: &Path, mistakes: &mut Mistakes) {
    for (name, value) in table.iter_mut() {
        if let ValueKind::Table(inner) = &mut value.kind {
            read_secret_files(inner, &format!("{place}{name}."), folder, mistakes);
        }
    }
    for key in SECRET_KEYS.iter().chain(&["url", "sentinel_password"]) {
        let file_key = format!("{key}_file");
        // A source may be named like such a key.
        if table.get(&file_key).is_none_or(|value| matches!(value.kind, ValueKind::Table(_))) {
            continue;
        }
        let path = folder.join(table.remove(&file_key).unwrap_or_default().to_string());
        match std::fs::read_to_string(&path) {
            Ok(_) if table.contains_key(*key) => {
                mistakes.at(&format!("{place}{file_key}"), format!("`{key}` is set too: keep one"));
            }
            Ok(secret) => {
                table.insert((*key).into(), secret.trim_start_matches('\u{feff}').trim().into());
            }
            // Without the path, in case the secret itself was written there.
            Err(error) => {
                mistakes.at(&format!("{place}{file_key}"), format!("cannot read it: {error}"))
            }
        }
    }
}
