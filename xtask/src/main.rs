//! `cargo xtask`: runs, tests and benchmarks iosor.

mod bench;
mod console;
mod dist;
mod ebpf;
mod fuzz;
mod host;
mod lint;
mod lua;
mod run;
mod schema;
mod test;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Builds and serves. With no settings file, writes a starter one and prints a line to try.
    Run(run::Options),
    /// Installs what the tests need, and runs them all.
    Test {
        /// Run only the tests whose names contain this.
        filter: Option<String>,
    },
    /// Shows twins, a flood and shedding, inside network namespaces of its own.
    Demo,
    /// Runs the side-by-side benchmarks. Takes the names of suites, and --quick.
    Bench {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Runs the seeded fault suite. Takes --seed N and --long.
    Chaos {
        /// Use the tests' unoptimised build, which saves a release build. Give it first.
        #[arg(long)]
        debug: bool,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Fuzzes our own parsers.
    Fuzz {
        /// By default, each in turn.
        target: Option<String>,
        #[arg(long, default_value_t = 180)]
        seconds: u64,
    },
    /// Builds the Debian package, in target/dist.
    Dist(dist::Options),
    /// Tests the admin API against its OpenAPI document, with schemathesis.
    Schema,
    /// Runs the formatters' checks and the linters.
    Lint,
    /// Rebuilds the committed XDP object.
    BuildEbpf {
        /// Change nothing, and fail unless the object matches its source.
        #[arg(long)]
        check: bool,
    },
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Run(options) => run::run(&options),
        Task::Test { filter } => test::run(filter.as_deref()),
        Task::Demo => bench::demo(),
        Task::Bench { arguments } => bench::run(&arguments),
        Task::Chaos { debug, arguments } => bench::chaos(debug, &arguments),
        Task::Fuzz { target, seconds } => fuzz::run(target.as_deref(), seconds),
        Task::Dist(options) => dist::run(&options),
        Task::Schema => schema::run(),
        Task::Lint => lint::run(),
        Task::BuildEbpf { check } => ebpf::build(check),
    }
}
