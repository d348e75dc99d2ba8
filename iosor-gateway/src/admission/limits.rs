//! The keys of `[limits]`, which `/v1/limits` shares.

use std::num::NonZeroU32;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::xdp::XdpLimits;

/// A bucket counts in whole nanoseconds.
const MAX_RATE: u32 = 100_000_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GatewayLimits {
    /// Absent: no fixed rate.
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub messages_per_second: Option<NonZeroU32>,
    /// Absent: one second's worth.
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub burst: Option<NonZeroU32>,
    #[schema(value_type = u32, minimum = 1)]
    pub max_in_flight: NonZeroU32,
    #[schema(value_type = u32, minimum = 1)]
    pub max_commit_delay_ms: NonZeroU32,
    #[schema(minimum = 0, maximum = 1)]
    pub shed_bulk_at: f64,
    #[schema(minimum = 0, maximum = 1)]
    pub shed_normal_at: f64,
    /// Count what would be shed, and admit it.
    pub observe_only: bool,
    #[schema(value_type = u32, minimum = 1)]
    pub sender_promotions_per_minute: NonZeroU32,
    #[schema(value_type = u32, minimum = 1)]
    pub peer_failures_per_second: NonZeroU32,
    #[schema(value_type = u32, minimum = 1)]
    pub peer_failure_burst: NonZeroU32,
}

impl Default for GatewayLimits {
    fn default() -> Self {
        let positive = |value| NonZeroU32::new(value).expect("above zero");
        Self {
            messages_per_second: None,
            burst: None,
            max_in_flight: positive(4096),
            // Half of the shortest timeout of any provider.
            max_commit_delay_ms: positive(1000),
            shed_bulk_at: 0.5,
            shed_normal_at: 0.8,
            observe_only: false,
            sender_promotions_per_minute: positive(10),
            peer_failures_per_second: positive(10),
            peer_failure_burst: positive(100),
        }
    }
}

impl GatewayLimits {
    fn mistakes(&self) -> Vec<String> {
        let mut mistakes = Vec::new();
        for (name, share) in
            [("shed_bulk_at", self.shed_bulk_at), ("shed_normal_at", self.shed_normal_at)]
        {
            if !(0.0..=1.0).contains(&share) {
                mistakes.push(format!("{name}: must be a share from 0 to 1, not {share}"));
            }
        }
        if mistakes.is_empty() && self.shed_bulk_at > self.shed_normal_at {
            mistakes.push(format!(
                "shed_bulk_at: must not be above shed_normal_at ({}), since bulk is shed first",
                self.shed_normal_at
            ));
        }
        for (name, rate) in [
            ("messages_per_second", self.messages_per_second),
            ("burst", self.burst),
            ("sender_promotions_per_minute", Some(self.sender_promotions_per_minute)),
            ("peer_failures_per_second", Some(self.peer_failures_per_second)),
            ("peer_failure_burst", Some(self.peer_failure_burst)),
        ] {
            if rate.is_some_and(|rate| rate.get() > MAX_RATE) {
                mistakes.push(format!("{name}: must be at most {MAX_RATE}"));
            }
        }
        mistakes
    }
}

#[derive(Clone, Debug, Default, Serialize, utoipa::ToSchema)]
pub struct Limits {
    #[serde(flatten)]
    pub gateway: GatewayLimits,
    #[serde(flatten)]
    pub xdp: XdpLimits,
}

impl Limits {
    /// The defaults with these keys changed, or every mistake. A later key wins.
    pub fn from_keys<'a>(
        keys: impl IntoIterator<Item = (&'a String, &'a Value)>,
    ) -> Result<Self, Vec<String>> {
        let keys = keys.into_iter().map(|(name, value)| (name.clone(), value.clone()));
        let (kernel, gateway) = keys.partition(|(name, _)| name.starts_with("xdp_"));
        let mut mistakes = Vec::new();
        let limits =
            Self { gateway: read(gateway, &mut mistakes), xdp: read(kernel, &mut mistakes) };
        mistakes.extend(limits.gateway.mistakes());
        mistakes.extend(limits.xdp.mistakes());
        if mistakes.is_empty() { Ok(limits) } else { Err(mistakes) }
    }
}

/// Tries each key alone, so that every bad one is named.
fn read<T: DeserializeOwned + Default>(
    mut keys: Map<String, Value>,
    mistakes: &mut Vec<String>,
) -> T {
    keys.retain(|name, value| {
        let alone = Value::from_iter([(name.clone(), value.clone())]);
        let error = T::deserialize(alone).err();
        mistakes.extend(error.as_ref().map(|error| format!("{name}: {error}")));
        error.is_none()
    });
    T::deserialize(Value::Object(keys)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_bad_key_is_named() {
        let keys = json!({
            "burst": 0, "shed_normal_at": 1.5, "typo": 1, "xdp_typo": 1,
            "xdp_source_syn_burst": -1, "max_in_flight": 10,
        });
        let mistakes = Limits::from_keys(keys.as_object().unwrap()).unwrap_err();
        let mut named: Vec<_> = mistakes.iter().filter_map(|m| m.split(':').next()).collect();
        named.sort_unstable();
        assert_eq!(named, ["burst", "shed_normal_at", "typo", "xdp_source_syn_burst", "xdp_typo"]);
    }
}
