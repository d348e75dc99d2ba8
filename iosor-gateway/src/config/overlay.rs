//! What is laid over the settings file: environment variables, and secrets kept in files.

use std::path::Path;

use config::{Config, Environment, File, FileFormat, Source, Value, ValueKind};

pub type Table = config::Map<String, Value>;

/// Each of these can be given as `NAME_file` instead.
const SECRET_KEYS: &[&str] = &crate::providers::SourceSettings::SECRETS;

/// `IOSOR_QUEUE__URL` sets `url` in `[queue]`.
pub fn merge(
    text: &str,
    variables: impl IntoIterator<Item = (String, String)>,
) -> Result<Table, String> {
    // Orchestrators set variables such as IOSOR_SERVICE_HOST, which are not ours.
    let is_setting =
        |name: &str| name.contains("__") || ["IOSOR_DATA_DIR", "IOSOR_THREADS"].contains(&name);
    let variables = variables.into_iter().filter(|(name, _)| is_setting(name));
    let (lists, plain): (Vec<_>, Vec<_>) =
        variables.partition(|(_, value)| as_list(value).is_some());
    let environment = Environment::with_prefix("IOSOR").prefix_separator("_").separator("__");
    let mut builder = Config::builder()
        .add_source(File::from_str(text.trim_start_matches('\u{feff}'), FileFormat::Toml))
        .add_source(environment.source(Some(plain.into_iter().collect())));
    for (name, value) in lists {
        if let Some(name) = name.strip_prefix("IOSOR_") {
            let key = name.to_lowercase().replace("__", ".");
            builder = builder.set_override(key, as_list(&value)).map_err(|e| e.to_string())?;
        }
    }
    builder.build().and_then(|merged| merged.collect()).map_err(|error| without_excerpt(&error))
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

/// A syntax error quotes its line, which may hold a secret.
fn without_excerpt(error: &config::ConfigError) -> String {
    let is_excerpt = |line: &&str| {
        line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()).starts_with('|')
    };
    let text = error.to_string();
    text.lines().filter(|line| !is_excerpt(line) && !line.is_empty()).collect::<Vec<_>>().join(": ")
}

pub fn read_secret_files(
    table: &mut Table,
    place: &str,
    folder: &Path,
    mistakes: &mut Vec<String>,
) {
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
                mistakes.push(format!("{place}{key} and {place}{file_key} are both set: keep one"));
            }
            Ok(secret) => {
                table.insert((*key).into(), secret.trim_start_matches('\u{feff}').trim().into());
            }
            Err(error) => mistakes.push(format!("{place}{file_key}: {}: {error}", path.display())),
        }
    }
}
