//! A throwaway copy of this machine's system, with a private network and no route out.
//!
//! Writes go to memory, and mounts, processes and interfaces vanish when the check ends.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::host;

pub const INTERFACE: &str = "gate";

/// Runs this program again in new namespaces, to try `file` in the given way.
pub fn enter(way: &str, file: &Path) -> Result<()> {
    let mut unshare = host::as_root("unshare");
    unshare.current_dir(host::fresh_folder("dist/sandbox")?);
    unshare.args(["--mount", "--net", "--pid", "--kill-child", "--mount-proc"]);
    unshare.arg(std::env::current_exe()?);
    host::run(unshare.args(["dist", "--inside", "--check", way, "--binary"]).arg(file))
}

pub struct Sandbox {
    root: PathBuf,
}

impl Sandbox {
    pub fn build() -> Result<Self> {
        ensure!(std::process::id() == 1, "--inside is only for the check's own namespaces");
        ensure!(!Path::new("/var/lib/iosor").exists(), "check on a machine without iosor's data");
        let folder = std::env::current_dir()?;
        host::run(Command::new("mount").args(["-t", "tmpfs", "tmpfs"]).arg(&folder))?;
        for line in [
            "mkdir changes work root",
            "mount -t overlay -o lowerdir=/,upperdir=changes,workdir=work overlay root",
            "mount -t proc proc root/proc",
            "mount -t sysfs -o ro sysfs root/sys",
            "mount -t tmpfs -o mode=755 tmpfs root/run",
            "mount -t tmpfs tmpfs root/tmp",
            "mount --rbind /dev root/dev",
            "ip link set lo up",
            &format!("ip link add {INTERFACE} up type veth peer name world"),
            "ip link set world up",
        ] {
            let (program, arguments) = line.split_once(' ').context("a command")?;
            host::run(Command::new(program).current_dir(&folder).args(arguments.split(' ')))?;
        }
        Ok(Self { root: folder.join("root") })
    }

    /// Where an absolute path of the sandbox is, seen from outside it.
    pub fn path(&self, inside: &str) -> PathBuf {
        self.root.join(inside.trim_start_matches('/'))
    }

    pub fn read(&self, file: &str) -> Result<String> {
        fs::read_to_string(self.path(file)).with_context(|| format!("cannot read {file}"))
    }

    /// `line` is split at spaces. Nothing of the caller's environment reaches the command.
    pub fn command(&self, line: &str) -> Command {
        let mut chroot = Command::new("chroot");
        chroot.env_clear().env("PATH", "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
        chroot.arg(&self.root).args(line.split_whitespace());
        chroot
    }

    pub fn run(&self, line: &str) -> Result<()> {
        host::run(&mut self.command(line)).with_context(|| line.to_owned())
    }

    pub fn output(&self, line: &str) -> Result<String> {
        host::output(&mut self.command(line)).with_context(|| line.to_owned())
    }
}
