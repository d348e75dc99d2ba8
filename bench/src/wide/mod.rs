//! What the headline leaves out: other shapes of traffic, and every other thing that a user waits for.

mod operations;
mod shapes;

use anyhow::Result;

use crate::Options;

pub async fn run(options: &Options) -> Result<()> {
    iosor::listener::raise_open_file_limit();
    println!("## Other shapes of traffic\n");
    shapes::run(options.quick).await?;
    println!("## Calls and commands\n");
    operations::run(if options.quick { [1_000, 2_000] } else { [100_000, 1_000_000] }).await
}
