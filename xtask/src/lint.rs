//! `cargo xtask lint`.

use std::process::Command;

use anyhow::Result;

use crate::host::{self, Package};
use crate::{ebpf, fuzz};

pub fn run() -> Result<()> {
    host::install(&[Package { name: "lua-check", provides: "luacheck" }])?;
    host::run(host::cargo().args(["fmt", "--all", "--check"]))?;
    let clippy = ["clippy", "--workspace", "--all-targets", "--locked", "--", "-D", "warnings"];
    host::run(host::cargo().args(clippy))?;
    let lua = ["--quiet", "bench", "iosor-gateway/src"];
    host::run(Command::new("luacheck").current_dir(host::workspace()).args(lua))?;
    fuzz::lint()?;
    ebpf::lint()
}
