//! How fast the ledger settles, and whether its size slows anything.

pub mod books;
mod import;
mod peer;
mod postgres;
mod routes;

use std::time::Duration;

use anyhow::Result;

use self::books::Books;
use crate::Options;
use crate::kit::rounds::{Spread, interleave};
use crate::kit::table::{Table, thousands};

struct Sizes {
    rounds: usize,
    /// Over twice what the table of new keys holds, so that a round pays for its own sweeps.
    batched_messages: u64,
    single_messages: u64,
    stored_messages: u64,
    tenants: u64,
    numbers: u64,
    ingest_time: Duration,
}

const FULL: Sizes = Sizes {
    rounds: 3,
    batched_messages: 600_000,
    single_messages: 5_000,
    stored_messages: 10_000_000,
    tenants: 10_000,
    numbers: 1_000_000,
    ingest_time: Duration::from_secs(5),
};

const QUICK: Sizes = Sizes {
    rounds: 1,
    batched_messages: 10_000,
    single_messages: 200,
    stored_messages: 20_000,
    tenants: 100,
    numbers: 5_000,
    ingest_time: Duration::from_millis(500),
};

enum Contender<'a> {
    BarePeer,
    OneAtATime,
    Empty,
    Prepared(&'a Books),
}

pub async fn run(options: &Options) -> Result<()> {
    import::run(sizes(options)).await?;
    on_sqlite(sizes(options)).await
}

pub async fn on_postgres(options: &Options) -> Result<()> {
    postgres::run(sizes(options)).await
}

fn sizes(options: &Options) -> &'static Sizes {
    if options.quick { &QUICK } else { &FULL }
}

async fn on_sqlite(sizes: &Sizes) -> Result<()> {
    let [stored, tenants, numbers] =
        [sizes.stored_messages, sizes.tenants, sizes.numbers].map(|n| thousands(n as f64));
    eprintln!("allocating {numbers} numbers");
    let wide = Books::new(sizes.tenants, sizes.numbers).await?;
    routes::run(sizes, &wide).await?;
    eprintln!("storing {stored} messages");
    let full = Books::small().await?;
    full.settle(sizes.stored_messages, books::BATCH).await?;

    let contenders = [
        ("A transaction per message, three bare statements".into(), Contender::BarePeer),
        ("A transaction per message, iosor's ledger".into(), Contender::OneAtATime),
        ("iosor, empty ledger".into(), Contender::Empty),
        (format!("iosor, {stored} messages stored"), Contender::Prepared(&full)),
        (format!("iosor, to {tenants} tenants and {numbers} numbers"), Contender::Prepared(&wide)),
    ];
    let rates = interleave(sizes.rounds, &contenders, async |(_, contender)| match contender {
        Contender::BarePeer => peer::settle(sizes.single_messages),
        Contender::OneAtATime => Books::small().await?.settle(sizes.single_messages, 1).await,
        Contender::Empty => {
            Books::small().await?.settle(sizes.batched_messages, books::BATCH).await
        }
        Contender::Prepared(books) => books.settle(sizes.batched_messages, books::BATCH).await,
    });
    let rates: Vec<_> = rates.await?.iter().map(|rates| Spread::of(rates, |rate| *rate)).collect();

    let (per_message, empty) = (rates[0].median.max(rates[1].median), rates[2].median);
    let mut table = Table::new(["Settling", "Messages/s", "To the faster per-message", "To empty"]);
    for ((name, _), rate) in contenders.iter().zip(rates) {
        let ratios = [per_message, empty].map(|base| format!("{:.2}x", rate.median / base));
        table.row([name, &rate.whole_numbers(), &ratios[0], &ratios[1]]);
    }
    println!("## Settling on SQLite\n\n{table}");
    println!("Batches of {}, each synced. Tenants have no endpoint.\n", books::BATCH);
    Ok(())
}
