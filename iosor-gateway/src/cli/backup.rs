//! `iosor backup` and `iosor restore`.

use std::path::Path;

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::config::Settings;
use crate::ledger::db::Location;
use crate::ledger::transfer::{self, Progress};
use crate::serve::data_dir;

pub fn save(settings: &Settings, file: &Path) -> Result<()> {
    let ledger = location(settings)?;
    let ((), rows) = counting_rows(|progress| transfer::back_up(&ledger, file, progress))?;
    println!("Wrote {rows} rows to {}.", file.display());
    Ok(())
}

pub fn restore(settings: &Settings, file: &Path) -> Result<()> {
    let (ledger, _ownership) = (location(settings)?, data_dir::own(&settings.data_dir)?);
    let (report, rows) = counting_rows(|progress| transfer::restore(file, &ledger, progress))?;
    println!("Restored {rows} rows from {}.\n{report}", file.display());
    ensure!(report.is_sound(), "the ledger is restored, but it breaks its invariants");
    Ok(())
}

fn location(settings: &Settings) -> Result<Location> {
    settings.ledger.location(&settings.data_dir).map_err(anyhow::Error::msg)
}

/// Shows the count on a terminal while `copy` runs, and returns it.
pub fn counting_rows<T>(
    copy: impl FnOnce(Progress<'_>) -> crate::ledger::Result<T>,
) -> Result<(T, u64)> {
    let style = ProgressStyle::with_template("{spinner} {human_pos} rows copied in {elapsed}")?;
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    Ok((copy(&|rows| bar.inc(rows))?, bar.position()))
}
