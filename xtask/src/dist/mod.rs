//! `cargo xtask dist`: builds the Debian package, and tries both ways of installing.

mod deb;
mod sandbox;
mod trial;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::host::{self, Package};
use crate::test::IPROUTE;

const TOOLS: &[Package] = &[
    Package { name: "binutils", provides: "strip" },
    Package { name: "dpkg-dev", provides: "dpkg-shlibdeps" },
];
const CHECKERS: &[Package] = &[
    IPROUTE,
    Package { name: "adduser", provides: "adduser" },
    Package { name: "lintian", provides: "lintian" },
    Package { name: "procps", provides: "/bin/kill" },
    Package { name: "systemd", provides: "systemd-analyze" },
];
const SCRIPTS: [&str; 3] = ["postinst", "prerm", "postrm"];

#[derive(clap::Args)]
pub struct Options {
    /// Then install iosor in private namespaces, and try it there. Needs root or sudo.
    #[arg(long, num_args = 0..=1, default_missing_value = "both", value_name = "WAY")]
    check: Option<Way>,
    /// Cargo's profile.
    #[arg(long, default_value = "release")]
    profile: String,
    /// Package this binary instead of building one.
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// How the check runs itself again, inside the namespaces.
    #[arg(long, hide = true, requires = "check")]
    inside: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Way {
    Package,
    /// `cargo install`, of the last commit.
    Cargo,
    Both,
}

pub fn run(options: &Options) -> Result<()> {
    if let (true, Some(file)) = (options.inside, &options.binary) {
        let sandbox = sandbox::Sandbox::build()?;
        return match options.check {
            Some(Way::Package) => trial::package(&sandbox, file),
            _ => trial::binary(&sandbox, file),
        };
    }
    host::install(TOOLS)?;
    let binary = options.binary.clone().map_or_else(|| compile(&options.profile), Ok)?;
    let package = deb::build(&binary)?;
    println!("{}", package.display());

    let Some(way) = options.check else { return Ok(()) };
    host::install(CHECKERS)?;
    ensure!(host::can_be_root(), "the check needs root, or sudo");
    if way != Way::Cargo {
        host::run(Command::new("lintian").args(["--fail-on", "error,warning"]).arg(&package))?;
        sandbox::enter("package", &package)?;
    }
    if way != Way::Package {
        sandbox::enter("cargo", &cargo_install(&options.profile)?)?;
    }
    Ok(())
}

pub fn lint() -> Result<()> {
    host::install(&[Package { name: "shellcheck", provides: "shellcheck" }])?;
    host::run(Command::new("shellcheck").current_dir(source("debian")).args(SCRIPTS))
}

fn source(name: &str) -> PathBuf {
    host::workspace().join("packaging").join(name)
}

fn compile(profile: &str) -> Result<PathBuf> {
    host::run(host::cargo().args(["build", "--locked", "--profile", profile]))?;
    Ok(host::target_dir().join(if profile == "dev" { "debug" } else { profile }).join("iosor"))
}

fn cargo_install(profile: &str) -> Result<PathBuf> {
    let root = host::fresh_folder("dist/installed")?;
    let repository = format!("file://{}", host::workspace().display());
    let mut cargo = host::cargo();
    // Nothing of the checkout's own Cargo settings may help, and `cargo run` passed this one on.
    cargo.current_dir(Path::new("/")).env_remove("LIBSQLITE3_FLAGS");
    cargo.args(["install", "--locked", "--profile", profile, "--git", &repository]);
    cargo.arg("iosor-gateway").arg("--root").arg(&root);
    host::run(cargo.arg("--target-dir").arg(host::target_dir()))?;
    Ok(root.join("bin/iosor"))
}
