//! How soon the console's calls answer over a large ledger, and what an export costs beside ingest.

mod calls;
mod export;
mod history;

use anyhow::Result;
use iosor_tests::{QueueKind, Setup};

use crate::Options;
use crate::kit::table::thousands;
use crate::settle::books::Books;

pub async fn run(options: &Options) -> Result<()> {
    let (messages, tenants, numbers) =
        if options.quick { (12_000, 10, 100) } else { (10_000_000, 1000, 10_000) };
    eprintln!("Settling {} messages", thousands(messages as f64));
    let books = Books::new(tenants, numbers).await?;
    history::fill(&books, messages).await?;
    let setup = Setup::new(QueueKind::Embedded).ledger(&books.path()?);
    let gateway = setup.try_start().await.map_err(anyhow::Error::msg)?;
    println!("## The console, with {} messages in the ledger\n", thousands(messages as f64));
    calls::measure(&gateway, &books, options).await?;
    export::measure(&gateway, options).await
}
