//! The last minutes of this node's counters, so that the console's charts are full when it opens.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use parking_lot::Mutex;
use prometheus::proto::MetricFamily;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Node;
use crate::message::Time;
use crate::problem::Query;

const INTERVAL: Duration = Duration::from_secs(2);
/// Ten minutes.
const MAX_SAMPLES: usize = 301;
#[rustfmt::skip]
const FAMILIES: &[&str] = &[
    "accepted_total", "duplicates_total", "shed_total", "would_shed_total", "deferred_total",
    "failed_total", "rejected_total", "listener_refusals_total", "xdp_packets_total",
    "commit_seconds", "held_messages",
];

#[derive(Serialize, ToSchema)]
struct Sample {
    /// Since 1970.
    at_ms: i64,
    /// Null while the queue or the broker does not answer.
    backlog: Option<u64>,
    /// By metric name without `iosor_`, then its labels' values or its bucket's bound, with
    /// slashes between. Zeros are left out.
    values: BTreeMap<String, f64>,
}

#[derive(Default)]
pub struct Activity(Mutex<VecDeque<Arc<Sample>>>);

/// Samples until `stop`.
pub async fn follow(node: &Node, stop: CancellationToken) {
    let sampling = async {
        loop {
            let backlog = tokio::time::timeout(INTERVAL, backlog(node)).await;
            node.activity.record(backlog.ok().flatten());
            tokio::time::sleep(INTERVAL).await;
        }
    };
    stop.run_until_cancelled(sampling).await;
}

async fn backlog(node: &Node) -> Option<u64> {
    let queued = node.parts().queue.status().await.ok()?.backlog;
    let Some(broker) = &node.broker else { return Some(queued) };
    Some(queued + broker.status().await.backlog?)
}

impl Activity {
    fn record(&self, backlog: Option<u64>) {
        let families = prometheus::gather();
        let values = families.iter().flat_map(values).filter(|(_, value)| *value > 0.0).collect();
        let mut samples = self.0.lock();
        if samples.len() == MAX_SAMPLES {
            samples.pop_front();
        }
        samples.push_back(Arc::new(Sample { at_ms: Time::now().millis(), backlog, values }));
    }
}

fn values(family: &MetricFamily) -> Vec<(String, f64)> {
    let name = family.name().trim_start_matches("iosor_");
    let mut values = Vec::new();
    for metric in family.get_metric().iter().filter(|_| FAMILIES.contains(&name)) {
        // A reason goes last, so that a shorter path means every reason.
        let mut labels: Vec<_> = metric.get_label().iter().collect();
        labels.sort_by_key(|label| label.name() == "reason");
        let labels = labels.into_iter().map(|label| label.value());
        let path = [name].into_iter().chain(labels).collect::<Vec<_>>().join("/");
        let histogram = metric.get_histogram();
        for bucket in histogram.get_bucket() {
            let count = bucket.cumulative_count() as f64;
            values.push((format!("{path}/{}", bucket.upper_bound()), count));
        }
        values.push((format!("{path}/Infinity"), histogram.get_sample_count() as f64));
        // A metric is of one kind, and reads as zero for the others.
        values.push((path, metric.get_counter().get_value() + metric.get_gauge().get_value()));
    }
    values
}

pub fn routes() -> OpenApiRouter<Arc<Activity>> {
    OpenApiRouter::new().routes(routes!(show_activity))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Since {
    /// Only samples with a later `at_ms`.
    after: Option<i64>,
}

#[derive(Serialize, ToSchema)]
struct Samples {
    /// Oldest first.
    samples: Vec<Arc<Sample>>,
}

/// Show this node's counters, every two seconds for the last ten minutes.
#[utoipa::path(get, path = "/v1/activity", params(Since),
    responses((status = OK, body = Samples)))]
async fn show_activity(
    State(activity): State<Arc<Activity>>,
    Query(Since { after }): Query<Since>,
) -> Json<Samples> {
    let samples = activity.0.lock();
    let later = samples.iter().filter(|sample| Some(sample.at_ms) > after);
    Json(Samples { samples: later.cloned().collect() })
}
