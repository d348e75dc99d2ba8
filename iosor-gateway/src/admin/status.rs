//! Health, readiness, metrics, and the status of the node and its sources.

use std::sync::{Arc, LazyLock};
use std::time::Instant;

use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use futures_util::future::OptionFuture;
use http::header;
use prometheus::{Gauge, TextEncoder, register_gauge};
use serde_json::{Value, json};

use crate::broker::Broker;
use crate::ingress::{Drain, Ingress, counts};
use crate::ledger::Ledger;
use crate::problem::Problem;
use crate::queue::Batcher;
use crate::worker;

/// Read at each scrape, from the same place in the status.
static GAUGES: LazyLock<[(&str, Gauge); 12]> = LazyLock::new(|| {
    [
        ("/backlog", "iosor_backlog", "Queued entries that no worker has released"),
        ("/in_flight", "iosor_in_flight", "Requests waiting for a commit"),
        ("/pressure", "iosor_pressure", "The share in use of the fullest limit"),
        ("/queue/locks", "iosor_locks", "Ids remembered"),
        ("/queue/window_seconds", "iosor_lock_window_seconds", "The window really in force"),
        ("/queue/up", "iosor_queue_up", "Whether the queue is in good health"),
        ("/ready", "iosor_ready", "Whether a message sent now could be stored durably"),
        ("/spool/waiting", "iosor_spool_waiting", "Entries on this node that wait for Redis"),
        (
            "/spool/unconfirmed",
            "iosor_spool_unconfirmed",
            "Entries kept until replicas confirm them",
        ),
        ("/ledger/up", "iosor_ledger_up", "Whether the ledger answers"),
        ("/broker/up", "iosor_broker_up", "Whether the broker answers and takes messages"),
        ("/broker/backlog", "iosor_broker_backlog", "The backlog's part that is in the broker"),
    ]
    .map(|(place, name, help)| (place, register_gauge!(name, help).expect("registered once")))
});

pub struct Node {
    pub ingress: Arc<Ingress>,
    pub ledger: Ledger,
    pub broker: Option<Broker>,
    pub queue_kind: &'static str,
    pub roles: Vec<&'static str>,
    pub started: Instant,
}

/// For both ports. Ready means that a message sent now could be stored durably.
pub fn health_routes(batcher: Arc<Batcher>, drain: Arc<Drain>) -> Router {
    let ready = async move || match (drain.has_begun(), batcher.can_store()) {
        (true, _) => Err(Problem::unavailable("this node is draining")),
        (_, false) => Err(Problem::unavailable("the queue cannot store durably")),
        _ => Ok("ready\n"),
    };
    Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(ready))
}

pub fn metrics_routes(node: Arc<Node>) -> Router {
    LazyLock::force(&worker::SETTLED);
    LazyLock::force(&worker::LATE_TWINS);
    Router::new().route("/metrics", get(metrics)).with_state(node)
}

pub fn routes(node: Arc<Node>) -> Router {
    let sources =
        async |State(node): State<Arc<Node>>| Json(json!({"sources": node.ingress.sources()}));
    Router::new()
        .route("/v1/status", get(status))
        .route("/v1/sources", get(sources))
        .with_state(node)
}

async fn status(State(node): State<Arc<Node>>) -> Json<Value> {
    let parts = node.ingress.parts();
    let (queue, ledger) = tokio::join!(parts.queue.status(), node.ledger.ping());
    let queue = queue.ok();
    // After the queue, so that work on its way from one to the other is not missed.
    let broker = OptionFuture::from(node.broker.as_ref().map(Broker::status)).await;
    let in_broker = broker.map_or(Some(0), |broker| broker.backlog);
    let state = parts.queue.node_state();
    let load = node.ingress.load();
    Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "roles": node.roles,
        "ready": parts.batcher.can_store() && !parts.drain.has_begun(),
        "draining": parts.drain.has_begun(),
        "uptime_seconds": node.started.elapsed().as_secs(),
        "accepted": Batcher::accepted(),
        "duplicates": counts::DUPLICATES.get(),
        "shed": counts::total(&counts::SHED),
        "deferred": counts::total(&counts::DEFERRED),
        "failed": counts::FAILED.get(),
        "settled": worker::SETTLED.get(),
        "late_twins": worker::LATE_TWINS.get(),
        "backlog": queue.zip(in_broker).map(|(queue, in_broker)| queue.backlog + in_broker),
        "in_flight": load.in_flight,
        "commit_delay_ms": load.commit_delay.as_secs_f64() * 1000.0,
        "pressure": parts.admission.pressure(load),
        "queue": {
            "kind": node.queue_kind,
            "up": queue.is_some() && parts.batcher.can_store() && !state.is_degraded,
            "rebuilding_locks": state.lacks_locks,
            "locks": queue.map(|queue| queue.locks),
            "window_seconds": queue.map(|queue| queue.window.as_secs()),
        },
        "spool": {"waiting": state.spooled, "unconfirmed": state.unconfirmed},
        "ledger": {"id": node.ledger.id(), "up": ledger.is_ok()},
        "broker": broker.map(|broker| json!({"up": broker.up, "backlog": broker.backlog})),
        "xdp": parts.guard.status(),
    }))
}

async fn metrics(node: State<Arc<Node>>) -> Result<impl IntoResponse, Problem> {
    let Json(status) = status(node).await;
    for (place, gauge) in &*GAUGES {
        let value = status.pointer(place);
        let number = value.and_then(|value| value.as_f64().or(value.as_bool().map(f64::from)));
        gauge.set(number.unwrap_or(f64::NAN));
    }
    let text =
        TextEncoder::new().encode_to_string(&prometheus::gather()).map_err(Problem::unavailable)?;
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}
