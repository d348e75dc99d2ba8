//! Each reading call of the admin API, and the changes and commands whose work grows with the ledger.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use iosor::message::Time;
use iosor_tests::postgres::Postgres;
use iosor_tests::{Gateway, QueueKind, Setup, TO};
use serde_json::{Value, json};

use crate::kit::load::Load;
use crate::kit::messages::Messages;
use crate::kit::table::{Table, thousands};

const BATCH: u64 = 1000;
/// Calls that take less everywhere share one row.
const PROMPT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_mins(10);

type Timings = Vec<(String, Duration)>;

pub async fn run(sizes: [u64; 2]) -> Result<()> {
    let postgres = Postgres::start().await;
    let (mut headings, mut columns) = (vec!["Operation".to_owned()], Vec::new());
    for (name, server) in [("SQLite", None), ("PostgreSQL", Some(&postgres))] {
        for size in sizes {
            let mut setup = Setup::new(QueueKind::Embedded);
            if let Some(server) = server {
                setup = setup.settings(&format!("ledger.url = '{}'", server.database().await));
            }
            headings.push(format!("{name}, {}", thousands(size as f64)));
            columns.push(measure(setup.start().await, size).await?);
        }
    }
    let (prompt, slow): (Vec<_>, Vec<_>) =
        (0..columns[0].len()).partition(|row| columns.iter().all(|column| column[*row].1 < PROMPT));
    let mut table = Table::new(headings);
    let mut add = |name: String, rows: &[usize]| {
        let slowest = |column: &Timings| rows.iter().map(|row| column[*row].1).max();
        let cells = columns.iter().map(|column| slowest(column).unwrap_or_default().as_secs_f64());
        table.row([name].into_iter().chain(cells.map(|seconds| format!("{seconds:.2} s"))));
    };
    slow.into_iter().for_each(|row| add(columns[0][row].0.clone(), &[row]));
    add(format!("The slowest of the {} others", prompt.len()), &prompt);
    println!("Once each, with this many messages, which are all one tenant's.\n\n{table}");
    Ok(())
}

/// For what a call leaves to the ledger's maintenance.
async fn until(mut is_done: impl AsyncFnMut() -> bool) -> Result<()> {
    let start = Instant::now();
    while !is_done().await {
        ensure!(start.elapsed() < LONGEST_WAIT, "the ledger's maintenance did not finish");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

async fn timed<T>(timings: &mut Timings, name: &str, operation: impl Future<Output = T>) -> T {
    let start = Instant::now();
    let outcome = operation.await;
    timings.push((name.into(), start.elapsed()));
    outcome
}

async fn measure(mut gateway: Gateway, size: u64) -> Result<Timings> {
    let (mut timings, since) = (Timings::new(), Time::now());
    let load =
        Load { max_requests: size / BATCH, ..Load::closed(gateway.webhooks, 2, LONGEST_WAIT) };
    let messages = Messages::to([TO.into()]);
    for _first_copies_then_twins in 0..2 {
        load.send(messages.clone().batches(BATCH)).await?;
    }
    gateway.settled().await;

    gateway.ok("PUT", "/v1/tenants/acme", json!({"price_micros": 1})).await;
    let held = async || gateway.get("/v1/tenants/acme").await["held"].clone();
    timed(&mut timings, "An allocation, until every unrouted message is routed", async {
        let allocation = json!({"tenant": "acme", "since": since});
        gateway.ok("PUT", &format!("/v1/numbers/{TO}"), allocation).await;
        until(async || held().await == size).await
    })
    .await?;
    timed(&mut timings, "A credit, until every held message is released", async {
        let credit = json!({"amount_micros": 20_000_000, "reference": "opening"});
        gateway.ok("POST", "/v1/tenants/acme/credits", credit).await;
        until(async || held().await == 0).await
    })
    .await?;
    every_reading_call(&gateway, &mut timings).await;
    let erasure = gateway.ok("DELETE", "/v1/senders/+12025550101", Value::Null);
    timed(&mut timings, "Erasing one sender", erasure).await;

    let backup = gateway.folder().join("backup.sqlite").display().to_string();
    for command in [&["status"][..], &["check"], &["drill"], &["audit"], &["backup", &backup]] {
        let output =
            timed(&mut timings, &format!("`iosor {}`", command[0]), gateway.run(command)).await;
        ensure!(output.status.success(), "{output:?}");
    }

    gateway.restart_with(|setup| setup.settings("ledger.retention = '1s'")).await;
    let newest = async || gateway.get("/v1/messages?limit=1").await["items"][0].clone();
    let erasure = until(async || newest().await["erased"] == true);
    timed(&mut timings, "Retention, until every message is erased", erasure).await?;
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
