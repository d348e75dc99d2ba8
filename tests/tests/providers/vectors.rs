//! The requests in `tests/vectors`, each sent at its own time to a source with its own credentials.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use iosor::message::{RawRequest, Time};
use iosor_tests::{Gateway, QueueKind, Reply, Setup};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{report, row};

#[derive(Deserialize)]
struct Vector {
    name: String,
    credentials: toml::Table,
    public_url: String,
    now: i64,
    method: String,
    headers: BTreeMap<String, String>,
    query: String,
    body: Option<String>,
    body_base64: Option<String>,
    expect: Expect,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Expect {
    auth: String,
    events: Vec<Value>,
    ignored: Vec<String>,
    duplicate_of: Option<String>,
    #[serde(default)]
    already_seen: Vec<String>,
    reason: Option<String>,
    challenge: Option<String>,
    status_class: Option<String>,
}

impl Vector {
    fn request(&self) -> RawRequest {
        let encoded = || BASE64_STANDARD.decode(self.body_base64.as_ref().unwrap()).unwrap();
        RawRequest {
            method: self.method.clone(),
            query: self.query.clone(),
            headers: self.headers.iter().map(|(n, v)| (n.clone(), v.clone().into())).collect(),
            body: self.body.clone().map_or_else(encoded, Vec::from).into(),
        }
    }
}

fn load(provider: &str) -> Vec<Vector> {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("vectors/{provider}.json"));
    serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
}

/// Stops the binary's wall clock at `now`, with libfaketime. Its timers go on.
fn frozen_at(setup: Setup, now: Time) -> Setup {
    let mut faketime = Command::new("faketime");
    let library = faketime.args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]).output();
    let library = String::from_utf8(library.expect("the faketime package").stdout).unwrap();
    setup
        .env("LD_PRELOAD", library.trim())
        .env("FAKETIME", now.timestamp().strftime("%F %T").to_string())
        .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
        .env("TZ", "UTC")
}

async fn start(provider: &str, vectors: &[Vector], queue: QueueKind) -> Gateway {
    let mut sources = toml::Table::new();
    for vector in vectors {
        assert_eq!(vector.now, vectors[0].now, "one clock serves a whole file");
        let mut source = vector.credentials.clone();
        for (key, value) in
            [("provider", provider), ("public_url", &vector.public_url), ("scope", provider)]
        {
            source.insert(key.into(), value.into());
        }
        sources.insert(vector.name.clone(), source.into());
    }
    let settings = toml::Table::from_iter([("sources".into(), sources.into())]);
    let setup = Setup::new(queue).settings(&settings.to_string());
    frozen_at(setup, Time::from_secs(vectors[0].now)).start().await
}

async fn check_rejection(gateway: &Gateway, vector: &Vector, reply: &Reply) {
    let Vector { name, expect, .. } = vector;
    assert!(reply.status >= 400, "{name}: {reply:?}");
    if let Some(class) = &expect.status_class {
        assert_eq!(format!("{}xx", reply.status / 100), *class, "{name}");
    }
    let recent = &report(gateway, name).await["recent_rejections"];
    if let Some(scheme) = &expect.challenge {
        assert_eq!(reply.status, 401, "{name}");
        assert!(reply.header("www-authenticate").starts_with(&format!("{scheme} realm=")));
        assert_eq!(*recent, json!([]), "a routine challenge is no failure");
    } else {
        assert_eq!(recent[0]["reason"].as_str(), expect.reason.as_deref(), "{name}");
    }
}

fn check_acknowledgement(provider: &str, vector: &Vector, reply: &Reply) {
    let Vector { name, expect, .. } = vector;
    let (content_type, body) = match provider {
        "twilio" | "plivo" => ("text/xml", "<Response/>"),
        "jasmin" => ("text/plain", "ACK/Jasmin"),
        "kannel" => ("text/plain", ""),
        _ => ("", ""),
    };
    let answer = (reply.status, reply.header("content-type"), reply.body.as_str());
    assert_eq!(answer, (200, content_type, body), "{name}");
    let result = match expect.events.len() {
        0 => "ignored",
        all if expect.duplicate_of.is_some() || expect.already_seen.len() == all => "duplicate",
        _ => "accepted",
    };
    assert_eq!(reply.result(), result, "{name}");
    assert_eq!(reply.key().len(), if expect.events.len() == 1 { 32 } else { 0 }, "{name}");
}

/// One for each id, with a long message's later parts added to its first.
fn expected_rows(events: &[&Value]) -> Vec<Value> {
    let (mut rows, mut seen) = (Vec::<Value>::new(), BTreeSet::new());
    for event in events.iter().filter(|event| seen.insert(event["id"].to_string())) {
        match rows.last_mut().filter(|_| event["part"]["index"].as_u64() > Some(1)) {
            Some(first) => {
                let texts = [&first["text"], &event["text"]].map(|text| text.as_str().unwrap());
                first["text"] = texts.concat().into();
            }
            None => rows.push((*event).clone()),
        }
    }
    rows
}

fn check_row(stored: &Value, expected: &Value) {
    for field in ["text", "data_hex", "udh_hex"] {
        assert_eq!(stored[field], expected[field], "{field} of {expected}");
    }
    assert_eq!(stored["media"], *expected.get("media").unwrap_or(&json!([])));
    for field in ["from", "to"] {
        let digits = expected[field].as_str().unwrap().trim_start_matches('+');
        let number = if digits.len() > 8 { format!("+{digits}") } else { digits.into() };
        assert_eq!(stored[field], number);
    }
}

async fn all_pass(provider: &str, queue: QueueKind) {
    let vectors = load(provider);
    let gateway = start(provider, &vectors, queue).await;
    for vector in &vectors {
        let reply = gateway.send_raw(&vector.name, &vector.request()).await;
        if vector.expect.auth == "ok" {
            check_acknowledgement(provider, vector, &reply);
        } else {
            check_rejection(&gateway, vector, &reply).await;
        }
    }
    let events: Vec<_> = vectors.iter().flat_map(|vector| &vector.expect.events).collect();
    let (expected, stored) = (expected_rows(&events), gateway.messages().await);
    assert_eq!(stored.len(), expected.len(), "{stored:#?}");
    for expected in &expected {
        check_row(row(&stored, expected["id"].as_str().unwrap()), expected);
    }
    let logged = gateway.export("/v1/events/export").await;
    let kinds: Vec<_> = logged.iter().map(|event| event["reason"].as_str().unwrap()).collect();
    assert_eq!(kinds, vectors.iter().flat_map(|vector| &vector.expect.ignored).collect::<Vec<_>>());
}

async fn twilio(queue: QueueKind) {
    all_pass("twilio", queue).await;
}

iosor_tests::on_both_queues!(twilio);

macro_rules! on_the_embedded_queue {
    ($($provider:ident),+) => {$(
        #[tokio::test]
        async fn $provider() {
            all_pass(&stringify!($provider).replace('_', "-"), QueueKind::Embedded).await;
        }
    )+};
}

on_the_embedded_queue!(
    bandwidth,
    bird,
    infobip,
    jasmin,
    kannel,
    messagebird,
    plivo,
    sinch,
    standard_webhooks,
    telnyx,
    vonage_messages,
    vonage_sms
);

#[test]
fn every_provider_has_its_vectors() {
    let providers = iosor::providers::names().filter(|provider| *provider != "generic");
    assert_eq!(providers.map(|provider| load(provider).len()).sum::<usize>(), 103);
}
