//! How fast a backlog is delivered, and how long a message takes from webhook in to webhook out.

mod sink;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use iosor_tests::receiver::{Answer, Receiver};
use iosor_tests::{FROM, Gateway, QueueKind, SOURCE_TOKEN, Setup, TO};
use serde_json::{Value, json};

use self::sink::{Arrivals, Sink, clock_us};
use crate::Options;
use crate::kit::load::{Load, write_post};
use crate::kit::process::{cpu_time, resident_bytes};
use crate::kit::rounds::{Spread, interleave};
use crate::kit::table::{Table, megabytes, milliseconds, thousands};

const STUCK_NUMBER: &str = "+12025550101";
const FILL_BATCH: u64 = 100;
/// Filling pauses after this many, until they are settled, to stay under the queue's caps.
const FILL_STEP: u64 = 20_000;

struct Sizes {
    rounds: usize,
    drained: u64,
    stuck: u64,
    round_time: Duration,
    per_second: f64,
}

pub async fn run(options: &Options) -> Result<()> {
    let sizes = if options.quick {
        Sizes {
            rounds: 1,
            drained: 3000,
            stuck: 5000,
            round_time: Duration::from_secs(2),
            per_second: 50.0,
        }
    } else {
        Sizes {
            rounds: 5,
            drained: 100_000,
            stuck: 500_000,
            round_time: Duration::from_secs(10),
            per_second: 1000.0,
        }
    };
    let sink = Sink::start().await?;
    throughput(&sizes, &sink).await?;
    latency(&sizes, &sink).await
}

async fn throughput(sizes: &Sizes, sink: &Sink) -> Result<()> {
    let gateway = start(QueueKind::Embedded, sink).await;
    let measure = async |(): &()| {
        gateway.ok("POST", "/v1/tenants/acme/webhook/pause", Value::Null).await;
        fill(&gateway, TO, sizes.drained).await?;
        let cpu_before = cpu_time(&[gateway.pid()])?;
        gateway.ok("POST", "/v1/tenants/acme/webhook/resume", Value::Null).await;
        let arrivals = sink.take(sizes.drained).await?;
        let cpu = cpu_time(&[gateway.pid()])? - cpu_before;
        Ok((arrivals.per_second(), cpu.as_secs_f64() * 1e6 / sizes.drained as f64))
    };
    let samples = interleave(sizes.rounds, &[()], measure).await?.concat();
    let mut table =
        Table::new(["Backlog of one tenant", "Deliveries/s", "iosor's CPU per delivery"]);
    table.row([
        thousands(sizes.drained as f64),
        Spread::of(&samples, |sample| sample.0).whole_numbers(),
        format!("{:.0} µs", Spread::of(&samples, |sample| sample.1).median),
    ]);
    println!("## Delivery to a loopback receiver\n\n{table}");
    Ok(())
}

async fn latency(sizes: &Sizes, sink: &Sink) -> Result<()> {
    let hanging = Receiver::answering(|_| Answer::Hang).await;
    let beside = start(QueueKind::Embedded, sink).await;
    add_tenant(&beside, "stuck", STUCK_NUMBER, &hanging.url()).await;
    fill(&beside, STUCK_NUMBER, sizes.stuck).await?;
    let behind = thousands(sizes.stuck as f64);
    let contenders = [
        ("Alone".to_owned(), start(QueueKind::Embedded, sink).await),
        (format!("Beside a hanging tenant, {behind} behind"), beside),
        ("Alone, on Redis".to_owned(), start(QueueKind::Redis, sink).await),
    ];
    let measure = async |(_, gateway): &(String, Gateway)| {
        let load = Load::open(gateway.webhooks, 128, sizes.round_time, sizes.per_second);
        let tally = load.send(|_, out| write_messages(out, TO, 1)).await?;
        ensure!(
            tally.accepted == tally.offered,
            "only {} of {} were accepted",
            tally.accepted,
            tally.offered
        );
        sink.take(tally.accepted).await
    };
    let samples = interleave(sizes.rounds, &contenders, measure).await?;
    let pending =
        &contenders[1].1.get("/v1/tenants/stuck/webhook").await["endpoints"][0]["pending"];
    ensure!(*pending == sizes.stuck, "the hanging tenant was only {pending} behind");

    let at = |rounds: &[Arrivals], quantile| {
        Spread::of(rounds, |round| round.latency(quantile).as_secs_f64())
    };
    let shown = |seconds| milliseconds(Duration::from_secs_f64(seconds));
    let mut table =
        Table::new(["Tenant", "p50", "p99", "Worst round's p99", "p99 against alone", "Memory"]);
    for ((name, gateway), rounds) in contenders.iter().zip(&samples) {
        let p99 = at(rounds, 0.99);
        table.row([
            name.clone(),
            shown(at(rounds, 0.5).median),
            shown(p99.median),
            shown(p99.max),
            format!("{:.2}x", p99.median / at(&samples[0], 0.99).median),
            megabytes(resident_bytes(&[gateway.pid()])?),
        ]);
    }
    let rate = thousands(sizes.per_second);
    println!("## From webhook in to webhook out, at {rate} messages/s\n\n{table}");
    Ok(())
}

async fn start(queue: QueueKind, sink: &Sink) -> Gateway {
    let setup = Setup::new(queue).settings("delivery.allow_networks = ['127.0.0.0/8']");
    let gateway = setup.start().await;
    add_tenant(&gateway, "acme", TO, &sink.url).await;
    gateway
}

async fn add_tenant(gateway: &Gateway, id: &str, number: &str, url: &str) {
    gateway.add_tenant(id, number).await;
    gateway.ok("PUT", &format!("/v1/tenants/{id}"), json!({"webhook_url": url})).await;
}

/// Returns once `count` messages are settled.
async fn fill(gateway: &Gateway, to: &'static str, count: u64) -> Result<()> {
    for filled in (0..count).step_by(FILL_STEP as usize) {
        let max_requests = FILL_STEP.min(count - filled) / FILL_BATCH;
        let load =
            Load { max_requests, ..Load::closed(gateway.webhooks, 2, Duration::from_secs(60)) };
        let tally = load.send(|_, out| write_messages(out, to, FILL_BATCH)).await?;
        ensure!(tally.accepted == max_requests, "the gateway refused part of the backlog");
        gateway.settled().await;
    }
    Ok(())
}

fn write_messages(out: &mut Vec<u8>, to: &str, count: u64) {
    static NEXT_ID: AtomicU64 = AtomicU64::new(0);
    let (first, sent_us) = (NEXT_ID.fetch_add(count, Ordering::Relaxed), clock_us());
    let one = |id| format!(r#"{{"id":"{id}","from":"{FROM}","to":"{to}","text":"{sent_us}"}}"#);
    let body = format!("[{}]", (first..first + count).map(one).collect::<Vec<_>>().join(","));
    write_post(
        out,
        "/in/main",
        &format!("authorization: Bearer {SOURCE_TOKEN}\r\n"),
        body.as_bytes(),
    );
}
