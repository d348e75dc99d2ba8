//! Runs the fuzz targets in `fuzz/`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::host::{self, Package};

const CARGO_FUZZ_VERSION: &str = "0.13.2";
const MANIFEST: &str = "fuzz/Cargo.toml";
/// libFuzzer is built from C++.
const COMPILER: Package = Package { name: "g++", provides: "c++" };

/// Fuzzes one target, or each in turn, for `seconds`. Fails at the first finding, which is kept in
/// `fuzz/artifacts`.
pub fn run(target: Option<&str>, seconds: u64) -> Result<()> {
    // To libFuzzer, no time limit.
    ensure!(seconds > 0, "fuzz for at least one second");
    prepare()?;
    let program = cargo_fuzz()?;
    let fuzz = |subcommand: &str| {
        let mut command = Command::new(&program);
        command.current_dir(host::workspace()).args(["fuzz", subcommand]);
        command
    };
    let listed = host::output(&mut fuzz("list"))?;
    let targets: Vec<_> = listed.lines().filter(|name| target.is_none_or(|t| t == *name)).collect();
    ensure!(!targets.is_empty(), "the targets are: {}", listed.replace('\n', ", "));
    seed_providers(&host::workspace().join("fuzz/corpus/providers"))?;
    for target in targets {
        // The parsers are safe Rust, and without a sanitizer the stable compiler will do.
        host::run(
            fuzz("run")
                .args(["--sanitizer", "none", "--codegen-units", "16", "--target-dir"])
                .arg(folder())
                .args([target, "--", "-timeout=20", "-verbosity=0", "-print_final_stats=1"])
                .arg(format!("-max_total_time={seconds}")),
        )?;
    }
    Ok(())
}

pub fn lint() -> Result<()> {
    prepare()?;
    host::run(host::cargo().args(["fmt", "--check", "--manifest-path", MANIFEST]))?;
    host::run(
        host::cargo()
            .args(["clippy", "--manifest-path", MANIFEST, "--target-dir"])
            .arg(host::target_dir())
            .args(["--", "-Dwarnings"]),
    )
}

/// Starts from the workspace's lock file, so that the versions fuzzed are the ones that ship.
fn prepare() -> Result<()> {
    fs::copy(host::workspace().join("Cargo.lock"), host::workspace().join("fuzz/Cargo.lock"))?;
    host::install(&[COMPILER])
}

fn folder() -> PathBuf {
    host::target_dir().join("fuzz")
}

/// An installed cargo-fuzz, else one built under `target`.
fn cargo_fuzz() -> Result<PathBuf> {
    let own = folder().join("bin/cargo-fuzz");
    if let Some(found) = host::find_program("cargo-fuzz").or(own.exists().then(|| own.clone())) {
        return Ok(found);
    }
    host::run(
        host::cargo()
            .args(["install", "cargo-fuzz", "--locked", "--debug", "--version", CARGO_FUZZ_VERSION])
            .arg("--root")
            .arg(folder()),
    )?;
    Ok(own)
}

/// Writes each request vector in the form that the `providers` target reads.
fn seed_providers(corpus: &Path) -> Result<()> {
    fs::create_dir_all(corpus)?;
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    for file in fs::read_dir(host::workspace().join("tests/vectors"))? {
        let file = file?.path();
        let Some(provider) = file.file_stem().filter(|_| file.extension() == Some("json".as_ref()))
        else {
            continue;
        };
        for vector in serde_json::from_slice::<Vec<Value>>(&fs::read(&file)?)? {
            let mut seed = text(&vector["query"]);
            for (name, value) in vector["headers"].as_object().context("a vector's headers")? {
                seed += &format!("\n{name}:{}", text(value));
            }
            let name = format!("{}-{}", provider.display(), text(&vector["name"]));
            fs::write(corpus.join(name), format!("{seed}\n\n{}", text(&vector["body"])))?;
        }
    }
    Ok(())
}
