//! Settling on PostgreSQL, against a transaction per message on the same server.

use std::time::Instant;

use anyhow::{Result, ensure};
use iosor::ledger::{LedgerSettings, LockCursor};
use iosor::message::Time;
use iosor::secret::Secret;
use iosor_tests::postgres::Postgres;

use super::books::{BATCH, Books};
use super::{Sizes, peer};
use crate::kit::rounds::{Spread, interleave};
use crate::kit::table::{Table, thousands};

enum Contender {
    BarePeer,
    OneAtATime,
    Batched { tenants: u64 },
}

pub async fn run(sizes: &Sizes) -> Result<()> {
    let server = Postgres::start().await;
    let books = async |tenants| {
        let url = Some(Secret::new(server.database().await));
        Books::at(&LedgerSettings { url, ..LedgerSettings::default() }, tenants, tenants).await
    };
    let tenants = sizes.tenants.min(1000);
    let contenders = [
        ("A transaction per message, one bare statement".into(), Contender::BarePeer),
        ("A transaction per message, iosor's ledger".into(), Contender::OneAtATime),
        ("iosor, to 10 tenants".into(), Contender::Batched { tenants: 10 }),
        (
            format!("iosor, to {} tenants", thousands(tenants as f64)),
            Contender::Batched { tenants },
        ),
    ];
    let mut listed_per_second = f64::INFINITY;
    let rates = interleave(sizes.rounds, &contenders, async |(_, contender)| match *contender {
        Contender::BarePeer => {
            peer::settle_on_postgres(&server.database().await, sizes.single_messages).await
        }
        Contender::OneAtATime => books(10).await?.settle(sizes.single_messages, 1).await,
        Contender::Batched { tenants } => {
            let books = books(tenants).await?;
            let rate = books.settle(sizes.batched_messages, BATCH).await?;
            listed_per_second = listed_per_second.min(list_keys(&books).await?);
            Ok(rate)
        }
    });
    let rates: Vec<_> = rates.await?.iter().map(|rates| Spread::of(rates, |rate| *rate)).collect();

    let per_message = rates[0].median.max(rates[1].median);
    let mut table = Table::new(["Settling", "Messages/s", "To the faster per-message"]);
    for ((name, _), rate) in contenders.iter().zip(rates) {
        table.row([name, &rate.whole_numbers(), &format!("{:.2}x", rate.median / per_message)]);
    }
    println!("## Settling on PostgreSQL\n\n{table}");
    println!("The server is on loopback, with its default settings. Every commit is synced.");
    println!("Keys listed for rebuilding locks: {}/s at worst.\n", thousands(listed_per_second));
    Ok(())
}

/// Returns the rate.
async fn list_keys(books: &Books) -> Result<f64> {
    let (start, mut cursor, mut keys) = (Instant::now(), Some(LockCursor::default()), 0);
    while let Some(after) = cursor {
        let page = books.ledger.locks_since(Time::from_secs(0), after).await?;
        (cursor, keys) = (page.next, keys + page.locks.len());
    }
    let elapsed = start.elapsed();
    let messages = books.ledger.read(|tx| tx.last_id("messages")).await?;
    ensure!(keys as i64 == messages, "{keys} keys for {messages} messages");
    Ok(keys as f64 / elapsed.as_secs_f64())
}
