use std::sync::LazyLock;

use prometheus::{
    Histogram, IntCounter, IntCounterVec, IntGaugeVec, register_histogram, register_int_counter,
    register_int_counter_vec, register_int_gauge_vec,
};

pub struct Metrics {
    pub attempts: IntCounterVec,
    pub attempt_seconds: Histogram,
    pub lag_seconds: Histogram,
    pub dead_letters: IntCounterVec,
    pub waiting_endpoints: IntGaugeVec,
    pub leases_lost: IntCounter,
}

pub static METRICS: LazyLock<Metrics> =
    LazyLock::new(|| register().expect("each metric is registered once"));

fn register() -> prometheus::Result<Metrics> {
    let seconds = vec![0.002, 0.005, 0.02, 0.1, 0.5, 2.0, 10.0];
    Ok(Metrics {
        attempts: register_int_counter_vec!(
            "iosor_delivery_attempts_total",
            "Requests to endpoints.",
            &["kind", "result"]
        )?,
        attempt_seconds: register_histogram!(
            "iosor_delivery_attempt_seconds",
            "How long endpoints take to answer.",
            seconds.clone()
        )?,
        lag_seconds: register_histogram!(
            "iosor_delivery_lag_seconds",
            "From settling to the answer that accepts the delivery.",
            [seconds, vec![60.0, 600.0, 3600.0, 86_400.0]].concat()
        )?,
        dead_letters: register_int_counter_vec!(
            "iosor_delivery_dead_letters_total",
            "Deliveries that were given up on.",
            &["reason"]
        )?,
        waiting_endpoints: register_int_gauge_vec!(
            "iosor_delivery_waiting_endpoints",
            "Endpoints with pending deliveries, in the whole ledger.",
            &["state"]
        )?,
        leases_lost: register_int_counter!(
            "iosor_delivery_leases_lost_total",
            "Times that another worker took over because this one did not renew its lease."
        )?,
    })
}
