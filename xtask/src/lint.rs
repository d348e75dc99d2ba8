//! `cargo xtask lint`.

use anyhow::Result;

use crate::{console, dist, ebpf, fuzz, host, lua};

pub fn run() -> Result<()> {
    host::run(host::cargo().args(["fmt", "--all", "--check"]))?;
    let clippy = ["clippy", "--workspace", "--all-targets", "--locked", "--", "-D", "warnings"];
    host::run(host::cargo().args(clippy))?;
    lua::lint()?;
    dist::lint()?;
    fuzz::lint()?;
    console::lint()?;
    ebpf::lint()
}
