//! A loopback endpoint that keeps what it is sent, and answers as a test tells it to.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode, Uri};
use parking_lot::Mutex;
use serde_json::Value;
use standardwebhooks::Webhook;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::PATIENCE;

#[derive(Clone, Debug)]
pub struct Received {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub at: Instant,
    /// `None` if it was left hanging.
    pub status: Option<u16>,
}

impl Received {
    /// Empty if it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().expect("a header in ASCII"))
    }

    /// The message's key, whether it was delivered to a tenant or forwarded.
    pub fn key(&self) -> &str {
        let name = if self.headers.contains_key("iosor-key") { "iosor-key" } else { "webhook-id" };
        self.header(name)
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).expect("a body in JSON")
    }

    /// As the Standard Webhooks library judges it.
    pub fn verifies_with(&self, secret: &str) -> bool {
        Webhook::new(secret).expect("a valid secret").verify(&self.body, &self.headers).is_ok()
    }
}

pub enum Answer {
    Status(u16),
    WithHeader(u16, &'static str, String),
    /// A 200, after this long.
    After(Duration),
    Hang,
}

type Rule = Box<dyn FnMut(&Received) -> Answer + Send>;

struct Shared {
    rule: Mutex<Rule>,
    received: watch::Sender<Vec<Received>>,
}

pub struct Receiver {
    pub address: SocketAddr,
    shared: Arc<Shared>,
    server: JoinHandle<std::io::Result<()>>,
}

impl Receiver {
    /// Answers 200 until it is told otherwise.
    pub async fn start() -> Self {
        Self::answering(|_| Answer::Status(200)).await
    }

    pub async fn answering(rule: impl FnMut(&Received) -> Answer + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a loopback port");
        let address = listener.local_addr().expect("a bound address");
        let shared = Arc::new(Shared {
            rule: Mutex::new(Box::new(rule)),
            received: watch::Sender::default(),
        });
        let app = Router::new().fallback(receive).with_state(shared.clone());
        Self { address, shared, server: tokio::spawn(axum::serve(listener, app).into_future()) }
    }

    pub fn url(&self) -> String {
        format!("http://{}/hook", self.address)
    }

    /// Applies to the requests that arrive from now on.
    pub fn answer(&self, rule: impl FnMut(&Received) -> Answer + Send + 'static) {
        *self.shared.rule.lock() = Box::new(rule);
    }

    pub fn received(&self) -> Vec<Received> {
        self.shared.received.borrow().clone()
    }

    /// Returns everything received so far, once `condition` holds for it.
    pub async fn until(
        &self,
        what: &str,
        mut condition: impl FnMut(&[Received]) -> bool,
    ) -> Vec<Received> {
        let mut received = self.shared.received.subscribe();
        let started = Instant::now();
        while !condition(&received.borrow_and_update()) {
            // A condition may read every request, so it is not tried after each.
            tokio::time::sleep(Duration::from_millis(5)).await;
            let left = PATIENCE.saturating_sub(started.elapsed());
            let changed = tokio::time::timeout(left, received.changed()).await;
            let count = received.borrow().len();
            assert!(changed.is_ok() && !left.is_zero(), "gave up on {what} after {count} requests");
        }
        self.received()
    }

    pub async fn requests(&self, count: usize) -> Vec<Received> {
        self.until(&format!("{count} requests"), |received| received.len() >= count).await
    }

    /// Waits until `count` different keys have had a 2xx, and returns all that have.
    pub async fn accepted_keys(&self, count: usize) -> BTreeSet<String> {
        let (mut keys, mut seen) = (BTreeSet::new(), 0);
        self.until(&format!("{count} accepted keys"), |received| {
            let accepted =
                received[seen..].iter().filter(|request| matches!(request.status, Some(200..300)));
            keys.extend(accepted.map(|request| request.key().to_owned()));
            seen = received.len();
            keys.len() >= count
        })
        .await;
        keys
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn receive(
    State(shared): State<Arc<Shared>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let mut request = Received { method, uri, headers, body, at: Instant::now(), status: None };
    let reply = (shared.rule.lock())(&request);
    request.status = match reply {
        Answer::Status(status) | Answer::WithHeader(status, ..) => Some(status),
        Answer::After(_) => Some(200),
        Answer::Hang => None,
    };
    let status = request.status.map(|status| StatusCode::from_u16(status).expect("a status"));
    shared.received.send_modify(|received| received.push(request));
    match (status, reply) {
        (None, _) => std::future::pending().await,
        (Some(status), Answer::WithHeader(_, name, value)) => {
            (status, [(name, value)]).into_response()
        }
        (Some(status), Answer::After(delay)) => {
            tokio::time::sleep(delay).await;
            status.into_response()
        }
        (Some(status), _) => status.into_response(),
    }
}
