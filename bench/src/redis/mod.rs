//! What iosor costs Redis, and how much Redis a given rate would need.

mod cpu;
mod memory;
mod spool;
mod subject;

use std::time::Duration;

use anyhow::Result;
use iosor_tests::{Cluster, Redis};

use self::cpu::{ALONE, BATCHED, Cost, TENANTS};
use crate::Options;
use crate::kit::rounds::{Spread, interleave};
use crate::kit::table::{Table, thousands};

/// Each with the batch that it is calculated from.
const RATES: [(f64, usize); 3] = [(1e3, ALONE), (1e5, BATCHED), (1e6, BATCHED)];
/// Redis runs commands on one core. The other half is for bursts and for waiting on the disk.
const CORES_PER_PRIMARY: f64 = 0.5;

pub async fn run(options: &Options) -> Result<()> {
    let (rounds, span, ids, spooled) = match options.quick {
        true => (1, Duration::from_millis(300), 20_000, 10_000),
        false => (3, Duration::from_millis(1500), 1_000_000, 300_000),
    };
    let one = [Redis::start().await];
    let on_one = cpu::measure(&one[0].url(), &one, rounds, span).await?;
    let cluster = Cluster::start(3).await;
    let on_cluster = cpu::measure(&cluster.url(), &cluster.servers, rounds, span).await?;
    drop((one, cluster));
    let costs: Vec<_> = on_one.into_iter().zip(on_cluster).collect();
    println!(
        "## Redis\n\nCPU time of all Redis processes for each message: its lock and append, and a \
         worker's take and release. Every write is synced. The Cluster has 12 partitions. Medians \
         and ranges of {rounds} rounds.\n\n{}",
        table_of_costs(&costs)
    );

    let (id_bytes, recipe_bytes) = (memory::of_iosor(ids).await?, memory::of_recipe(ids).await?);
    let mut table = Table::new(["Locks", "Bytes for each id"]);
    table.row(["iosor's".into(), thousands(id_bytes)]);
    table.row(["The usual recipe's: a key with an expiry".into(), thousands(recipe_bytes)]);
    println!("Redis's `used_memory` with {} ids remembered.\n\n{table}", thousands(ids as f64));

    let rates =
        interleave(rounds, &[spooled], async |messages| spool::drain(*messages).await).await?;
    println!(
        "A spool of {} messages for {} tenants drains into Redis at {} messages/s.\n",
        thousands(spooled as f64),
        spool::TENANTS,
        Spread::of(&rates[0], |rate| *rate).whole_numbers()
    );
    println!(
        "## Sizing\n\nCalculated from the costs above, not measured at these rates. A primary is \
         given {CORES_PER_PRIMARY} of a core; where one is not enough, the Cluster's cost applies. \
         More than 12 primaries need more partitions, which cost more for each message at the \
         same batch. Replicas need the same memory again.\n\n{}",
        table_of_sizes(&costs, id_bytes)
    );
    Ok(())
}

fn table_of_costs(costs: &[(Cost, Cost)]) -> Table {
    let mut table = Table::new(["Batch", "Active tenants", "One server", "Three primaries"]);
    for (one, cluster) in costs {
        let [on_one, on_cluster] = [one.micros, cluster.micros]
            .map(|Spread { median, min, max }| format!("{median:.1} µs ({min:.1} to {max:.1})"));
        table.row([one.batch.to_string(), thousands(one.tenants as f64), on_one, on_cluster]);
    }
    table
}

fn table_of_sizes(costs: &[(Cost, Cost)], id_bytes: f64) -> Table {
    let for_tenants = TENANTS.map(|count| format!("Primaries, {} active", thousands(count as f64)));
    let headings = ["Messages/s".into(), "Batch".into()].into_iter().chain(for_tenants);
    let mut table = Table::new(headings.chain(["Memory for each hour of ids".into()]));
    for (rate, batch) in RATES {
        let counts = costs.iter().filter(|(one, _)| one.batch == batch).map(|(one, cluster)| {
            primaries(rate, one.micros.median, cluster.micros.median).to_string()
        });
        let memory = format!("{:.1} GB", rate * 3600.0 * id_bytes / 1e9);
        table.row([thousands(rate), batch.to_string()].into_iter().chain(counts).chain([memory]));
    }
    table
}

/// A Cluster has at least three.
fn primaries(per_second: f64, micros_on_one: f64, micros_on_cluster: f64) -> u64 {
    let needed = |micros: f64| (per_second * micros / 1e6 / CORES_PER_PRIMARY).ceil() as u64;
    if needed(micros_on_one) <= 1 { 1 } else { needed(micros_on_cluster).max(3) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_that_one_server_cannot_take_is_sized_at_the_clusters_cost() {
        assert_eq!(primaries(100_000.0, 5.0, 40.0), 1);
        assert_eq!(primaries(100_000.0, 6.0, 40.0), 8);
        assert_eq!(primaries(100_000.0, 6.0, 7.0), 3);
    }
}
