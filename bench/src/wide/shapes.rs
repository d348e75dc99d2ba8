//! The gateway under traffic that it was not tuned for.

use std::time::Duration;

use anyhow::Result;
use iosor_tests::{QueueKind, SOURCE_TOKEN};
use tempfile::TempDir;

use crate::kit::load::{Load, Tally};
use crate::kit::messages::Messages;
use crate::kit::servers::Server;
use crate::kit::table::{Table, milliseconds, percent, thousands};
use crate::kit::tls::self_signed;
use crate::kit::wrk::{Traffic, Wrk, recipients};

#[derive(Clone, Copy)]
enum Shape {
    Connections(usize),
    NewConnections {
        tls: bool,
    },
    /// In characters of three bytes each.
    Text(usize),
    Batch(u64),
    /// As after a whole window of traffic.
    FullGenerations,
}

const SHAPES: [(&str, Shape); 9] = [
    ("512 connections", Shape::Connections(512)),
    ("5,000 connections", Shape::Connections(5000)),
    ("A new connection each", Shape::NewConnections { tls: false }),
    ("A new TLS connection each", Shape::NewConnections { tls: true }),
    ("Texts of 1,000 CJK characters", Shape::Text(1000)),
    ("Texts of 10,000 CJK characters", Shape::Text(10_000)),
    ("Batches of 100", Shape::Batch(100)),
    ("Batches of 1,000", Shape::Batch(1000)),
    ("Every generation of locks full", Shape::FullGenerations),
];

/// Redis starts a generation for each quarter of this.
const MAX_LOCKS: u64 = 2_000_000;

pub async fn run(quick: bool) -> Result<()> {
    let seconds = if quick { 1 } else { 3 };
    let mut table = Table::new([
        "Traffic",
        "Embedded, messages/s",
        "p99",
        "Shed",
        "Redis, messages/s",
        "p99",
        "Shed",
    ]);
    for (name, shape) in SHAPES {
        let mut row = vec![name.to_owned()];
        for queue in [QueueKind::Embedded, QueueKind::Redis] {
            row.extend(measure(queue, shape, seconds, quick).await?);
        }
        table.row(row);
    }
    println!("One round of {seconds} s each, in the gateway role with default limits.\n\n{table}");
    Ok(())
}

async fn measure(queue: QueueKind, shape: Shape, seconds: u64, quick: bool) -> Result<[String; 3]> {
    let (folder, max_locks) = (TempDir::new()?, if quick { 8000 } else { MAX_LOCKS });
    let (scheme, settings) = match shape {
        Shape::NewConnections { tls: true } => ("https", self_signed(&folder)?.0),
        Shape::FullGenerations => ("http", format!("queue.max_locks = {max_locks}")),
        _ => ("http", String::new()),
    };
    let server = Server::iosor(queue, "gateway", &settings).await?;
    let (messages, duration) = (Messages::to(recipients()), Duration::from_secs(seconds));
    let closed = |connections| Load::closed(server.address, connections, duration);
    let (connections, traffic) = match shape {
        Shape::Connections(connections) => (connections, Traffic::Usual),
        Shape::NewConnections { .. } => (128, Traffic::NewConnections),
        Shape::FullGenerations => {
            for _ in 0..4 {
                let load =
                    Load { max_requests: max_locks / 4000, duration: duration * 20, ..closed(4) };
                load.send(Messages::to(recipients()).batches(1000)).await?;
                tokio::time::sleep(Duration::from_millis(1100)).await;
            }
            (512, Traffic::Usual)
        }
        Shape::Text(characters) => {
            let tally = closed(128).send(messages.saying(&"語".repeat(characters)).fresh());
            return Ok(cells_of(&tally.await?, 1));
        }
        Shape::Batch(size) => {
            return Ok(cells_of(&closed(16).send(messages.batches(size)).await?, size));
        }
    };
    let url = format!("{scheme}://{}/in/main", server.address);
    let report =
        Wrk { url: &url, token: SOURCE_TOKEN, connections, seconds, traffic }.run().await?;
    let answered = report.acknowledged() + report.refused;
    Ok(cells(report.acknowledged_per_second(), report.p99(), report.refused, answered))
}

fn cells_of(tally: &Tally, messages_each: u64) -> [String; 3] {
    let per_second = tally.per_second(tally.accepted * messages_each);
    cells(per_second, tally.latency(0.99), tally.shed, tally.sent)
}

fn cells(per_second: f64, p99: Duration, shed: u64, sent: u64) -> [String; 3] {
    [thousands(per_second), milliseconds(p99), percent(shed, sent)]
}
