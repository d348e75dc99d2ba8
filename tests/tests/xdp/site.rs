//! The real binary behind its guard, on a private network.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use iosor_tests::namespace::{Caller, INTERFACE, Network, PORT, Signer};
use iosor_tests::{Gateway, Setup, TO, wait_until};
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

pub const STRANGER: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 200);

pub struct Site {
    pub network: Arc<Network>,
    pub gateway: Gateway,
    pub delivered: AtomicUsize,
}

/// Runs `test` against a gateway in a network of its own.
pub fn with_site(setup: Setup, test: impl AsyncFnOnce(&mut Site)) {
    let script = async |network| {
        test(&mut Site::start(network, setup).await).await;
        Ok(())
    };
    Network::run(script).unwrap();
}

impl Site {
    pub async fn start(network: Arc<Network>, setup: Setup) -> Self {
        Self { network, gateway: setup.start().await, delivered: 0.into() }
    }

    pub async fn status(&self) -> Value {
        self.gateway.status().await["xdp"].take()
    }

    pub async fn limit(&self, changes: Value) {
        self.gateway.ok("PATCH", "/v1/limits", changes).await;
    }

    pub async fn packets(&self, verdict: &str, reason: &str) -> u64 {
        let sample =
            format!("iosor_xdp_packets_total{{reason=\"{reason}\",verdict=\"{verdict}\"}}");
        self.gateway.metric(&sample).await as u64
    }

    pub async fn until_counted(&self, verdict: &str, reason: &str) {
        wait_until(reason, async || self.packets(verdict, reason).await > 0).await;
    }

    pub async fn until_status(&self, key: &str, value: impl Into<Value>) {
        let value = value.into();
        wait_until(key, async || self.status().await[key] == value).await;
    }

    /// Sends a new signed webhook, which must be acknowledged.
    pub async fn deliver(&self, caller: &mut Caller) {
        let id = format!("SM{}", self.delivered.fetch_add(1, Relaxed));
        assert_eq!(caller.send(&Signer::twilio().webhook(id, TO)).await.unwrap(), 200);
    }

    /// The same over a new connection, which it leaves open.
    pub async fn deliver_from(&self, from: impl Into<IpAddr>) -> Caller {
        let mut caller = self.network.call_from(from).await.unwrap();
        self.deliver(&mut caller).await;
        caller
    }

    /// Starts many connections at once. Each keeps trying until it is made, or the set is dropped.
    pub fn rush_from(&self, from: impl Into<IpAddr>, connections: usize) -> JoinSet<TcpStream> {
        let from = from.into();
        let connect =
            |network: Arc<Network>| async move { network.connect(from, PORT).await.unwrap() };
        (0..connections).map(|_| connect(Arc::clone(&self.network))).collect()
    }
}

/// What `ip` says of the interface's XDP program, with its id. Null if there is none.
pub fn attached_program(network: &Network) -> Value {
    let links = network.inside.ip(&format!("-json link show {INTERFACE}")).unwrap();
    serde_json::from_str::<Value>(&links).unwrap()[0]["xdp"].take()
}
