//! Health, readiness, metrics, and the status of the node and its sources.

use std::sync::{Arc, LazyLock};

use axum::Json;
use axum::extract::State;
use axum::response::IntoResponse;
use futures_util::future::OptionFuture;
use http::header;
use prometheus::{Gauge, TextEncoder, register_gauge};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Node;
use super::paging::{NamePaging, Page};
use crate::broker::Broker;
use crate::ingress::{Drain, SourceReport, counts};
use crate::problem::{Problem, Query};
use crate::queue::Batcher;
use crate::worker;
use crate::xdp::XdpStatus;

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

type Readiness = (Arc<Batcher>, Arc<Drain>);

/// For both ports.
pub fn health_routes() -> OpenApiRouter<Readiness> {
    OpenApiRouter::new().routes(routes!(health)).routes(routes!(readiness))
}

pub fn routes() -> OpenApiRouter<Arc<Node>> {
    LazyLock::force(&worker::SETTLED);
    LazyLock::force(&worker::LATE_TWINS);
    OpenApiRouter::new().routes(routes!(status)).routes(routes!(sources)).routes(routes!(metrics))
}

/// Answers while the process lives.
#[utoipa::path(get, path = "/healthz", responses((status = OK, body = String)))]
async fn health() -> &'static str {
    "ok\n"
}

/// Succeeds if a message sent now could be stored durably.
#[utoipa::path(get, path = "/readyz", responses((status = OK, body = String)))]
async fn readiness(State((batcher, drain)): State<Readiness>) -> Result<&'static str, Problem> {
    match (drain.has_begun(), batcher.can_store()) {
        (true, _) => Err(Problem::unavailable("this node is draining")),
        (_, false) => Err(Problem::unavailable("the queue cannot store durably")),
        _ => Ok("ready\n"),
    }
}

#[derive(Serialize, ToSchema)]
struct Sources {
    sources: Vec<SourceReport>,
    /// The next page's `after`, unless this is the last.
    next: Option<String>,
}

/// List the sources, each with its latest rejections.
#[utoipa::path(get, path = "/v1/sources", params(NamePaging),
    responses((status = OK, body = Sources)))]
async fn sources(
    State(node): State<Arc<Node>>,
    Query(NamePaging { after, limit }): Query<NamePaging>,
) -> Json<Sources> {
    let mut rest = node.ingress.sources();
    rest.retain(|source| *source.name > *after);
    rest.sort_by(|one, other| one.name.cmp(&other.name));
    let page = Page::new(rest, limit, |source| source.name.to_string());
    Json(Sources { sources: page.items, next: page.next })
}

/// Counts are this process's, since its start.
#[derive(Serialize, ToSchema)]
struct Status {
    version: &'static str,
    roles: Vec<&'static str>,
    ready: bool,
    draining: bool,
    uptime_seconds: u64,
    accepted: u64,
    duplicates: u64,
    shed: u64,
    deferred: u64,
    failed: u64,
    settled: u64,
    late_twins: u64,
    /// Null while the queue or the broker does not answer.
    backlog: Option<u64>,
    in_flight: usize,
    commit_delay_ms: f64,
    /// The share in use of the fullest limit.
    pressure: f64,
    queue: QueueHealth,
    spool: SpoolHealth,
    ledger: LedgerHealth,
    broker: Option<BrokerHealth>,
    xdp: XdpStatus,
}

#[derive(Serialize, ToSchema)]
struct QueueHealth {
    kind: &'static str,
    up: bool,
    rebuilding_locks: bool,
    locks: Option<u64>,
    /// How long locks really last.
    window_seconds: Option<u64>,
}

#[derive(Serialize, ToSchema)]
struct SpoolHealth {
    waiting: u64,
    unconfirmed: u64,
}

#[derive(Serialize, ToSchema)]
struct BrokerHealth {
    up: bool,
    backlog: Option<u64>,
}

#[derive(Serialize, ToSchema)]
struct LedgerHealth {
    id: String,
    up: bool,
}

/// Show this node's counts and the health of its stores.
#[utoipa::path(get, path = "/v1/status", responses((status = OK, body = Status)))]
async fn status(State(node): State<Arc<Node>>) -> Json<Status> {
    let parts = node.ingress.parts();
    let (queue, ledger) = tokio::join!(parts.queue.status(), node.ledger.ping());
    let queue = queue.ok();
    // After the queue, so that work on its way from one to the other is not missed.
    let broker = OptionFuture::from(node.broker.as_ref().map(Broker::status)).await;
    let in_broker = broker.map_or(Some(0), |broker| broker.backlog);
    let state = parts.queue.node_state();
    let load = node.ingress.load();
    Json(Status {
        version: env!("CARGO_PKG_VERSION"),
        roles: node.roles.clone(),
        ready: parts.batcher.can_store() && !parts.drain.has_begun(),
        draining: parts.drain.has_begun(),
        uptime_seconds: node.started.elapsed().as_secs(),
        accepted: Batcher::accepted(),
        duplicates: counts::DUPLICATES.get(),
        shed: counts::total(&counts::SHED),
        deferred: counts::total(&counts::DEFERRED),
        failed: counts::FAILED.get(),
        settled: worker::SETTLED.get(),
        late_twins: worker::LATE_TWINS.get(),
        backlog: queue.zip(in_broker).map(|(queue, in_broker)| queue.backlog + in_broker),
        in_flight: load.in_flight,
        commit_delay_ms: load.commit_delay.as_secs_f64() * 1000.0,
        pressure: parts.admission.pressure(load),
        queue: QueueHealth {
            kind: node.queue_kind,
            up: queue.is_some() && parts.batcher.can_store() && !state.is_degraded,
            rebuilding_locks: state.lacks_locks,
            locks: queue.map(|queue| queue.locks),
            window_seconds: queue.map(|queue| queue.window.as_secs()),
        },
        spool: SpoolHealth { waiting: state.spooled, unconfirmed: state.unconfirmed },
        ledger: LedgerHealth { id: node.ledger.id().into(), up: ledger.is_ok() },
        broker: broker.map(|broker| BrokerHealth { up: broker.up, backlog: broker.backlog }),
        xdp: parts.guard.status(),
    })
}

/// Metrics, in Prometheus's text format.
#[utoipa::path(get, path = "/metrics", responses((status = OK, body = String)))]
async fn metrics(node: State<Arc<Node>>) -> Result<impl IntoResponse, Problem> {
    let status = serde_json::json!(status(node).await.0);
    for (place, gauge) in &*GAUGES {
        let value = status.pointer(place);
        let number = value.and_then(|value| value.as_f64().or(value.as_bool().map(f64::from)));
        gauge.set(number.unwrap_or(f64::NAN));
    }
    let text =
        TextEncoder::new().encode_to_string(&prometheus::gather()).map_err(Problem::unavailable)?;
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}
