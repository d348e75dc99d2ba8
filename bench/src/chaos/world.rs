//! Everything that one run breaks, and reading its history afterwards.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use iosor_tests::Client;
use iosor_tests::postgres::Postgres;
use iosor_tests::proxy::Proxy;
use iosor_tests::rabbitmq::RabbitMq;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::checker::History;
use super::endpoint::Endpoint;
use super::message::{self, TENANTS};
use super::queue::Queue;
use super::{PATIENCE, POLL_INTERVAL};
use crate::cluster::nodes::Nodes;

/// Slow to start, so the runs share them, each with a database and a virtual host of its own.
pub struct Servers {
    pub postgres: Postgres,
    pub broker: RabbitMq,
}

/// What stands in front of each of these.
pub struct Proxies {
    pub gateways: Vec<Proxy>,
    pub postgres: Proxy,
    pub broker: Proxy,
    pub endpoint: Proxy,
}

pub struct World<'a> {
    pub nodes: Nodes,
    pub queue: Queue,
    pub servers: &'a mut Servers,
    pub proxies: Proxies,
    endpoint: Endpoint,
}

impl<'a> World<'a> {
    pub async fn start(
        servers: &'a mut Servers,
        queue: Queue,
        virtual_host: &str,
        settings: &str,
    ) -> Result<Self> {
        let behind = |url: String, server: std::net::SocketAddr, proxy: &Proxy| {
            url.replace(&server.to_string(), &proxy.address.to_string())
        };
        let postgres = Proxy::start(servers.postgres.address).await;
        let ledger_url =
            behind(servers.postgres.database().await, servers.postgres.address, &postgres);
        let broker = Proxy::start(servers.broker.address).await;
        let broker_url =
            behind(servers.broker.url_of(virtual_host), servers.broker.address, &broker);
        let nodes = Nodes::start(&queue.url(), &ledger_url, &broker_url, settings).await?;

        let mut gateways = Vec::new();
        for gateway in &nodes.gateways {
            gateways.push(Proxy::start(gateway.webhooks).await);
        }
        let endpoint = Endpoint::start().await?;
        let proxies =
            Proxies { gateways, postgres, broker, endpoint: Proxy::start(endpoint.address).await };
        let world = Self { nodes, queue, servers, proxies, endpoint };
        world.add_tenants().await;
        Ok(world)
    }

    fn admin(&self) -> &Client {
        &self.nodes.gateways[0]
    }

    /// The first one's number is critical.
    async fn add_tenants(&self) {
        for index in 0..TENANTS {
            let (tenant, number) = (message::tenant(index), message::recipient(index));
            self.admin().add_tenant(&tenant, &number).await;
            let url = format!("http://{}/{tenant}", self.proxies.endpoint.address);
            self.admin()
                .ok("PUT", &format!("/v1/tenants/{tenant}"), json!({"webhook_url": url}))
                .await;
        }
        let critical = json!({"tenant": message::tenant(0), "class": "critical"});
        self.admin().ok("PUT", &format!("/v1/numbers/{}", message::recipient(0)), critical).await;
    }

    /// How long it takes until the tenants have `messages`. `None` if for `patience` none arrives.
    pub async fn delivered(&self, messages: u64, patience: Duration) -> Option<Duration> {
        let started = Instant::now();
        let (mut seen, mut seen_at) = (self.endpoint.messages(), started);
        while seen < messages {
            sleep(POLL_INTERVAL).await;
            match self.endpoint.messages() {
                now if now > seen => (seen, seen_at) = (now, Instant::now()),
                _ if seen_at.elapsed() > patience => return None,
                _ => {}
            }
        }
        Some(started.elapsed())
    }

    /// Until nothing waits anywhere, so that no late twin can still become a row.
    pub async fn emptied(&self) -> Result<()> {
        let started = Instant::now();
        while let Some(work) = self.waiting_work().await {
            ensure!(started.elapsed() < PATIENCE, "work is stuck on {work}");
            sleep(POLL_INTERVAL * 5).await;
        }
        Ok(())
    }

    async fn waiting_work(&self) -> Option<String> {
        for (name, node) in self.nodes.named() {
            let status = node.status().await;
            let counts =
                [&status["spool"]["waiting"], &status["spool"]["unconfirmed"], &status["backlog"]];
            if counts.iter().any(|count| **count != 0) {
                return Some(format!("{name}: {status}"));
            }
        }
        for tenant in (0..TENANTS).map(message::tenant) {
            let reply = self
                .admin()
                .call("GET", &format!("/v1/tenants/{tenant}/webhook"), Value::Null)
                .await;
            if reply.json()["endpoints"][0]["pending"] != 0 {
                return Some(format!("{tenant}'s endpoint: {}", reply.body));
            }
        }
        None
    }

    /// Fails unless the ledger also passes its own audit.
    pub async fn history(&self, acknowledged: u64) -> Result<History> {
        let audit = self.nodes.workers[0].run(&["audit"]).await;
        ensure!(audit.status.success(), "the ledger fails its audit: {audit:?}");
        Ok(History {
            acknowledged,
            rows: self.export("/v1/messages/export").await?,
            debits: self.export("/v1/ledger/export?kind=debit").await?,
            deliveries: self.endpoint.deliveries(),
        })
    }

    async fn export<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        let request = self.admin().http.get(format!("http://{}{path}", self.admin().admin));
        let reply = request.bearer_auth(iosor_tests::ADMIN_TOKEN).timeout(PATIENCE).send().await?;
        let rows = reply.error_for_status()?.bytes().await?;
        let rows = serde_json::Deserializer::from_slice(&rows).into_iter();
        rows.collect::<Result<_, _>>().with_context(|| format!("cannot read {path}"))
    }

    /// A node that ends by itself would otherwise hide behind the other.
    pub fn ensure_nodes_run(&mut self) -> Result<()> {
        for node in self.nodes.gateways.iter_mut().chain(&mut self.nodes.workers) {
            let exit = node.process.exit_status();
            ensure!(exit.is_none(), "a node ended by itself: {exit:?}");
        }
        Ok(())
    }

    /// Adds the end of each node's log to a failure.
    pub fn explain(&self, failure: anyhow::Error) -> anyhow::Error {
        for (name, node) in self.nodes.named() {
            let log = node.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "--- the end of {name}'s log\n{}",
                lines[lines.len().saturating_sub(40)..].join("\n")
            );
        }
        failure
    }
}
