//! The rate that a server and its worker keep up together.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::{Contender, Sample};
use crate::kit::load::Load;
use crate::kit::messages::{Messages, distinct_among};
use crate::kit::process::cpu_time;
use crate::kit::wrk::recipients;

/// A run has kept up if, at its end, the worker is less than this share of it behind.
const LAG_SHARE: f64 = 0.05;
/// The next rate to try, after one that was not kept up.
const STEP_DOWN: f64 = 0.85;
const MAX_TRIES: usize = 12;

pub struct Sustained {
    contender: Contender,
    per_second: f64,
}

impl Sustained {
    /// Starts from the rate at which a burst is taken in and worked off.
    pub async fn estimate(contender: Contender, seconds: u64) -> Result<Self> {
        let server = contender.start().await?;
        let start = Instant::now();
        let load = Load::closed(server.address, 128, Duration::from_secs(seconds) / 3);
        let tally = load.send(Messages::to(recipients()).with_twins()).await?;
        server.settled().await;
        Ok(Self { contender, per_second: tally.accepted as f64 / start.elapsed().as_secs_f64() })
    }

    /// Lowers the rate until it is kept up. The next measurement starts a step above that, so
    /// that one noisy moment does not hold all the later ones down.
    pub async fn measure(&mut self, connections: usize, seconds: u64) -> Result<Sample> {
        for _ in 0..MAX_TRIES {
            if let Some(sample) = self.try_rate(connections, Duration::from_secs(seconds)).await? {
                self.per_second /= STEP_DOWN;
                return Ok(sample);
            }
            self.per_second *= STEP_DOWN;
        }
        bail!("even {:.0} requests/s were not kept up", self.per_second / STEP_DOWN)
    }

    async fn try_rate(&self, connections: usize, duration: Duration) -> Result<Option<Sample>> {
        let server = self.contender.start().await?;
        let cpu_before = cpu_time(&server.pids())?;
        let load = Load::open(server.address, connections, duration, self.per_second);
        let tally = load.send(Messages::to(recipients()).with_twins()).await?;
        let lag = tally.elapsed.saturating_sub(duration).as_secs_f64()
            + server.backlog().await? as f64 / self.per_second;
        if tally.accepted < tally.offered || lag > LAG_SHARE * duration.as_secs_f64() {
            return Ok(None);
        }
        server.settled().await;
        let cpu = cpu_time(&server.pids())? - cpu_before;
        let billed = server.debits().await?;
        let distinct = distinct_among(tally.accepted);
        ensure!(billed == distinct, "{billed} messages billed for {distinct} distinct ids");
        Ok(Some(Sample {
            per_second: tally.per_second(tally.accepted),
            p99: tally.latency(0.99),
            cpu_per_request: cpu.div_f64(tally.accepted as f64),
            redis_cpu_per_request: Duration::ZERO,
        }))
    }
}
