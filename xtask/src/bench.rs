//! The commands that the `iosor-bench` program carries out.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::host::{self, Package};
use crate::test::{self, IPROUTE, SERVERS};

const PACKAGES: &[Package] = &[
    IPROUTE,
    Package { name: "wrk", provides: "wrk" },
    Package { name: "nftables", provides: "nft" },
    Package { name: "nginx-light", provides: "nginx" },
    Package {
        name: "libnginx-mod-http-lua",
        provides: "/usr/lib/nginx/modules/ngx_http_lua_module.so",
    },
    Package { name: "lua-cjson", provides: "/usr/share/lua/5.1/cjson" },
    Package { name: "lua-nginx-redis", provides: "/usr/share/lua/5.1/nginx/redis.lua" },
];

pub fn run(arguments: &[String]) -> Result<()> {
    host::install(SERVERS)?;
    host::install(PACKAGES)?;
    host::run(privileged()?.args(arguments))
}

pub fn demo() -> Result<()> {
    host::install(&[IPROUTE])?;
    host::run(privileged()?.arg("demo"))
}

pub fn chaos(debug: bool, arguments: &[String]) -> Result<()> {
    host::install(SERVERS)?;
    let program = if debug { test::build()?.join("iosor-bench") } else { program()? };
    host::run(Command::new(program).arg("chaos").args(arguments))
}

pub fn cluster() -> Result<()> {
    host::install(SERVERS)?;
    Err(Command::new(program()?).arg("cluster").exec().into())
}

/// As root if possible: the kernel's suite and the demo make network namespaces.
fn privileged() -> Result<Command> {
    let path = program()?;
    Ok(if host::can_be_root() { host::as_root(path) } else { Command::new(path) })
}

fn program() -> Result<PathBuf> {
    let packages = ["--package", "iosor-gateway", "--package", "iosor-bench"];
    host::run(host::cargo().args(["build", "--release", "--locked", "--bins"]).args(packages))?;
    Ok(host::target_dir().join("release/iosor-bench"))
}
