//! `iosor drill`: one message twice, through the front door, and the proof that it counted once.

use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use reqwest::Method;
use serde_json::{Value, json};

use super::client::Client;
use crate::config::Settings;
use crate::message::{Body, RawRequest, Sms, Time};
use crate::providers::Source;

/// The drill pays from a wallet of its own. Country code 999 belongs to no country.
const TENANT: &str = "iosor-drill";
const FROM: &str = "+99900000002";
const TO: &str = "+99900000001";
const PATIENCE: Duration = Duration::from_secs(30);

pub async fn run(settings: &Settings, source: Option<&str>) -> anyhow::Result<()> {
    let now = Time::now();
    let sms = Sms {
        id: Some(format!("drill-{}", hex::encode(rand::random::<[u8; 12]>()))),
        from: FROM.into(),
        to: TO.into(),
        body: Body::Text(format!("drill at {now}")),
        sent_at: None,
        ..Sms::default()
    };
    let (source, request) = compose(settings, source, &sms)?;
    let client = Client::new(settings)?;
    prepare_tenant(&client, settings).await?;

    let key = send(&client, source, &request, "accepted").await?;
    let twin_key = send(&client, source, &request, "duplicate").await?;
    ensure!(key == twin_key, "the copies got two keys, {key} and {twin_key}");
    println!("Sent one message twice to /in/{}: accepted, then duplicate.", source.name());
    println!("lock key   {key}");

    let row = only_row(&client, &format!("/v1/messages/export?key={key}"), "inbox row").await?;
    ensure!(row["state"] == "billed", "the inbox row is {}, not billed", row["state"]);
    println!("inbox row  {row}");
    let debit = only_row(&client, &format!("/v1/ledger/export?key={key}"), "debit").await?;
    println!("debit      {debit}");
    let twin = only_row(&client, &format!("/v1/twins/export?key={key}"), "twin").await?;
    println!("twin       {twin}");
    println!("One event, one inbox row, one debit.");
    Ok(())
}

fn compose<'a>(
    settings: &'a Settings,
    name: Option<&str>,
    sms: &Sms,
) -> anyhow::Result<(&'a Source, RawRequest)> {
    let mut reasons = Vec::new();
    for source in settings.sources.iter().filter(|s| name.is_none_or(|name| *name == **s.name())) {
        let reason = match source.compose(sms, Time::now()) {
            Ok(request) if source.forward_to().is_none() => return Ok((source, request)),
            Ok(_) => "it forwards, so it has no inbox and charges nothing".into(),
            Err(error) => error.to_string(),
        };
        reasons.push(format!("cannot drill through source {}: {reason}", source.name()));
    }
    ensure!(!reasons.is_empty(), "the settings have no source {}", name.unwrap_or("at all"));
    bail!(reasons.join("; "))
}

async fn prepare_tenant(client: &Client, settings: &Settings) -> anyhow::Result<()> {
    let tenant = format!("/v1/tenants/{TENANT}");
    let terms = json!({"price_micros": 1, "monthly_limit_micros": 1_000_000_000});
    let state: Value =
        serde_json::from_str(&client.admin(Method::PUT, &tenant, Some(terms)).await?)?;
    if state["active"] != true || state["balance_micros"] == 0 {
        let credit = json!({
            "amount_micros": settings.billing.activation_floor_micros.max(1_000_000),
            "reference": format!("drill-{}", Time::now().millis()),
        });
        client.admin(Method::POST, &format!("{tenant}/credits"), Some(credit)).await?;
    }
    let allocation = json!({"tenant": TENANT});
    client.admin(Method::PUT, &format!("/v1/numbers/{TO}"), Some(allocation)).await.map(drop)
}

/// Returns the lock key.
async fn send(
    client: &Client,
    source: &Source,
    request: &RawRequest,
    expected: &str,
) -> anyhow::Result<String> {
    let response = client.webhook(source.name(), request).await?;
    let (status, headers) = (response.status(), response.headers().clone());
    ensure!(status.is_success(), "the gateway answered {status}: {}", response.text().await?);
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let result = header("iosor-result").unwrap_or("nothing");
    ensure!(result == expected, "the gateway said {result} where {expected} was due");
    header("iosor-key").map(String::from).context("the gateway named no lock key")
}

async fn only_row(client: &Client, export: &str, what: &str) -> anyhow::Result<Value> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match client.export(export).await?.as_slice() {
            [row] => return Ok(row.clone()),
            [] if Instant::now() < deadline => tokio::time::sleep(Duration::from_millis(50)).await,
            [] => bail!("no {what} after {} s: is a worker running?", PATIENCE.as_secs()),
            rows => bail!("{} rows where one {what} was due", rows.len()),
        }
    }
}
