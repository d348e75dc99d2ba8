//! `cargo xtask bench` and `cargo xtask demo`.

use std::process::Command;

use anyhow::Result;

use crate::host::{self, Package};
use crate::test::{IPROUTE, REDIS};

const PACKAGES: &[Package] = &[
    REDIS,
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
    host::install(PACKAGES)?;
    host::run(program()?.args(arguments))
}

pub fn demo() -> Result<()> {
    host::install(&[IPROUTE])?;
    host::run(program()?.arg("demo"))
}

/// As root if possible: the kernel's suite and the demo make network namespaces.
fn program() -> Result<Command> {
    let packages = ["--package", "iosor-gateway", "--package", "iosor-bench"];
    host::run(host::cargo().args(["build", "--release", "--locked", "--bins"]).args(packages))?;
    let path = host::target_dir().join("release/iosor-bench");
    Ok(if host::can_be_root() { host::as_root(path) } else { Command::new(path) })
}
