//! Two gateways and two workers that share a queue, a ledger and a broker.

use anyhow::{Result, anyhow};
use futures_util::future::try_join_all;
use iosor_tests::{Gateway, QueueKind, Setup};

pub const PER_ROLE: usize = 2;

pub struct Nodes {
    pub gateways: Vec<Gateway>,
    pub workers: Vec<Gateway>,
}

impl Nodes {
    /// All at once, on an empty ledger. They may deliver to loopback, and retry every second.
    pub async fn start(queue: &str, ledger: &str, broker: &str, settings: &str) -> Result<Self> {
        let shared = format!(
            "queue.url = '{queue}'\nledger.url = '{ledger}'\nbroker.url = '{broker}'\n\
             delivery = {{ allow_networks = ['127.0.0.0/8'], retry_after = {:?} }}",
            ["1s"; 300]
        );
        let setup = Setup::new(QueueKind::Embedded).settings(&shared).settings(settings);
        let roles = [["gateway"; PER_ROLE], ["worker"; PER_ROLE]].concat();
        let starts = roles.into_iter().map(|role| setup.clone().roles(role).try_start());
        let mut gateways =
            try_join_all(starts).await.map_err(|log| anyhow!("iosor did not start:\n{log}"))?;
        let workers = gateways.split_off(PER_ROLE);
        Ok(Self { gateways, workers })
    }

    /// With names such as `worker-1`.
    pub fn named(&self) -> impl Iterator<Item = (String, &Gateway)> {
        [("gateway", &self.gateways), ("worker", &self.workers)].into_iter().flat_map(
            |(role, nodes)| {
                (1..).zip(nodes).map(move |(number, node)| (format!("{role}-{number}"), node))
            },
        )
    }
}
