//! The command line.

mod api;
mod backup;
mod check;
mod client;
mod drain;
mod drill;
mod import;
mod init;
mod migrate;
mod send;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::ensure;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use serde_json::Value;

use self::client::{CallError, Target};
use crate::config::{Settings, SettingsError};
use crate::ledger::Ledger;
use crate::logging;
use crate::serve::{self, Role};

/// An edge gateway for inbound SMS webhooks: one message id, one event.
#[derive(Parser)]
#[command(name = "iosor", version)]
struct Arguments {
    #[command(flatten)]
    target: Target,
    /// Print the API's answers as JSON, a line for each row, with amounts in micros.
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Writes starter settings, with fresh secrets for a demo or for a provider.
    Init {
        /// Without it: a generic source and a demo tenant.
        #[arg(long, value_name = "NAME")]
        #[arg(value_parser = clap::builder::PossibleValuesParser::new(crate::providers::names()))]
        provider: Option<String>,
    },
    /// Validates the settings and examines this host. Changes nothing.
    Check,
    /// Signs a test message as a source's provider would, and sends it to the running gateway.
    Send(send::Options),
    #[command(subcommand)]
    Number(NumberCommand),
    /// Takes webhooks, settles them and delivers them.
    Serve {
        #[arg(long, value_delimiter = ',', default_value = "gateway,worker")]
        role: Vec<Role>,
    },
    /// Sends one message twice to the running gateway, and proves one event, row and debit.
    Drill(send::Sender),
    /// Stops intake and waits until nothing is left on the node, so that it can be retired.
    Drain(drain::Options),
    /// Checks the ledger's invariants, also while iosor runs. Exits 1 on any breach.
    Audit,
    /// Prints a script that completes iosor's commands in a shell.
    Completions { shell: clap_complete::Shell },
    /// Prints the manual page, or writes one for each command into a folder.
    Man { folder: Option<PathBuf> },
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

#[derive(Subcommand)]
enum NumberCommand {
    /// Allocate the numbers of a CSV file, all or none
    Import(import::Options),
}

pub fn main() -> ExitCode {
    let Err(error) = parse_and_run() else { return ExitCode::SUCCESS };
    // A reader such as `head` has had all that it wants.
    if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("iosor: {error:#}");
    let otherwise = if error.is::<SettingsError>() { 2 } else { 1 };
    ExitCode::from(error.downcast_ref().map_or(otherwise, CallError::exit_code))
}

fn command(document: &Value) -> clap::Command {
    let exit_codes = "Exit codes: 0 success, 1 failure, 2 wrong arguments or settings, 3 not found, \
                      4 conflict, 5 token refused, 6 out of reach (a retry can help).";
    api::add_commands(Arguments::command(), document).after_help(exit_codes)
}

fn parse_and_run() -> anyhow::Result<()> {
    let document = crate::admin::document();
    let given = command(&document).get_matches();
    let target = Target::from_matches(&given)?;
    match api::chosen(&given, &document) {
        Some((operation, given)) => block_on(api::run(&target.client()?, &operation, given)),
        None => run(&target, Arguments::from_arg_matches(&given)?, command(&document)),
    }
}

fn run(target: &Target, arguments: Arguments, all_commands: clap::Command) -> anyhow::Result<()> {
    let Arguments { command, json, .. } = arguments;
    let config = target.config.clone();
    match command {
        Command::Completions { shell } => completions(shell, all_commands),
        Command::Man { folder } => manual(folder.as_deref(), all_commands),
        Command::Init { provider } => block_on(init::run(&config, provider.as_deref())),
        Command::Check => block_on(check::run(&Settings::load(&config)?, json)),
        Command::Send(options) => block_on(send::run(&Settings::load(&config)?, options, json)),
        Command::Number(NumberCommand::Import(options)) => {
            block_on(import::run(&target.client()?, &options, json))
        }
        Command::Serve { role } => {
            let settings = Settings::load(&config)?;
            logging::start(&settings.log);
            serve::serve(&settings, &role)
        }
        Command::Drill(sender) => block_on(drill::run(&Settings::load(&config)?, &sender)),
        Command::Drain(options) => block_on(drain::run(&target.client()?, &options)),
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

fn completions(shell: clap_complete::Shell, mut commands: clap::Command) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut commands, "iosor", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

fn manual(folder: Option<&Path>, commands: clap::Command) -> anyhow::Result<()> {
    let Some(folder) = folder else {
        return Ok(clap_mangen::Man::new(commands).render(&mut io::stdout())?);
    };
    std::fs::create_dir_all(folder)?;
    Ok(clap_mangen::generate_to(commands, folder)?)
}

async fn audit(settings: &Settings) -> anyhow::Result<()> {
    let ledger = Ledger::open_existing(&settings.ledger, &settings.billing, &settings.data_dir)?;
    let report = ledger.audit().await?;
    writeln!(io::stdout(), "{report}")?;
    ensure!(report.is_sound(), "the ledger breaks its invariants");
    Ok(())
}
