//! `cargo xtask run`.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::{bench, host};

const XDP_CAPABILITIES: &str = "+bpf,+net_admin,+perfmon";

#[derive(clap::Args)]
pub struct Options {
    /// Attach the XDP guard to this interface. Uses sudo to get the three capabilities for it.
    #[arg(long, value_name = "NAME")]
    iface: Option<String>,
    /// The settings file.
    #[arg(long, default_value = "iosor.toml", value_name = "FILE")]
    config: PathBuf,
    /// Start Redis, PostgreSQL, RabbitMQ, two gateways and two workers on loopback, to try them.
    #[arg(long, conflicts_with_all = ["iface", "config"])]
    cluster: bool,
}

pub fn run(options: &Options) -> Result<()> {
    if options.cluster {
        return bench::cluster();
    }
    host::run(host::cargo().args(["build", "--release", "--locked"]))?;
    let iosor = host::target_dir().join("release/iosor");
    if !options.config.exists() {
        host::run(Command::new(&iosor).arg("init").arg("--config").arg(&options.config))?;
    }
    let needs_capabilities = options.iface.is_some() && !host::is_root() && host::can_be_root();
    let mut serve =
        if needs_capabilities { with_capabilities(&iosor)? } else { Command::new(iosor) };
    if let Some(interface) = &options.iface {
        serve.env("IOSOR_XDP__INTERFACE", interface);
    }
    // Becoming the gateway lets it receive signals itself.
    Err(serve.arg("serve").arg("--config").arg(&options.config).exec())
        .context("cannot start iosor")
}

/// Still as this user, so that the data folder stays theirs.
fn with_capabilities(program: &Path) -> Result<Command> {
    let id = |flag| host::output(Command::new("id").arg(flag));
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let mut kept: Vec<_> = names.filter(|name| name.starts_with("IOSOR_")).collect();
    kept.push("IOSOR_XDP__INTERFACE".into());
    let mut sudo = Command::new("sudo");
    sudo.arg(format!("--preserve-env={}", kept.join(",")))
        .args(["setpriv", "--init-groups", "--reuid", &id("-u")?, "--regid", &id("-g")?])
        .args(["--inh-caps", XDP_CAPABILITIES, "--ambient-caps", XDP_CAPABILITIES])
        .arg(program);
    Ok(sudo)
}
