//! How the modules are wired together.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use axum::Router;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::Role;
use super::chores::repeat;
use super::stores::Stores;
use crate::admin::{self, AuditLog, Node, Tokens, audit_log};
use crate::admission::{Admission, Sessions, Tuning};
use crate::broker::Broker;
use crate::config::Settings;
use crate::delivery::Dispatcher;
use crate::ingress::{Ingress, Parts};
use crate::message::Time;
use crate::queue::logs::Logs;
use crate::queue::relay::Feed;
use crate::queue::{Batcher, relay};
use crate::routing::Routes;
use crate::worker::Worker;
use crate::xdp::Guard;

const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);
const LOG_INTERVAL: Duration = Duration::from_millis(250);
const SECOND: Duration = Duration::from_secs(1);

pub struct Services {
    pub ingress: Arc<Ingress>,
    pub admin: Router,
    pub stores: Stores,
    node: Arc<Node>,
}

/// Runs `$task` in the background, with its own clone of each named value.
macro_rules! spawn {
    ($tasks:expr, [$($name:ident),*], $task:expr) => {{
        $(let $name = $name.clone();)*
        $tasks.spawn(async move { $task.await });
    }};
}

impl Services {
    pub async fn start(
        settings: &Settings,
        roles: &[Role],
        guard: Arc<Guard>,
        tasks: &mut JoinSet<()>,
        stop: &CancellationToken,
    ) -> anyhow::Result<Self> {
        let token =
            settings.admin.token_or_generate(&settings.data_dir).context("the admin token")?;
        let stores = Stores::open(settings).await?;
        let Stores { ledger, queue, .. } = stores.clone();
        // A small ledger's locks are back before the first request. A large one's follow.
        let _ = tokio::time::timeout(SECOND * 2, stores.rebuild_locks()).await;
        let (batcher, batching) = Batcher::new(queue.clone(), stop.clone());
        tasks.spawn(batching);

        let parts = Parts {
            admission: Arc::new(Admission::new(settings.limits.gateway.clone())),
            sessions: Arc::new(Sessions::new(ledger.clone())),
            routes: Routes::load(ledger.clone()).await?,
            logs: Logs::new(queue.clone(), settings.queue.max_logged_twins),
            queue: queue.clone(),
            batcher,
            guard: guard.clone(),
            drain: Arc::default(),
        };
        let from_file = (settings.limit_keys.clone(), settings.limits.clone());
        let tuning =
            Arc::new(Tuning::new(from_file, ledger.clone(), parts.admission.clone(), guard));
        tuning.refresh().await?;
        parts.sessions.refresh().await?;

        let tokens = Arc::new(Tokens::new(ledger.clone(), token));
        tokens.refresh().await?;

        let public = admin::public_router(&parts, ledger.clone());
        let ingress = Arc::new(Ingress::new(&settings.sources, parts, public));
        let dispatcher =
            Dispatcher::new(ledger.clone(), &settings.delivery, settings.sources.clone())?;
        let worker = Worker { ledger: ledger.clone(), logs: ingress.parts().logs.clone() };
        let is_worker = roles.contains(&Role::Worker);
        let work = is_worker.then(|| (queue.clone() as Arc<dyn Feed>, worker.clone()));
        let broker = Broker::start(&settings.broker, &ledger, work, tasks, stop).await?;
        if is_worker {
            if broker.is_none() {
                spawn!(tasks, [queue, stop], relay::run("settle", &*queue, &worker, stop));
            }
            spawn!(tasks, [dispatcher, stop], dispatcher.run(stop));
            spawn!(tasks, [ledger, stop], ledger.maintain(stop));
        }

        let node = Arc::new(Node {
            ingress: ingress.clone(),
            audit_log: Arc::new(AuditLog::new(ledger.clone())),
            ledger,
            broker,
            tuning,
            dispatcher,
            tokens,
            activity: Arc::default(),
            queue_kind: if settings.queue.url.is_some() { "redis" } else { "embedded" },
            roles: roles.iter().map(|role| role.name()).collect(),
            started: Instant::now(),
        });
        spawn!(tasks, [node, stop], admin::activity::follow(&node, stop));
        start_chores(&node, &stores, tasks, stop);
        Ok(Self { ingress, admin: admin::router(&node), stores, node })
    }

    pub fn reload(&self, settings: &Settings) {
        self.node.dispatcher.destinations.set_sources(settings.sources.clone());
        self.ingress.set_sources(&settings.sources);
        match settings.admin.token_or_generate(&settings.data_dir) {
            Ok(token) => self.node.tokens.set_root(token),
            Err(error) => tracing::error!(%error, "cannot read the admin token; the old one holds"),
        }
    }
}

fn start_chores(node: &Node, stores: &Stores, tasks: &mut JoinSet<()>, stop: &CancellationToken) {
    let Node { ingress, tuning, tokens, audit_log, .. } = node;
    let Parts { routes, sessions, logs, guard, admission, .. } = ingress.parts();
    let ledger = &stores.ledger;
    macro_rules! chore {
        ($what:literal, $interval:expr, [$($name:ident),*], $chore:expr) => {{
            let stop = stop.clone();
            spawn!(tasks, [$($name),*], repeat($what, $interval, stop, || $chore));
        }};
    }
    spawn!(tasks, [routes, stop], routes.follow(stop));
    spawn!(tasks, [admission, stop], async {
        stop.run_until_cancelled(admission.pacer.run()).await;
    });
    spawn!(tasks, [guard, stop], guard.run(stop));
    chore!("read the sessions", FOLLOW_INTERVAL, [sessions], sessions.refresh());
    chore!("read the saved limits", FOLLOW_INTERVAL, [tuning], tuning.refresh());
    chore!("read the admin tokens", FOLLOW_INTERVAL, [tokens], tokens.refresh());
    chore!("write the audit log", audit_log::FLUSH_INTERVAL, [audit_log], audit_log.flush());
    chore!("rebuild the locks", SECOND, [stores], stores.rebuild_locks());
    chore!("write the capped logs", LOG_INTERVAL, [logs], logs.flush());
    chore!("count tenants' twins", SECOND, [ingress, ledger], ingress.twins().save(&ledger));
    if let Some(retention) = ledger.settings().retention {
        let interval = (retention / 10).clamp(SECOND, SECOND * 600);
        chore!("erase old log records", interval, [logs], async {
            let cutoff = Time::now() - retention;
            logs.erase(|record| record.seen_at < cutoff).await.map(drop)
        });
    }
}
