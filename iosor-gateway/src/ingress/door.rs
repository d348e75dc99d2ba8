//! One source as it is served, with the record that keeps a wrong secret from being quiet.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;
use prometheus::{IntGauge, IntGaugeVec, register_int_gauge_vec};
use serde::Serialize;

use super::counts::REJECTED;
use super::drill;
use crate::message::{Sms, Time};
use crate::providers::Source;

const REJECTIONS_KEPT: usize = 20;
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

static LAST_ACCEPTED: LazyLock<IntGaugeVec> = LazyLock::new(|| {
    let help = "When this process last accepted a new message from a source, or 0";
    register_int_gauge_vec!("iosor_source_last_accepted_seconds", help, &["source"])
        .expect("registered once")
});

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Rejected {
    pub at: Time,
    #[schema(value_type = String)]
    pub peer: IpAddr,
    pub reason: &'static str,
    pub detail: String,
    pub url: String,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct SourceReport {
    pub name: Arc<str>,
    provider: &'static str,
    public_url: Option<String>,
    /// What to enter at the provider.
    setup: Option<String>,
    /// `shed` or `defer`.
    under_load: &'static str,
    last_accepted_at: Option<Time>,
    rejected: u64,
    /// Newest first.
    recent_rejections: Vec<Rejected>,
}

#[derive(Default)]
struct Rejections {
    count: u64,
    /// Newest first.
    recent: VecDeque<Rejected>,
    warned_at: Time,
}

pub struct Door {
    pub source: Arc<Source>,
    /// Owns the lanes of what this source forwards. No tenant's id has a slash.
    pub forwarder: Arc<str>,
    last_accepted_secs: IntGauge,
    rejections: Arc<Mutex<Rejections>>,
}

impl Door {
    /// Carries on the record of the door that it replaces.
    pub fn new(source: &Arc<Source>, replaced: Option<&Self>) -> Self {
        Self {
            source: Arc::clone(source),
            forwarder: format!("forward/{}", source.name()).into(),
            last_accepted_secs: LAST_ACCEPTED.with_label_values(&[&**source.name()]),
            rejections: replaced.map(|door| Arc::clone(&door.rejections)).unwrap_or_default(),
        }
    }

    pub fn forwards(&self, sms: &Sms) -> bool {
        self.source.forward_to().is_some() && sms.to != drill::TO
    }

    /// A source that was removed must not look like one that fell silent.
    pub fn retire(&self) {
        LAST_ACCEPTED.remove_label_values(&[&**self.source.name()]).ok();
    }

    pub fn note_accepted(&self, now: Time) {
        // A write on every request would bounce this between cores.
        if self.last_accepted_secs.get() != now.secs() {
            self.last_accepted_secs.set(now.secs());
        }
    }

    pub fn note_rejected(&self, rejected: Rejected) {
        let source = &**self.source.name();
        REJECTED.with_label_values(&[source, rejected.reason]).inc();
        let mut rejections = self.rejections.lock();
        rejections.count += 1;
        if rejected.at.since(rejections.warned_at) > WARNING_INTERVAL {
            rejections.warned_at = rejected.at;
            let Rejected { peer, reason, detail, url, .. } = &rejected;
            let so_far = rejections.count;
            tracing::warn!(source, %peer, reason, url, so_far, "rejected a request: {detail}");
        }
        rejections.recent.truncate(REJECTIONS_KEPT - 1);
        rejections.recent.push_front(rejected);
    }

    pub fn report(&self) -> SourceReport {
        let last_accepted = Some(self.last_accepted_secs.get()).filter(|secs| *secs > 0);
        let rejections = self.rejections.lock();
        SourceReport {
            name: self.source.name().clone(),
            provider: self.source.provider(),
            public_url: self.source.public_url().map(Into::into),
            setup: self.source.setup_hint(),
            under_load: if self.source.retries_long() { "shed" } else { "defer" },
            last_accepted_at: last_accepted.map(Time::from_secs),
            rejected: rejections.count,
            recent_rejections: rejections.recent.iter().cloned().collect(),
        }
    }
}
