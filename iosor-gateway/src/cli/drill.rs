//! `iosor drill`: one message twice, and the proof that it counted once.

use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use reqwest::Method;
use serde_json::{Value, json};

use super::client::Client;
use super::send::{Sender, read_answer};
use crate::admin::drill::{DrillAnswer, DrillAnswers};
use crate::config::Settings;
use crate::ingress::drill;
use crate::message::{RawRequest, Time};
use crate::providers::{Request, Source, request_parts};

/// The drill pays from a wallet of its own.
const TENANT: &str = "iosor-drill";
const PATIENCE: Duration = Duration::from_secs(30);

enum Way {
    FrontDoor(RawRequest),
    /// With the reason that the front door is shut.
    Admin(&'static str),
}

pub async fn run(settings: &Settings, sender: &Sender) -> anyhow::Result<()> {
    let source = sender.source(settings)?;
    let way = choose_way(settings, sender, source)?;
    let (client, name, mut out) = (Client::new(settings)?, source.name(), io::stdout());
    if !sender.forward {
        prepare_tenant(&client, settings).await?;
    }
    let key = send_twice(&client, name, &way, sender.forward).await?;
    let entrance = if matches!(way, Way::Admin(_)) { "the admin port, for " } else { "" };
    writeln!(out, "Sent one message twice to {entrance}/in/{name}: accepted, then duplicate.")?;
    writeln!(out, "lock key   {key}")?;

    let mut show = async |what: &str, export: &str, counts: fn(&Value) -> bool| {
        let row = only_row(&client, &format!("{export}?key={key}"), what, counts).await?;
        writeln!(out, "{what:<10} {row}")?;
        anyhow::Ok(row)
    };
    let proved = if sender.forward {
        let is_taken = |row: &Value| row["status"].as_u64().is_some_and(|status| status / 100 == 2);
        show("delivery", &format!("/v1/sources/{name}/forwarding/attempts"), is_taken).await?;
        "One event, one delivery to the application."
    } else {
        let row = show("inbox row", "/v1/messages/export", |_| true).await?;
        ensure!(row["state"] == "billed", "the inbox row is {}, not billed", row["state"]);
        show("debit", "/v1/ledger/export", |_| true).await?;
        "One event, one inbox row, one debit."
    };
    show("twin", "/v1/twins/export", |_| true).await?;
    writeln!(out, "{proved}")?;
    if let Way::Admin(reason) = way {
        writeln!(out, "Not proved: the webhook port, and verification. {reason}.")?;
    }
    if source.forward_to().is_some() && !sender.forward {
        writeln!(
            out,
            "Not proved: forwarding. The application was sent nothing; --forward sends it one message."
        )?;
    }
    Ok(())
}

fn choose_way(settings: &Settings, sender: &Sender, source: &Source) -> anyhow::Result<Way> {
    let sms = drill::message(source, sender.forward).map_err(anyhow::Error::msg)?;
    let Some(signed) = sender.sign(source, &sms)? else {
        return Ok(Way::Admin(
            "Only the provider can sign for this source, which holds a public key",
        ));
    };
    let (head, listen) = (request_parts(&signed, "/")?, &settings.listen);
    let own_address = match listen.webhooks.ip() {
        IpAddr::V4(ip) if ip.is_unspecified() || ip.is_loopback() => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(ip) if ip.is_unspecified() => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    let is_proxy = listen.trusted_proxies.iter().any(|network| network.contains(&own_address));
    let verdict = source.verify(&Request::new(&head, &signed.body), own_address, Time::now());
    Ok(if verdict.is_err_and(|refusal| refusal.reason() == "network") {
        Way::Admin("This host is not in the source's allow_networks")
    } else if listen.proxy_protocol && is_proxy {
        Way::Admin("The port expects the PROXY protocol from this host")
    } else {
        Way::FrontDoor(signed)
    })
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
    let (number, allocation) = (format!("/v1/numbers/{}", drill::TO), json!({"tenant": TENANT}));
    client.admin(Method::PUT, &number, Some(allocation)).await.map(drop)
}

/// Returns the lock key.
async fn send_twice(
    client: &Client,
    source: &str,
    way: &Way,
    forward: bool,
) -> anyhow::Result<String> {
    let copies: Vec<DrillAnswer> = match way {
        Way::FrontDoor(request) => {
            let send = async || read_answer(client.webhook(source, request).await?).await;
            vec![send().await?, send().await?]
        }
        Way::Admin(_) => {
            let (path, options) =
                (format!("/v1/sources/{source}/drill"), json!({"forward": forward}));
            let answers = client.admin(Method::POST, &path, Some(options)).await?;
            serde_json::from_str::<DrillAnswers>(&answers)?.copies
        }
    };
    let results: Vec<_> = copies.iter().map(|copy| copy.result.as_str()).collect();
    ensure!(results == ["accepted", "duplicate"], "the gateway said {}", results.join(", then "));
    let (key, twin_key) = (&copies[0].key, &copies[1].key);
    ensure!(key == twin_key, "the copies got two keys, {key} and {twin_key}");
    Ok(key.clone())
}

async fn only_row(
    client: &Client,
    export: &str,
    what: &str,
    counts: fn(&Value) -> bool,
) -> anyhow::Result<Value> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let (rows, others): (Vec<_>, Vec<_>) =
            client.export(export).await?.into_iter().partition(counts);
        match (rows.as_slice(), others.last()) {
            ([row], _) => return Ok(row.clone()),
            ([], _) if Instant::now() < deadline => {
                tokio::time::sleep(Duration::from_millis(50)).await
            }
            ([], Some(failure)) => bail!("no {what} yet, and iosor keeps trying: {failure}"),
            ([], None) => bail!("no {what} after {} s: is a worker running?", PATIENCE.as_secs()),
            (rows, _) => bail!("{} rows where one {what} was due", rows.len()),
        }
    }
}
