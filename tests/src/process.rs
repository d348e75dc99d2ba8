//! A child process that ends with its owner.

use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::eventually;

/// An address that nothing else is given: the host part is this process's id, and the port lies
/// below the ephemeral range. It stays free across a restart, which a port of 0 would not.
pub fn loopback_address() -> SocketAddr {
    static NEXT_PORT: AtomicU16 = AtomicU16::new(20_000);
    let [_, high, middle, low] = std::process::id().to_be_bytes();
    (Ipv4Addr::new(127, high | 0x40, middle, low), NEXT_PORT.fetch_add(1, Relaxed)).into()
}

pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Appends all of its output to `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Self {
        let open = || File::options().create(true).append(true).open(log).expect("a log file");
        let child = command.stdin(Stdio::null()).stdout(open()).stderr(open()).spawn();
        let program = command.get_program().display();
        let child = child.unwrap_or_else(|error| panic!("cannot start {program}: {error}"));
        Self { child, log: log.into() }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn signal(&mut self, signal: Signal) {
        // Once it has been reaped, its id may be another process's.
        if self.exit_status().is_none() {
            kill(Pid::from_raw(self.child.id().cast_signed()), signal).expect("our own child");
        }
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("our own child")
    }

    pub async fn exited(&mut self) -> ExitStatus {
        eventually("the process to exit", async || self.exit_status()).await
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let last: Vec<_> = log.lines().rev().take(30).collect();
            let last: Vec<_> = last.into_iter().rev().collect();
            eprintln!("--- the end of {}\n{}", self.log.display(), last.join("\n"));
        }
    }
}
