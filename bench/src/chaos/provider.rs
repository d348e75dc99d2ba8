//! A client that behaves like a provider: it sends batches, sends some messages twice, and retries
//! on the other gateway until it has a 2xx.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::FusedFuture;
use http::header::CONTENT_TYPE;
use iosor_tests::{Reply, SOURCE_TOKEN};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::{PATIENCE, message};

const BATCH_INTERVAL: Duration = Duration::from_millis(25);
const MAX_BATCH: u64 = 500;
const MAX_IN_FLIGHT: usize = 256;
/// Telnyx's. Each retry waits this much longer, so that a slow machine is not buried in retries.
const FIRST_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// For each new message, the chance that an earlier one rides along.
const TWIN_CHANCE: f64 = 0.15;
/// The chance that a batch goes to both gateways at the same moment.
const RACE_CHANCE: f64 = 0.1;

#[derive(Clone, Copy, Default)]
pub struct Tally {
    /// Messages sent, with twins and without retries.
    pub copies: u64,
    /// Requests that were refused, cut off or not answered in time.
    pub retries: u64,
    /// Those of them that had a 503.
    pub refused: u64,
    /// From a batch's first attempt to its 2xx.
    pub longest_wait: Duration,
}

impl Tally {
    fn add(&mut self, other: Self) {
        self.copies += other.copies;
        self.retries += other.retries;
        self.refused += other.refused;
        self.longest_wait = self.longest_wait.max(other.longest_wait);
    }
}

pub struct Provider {
    /// Every number below this has been sent. Between calls, each has been acknowledged too.
    pub sent: u64,
    pub total: Tally,
    random: StdRng,
    http: reqwest::Client,
    gateways: Arc<[SocketAddr]>,
}

impl Provider {
    pub fn new(gateways: Arc<[SocketAddr]>, seed: u64) -> Result<Self> {
        let http = reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false).build()?;
        let random = StdRng::seed_from_u64(seed);
        Ok(Self { sent: 0, total: Tally::default(), random, http, gateways })
    }

    /// Spreads `messages` new ones over `span`, and goes on with a trickle until `event` is over.
    /// Returns when all are acknowledged.
    pub async fn send_during(
        &mut self,
        messages: u64,
        span: Duration,
        event: impl Future<Output = Result<()>>,
    ) -> Result<Tally> {
        let (end, mut tally, mut requests) =
            (self.sent + messages, Tally::default(), JoinSet::new());
        let mean = (messages as f64 / span.div_duration_f64(BATCH_INTERVAL)).ceil() as u64;
        let mut event = std::pin::pin!(event.fuse());
        let mut ticks = tokio::time::interval(BATCH_INTERVAL);
        loop {
            let is_sending = self.sent < end || !event.is_terminated();
            tokio::select! {
                ended = &mut event, if !event.is_terminated() => ended?,
                Some(request) = requests.join_next() => tally.add(request??),
                _ = ticks.tick(), if is_sending && requests.len() < MAX_IN_FLIGHT => {
                    let size = self.random.random_range(1..=(2 * mean).clamp(1, MAX_BATCH));
                    self.send_batch(size.min(end.saturating_sub(self.sent)).max(1), &mut requests);
                }
                else => break,
            }
        }
        self.total.add(tally);
        Ok(tally)
    }

    fn send_batch(&mut self, size: u64, requests: &mut JoinSet<Result<Tally>>) {
        let mut batch = Vec::new();
        for number in self.sent..self.sent + size {
            batch.push(message::json(number));
            if self.random.random_bool(TWIN_CHANCE) {
                // As often a moment old as from the start of the run.
                let reach = if self.random.random() { number.min(MAX_BATCH) } else { number };
                batch.push(message::json(number - self.random.random_range(0..=reach)));
            }
        }
        self.sent += size;
        let (copies, body) =
            (batch.len() as u64, Bytes::from(serde_json::Value::from(batch).to_string()));
        let first = self.random.random_range(0..self.gateways.len());
        for gateway in first..=first + usize::from(self.random.random_bool(RACE_CHANCE)) {
            let (http, gateways) = (self.http.clone(), Arc::clone(&self.gateways));
            requests.spawn(post_until_acknowledged(http, gateways, gateway, body.clone(), copies));
        }
    }
}

async fn post_until_acknowledged(
    http: reqwest::Client,
    gateways: Arc<[SocketAddr]>,
    first_gateway: usize,
    body: Bytes,
    copies: u64,
) -> Result<Tally> {
    let (started, mut retries, mut refused) = (Instant::now(), 0, 0);
    loop {
        let gateway = gateways[(first_gateway + retries as usize) % gateways.len()];
        let request = http.post(format!("http://{gateway}/in/main")).bearer_auth(SOURCE_TOKEN);
        let request = request.header(CONTENT_TYPE, "application/json").body(body.clone());
        match Reply::of(request.timeout(FIRST_TIMEOUT * (retries + 1))).await {
            Ok(reply) if reply.is_success() => {
                return Ok(Tally {
                    copies,
                    retries: retries.into(),
                    refused,
                    longest_wait: started.elapsed(),
                });
            }
            Ok(reply) if reply.status != 503 => bail!("a valid batch was answered with {reply:?}"),
            failure => {
                ensure!(started.elapsed() < PATIENCE, "never acknowledged: {failure:?}");
                refused += u64::from(failure.is_ok());
            }
        }
        retries += 1;
        sleep(RETRY_PAUSE).await;
    }
}
