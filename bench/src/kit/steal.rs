//! How much CPU time a hypervisor withholds from this machine, which shows up as tail latency.

use anyhow::{Context, Result};

/// What `work` gives, and the share of all cores' time that was stolen while it ran.
pub async fn during<T>(work: impl Future<Output = Result<T>>) -> Result<(T, f64)> {
    let before = ticks()?;
    let outcome = work.await?;
    let after = ticks()?;
    Ok((outcome, (after.stolen - before.stolen) / (after.all - before.all).max(1.0)))
}

struct Ticks {
    stolen: f64,
    all: f64,
}

fn ticks() -> Result<Ticks> {
    let text = std::fs::read_to_string("/proc/stat")?;
    // Steal is the eighth column. Those after it count guests' time a second time.
    let columns = text.split_whitespace().skip(1).take(8).map(str::parse);
    let columns = columns.collect::<Result<Vec<f64>, _>>()?;
    Ok(Ticks { stolen: *columns.get(7).context("no steal time")?, all: columns.iter().sum() })
}
