//! What many tenants and numbers cost a gateway.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use iosor::ledger::numbers::Claim;
use iosor::message::Time;
use iosor::routing::Routes;
use iosor_tests::{QueueKind, Setup};

use super::Sizes;
use super::books::{Books, number, tenant};
use crate::kit::load::Load;
use crate::kit::messages::Messages;
use crate::kit::process::resident_bytes;
use crate::kit::rounds::{Spread, interleave};
use crate::kit::table::{Table, megabytes, milliseconds, thousands};

const CONNECTIONS: usize = 512;

struct Sample {
    per_second: f64,
    idle_bytes: u64,
}

pub async fn run(sizes: &Sizes, wide: &Books) -> Result<()> {
    let small = Books::small().await?;
    let contenders = [(&small, small.numbers), (wide, small.numbers), (wide, wide.numbers)];
    let samples = interleave(sizes.rounds, &contenders, async |&(books, recipients)| {
        ingest(books, recipients, sizes.ingest_time).await
    });
    let samples = samples.await?;
    let rate = |samples| Spread::of(samples, |sample: &Sample| sample.per_second);
    let headings =
        ["Tenants", "Numbers", "Numbers written to", "Requests/s", "Ratio", "Idle memory"];
    let mut table = Table::new(headings);
    for ((books, recipients), own) in contenders.into_iter().zip(&samples) {
        let counts = [books.tenants, books.numbers, recipients].map(|n| thousands(n as f64));
        let figures = [
            rate(own).whole_numbers(),
            format!("{:.2}x", rate(own).median / rate(&samples[0]).median),
            megabytes(Spread::of(own, |sample| sample.idle_bytes as f64).median as u64),
        ];
        table.row(counts.into_iter().chain(figures));
    }
    println!("## Ingest with many tenants and numbers\n\n{table}");
    one_allocation(wide).await
}

async fn ingest(books: &Books, recipients: u64, time: Duration) -> Result<Sample> {
    let setup = Setup::new(QueueKind::Embedded).ledger(&books.path()?).roles("gateway");
    let gateway = setup.try_start().await.map_err(anyhow::Error::msg)?;
    let idle_bytes = resident_bytes(&[gateway.pid()])?;
    // A stride, so that a short run too reaches every tenant and all of the table.
    let scattered = (0..recipients).map(|index| number(index * 7919 % recipients));
    let requests = Messages::to(scattered).with_twins();
    let tally = Load::closed(gateway.webhooks, CONNECTIONS, time).send(requests).await?;
    ensure!(tally.rejected == 0, "{} requests were rejected", tally.rejected);
    Ok(Sample { per_second: tally.per_second(tally.accepted), idle_bytes })
}

async fn one_allocation(books: &Books) -> Result<()> {
    let start = Instant::now();
    let routes = Routes::load(books.ledger.clone()).await?;
    let loading = start.elapsed();
    let (new, claim) = (number(books.numbers), Claim { tenant: tenant(0), ..Claim::default() });
    books.ledger.allocate(&new, claim, Time::now()).await?;
    let start = Instant::now();
    let changes = routes.refresh().await?;
    let refreshing = start.elapsed();
    ensure!(routes.lookup("main", &new).is_some(), "the new number has no route");
    println!(
        "Loading all routes takes {}. After one new allocation, {changes} row is read, in {}.\n",
        milliseconds(loading),
        milliseconds(refreshing)
    );
    Ok(())
}
