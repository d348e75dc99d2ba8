//! `[xdp]`, which is read at start, and the `xdp_*` keys of `[limits]`, which can change at any time.

use std::collections::HashMap;
use std::time::Duration;

use iosor_common::{MAX_RANGES, Policy, Range, Rate, UnknownRates};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};

const SSH_PORT: u16 = 22;
/// Leaves room in the map for trusted proxies and the ranges in the limits.
const MAX_LISTED_RANGES: usize = MAX_RANGES as usize - 4096;
const MAX_LIVE_RANGES: usize = 2048;
/// More than one machine receives, and small enough for whole nanoseconds to be within 1%.
const MAX_RATE: u32 = 10_000_000;
/// The burst of a budget. Short, because all of it can reach the kernel at once.
const BUDGET_WINDOW_NS: u64 = 100_000_000;
const SOURCE_PACKETS_WINDOW_NS: u64 = 1_000_000_000;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct XdpSettings {
    /// Absent: no guard.
    pub interface: Option<String>,
    pub provider_ranges: Vec<IpNet>,
    pub bulk_ranges: Vec<IpNet>,
    pub denied_ranges: Vec<IpNet>,
    pub nonessential_ports: Vec<u16>,
    /// For layouts in which the interface's namespace does not hold the connections.
    pub syn_only: bool,
    /// For drivers whose native mode misbehaves.
    pub generic_only: bool,
}

impl XdpSettings {
    pub fn mistakes(&self) -> Vec<String> {
        let mut mistakes = Vec::new();
        if self.interface.as_deref() == Some("") {
            mistakes.push("xdp.interface is empty: name one, or leave the key out".to_owned());
        }
        if self.nonessential_ports.contains(&SSH_PORT) {
            mistakes.push("xdp.nonessential_ports holds 22: the guard never sheds SSH".to_owned());
        }
        if self.ranges().count() > MAX_LISTED_RANGES {
            mistakes.push(format!("xdp lists more than {MAX_LISTED_RANGES} ranges"));
        }
        let twice = contradictions(self.ranges());
        mistakes.extend(twice.map(|prefix| format!("xdp lists {prefix} as two kinds of range")));
        mistakes
    }

    pub fn ranges(&self) -> impl Iterator<Item = (IpNet, Range)> {
        ranked(&self.provider_ranges, Range::Provider)
            .chain(ranked(&self.bulk_ranges, Range::Bulk))
            .chain(ranked(&self.denied_ranges, Range::Denied))
    }
}

pub(super) fn ranked(prefixes: &[IpNet], range: Range) -> impl Iterator<Item = (IpNet, Range)> {
    prefixes.iter().map(move |prefix| (prefix.trunc(), range))
}

