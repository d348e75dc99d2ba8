//! `cargo xtask test`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::host::{self, Package};

pub const SERVERS: &[Package] = &[
    Package { name: "redis-server", provides: "redis-server" },
    Package { name: "postgresql", provides: "pg_ctlcluster" },
    Package { name: "rabbitmq-server", provides: "/usr/lib/rabbitmq/bin/rabbitmq-server" },
];
pub const IPROUTE: Package = Package { name: "iproute2", provides: "ip" };

const PACKAGES: &[Package] = &[
    IPROUTE,
    Package { name: "chromium", provides: "chromium" },
    Package { name: "chromium-driver", provides: "chromedriver" },
    Package { name: "curl", provides: "curl" },
    Package { name: "faketime", provides: "faketime" },
    Package { name: "kannel", provides: "bearerbox" },
    Package { name: "kannel-extras", provides: "/usr/lib/kannel/test/fakesmsc" },
    Package { name: "prometheus", provides: "promtool" },
];

/// Tests mostly wait on the processes that they start, so more of them than cores can run at once.
const THREADS: &str = "--test-threads=8";

/// Builds every program unoptimised, and returns their folder.
pub fn build() -> Result<PathBuf> {
    host::run(host::cargo().args(["build", "--workspace", "--bins", "--locked"]))?;
    Ok(host::target_dir().join("debug"))
}

pub fn run(filter: Option<&str>) -> Result<()> {
    host::install(SERVERS)?;
    host::install(PACKAGES)?;
    build()?;
    let tests = |cargo: &mut Command, arguments: &[&str]| {
        cargo.args(["test", "--workspace", "--locked", "--no-fail-fast", "--", THREADS]);
        cargo.args(filter).args(arguments);
    };
    let mut all = host::cargo();
    if host::is_root() {
        tests(&mut all, &["--include-ignored"]);
        return host::run(&mut all);
    }

    tests(&mut all, &[]);
    let unprivileged = host::run(&mut all);
    let mut privileged = host::cargo();
    if host::can_be_root() {
        // Built as this user, and run as root.
        privileged.args(["--config", "target.'cfg(unix)'.runner = 'sudo'"]);
        tests(&mut privileged, &["--ignored"]);
        return unprivileged.and(host::run(&mut privileged));
    }
    tests(privileged.arg("--quiet"), &["--ignored", "--list"]);
    eprintln!("\nSKIPPED, since they need root and sudo gave none:");
    for test in
        host::output(&mut privileged)?.lines().filter_map(|line| line.strip_suffix(": test"))
    {
        eprintln!("  {test}");
    }
    ensure!(std::env::var_os("CI").is_none(), "CI must skip no test");
    unprivileged
}
