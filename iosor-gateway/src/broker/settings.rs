use std::path::PathBuf;
use std::time::Duration;

use lapin::uri::{AMQPScheme, AMQPUri};
use serde::Deserialize;

use crate::secret::Secret;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BrokerSettings {
    /// Absent: workers read the queue.
    pub url: Option<Secret>,
    /// PEM certificates to trust besides the system's.
    pub ca_file: Option<PathBuf>,
    /// How long a lane's messages come back unrouted before its queue and bindings are redeclared.
    #[serde(with = "humantime_serde")]
    pub repair_after: Duration,
}

impl Default for BrokerSettings {
    fn default() -> Self {
        Self { url: None, ca_file: None, repair_after: Duration::from_mins(1) }
    }
}

impl BrokerSettings {
    /// The parser's own complaint is left out, since it may quote the password.
    pub(super) fn uri(&self) -> Option<AMQPUri> {
        self.url.as_ref()?.expose().parse().ok()
    }

    /// The broker's address, without credentials.
    pub fn place(&self) -> Option<String> {
        let AMQPUri { authority, vhost, .. } = self.uri()?;
        Some(format!("{}:{}, virtual host {vhost}", authority.host, authority.port))
    }

    pub fn mistakes(&self) -> Vec<String> {
        let mistake = match self.uri() {
            None if self.url.is_some() => {
                "url: expected amqp:// or amqps://USER:PASSWORD@HOST:PORT/VIRTUAL_HOST"
            }
            Some(uri) if uri.scheme == AMQPScheme::AMQPS => return Vec::new(),
            _ if self.ca_file.is_some() => "ca_file: needs a url that starts with amqps://",
            _ => return Vec::new(),
        };
        vec![mistake.into()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mistakes(url: &str, ca_file: Option<&str>) -> String {
        let (url, ca_file) = (Some(Secret::new(url)), ca_file.map(Into::into));
        BrokerSettings { url, ca_file, ..BrokerSettings::default() }.mistakes().concat()
    }

    #[test]
    fn a_mistake_is_named_without_the_password() {
        assert_eq!(mistakes("amqp://user:hush@localhost/sms", None), "");
        assert_eq!(mistakes("amqps://user:hush@localhost/sms", Some("ca.pem")), "");
        assert!(mistakes("amqp://user:hush@localhost", Some("ca.pem")).starts_with("ca_file:"));
        for url in ["", "http://user:hush@localhost", "amqp://user:hush", "user:hush@localhost"] {
            let mistake = mistakes(url, None);
            assert!(mistake.starts_with("url:") && !mistake.contains("hush"), "{url}: {mistake}");
        }
    }
}
