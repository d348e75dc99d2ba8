//! Drives wrk with `generic` messages: fresh ids, and 20% twins.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tokio::process::Command;

/// The numbers that `wrk.lua` sends to.
pub fn recipients() -> impl Iterator<Item = String> {
    (0..10).map(|digit| format!("+1202555010{digit}"))
}

pub struct Wrk<'a> {
    /// `http` or `https`; wrk accepts any certificate.
    pub url: &'a str,
    pub token: &'a str,
    pub connections: usize,
    pub seconds: u64,
    pub traffic: Traffic,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Traffic {
    Usual,
    /// After the first thousand ids, nothing but their twins.
    OnlyTwins,
    NewConnections,
}

#[derive(Debug, Deserialize)]
pub struct WrkReport {
    issued: u64,
    distinct: u64,
    answered: u64,
    /// Answers with a status of 400 or above.
    pub refused: u64,
    /// Socket errors and timeouts.
    failed: u64,
    elapsed_us: u64,
    p99_us: u64,
}

impl Wrk<'_> {
    /// Each run uses ids of its own. Socket errors fail it.
    pub async fn run(&self) -> Result<WrkReport> {
        let script = tempfile::NamedTempFile::new()?;
        std::fs::write(&script, include_str!("wrk.lua"))?;
        let output = Command::new("wrk")
            .args(["--threads", "1", "--timeout", "30s"])
            .args(["--connections", &self.connections.to_string()])
            .args(["--duration", &format!("{}s", self.seconds)])
            .args(["--header", &format!("Authorization: Bearer {}", self.token)])
            .args((self.traffic == Traffic::NewConnections).then_some("--header=Connection: close"))
            .args(["--header", "Content-Type: application/json", "--script"])
            .arg(script.path())
            .args([self.url, "--", &format!("{:016x}", rand::random::<u64>())])
            .args((self.traffic == Traffic::OnlyTwins).then_some("1000"))
            .kill_on_drop(true)
            .output()
            .await
            .context("cannot run wrk")?;
        let printed = String::from_utf8_lossy(&output.stdout);
        let report: WrkReport = serde_json::from_str(printed.lines().last().unwrap_or_default())
            .with_context(|| format!("wrk: {printed}{}", output.stderr.escape_ascii()))?;
        ensure!(report.failed == 0 && report.acknowledged() > 0, "wrk: {printed}");
        Ok(report)
    }
}

impl WrkReport {
    pub fn acknowledged(&self) -> u64 {
        self.answered - self.refused
    }

    pub fn acknowledged_per_second(&self) -> f64 {
        self.acknowledged() as f64 * 1e6 / self.elapsed_us as f64
    }

    pub fn p99(&self) -> Duration {
        Duration::from_micros(self.p99_us)
    }

    /// Every distinct id that was acknowledged is stored once. Requests that were refused, or in
    /// flight when wrk stopped, may or may not be.
    pub fn check_stored(&self, stored: u64) -> Result<()> {
        let least = self.distinct.saturating_sub(self.issued - self.acknowledged());
        let most = self.distinct;
        ensure!((least..=most).contains(&stored), "{stored} stored, expected {least} to {most}");
        Ok(())
    }
}
