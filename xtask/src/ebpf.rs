//! Builds the kernel objects, which are committed so that users need none of these tools.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::host::{self, Package};

/// Other versions make other bytes.
const RUST_VERSION: &str = "1.95.0";
const LINKER_VERSION: &str = "0.13.0";
const LLVM_PROGRAMS: &str = "/usr/lib/llvm-22/bin";
const LLVM: [Package; 2] = [
    Package { name: "llvm-22", provides: "/usr/lib/llvm-22/bin/llvm-config" },
    Package { name: "llvm-22-dev", provides: "/usr/lib/llvm-22/lib/libLLVM.so" },
];

const TARGET: &str = "bpfel-unknown-none";
const MANIFEST: &str = "iosor-ebpf/Cargo.toml";
const OBJECTS: [(&str, &str); 2] =
    [("guard", "iosor-gateway/src/xdp/guard.o"), ("baseline", "tests/src/namespace/baseline.o")];

/// Rewrites the committed objects or, with `check`, fails unless their source gives the same bytes.
///
/// They are built without debug information, so they hold no trace of the checkout's path.
pub fn build(check: bool) -> Result<()> {
    let linker = format!("target.{TARGET}.linker={:?}", linker()?);
    host::run(kernel_cargo("build")?.args(["--config", &linker]))?;
    for (name, committed) in OBJECTS {
        let built = fs::read(folder().join(TARGET).join("release").join(name))?;
        let path = host::workspace().join(committed);
        if fs::read(&path).is_ok_and(|bytes| bytes == built) {
            eprintln!("{committed} matches its source");
            continue;
        }
        ensure!(!check, "{committed} does not match its source: run `cargo xtask build-ebpf`");
        fs::write(&path, built).with_context(|| format!("cannot write {committed}"))?;
        eprintln!("Wrote {committed}");
    }
    Ok(())
}

pub fn lint() -> Result<()> {
    host::run(host::cargo().args(["fmt", "--check", "--manifest-path", MANIFEST]))?;
    host::run(kernel_cargo("clippy")?.args(["--", "-Dwarnings"]))
}

fn folder() -> PathBuf {
    host::target_dir().join("ebpf")
}

/// The target has no prebuilt `core`, and building it is unstable: hence `RUSTC_BOOTSTRAP`.
fn kernel_cargo(subcommand: &str) -> Result<Command> {
    let version = host::output(Command::new("rustc").arg("--version"))?;
    ensure!(
        version.split(' ').nth(1) == Some(RUST_VERSION),
        "the kernel objects need Rust {RUST_VERSION}, not {version}: use `cargo +{RUST_VERSION} xtask`"
    );
    let mut cargo = host::cargo();
    cargo
        .args([subcommand, "--release", "--locked", "-Zbuild-std=core", "--target", TARGET])
        .args(["--manifest-path", MANIFEST, "--target-dir"])
        .arg(folder())
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", library_source()?)
        // aya wants an architecture. XDP programs use nothing that depends on it.
        .env("CARGO_ENCODED_RUSTFLAGS", "--cfg=bpf_target_arch=\"x86_64\"");
    Ok(cargo)
}

/// The source of Rust's library: rustup's if it can be had, else conda-forge's.
fn library_source() -> Result<PathBuf> {
    let library = |root: &Path| {
        Some(root.join("lib/rustlib/src/rust/library")).filter(|library| library.exists())
    };
    let sysroot = PathBuf::from(host::output(Command::new("rustc").arg("--print=sysroot"))?);
    let add = || host::run(Command::new("rustup").args(["component", "add", "rust-src"]));
    if let Some(found) = library(&sysroot).or_else(|| add().ok().and_then(|()| library(&sysroot))) {
        return Ok(found);
    }
    eprintln!("rustup has no rust-src; taking it from conda-forge");
    library(&host::conda_forge("rust-src", RUST_VERSION, &["--no-deps"])?).context("no rust-src")
}

/// An installed bpf-linker of the right version, else one built under `target`.
fn linker() -> Result<PathBuf> {
    let own = folder().join("bin/bpf-linker");
    let is_right = |linker: &PathBuf| {
        host::output(Command::new(linker).arg("--version"))
            .is_ok_and(|version| version.split_whitespace().nth(1) == Some(LINKER_VERSION))
    };
    let mut candidates = [own.clone()].into_iter().chain(host::find_program("bpf-linker"));
    if let Some(found) = candidates.find(is_right) {
        return Ok(found);
    }
    host::install(&LLVM)?;
    let path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths([LLVM_PROGRAMS.into()].into_iter().chain(env::split_paths(&path)))?;
    host::run(
        host::cargo()
            .args(["install", "bpf-linker", "--locked", "--version", LINKER_VERSION])
            .args(["--no-default-features", "--features", "llvm-22", "--root"])
            .arg(folder())
            .env("PATH", path),
    )?;
    Ok(own)
}
