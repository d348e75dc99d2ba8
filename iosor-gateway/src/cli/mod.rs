//! The command line.

mod backup;
mod client;
mod drain;
mod drill;
mod init;
mod migrate;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use clap::{Parser, Subcommand};

use crate::config::{Settings, SettingsError};
use crate::ledger::Ledger;
use crate::logging;
use crate::serve::{self, Role};

/// An edge gateway for inbound SMS webhooks: one message id, one event.
#[derive(Parser)]
#[command(name = "iosor", version)]
struct Arguments {
    /// The settings file.
    #[arg(long, short, global = true, default_value = "iosor.toml", value_name = "FILE")]
    config: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Writes starter settings, with fresh secrets and a demo tenant.
    Init,
    /// Takes webhooks, settles them and delivers them.
    Serve {
        #[arg(long, value_delimiter = ',', default_value = "gateway,worker")]
        role: Vec<Role>,
    },
    /// Sends one message twice to the running gateway, and proves one event, row and debit.
    Drill {
        /// The source to send through. By default, the first that can be used.
        #[arg(long)]
        source: Option<String>,
    },
    /// Stops intake and waits until nothing is left on the node, so that it can be retired.
    Drain(drain::Options),
    /// Checks the ledger's invariants, also while iosor runs. Exits 1 on any breach.
    Audit,
    /// Writes a consistent copy of the ledger to a new file, also while iosor runs.
    Backup { file: PathBuf },
    /// Fills an empty ledger from a backup, and audits it. Stop every node first.
    Restore { file: PathBuf },
    /// Moves the SQLite ledger to an empty PostgreSQL database, and audits it. Stop every node first.
    Migrate {
        /// The password may be left to PGPASSWORD.
        #[arg(long, value_name = "URL")]
        to: String,
        /// The authorities that PostgreSQL's certificate must come from.
        #[arg(long, value_name = "FILE")]
        ca_file: Option<PathBuf>,
    },
}

/// Exits 0 on success, 2 when the arguments or settings are wrong, and otherwise 1.
pub fn main() -> ExitCode {
    let Err(error) = run(Arguments::parse()) else { return ExitCode::SUCCESS };
    eprintln!("iosor: {error:#}");
    ExitCode::from(if error.is::<SettingsError>() { 2 } else { 1 })
}

fn run(Arguments { config, command }: Arguments) -> anyhow::Result<()> {
    match command {
        Command::Init => block_on(init::run(&config)),
        Command::Serve { role } => {
            let settings = Settings::load(&config)?;
            logging::start(&settings.log);
            serve::serve(&settings, &role)
        }
        Command::Drill { source } => {
            block_on(drill::run(&Settings::load(&config)?, source.as_deref()))
        }
        Command::Drain(options) => block_on(drain::run(&Settings::load(&config)?, &options)),
        Command::Backup { file } => backup::save(&Settings::load(&config)?, &file),
        Command::Restore { file } => backup::restore(&Settings::load(&config)?, &file),
        Command::Migrate { to, ca_file } => {
            migrate::run(&Settings::load(&config)?, &to, ca_file.as_deref())
        }
        Command::Audit => block_on(audit(&Settings::load(&config)?)),
    }
}

fn block_on(command: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}

async fn audit(settings: &Settings) -> anyhow::Result<()> {
    let ledger = Ledger::open_existing(&settings.ledger, &settings.billing, &settings.data_dir)?;
    let report = ledger.audit().await?;
    println!("{report}");
    ensure!(report.is_sound(), "the ledger breaks its invariants");
    Ok(())
}
