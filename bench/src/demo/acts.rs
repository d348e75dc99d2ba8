//! The demo's traffic.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use iosor_tests::namespace::{Flood, Network, PROVIDER, Signer, Webhook};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{MissedTickBehavior, interval};

pub const OTP_NUMBER: &str = "+12025550100";
pub const BULK_NUMBER: &str = "+12025550199";
const STRANGER: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 200);

const OTP_INTERVAL: Duration = Duration::from_millis(100);
/// Together, up to 2,000 requests a second: ten times the gateway's limit.
const CONNECTIONS: u64 = 20;
const REQUEST_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub enum Act {
    RetryStorm,
    BulkSpike,
    SynFlood,
    BadSignatures,
    Calm,
}

/// An act ends when this is dropped.
pub type Playing = (JoinSet<()>, Option<Flood>);

impl Act {
    pub const ALL: [Self; 5] =
        [Self::RetryStorm, Self::BulkSpike, Self::SynFlood, Self::BadSignatures, Self::Calm];

    pub fn caption(self) -> &'static str {
        match self {
            Self::RetryStorm => "A retry storm: the provider resends one password over and over",
            Self::BulkSpike => "A bulk spike: replies to a campaign, far above the limit",
            Self::SynFlood => "A SYN flood: every packet from another forged address",
            Self::BadSignatures => "An HTTP flood with bad signatures: the kernel starts to shed",
            Self::Calm => "Calm: the shed lease runs out by itself",
        }
    }

    pub fn start(self, network: &Arc<Network>) -> Result<Playing> {
        let requests = |from, signer, write| (requests(network, from, signer, write), None);
        Ok(match self {
            Self::RetryStorm => requests(PROVIDER, Signer::twilio(), |signer, _| otp(signer, 0)),
            Self::BulkSpike => requests(PROVIDER, Signer::generic(), |signer, number| {
                signer.webhook(format!("reply-{number}"), BULK_NUMBER)
            }),
            Self::BadSignatures => requests(STRANGER, Signer::with_a_wrong_secret(), otp),
            Self::SynFlood => {
                let forged = (Ipv4Addr::new(10, 0, 0, 0), 8);
                (JoinSet::new(), Some(Flood::start(network, forged, 200_000)?))
            }
            Self::Calm => Playing::default(),
        })
    }
}

fn otp(signer: &Signer, number: u64) -> Webhook {
    signer.webhook(format!("otp-{number}"), OTP_NUMBER)
}

fn requests(
    network: &Arc<Network>,
    from: Ipv4Addr,
    signer: Signer,
    write: fn(&Signer, u64) -> Webhook,
) -> JoinSet<()> {
    let keep_sending = move |network: Arc<Network>, signer: Arc<Signer>, mut number: u64| async move {
        let mut pace = interval(REQUEST_INTERVAL);
        pace.set_missed_tick_behavior(MissedTickBehavior::Skip);
        while let Ok(mut caller) = network.call_from(from).await {
            loop {
                pace.tick().await;
                number += CONNECTIONS;
                if caller.send(&write(&signer, number)).await.is_err() {
                    break;
                }
            }
        }
    };
    let signer = Arc::new(signer);
    (0..CONNECTIONS).map(|first| keep_sending(network.clone(), signer.clone(), first)).collect()
}

/// Passwords from a provider that never retries, each over a new connection.
pub struct Otps {
    pub sent: Arc<AtomicUsize>,
    stop: Arc<AtomicBool>,
    sender: JoinHandle<Result<Duration>>,
}

impl Otps {
    pub fn start(network: &Arc<Network>) -> Self {
        let (sent, stop) = <(Arc<AtomicUsize>, Arc<AtomicBool>)>::default();
        let (network, count, stopped) = (network.clone(), sent.clone(), stop.clone());
        let sender = tokio::spawn(async move {
            let (signer, mut pace) = (Signer::twilio(), interval(OTP_INTERVAL));
            let mut slowest = Duration::ZERO;
            while !stopped.load(Relaxed) {
                pace.tick().await;
                let webhook = otp(&signer, count.fetch_add(1, Relaxed) as u64);
                let started = Instant::now();
                let status = network.call_from(PROVIDER).await?.send(&webhook).await?;
                ensure!(status == 200, "a one-time password was refused with {status}");
                slowest = slowest.max(started.elapsed());
            }
            Ok(slowest)
        });
        Self { sent, stop, sender }
    }

    /// How many were sent, and the longest wait for an acknowledgement.
    pub async fn stop(self) -> Result<(usize, Duration)> {
        self.stop.store(true, Relaxed);
        let slowest = self.sender.await??;
        Ok((self.sent.load(Relaxed), slowest))
    }
}
