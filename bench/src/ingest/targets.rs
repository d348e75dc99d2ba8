//! The ratios that iosor aims for. Each is taken round by round, so that it has a spread.

use iosor_tests::QueueKind::{Embedded, Redis};

use super::Contender::{self, Floor, Gateway, Nginx, Recipe, RecipeWithWorker, Storm, WithWorker};
use super::Sample;
use crate::kit::rounds::Spread;
use crate::kit::table::Table;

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
    (
        "Charged per second, against the recipe's worker",
        Rate,
        512,
        WithWorker,
        RecipeWithWorker,
        5.0,
    ),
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

pub fn table(cases: &[(usize, Contender)], samples: &[Vec<Sample>]) -> Table {
    let of =
        |case| &samples[cases.iter().position(|known| *known == case).expect("a measured case")];
    let mut table = Table::new(["Measure", "Connections", "Ratio (range)", "Target", "Met"]);
    for &(name, figure, connections, ours, theirs, target) in TARGETS {
        let rounds = of((connections, ours)).iter().zip(of((connections, theirs)));
        let ratios: Vec<_> =
            rounds.map(|(ours, theirs)| figure.of(ours) / figure.of(theirs)).collect();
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
    }
    table
}
