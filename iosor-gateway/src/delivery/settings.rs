use std::time::Duration;

use ipnet::IpNet;
use serde::Deserialize;

const MAX_RETRIES: usize = 1000;
const MAX_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_CONCURRENCY: u32 = 65_536;
const MAX_TENANT_CONCURRENCY: u32 = 1024;
const LEASES: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(600);

/// The `[delivery]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeliverySettings {
    /// Where tenants' endpoints may be, besides public addresses.
    pub allow_networks: Vec<IpNet>,
    /// The wait before each retry, so there is one attempt more than there are entries.
    pub retry_after: Vec<humantime_serde::Serde<Duration>>,
    /// For one attempt, from looking the name up to the answer's status.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// Requests in flight to one tenant, or for one forwarding source.
    pub tenant_concurrency: u32,
    /// Requests in flight in all, not counting the first of each tenant.
    pub concurrency: u32,
    /// Deliveries that wait for one failing endpoint. The rest become dead letters.
    pub max_backlog: u32,
    /// How long a dead worker's endpoints wait for another.
    #[serde(with = "humantime_serde")]
    pub lease: Duration,
}

impl Default for DeliverySettings {
    fn default() -> Self {
        let minutes = |count: u64| count * 60;
        let hours = |count: u64| count * 3600;
        let waits =
            [5, 30, minutes(5), minutes(30)].into_iter().chain([2, 5, 10, 14, 20, 20].map(hours));
        Self {
            allow_networks: Vec::new(),
            retry_after: waits.map(|secs| Duration::from_secs(secs).into()).collect(),
            timeout: Duration::from_secs(15),
            tenant_concurrency: 32,
            concurrency: 1024,
            max_backlog: 1_000_000,
            lease: Duration::from_secs(5),
        }
    }
}

impl DeliverySettings {
    pub fn mistakes(&self) -> Vec<String> {
        let rules = [
            (
                self.retry_after.len() <= MAX_RETRIES
                    && self.retry_after.iter().all(|wait| wait.as_millis() > 0),
                format!("retry_after lists at most {MAX_RETRIES} waits, each of 1ms or more"),
            ),
            (
                !self.timeout.is_zero() && self.timeout <= MAX_TIMEOUT,
                format!("timeout must be above zero and at most {MAX_TIMEOUT:?}"),
            ),
            (
                (1..=MAX_TENANT_CONCURRENCY).contains(&self.tenant_concurrency),
                format!("tenant_concurrency must be from 1 to {MAX_TENANT_CONCURRENCY}"),
            ),
            (
                self.concurrency <= MAX_CONCURRENCY,
                format!("concurrency must be at most {MAX_CONCURRENCY}"),
            ),
            (self.max_backlog > 0, "max_backlog must be above zero".to_owned()),
            (
                LEASES.contains(&self.lease),
                format!("lease must be from {:?} to {:?}", LEASES.start(), LEASES.end()),
            ),
        ];
        let broken = rules.into_iter().filter(|(holds, _)| !holds);
        broken.map(|(_, rule)| format!("delivery.{rule}")).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_defaults_are_valid_and_retry_for_three_days() {
        let settings = DeliverySettings::default();
        assert_eq!(settings.mistakes(), [""; 0]);
        let total: Duration = settings.retry_after.iter().map(|wait| **wait).sum();
        assert_eq!(total.as_secs() / 3600, 71);
    }

    #[test]
    fn every_mistake_is_named() {
        let settings = json!({"retry_after": ["0s"], "tenant_concurrency": 0, "lease": "1ms"});
        let mistakes = serde_json::from_value::<DeliverySettings>(settings).unwrap().mistakes();
        let named: Vec<_> =
            mistakes.iter().filter_map(|mistake| mistake.split(' ').next()).collect();
        assert_eq!(
            named,
            ["delivery.retry_after", "delivery.tenant_concurrency", "delivery.lease"]
        );
    }
}
