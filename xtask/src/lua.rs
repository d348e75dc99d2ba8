//! Lints and type-checks the Redis scripts and the benchmarks' Lua.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::host::{self, Package};

const FOLDERS: [&str; 2] = ["iosor-gateway/src/queue/redis/scripts", "bench/src/kit"];
const CHECKER: &str = "lua-language-server";

pub fn lint() -> Result<()> {
    host::install(&[Package { name: "lua-check", provides: "luacheck" }])?;
    host::run(
        Command::new("luacheck").current_dir(host::workspace()).arg("--quiet").args(FOLDERS),
    )?;
    let (checker, scratch) = (checker()?, host::target_dir().join("lua"));
    FOLDERS.iter().try_for_each(|folder| {
        let mut check = Command::new(&checker);
        check.arg("--check").arg(host::workspace().join(folder));
        check.arg("--configpath").arg(host::workspace().join(".luarc.json"));
        host::run(check.arg("--logpath").arg(&scratch).arg("--metapath").arg(&scratch))
    })
}

/// Debian has none.
fn checker() -> Result<PathBuf> {
    match host::find_program(CHECKER) {
        Some(installed) => Ok(installed),
        None => Ok(host::conda_forge(CHECKER, "3.17.1", &[])?.join("bin").join(CHECKER)),
    }
}
