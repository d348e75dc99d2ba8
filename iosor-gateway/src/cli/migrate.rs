//! `iosor migrate`: moves the settings' SQLite ledger to PostgreSQL.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};

use super::backup::counting_rows;
use crate::config::Settings;
use crate::ledger::db::{Location, Server};
use crate::ledger::transfer;

pub fn run(settings: &Settings, url: &str, ca_file: Option<&Path>) -> Result<()> {
    ensure!(
        !settings.ledger.is_postgres(),
        "ledger.url names PostgreSQL already: migrate with the settings of the SQLite ledger, \
         and change them afterwards"
    );
    ensure!(Server::is_named_by(url), "--to must be a postgres:// URL");
    let target = Server::new(url, ca_file).map_err(|mistake| anyhow!("--to {mistake}"))?;
    let target = Location::Postgres(target);
    let file = settings.ledger.sqlite_path(&settings.data_dir).map_err(anyhow::Error::msg)?;
    let (report, rows) = counting_rows(|progress| transfer::migrate(&file, &target, progress))?;
    println!("Moved {rows} rows to PostgreSQL.\n{report}");
    println!("Now set ledger.url to that database. {} can no longer be served.", file.display());
    Ok(())
}
