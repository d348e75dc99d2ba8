//! Interleaved rounds, so that a noisy moment hurts every contender alike.

use anyhow::Result;

use super::table::thousands;

/// Measures each contender once per round, each round starting one further on.
/// Gives every contender's samples, in the contenders' order.
pub async fn interleave<C, S>(
    rounds: usize,
    contenders: &[C],
    mut measure: impl AsyncFnMut(&C) -> Result<S>,
) -> Result<Vec<Vec<S>>> {
    let mut samples: Vec<Vec<S>> = contenders.iter().map(|_| Vec::new()).collect();
    for round in 0..rounds {
        eprintln!("round {} of {rounds}", round + 1);
        for turn in 0..contenders.len() {
            let index = (round + turn) % contenders.len();
            samples[index].push(measure(&contenders[index]).await?);
        }
    }
    Ok(samples)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub median: f64,
    pub min: f64,
    pub max: f64,
}

impl Spread {
    /// There must be at least one sample.
    pub fn of<S>(samples: &[S], figure: impl Fn(&S) -> f64) -> Self {
        let mut values: Vec<_> = samples.iter().map(figure).collect();
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        let median = values[last / 2].midpoint(values[last.div_ceil(2)]);
        Self { median, min: values[0], max: values[last] }
    }

    /// As in `41,200 (39,800 to 42,000)`.
    pub fn whole_numbers(self) -> String {
        format!("{} ({} to {})", thousands(self.median), thousands(self.min), thousands(self.max))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_is_the_middle() {
        let of = |values: &[f64]| Spread::of(values, |value| *value);
        assert_eq!(of(&[9.0, 1.0, 2.0]), Spread { median: 2.0, min: 1.0, max: 9.0 });
        assert_eq!(of(&[9.0, 1.0, 2.0, 4.0]).median, 3.0);
    }

    #[tokio::test]
    async fn each_round_starts_with_another_contender() {
        let mut turn = 0;
        let samples = interleave(2, &['a', 'b'], async |name| {
            turn += 1;
            Ok((*name, turn))
        });
        assert_eq!(samples.await.unwrap(), [[('a', 1), ('a', 4)], [('b', 2), ('b', 3)]]);
    }
}
