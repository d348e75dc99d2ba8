//! Signed requests for each provider. Each is the provider's first vector under new ids, so it has
//! all the fields that the provider really sends.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::{Signer, SigningKey};
use iosor::message::{RawRequest, Time};
use iosor::providers::Source;
use iosor_tests::{FROM, TO};
use serde_json::{Map, Value, json};

/// That of most vectors.
const TEXT: &str = "שלום, מה נשמע? ok 👍🏽 🎉";
const GENERIC_ID: &str = "00000000-0000-0000-0000-000000000000";
/// In base64, which suits every provider.
const SECRET: &str = "YSBzZWNyZXQgZm9yIGJlbmNobWFya3Mgb25seQ==";

pub fn telnyx_key() -> SigningKey {
    SigningKey::from_bytes(&[7; 32])
}

#[derive(Clone, Copy)]
pub struct Format {
    pub provider: &'static str,
    /// A setting that chooses among the provider's signatures.
    pub variant: Option<(&'static str, &'static str)>,
    pub messages_per_request: u64,
}

impl Format {
    pub fn of(provider: &'static str) -> Self {
        Self { provider, variant: None, messages_per_request: 1 }
    }

    pub fn name(self) -> String {
        match (self.variant, self.messages_per_request) {
            (Some((_, variant)), _) => format!("`{}`, {variant}", self.provider),
            (None, 1) => format!("`{}`", self.provider),
            (None, count) => format!("`{}`, {count} to a request", self.provider),
        }
    }

    fn settings(self) -> Map<String, Value> {
        let public_key = BASE64_STANDARD.encode(telnyx_key().verifying_key());
        let credentials = match self.provider {
            "generic" | "kannel" | "jasmin" => vec![("token", SECRET)],
            "bandwidth" | "infobip" => vec![("username", "bench"), ("password", SECRET)],
            "telnyx" => vec![("public_key", public_key.as_str())],
            _ => vec![("secret", SECRET)],
        };
        let common =
            [("provider", self.provider), ("public_url", "https://sms.example.com/in/main")];
        let all = credentials.into_iter().chain(common).chain(self.variant);
        all.map(|(key, value)| (key.to_owned(), value.into())).collect()
    }

    pub fn settings_toml(self) -> String {
        self.settings()
            .iter()
            .map(|(key, value)| format!("sources.main.{key} = {value}\n"))
            .collect()
    }

    /// Whole HTTP requests, one for each of `ids`; equal ids give twins.
    pub fn requests(self, ids: impl Iterator<Item = u64>) -> Result<Vec<Vec<u8>>> {
        let source = Source::new("main", &serde_json::from_value(self.settings().into())?);
        let source = source.map_err(|mistakes| anyhow::Error::msg(mistakes.join("\n")))?;
        let (mut template, old_id) = self.template()?;
        source.redact(&mut template);
        let (now, key) = (Time::now(), telnyx_key());
        let request = |id: u64| {
            let mut raw = self.with_id(&template, &old_id, id)?;
            if self.provider == "telnyx" {
                let signature =
                    key.sign(&[format!("{}|", now.secs()).as_bytes(), &raw.body].concat());
                raw.set_header("telnyx-timestamp", now.secs().to_string());
                raw.set_header(
                    "telnyx-signature-ed25519",
                    BASE64_STANDARD.encode(signature.to_bytes()),
                );
            } else {
                source.sign(&mut raw, now)?;
            }
            write(&raw)
        };
        ids.map(request).collect()
    }

    /// A request, and the message id in it.
    fn template(self) -> Result<(RawRequest, String)> {
        let vector = match self.provider {
            "generic" => generic_vector(),
            provider => {
                let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/vectors");
                let file = std::fs::read(folder.join(provider).with_extension("json"))?;
                serde_json::from_slice::<Value>(&file)?[0].take()
            }
        };
        let text = |value: &Value| value.as_str().map(String::from).context("a malformed vector");
        let mut raw = RawRequest {
            method: text(&vector["method"])?,
            query: text(&vector["query"])?,
            headers: Vec::new(),
            body: text(&vector["body"])?.into(),
        };
        for (name, value) in vector["headers"].as_object().into_iter().flatten() {
            raw.set_header(name, text(value)?);
        }
        Ok((raw, text(&vector["expect"]["events"][0]["id"])?))
    }

    fn with_id(self, template: &RawRequest, old_id: &str, id: u64) -> Result<RawRequest> {
        let new_id = |item: u64| {
            format!("{:0width$}", id * self.messages_per_request + item, width = old_id.len())
        };
        let body = str::from_utf8(&template.body)?;
        let bodies: Vec<_> = (0..self.messages_per_request)
            .map(|item| body.replace(old_id, &new_id(item)))
            .collect();
        let mut raw = template.clone();
        raw.query = template.query.replace(old_id, &new_id(0));
        raw.body = match &bodies[..] {
            [only] => only.clone().into(),
            many => format!("[{}]", many.join(",")).into(),
        };
        if raw.header("webhook-id").is_some() {
            raw.set_header("webhook-id", new_id(0));
        }
        Ok(raw)
    }
}

fn generic_vector() -> Value {
    let timestamp = "2027-01-01T12:00:00Z";
    let body =
        json!({"id": GENERIC_ID, "from": FROM, "to": TO, "text": TEXT, "timestamp": timestamp});
    json!({
        "method": "POST",
        "query": "",
        "headers": {"host": "sms.example.com", "content-type": "application/json"},
        "body": body.to_string(),
        "expect": {"events": [{"id": GENERIC_ID}]},
    })
}

fn write(raw: &RawRequest) -> Result<Vec<u8>> {
    let mark = if raw.query.is_empty() { "" } else { "?" };
    let mut out = format!("{} /in/main{mark}{} HTTP/1.1\r\n", raw.method, raw.query).into_bytes();
    for (name, value) in &raw.headers {
        write!(out, "{name}: {}\r\n", str::from_utf8(value)?)?;
    }
    write!(out, "content-length: {}\r\n\r\n", raw.body.len())?;
    out.extend_from_slice(&raw.body);
    out.shrink_to_fit();
    Ok(out)
}
