//! Running commands on this machine, and installing what they need.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

pub fn target_dir() -> PathBuf {
    workspace().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// An empty folder at this path under the target folder.
pub fn fresh_folder(path: &str) -> Result<PathBuf> {
    let folder = target_dir().join(path);
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

/// Cargo, at the root of the workspace.
pub fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(workspace());
    // These describe xtask, and build scripts that watch them would run again at every change.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    cargo
}

pub fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().to_string_lossy().into_owned();
    let status = command.status().with_context(|| format!("cannot run {program}"))?;
    ensure!(status.success(), "{program} failed ({status})");
    Ok(())
}

/// What a command prints, trimmed.
pub fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program} failed ({})", output.status);
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

pub fn is_root() -> bool {
    output(Command::new("id").arg("-u")).is_ok_and(|id| id == "0")
}

/// Asks for a password if sudo wants one and there is a terminal.
pub fn can_be_root() -> bool {
    is_root() || Command::new("sudo").arg("true").status().is_ok_and(|status| status.success())
}

pub fn as_root(program: impl AsRef<std::ffi::OsStr>) -> Command {
    if is_root() {
        return Command::new(program);
    }
    let mut sudo = Command::new("sudo");
    sudo.arg(program);
    sudo
}

/// Looks in `PATH`, and in the system folders that an ordinary user's `PATH` leaves out.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path)
        .chain(["/usr/sbin".into(), "/sbin".into()])
        .map(|folder| folder.join(name))
        .find(|candidate| candidate.exists())
}

/// A Debian package, and a program name or absolute path that shows it is there.
pub struct Package {
    pub name: &'static str,
    pub provides: &'static str,
}

/// Installs the missing ones through apt, or fails naming them.
pub fn install(packages: &[Package]) -> Result<()> {
    let missing = packages.iter().filter(|package| find_program(package.provides).is_none());
    let names: Vec<_> = missing.map(|package| package.name).collect();
    if names.is_empty() {
        return Ok(());
    }
    if find_program("apt-get").is_none() || !can_be_root() {
        bail!("install these packages (Debian's names): {}", names.join(" "));
    }
    eprintln!("Installing {}", names.join(" "));
    run(as_root("apt-get").args(["update", "-qq"]))?;
    run(as_root("env")
        .args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "-qq", "-y"])
        .args(["--no-install-recommends", "-o", "DPkg::Lock::Timeout=300"])
        .args(names))
}

/// Installs a conda-forge package under the target folder, once, and returns its root.
pub fn conda_forge(name: &str, version: &str, options: &[&str]) -> Result<PathBuf> {
    let root = target_dir().join(format!("conda/{name}-{version}"));
    if !root.join("conda-meta/history").exists() {
        let mut create = Command::new("micromamba");
        create.args(["create", "--yes", "--quiet", "--channel", "conda-forge"]).args(options);
        run(create.arg(format!("{name}={version}")).arg("--prefix").arg(&root))
            .with_context(|| format!("install {name} {version}, or micromamba to fetch it"))?;
    }
    Ok(root)
}