fn contradictions(ranges: impl Iterator<Item = (IpNet, Range)>) -> impl Iterator<Item = IpNet> {
    let mut seen = HashMap::new();
    ranges.filter_map(move |(prefix, range)| {
        seen.insert(prefix, range).filter(|other| *other != range).map(|_| prefix)
    })
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct XdpLimits {
    pub xdp_observe_only: bool,
    #[schema(minimum = 1, maximum = 10_000_000)]
    pub xdp_source_syn_per_second: u32,
    #[schema(minimum = 1, maximum = 10_000_000)]
    pub xdp_source_syn_burst: u32,
    #[schema(minimum = 1, maximum = 10_000_000)]
    pub xdp_source_packets_per_second: u32,
    #[schema(minimum = 1, maximum = 10_000_000)]
    pub xdp_unknown_syn_per_second: u32,
    #[schema(minimum = 1, maximum = 10_000_000)]
    pub xdp_provider_syn_per_second: u32,
    #[schema(minimum = 1, maximum = 10_000_000)]
    pub xdp_learned_syn_per_second: u32,
    #[schema(minimum = 1, maximum = 10_000_000)]
    pub xdp_strays_per_second: u32,
    #[schema(minimum = 1, maximum = 10_000_000)]
    pub xdp_shed_source_syn_per_second: u32,
    #[schema(minimum = 1, maximum = 10_000_000)]
    pub xdp_shed_source_packets_per_second: u32,
    #[schema(minimum = 1, maximum = 10_000_000)]
    pub xdp_shed_unknown_syn_per_second: u32,
    #[schema(minimum = 1, maximum = 10_000_000)]
    pub xdp_shed_at_refusals_per_second: u32,
    #[serde(with = "humantime_serde")]
    #[schema(value_type = String, default = json!(null))]
    pub xdp_shed_lease: Duration,
    #[serde(with = "humantime_serde")]
    #[schema(value_type = String, default = json!(null))]
    pub xdp_learned_for: Duration,
    /// Ranked as providers.
    #[schema(value_type = Vec<String>)]
    pub xdp_allowed_ranges: Vec<IpNet>,
    #[schema(value_type = Vec<String>)]
    pub xdp_denied_ranges: Vec<IpNet>,
}

impl Default for XdpLimits {
    fn default() -> Self {
        Self {
            xdp_observe_only: false,
            xdp_source_syn_per_second: 100,
            xdp_source_syn_burst: 200,
            xdp_source_packets_per_second: 5000,
            xdp_unknown_syn_per_second: 50_000,
            xdp_provider_syn_per_second: 100_000,
            xdp_learned_syn_per_second: 100_000,
            xdp_strays_per_second: 5000,
            xdp_shed_source_syn_per_second: 10,
            xdp_shed_source_packets_per_second: 200,
            xdp_shed_unknown_syn_per_second: 1000,
            // Ingress closes a failing peer's connections, so one source's refusals soon settle at
            // its SYN rate. A higher value would never see a flood from one address.
            xdp_shed_at_refusals_per_second: 100,
            xdp_shed_lease: Duration::from_secs(5),
            xdp_learned_for: Duration::from_hours(24),
            xdp_allowed_ranges: Vec::new(),
            xdp_denied_ranges: Vec::new(),
        }
    }
}

impl XdpLimits {
    pub fn mistakes(&self) -> Vec<String> {
        let rates = [
            ("xdp_source_syn_per_second", self.xdp_source_syn_per_second),
            ("xdp_source_syn_burst", self.xdp_source_syn_burst),
            ("xdp_source_packets_per_second", self.xdp_source_packets_per_second),
            ("xdp_unknown_syn_per_second", self.xdp_unknown_syn_per_second),
            ("xdp_provider_syn_per_second", self.xdp_provider_syn_per_second),
            ("xdp_learned_syn_per_second", self.xdp_learned_syn_per_second),
            ("xdp_strays_per_second", self.xdp_strays_per_second),
            ("xdp_shed_source_syn_per_second", self.xdp_shed_source_syn_per_second),
            ("xdp_shed_source_packets_per_second", self.xdp_shed_source_packets_per_second),
            ("xdp_shed_unknown_syn_per_second", self.xdp_shed_unknown_syn_per_second),
            ("xdp_shed_at_refusals_per_second", self.xdp_shed_at_refusals_per_second),
        ];
        let mut mistakes: Vec<_> = rates
            .into_iter()
            .filter(|(_, rate)| !(1..=MAX_RATE).contains(rate))
            .map(|(key, _)| format!("{key} must be from 1 to {MAX_RATE}"))
            .collect();
        // Refusals are counted by the second, so a shorter lease would lapse during a flood.
        if !(Duration::from_secs(2)..=Duration::from_secs(60)).contains(&self.xdp_shed_lease) {
            mistakes.push("xdp_shed_lease must be from 2s to 60s".to_owned());
        }
        if !(Duration::from_secs(2)..=Duration::from_hours(720)).contains(&self.xdp_learned_for) {
            mistakes.push("xdp_learned_for must be from 2s to 30days".to_owned());
        }
        if self.ranges().count() > MAX_LIVE_RANGES {
            mistakes.push(format!(
                "xdp_allowed_ranges and xdp_denied_ranges can hold {MAX_LIVE_RANGES} ranges in all"
            ));
        }
        let twice = contradictions(self.ranges());
        mistakes.extend(twice.map(|prefix| format!("xdp_denied_ranges holds allowed {prefix}")));
        mistakes
    }

    pub fn ranges(&self) -> impl Iterator<Item = (IpNet, Range)> {
        ranked(&self.xdp_allowed_ranges, Range::Provider)
            .chain(ranked(&self.xdp_denied_ranges, Range::Denied))
    }

    /// These limits as the kernel reads them, with no lease.
    pub fn policy(&self, port: u16, syn_only: bool) -> Policy {
        let budget = |per_second| Rate::with_window(per_second, BUDGET_WINDOW_NS);
        let normal = UnknownRates {
            total_syn: budget(self.xdp_unknown_syn_per_second),
            source_syn: Rate::with_burst(self.xdp_source_syn_per_second, self.xdp_source_syn_burst),
            source_packets: Rate::with_window(
                self.xdp_source_packets_per_second,
                SOURCE_PACKETS_WINDOW_NS,
            ),
        };
        let shedding = UnknownRates {
            total_syn: slowed(normal.total_syn, self.xdp_shed_unknown_syn_per_second),
            source_syn: slowed(normal.source_syn, self.xdp_shed_source_syn_per_second),
            source_packets: slowed(normal.source_packets, self.xdp_shed_source_packets_per_second),
        };
        Policy {
            normal,
            shedding,
            provider_syn: budget(self.xdp_provider_syn_per_second),
            learned_syn: budget(self.xdp_learned_syn_per_second),
            stray: budget(self.xdp_strays_per_second),
            port,
            observe_only: self.xdp_observe_only.into(),
            syn_only: syn_only.into(),
            ..Policy::default()
        }
    }
}

/// Shedding never raises a rate. It keeps the window, so the burst shrinks with the rate.
fn slowed(normal: Rate, per_second: u32) -> Rate {
    let slow = Rate::with_window(per_second, normal.window_ns);
    if slow.interval_ns > normal.interval_ns { slow } else { normal }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn every_limit_refuses_zero_by_name() {
        assert!(XdpLimits::default().mistakes().is_empty());
        for (key, default) in json!(XdpLimits::default()).as_object().unwrap() {
            if default.is_boolean() || default.is_array() {
                continue;
            }
            let zero = if default.is_string() { json!("0s") } else { json!(0) };
            let mistakes = from_value::<XdpLimits>(json!({ key: zero })).unwrap().mistakes();
            assert!(matches!(&mistakes[..], [only] if only.starts_with(key)), "{mistakes:?}");
        }
    }

    #[test]
    fn a_range_cannot_be_both_allowed_and_denied() {
        let both =
            json!({"xdp_allowed_ranges": ["192.0.2.0/24"], "xdp_denied_ranges": ["192.0.2.1/24"]});
        assert_eq!(from_value::<XdpLimits>(both).unwrap().mistakes().len(), 1);
    }

    #[test]
    fn shedding_never_loosens_a_limit() {
        let limits = XdpLimits { xdp_source_syn_per_second: 2, ..XdpLimits::default() };
        let policy = limits.policy(80, false);
        assert_eq!(policy.shedding.source_syn, policy.normal.source_syn);
    }

    #[test]
    fn contradictory_ranges_and_shedding_ssh_are_refused() {
        let settings: XdpSettings = from_value(json!({
            "provider_ranges": ["192.0.2.0/24"],
            "denied_ranges": ["192.0.2.1/24", "192.0.2.9/32"],
            "nonessential_ports": [22, 9100],
        }))
        .unwrap();
        assert_eq!(settings.mistakes().len(), 2, "{:?}", settings.mistakes());
    }
}
