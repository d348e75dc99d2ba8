//! Shorthands for Prometheus's default registry. Each module declares its own metrics.

use prometheus::{IntCounter, IntCounterVec, register_int_counter, register_int_counter_vec};

use crate::message::Class;

pub fn counter(name: &str, help: &str) -> IntCounter {
    register_int_counter!(name, help).expect("registered once")
}

pub fn counters(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    register_int_counter_vec!(name, help, labels).expect("registered once")
}

/// Indexed by `class as usize`.
pub fn counters_by_class(name: &str, help: &str) -> [IntCounter; 3] {
    let family = counters(name, help, &["class"]);
    Class::ALL.map(|class| family.with_label_values(&[class.name()]))
}
