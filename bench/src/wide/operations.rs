//! Each reading call of the admin API, and the changes and commands whose work grows with the ledger.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use iosor::message::Time;
use iosor_tests::{Gateway, QueueKind, TO, wait_until};
use serde_json::{Value, json};

use crate::kit::load::Load;
use crate::kit::messages::Messages;
use crate::kit::table::{Table, milliseconds, thousands};

const BATCH: u64 = 1000;
/// Calls that take less at both sizes share one row.
const PROMPT: Duration = Duration::from_millis(20);

type Timings = Vec<(String, Duration)>;

pub async fn run(sizes: [u64; 2]) -> Result<()> {
    let (small, large) = (measure(sizes[0]).await?, measure(sizes[1]).await?);
    let [small_size, large_size] = sizes.map(|size| format!("{} messages", thousands(size as f64)));
    let mut table = Table::new(["Operation", &small_size, &large_size]);
    let (prompt, slow): (Vec<_>, Vec<_>) =
        small.iter().zip(&large).partition(|(small, large)| small.1.max(large.1) < PROMPT);
    for ((name, small), (_, large)) in slow {
        table.row([name.clone(), milliseconds(*small), milliseconds(*large)]);
    }
    let slowest =
        |times: &mut dyn Iterator<Item = Duration>| milliseconds(times.max().unwrap_or_default());
    table.row([
        format!("The slowest of the {} others", prompt.len()),
        slowest(&mut prompt.iter().map(|(small, _)| small.1)),
        slowest(&mut prompt.iter().map(|(_, large)| large.1)),
    ]);
    println!(
        "Once each, on the embedded queue and SQLite. All messages are one tenant's.\n\n{table}"
    );
    Ok(())
}

async fn timed<T>(timings: &mut Timings, name: &str, operation: impl Future<Output = T>) -> T {
    let start = Instant::now();
    let outcome = operation.await;
    timings.push((name.into(), start.elapsed()));
    outcome
}

async fn measure(size: u64) -> Result<Timings> {
    let (gateway, mut timings) = (Gateway::start(QueueKind::Embedded).await, Timings::new());
    gateway.ok("PUT", "/v1/tenants/acme", json!({"price_micros": 1})).await;
    gateway.ok("PUT", &format!("/v1/numbers/{TO}"), json!({"tenant": "acme"})).await;
    let load = Load {
        max_requests: size / BATCH,
        ..Load::closed(gateway.webhooks, 2, Duration::from_secs(600))
    };
    let messages = Messages::to([TO.into()]);
    for _first_copies_then_twins in 0..2 {
        load.send(messages.clone().batches(BATCH)).await?;
    }
    gateway.settled().await;

    let balance = async || gateway.get("/v1/tenants/acme").await["balance_micros"].clone();
    timed(&mut timings, "A credit, until every held message is released", async {
        let credit = json!({"amount_micros": 20_000_000, "reference": "opening"});
        gateway.ok("POST", "/v1/tenants/acme/credits", credit).await;
        wait_until("the release", async || balance().await == 20_000_000 - size).await;
    })
    .await;
    every_reading_call(&gateway, &mut timings).await;
    let erasure = gateway.ok("DELETE", "/v1/senders/+12025550101", Value::Null);
    timed(&mut timings, "Erasing one sender", erasure).await;

    let backup = gateway.folder().join("backup.sqlite").display().to_string();
    for command in [&["status"][..], &["check"], &["drill"], &["audit"], &["backup", &backup]] {
        let output =
            timed(&mut timings, &format!("`iosor {}`", command[0]), gateway.run(command)).await;
        ensure!(output.status.success(), "{output:?}");
    }
    Ok(timings)
}

async fn every_reading_call(gateway: &Gateway, timings: &mut Timings) {
    let key = gateway.get("/v1/messages?limit=1").await["items"][0]["key"].clone();
    let month = Time::now().to_string();
    let document = gateway.get("/openapi.json").await;
    let paths = document["paths"].as_object().into_iter().flatten();
    for (template, _) in paths.filter(|(_, methods)| methods.get("get").is_some()) {
        let path =
            [("{id}", "acme"), ("{number}", TO), ("{name}", "main"), ("{month}", &month[..7])]
                .into_iter()
                .chain(key.as_str().map(|key| ("{key}", key)))
                .fold(template.clone(), |path, (name, value)| path.replace(name, value));
        let reply =
            timed(timings, &format!("`GET {template}`"), gateway.call("GET", &path, Value::Null))
                .await;
        // Such as the dead letters of a tenant without an endpoint.
        if !reply.is_success() {
            timings.pop();
        }
    }
}
