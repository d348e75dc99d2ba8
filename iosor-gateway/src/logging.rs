//! Structured logs, on standard error.

use std::io::IsTerminal;

use serde::Deserialize;
use tracing_subscriber::EnvFilter;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LogSettings {
    /// A level, or tracing's directives, such as `info,iosor::delivery=debug`.
    pub level: String,
    /// Absent: text on a terminal, JSON elsewhere.
    pub format: Option<LogFormat>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Text,
    Json,
}

impl Default for LogSettings {
    fn default() -> Self {
        Self { level: "info".into(), format: None }
    }
}

impl LogSettings {
    pub fn mistakes(&self) -> Vec<String> {
        // A bare word that is no level would be read as a module's name, and silence the rest.
        let is_valid = |directive: &str| {
            let level = directive.rsplit('=').next().unwrap_or(directive);
            level.parse::<tracing::level_filters::LevelFilter>().is_ok()
        };
        if self.level.split(',').all(is_valid) && EnvFilter::try_new(&self.level).is_ok() {
            return Vec::new();
        }
        vec!["level: expected error, warn, info, debug or trace".into()]
    }
}

pub fn start(settings: &LogSettings) {
    let is_terminal = std::io::stderr().is_terminal();
    // lapin logs each returned message and failed attempt, and at `trace` passwords and texts.
    let filter = EnvFilter::new(format!("lapin=off,amq_protocol=off,{}", settings.level));
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        // A full disk or a closed pipe must not stop the gateway.
        .log_internal_errors(false);
    match settings.format.unwrap_or(if is_terminal { LogFormat::Text } else { LogFormat::Json }) {
        LogFormat::Text => logs.with_ansi(is_terminal).with_target(false).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
}
