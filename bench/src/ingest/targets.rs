//! The ratios that iosor aims for. Each is taken round by round, so that it has a spread.

use anyhow::Result;
use iosor_tests::QueueKind::{Embedded, Redis};

use super::Contender::{self, Floor, Gateway, Nginx, Recipe, Storm, WithWorker};
use super::Sample;
use crate::kit::rounds::Spread;
use crate::kit::table::Table;
use crate::settle::peer;

#[derive(Clone, Copy)]
enum Figure {
    Rate,
    Cpu,
    RedisCpu,
}
use Figure::{Cpu, Rate, RedisCpu};

/// A rate should be at least its target, and a cost at most.
const TARGETS: &[(&str, Figure, usize, Contender, Contender, f64)] = &[
    ("Requests/s embedded, against nginx", Rate, 512, Gateway(Embedded), Nginx, 2.5),
    ("Requests/s on Redis, against nginx", Rate, 512, Gateway(Redis), Nginx, 2.5),
    ("Requests/s embedded, against nginx", Rate, 128, Gateway(Embedded), Nginx, 2.0),
    ("Requests/s on Redis, against nginx", Rate, 128, Gateway(Redis), Nginx, 2.0),
    ("Requests/s embedded, against nginx", Rate, 1, Gateway(Embedded), Nginx, 1.0),
    ("Requests/s on Redis, against nginx", Rate, 1, Gateway(Redis), Nginx, 1.0),
    ("CPU per request embedded, against nginx", Cpu, 512, Gateway(Embedded), Nginx, 0.33),
    ("CPU per request on Redis, against nginx", Cpu, 512, Gateway(Redis), Nginx, 0.33),
    ("Requests/s on Redis, against the recipe", Rate, 512, Gateway(Redis), Recipe, 1.5),
    ("Redis CPU per message, against the recipe", RedisCpu, 512, Gateway(Redis), Recipe, 0.7),
    ("Requests/s embedded, against the floor", Rate, 512, Gateway(Embedded), Floor, 0.8),
    ("A storm of twins, against the floor", Rate, 512, Storm, Floor, 0.9),
];

impl Figure {
    fn of(self, sample: &Sample) -> f64 {
        match self {
            Rate => sample.per_second,
            Cpu => sample.cpu_per_request.as_secs_f64(),
            RedisCpu => sample.redis_cpu_per_request.as_secs_f64(),
        }
    }
}

pub fn table(cases: &[(usize, Contender)], samples: &[Vec<Sample>], quick: bool) -> Result<Table> {
    let of =
        |case| &samples[cases.iter().position(|known| *known == case).expect("a measured case")];
    let mut table = Table::new(["Measure", "Connections", "Ratio (range)", "Target", "Met"]);
    let mut row = |name: &str, connections: usize, ratios: Vec<f64>, figure, target: f64| {
        let Spread { median, min, max } = Spread::of(&ratios, |ratio| *ratio);
        let (bound, is_met) = match figure {
            Rate => ("at least", median >= target),
            Cpu | RedisCpu => ("at most", median <= target),
        };
        table.row([
            name.into(),
            connections.to_string(),
            format!("{median:.2}x ({min:.2} to {max:.2})"),
            format!("{bound} {target}x"),
            if is_met { "yes" } else { "no" }.to_owned(),
        ]);
    };
    for &(name, figure, connections, ours, theirs, target) in TARGETS {
        let rounds = of((connections, ours)).iter().zip(of((connections, theirs)));
        let ratios = rounds.map(|(ours, theirs)| figure.of(ours) / figure.of(theirs)).collect();
        row(name, connections, ratios, figure, target);
    }
    // The peer's worker runs alone, with no ingest beside it, which can only flatter it. One
    // request in five is a twin and is not charged.
    let against_peer =
        |ours: &Sample| Ok(ours.per_second * 0.8 / peer::settle(if quick { 100 } else { 3000 })?);
    let ratios = of((512, WithWorker)).iter().map(against_peer).collect::<Result<_>>()?;
    row("Charged per second, sustained, against a transaction per message", 512, ratios, Rate, 5.0);
    Ok(table)
}
