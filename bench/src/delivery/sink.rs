//! A loopback receiver that times the webhooks that it is sent.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use axum::extract::State;
use axum::{Json, Router};
use hdrhistogram::Histogram;
use iosor::message::Key;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

/// A run fails once nothing has arrived for this long.
const MAX_SILENCE: Duration = Duration::from_secs(60);

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// A message's text is this, read when it is sent.
pub fn clock_us() -> u64 {
    EPOCH.elapsed().as_micros() as u64
}

pub struct Arrivals {
    keys: HashSet<Key>,
    first_us: u64,
    last_us: u64,
    latencies_us: Histogram<u64>,
}

impl Arrivals {
    fn none() -> Self {
        let latencies_us = Histogram::new_with_max(3_600_000_000, 3).expect("valid bounds");
        Self { keys: HashSet::new(), first_us: u64::MAX, last_us: 0, latencies_us }
    }

    pub fn per_second(&self) -> f64 {
        self.keys.len() as f64 * 1e6 / (self.last_us - self.first_us) as f64
    }

    pub fn latency(&self, quantile: f64) -> Duration {
        Duration::from_micros(self.latencies_us.value_at_quantile(quantile))
    }
}

pub struct Sink {
    pub url: String,
    arrivals: Arc<Mutex<Arrivals>>,
    _server: JoinSet<std::io::Result<()>>,
}

impl Sink {
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}/", listener.local_addr()?);
        let arrivals = Arc::new(Mutex::new(Arrivals::none()));
        let app = Router::new().fallback(receive).with_state(arrivals.clone());
        let server = JoinSet::from_iter([axum::serve(listener, app).into_future()]);
        Ok(Self { url, arrivals, _server: server })
    }

    /// Waits for `count` different messages, and starts afresh.
    pub async fn take(&self, count: u64) -> Result<Arrivals> {
        let (mut seen, mut progress_at) = (0, Instant::now());
        while seen < count {
            ensure!(progress_at.elapsed() < MAX_SILENCE, "only {seen} of {count} were delivered");
            tokio::time::sleep(Duration::from_millis(50)).await;
            let now_seen = self.arrivals.lock().keys.len() as u64;
            if now_seen > seen {
                (seen, progress_at) = (now_seen, Instant::now());
            }
        }
        ensure!(seen == count, "{seen} were delivered, and {count} sent");
        Ok(std::mem::replace(&mut self.arrivals.lock(), Arrivals::none()))
    }
}

#[derive(Deserialize)]
struct Webhook {
    data: Data,
}

#[derive(Deserialize)]
struct Data {
    key: Key,
    text: String,
}

async fn receive(
    State(arrivals): State<Arc<Mutex<Arrivals>>>,
    Json(Webhook { data }): Json<Webhook>,
) {
    let (now_us, mut arrivals) = (clock_us(), arrivals.lock());
    if let Ok(sent_us) = data.text.parse::<u64>()
        && arrivals.keys.insert(data.key)
    {
        arrivals.first_us = arrivals.first_us.min(now_us);
        arrivals.last_us = arrivals.last_us.max(now_us);
        arrivals.latencies_us.saturating_record(now_us - sent_us);
    }
}
