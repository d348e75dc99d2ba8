//! The tenants' endpoint. It keeps only what the checker needs, since the requests are many.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use axum::extract::{Path, State};
use axum::routing::post;
use axum::{Json, Router};
use http::HeaderMap;
use iosor_tests::loopback_address;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::checker::Record;

#[derive(Default)]
struct Received {
    deliveries: Vec<Record>,
    ids: HashSet<String>,
}

/// Takes each tenant's messages at `/TENANT`.
pub struct Endpoint {
    pub address: SocketAddr,
    received: Arc<Mutex<Received>>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Endpoint {
    pub async fn start() -> Result<Self> {
        let (address, received) = (loopback_address(), Arc::default());
        let app = Router::new().route("/{tenant}", post(receive)).with_state(Arc::clone(&received));
        let server =
            tokio::spawn(axum::serve(TcpListener::bind(address).await?, app).into_future());
        Ok(Self { address, received, _server: AbortOnDropHandle::new(server) })
    }

    /// How many different messages have arrived.
    pub fn messages(&self) -> u64 {
        self.received.lock().ids.len() as u64
    }

    pub fn deliveries(&self) -> Vec<Record> {
        self.received.lock().deliveries.clone()
    }
}

#[derive(Deserialize)]
struct Webhook {
    data: Record,
}

async fn receive(
    State(received): State<Arc<Mutex<Received>>>,
    Path(tenant): Path<String>,
    headers: HeaderMap,
    Json(Webhook { data }): Json<Webhook>,
) {
    let key = headers.get("webhook-id").and_then(|id| id.to_str().ok()).unwrap_or_default().into();
    let mut received = received.lock();
    received.ids.insert(data.id.clone());
    received.deliveries.push(Record { key, tenant: Some(tenant), ..data });
}
