//! `cargo xtask`: runs, tests and benchmarks iosor.

mod host;

fn main() -> anyhow::Result<()> {
    host::install(&[])
}
