//! Checks the console's source, and that its vendored libraries are the pinned ones.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::host::{self, Package};

/// Each file of `vendor/`, and its origin in `node_modules/`.
const VENDORED: &[(&str, &str)] = &[
    ("preact.js", "preact/dist/preact.module.js"),
    ("hooks.js", "preact/hooks/dist/hooks.module.js"),
    ("htm.js", "htm/dist/htm.module.js"),
    ("uplot.js", "uplot/dist/uPlot.iife.min.js"),
    ("uplot.css", "uplot/dist/uPlot.min.css"),
    ("LICENSE-preact", "preact/LICENSE"),
    ("LICENSE-htm", "htm/LICENSE"),
    ("LICENSE-uplot", "uplot/LICENSE"),
];

pub fn lint() -> Result<()> {
    host::install(&[Package { name: "npm", provides: "npm" }])?;
    let folder = host::workspace().join("iosor-gateway/console");
    for arguments in [["ci", "--no-progress"], ["run", "lint"]] {
        host::run(Command::new("npm").current_dir(&folder).args(arguments))?;
    }
    refresh_vendored(&folder)
}

/// Fails if that changed anything.
fn refresh_vendored(folder: &Path) -> Result<()> {
    let mut changed = Vec::new();
    for (name, origin) in VENDORED {
        // A browser resolves a bare name only by an inline import map, which the policy forbids.
        let pinned = fs::read_to_string(folder.join("node_modules").join(origin))?
            .replace(r#"from"preact""#, r#"from"./preact.js""#);
        let path = folder.join("vendor").join(name);
        if !fs::read_to_string(&path).is_ok_and(|vendored| vendored == pinned) {
            fs::write(&path, pinned)?;
            changed.push(*name);
        }
    }
    ensure!(changed.is_empty(), "refreshed {changed:?} from the pinned packages: commit them");
    Ok(())
}
