//! `iosor serve`: opens everything, runs it, and stops it in order.

mod chores;
pub mod data_dir;
mod ports;
mod services;
mod stores;
mod succession;

use std::sync::Arc;

use anyhow::Context;
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::ports::Ports;
use self::services::Services;
use crate::config::Settings;
use crate::listener::{self, Server};
use crate::xdp::{Guard, XdpSettings};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Role {
    /// Takes webhooks and queues them.
    Gateway,
    /// Settles what is queued, and delivers it.
    Worker,
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Self::Gateway => "gateway",
            Self::Worker => "worker",
        }
    }
}

/// Returns once SIGTERM or SIGINT has come and what was in flight is answered.
pub fn serve(settings: &Settings, roles: &[Role]) -> anyhow::Result<()> {
    let _ownership = data_dir::own(&settings.data_dir)?;
    listener::raise_open_file_limit();
    let listen = &settings.listen;
    let ports = Ports::open(listen, roles.contains(&Role::Gateway))?;
    // Before any thread starts, since threads inherit the capabilities that this gives up.
    let (xdp, port) = match &ports.webhooks {
        Some((_, socket)) => (&settings.xdp, socket.local_addr()?.port()),
        None => (&XdpSettings::default(), 0),
    };
    let guard = Arc::new(Guard::attach(xdp, &settings.limits.xdp, port, &listen.trusted_proxies));

    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    if let Some(threads) = settings.threads {
        runtime.worker_threads(threads.get());
    }
    runtime.enable_all().build()?.block_on(run(settings, roles, ports, guard))
}

async fn run(
    settings: &Settings,
    roles: &[Role],
    ports: Ports,
    guard: Arc<Guard>,
) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let (stop_listening, stop_working) = (CancellationToken::new(), CancellationToken::new());
    let mut background = JoinSet::new();
    let services = Services::start(settings, roles, guard, &mut background, &stop_working).await?;

    // Before anything is answered, so that whoever finds the node ready also finds these lines.
    let webhooks = ports.webhooks.as_ref().map(|(_, socket)| socket.local_addr()).transpose()?;
    if webhooks.is_some() {
        announce_sources(settings);
    }
    let (webhooks, admin) = (webhooks.map(tracing::field::display), ports.admin.local_addr()?);
    tracing::info!(webhooks, %admin, "listening");

    let mut listeners = JoinSet::new();
    let (admin, stop) = (Server::admin(&settings.listen), stop_listening.clone());
    let api = Arc::new(services.admin.clone());
    listeners.spawn(async move { admin.serve(ports.admin, api, stop).await });
    if let Some((server, socket)) = ports.webhooks {
        let (ingress, stop) = (services.ingress.clone(), stop_listening.clone());
        listeners.spawn(async move { server.serve(socket, ingress, stop).await });
    }
    tell_systemd(NotifyState::Ready);

    loop {
        tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = hang_up.recv() => reload(settings, &services),
            reason = services.stores.ledger.superseded() => anyhow::bail!("{reason}"),
            Some(ended) = listeners.join_next() => ended?.context("a listener failed")?,
            Some(Err(failure)) = failure_among(&mut background) => return Err(failure.into()),
        }
    }
    tell_systemd(NotifyState::Stopping);
    tracing::info!("stopping: answering what is in flight");
    stop_listening.cancel();
    listeners.join_all().await;
    stop_working.cancel();
    background.join_all().await;
    if let Err(error) = services.stores.close().await {
        tracing::warn!(%error, "cannot tidy the queue");
    }
    tracing::info!("stopped");
    Ok(())
}

/// Sources and secrets only. A bad file changes nothing.
fn reload(running: &Settings, services: &Services) {
    match Settings::load(&running.file) {
        Ok(settings) => {
            services.reload(&settings);
            announce_sources(&settings);
            tracing::info!("reloaded sources and secrets; other changes need a restart");
        }
        Err(error) => tracing::error!(%error, "not reloaded; the old settings stay in force"),
    }
}

fn tell_systemd(state: NotifyState) {
    if let Err(error) = sd_notify::notify(false, &[state]) {
        tracing::warn!(%error, "cannot notify systemd");
    }
}

/// Skips the tasks that had nothing to do and ended.
async fn failure_among(tasks: &mut JoinSet<()>) -> Option<Result<(), tokio::task::JoinError>> {
    loop {
        if let failure @ (Some(Err(_)) | None) = tasks.join_next().await {
            return failure;
        }
    }
}

fn announce_sources(settings: &Settings) {
    if settings.sources.is_empty() {
        tracing::warn!("no source is set up: add a [sources.NAME] table to the settings");
    }
    for source in &settings.sources {
        let path = format!("/in/{}", source.name());
        tracing::info!(path, setup = source.setup_hint(), "serving a source");
    }
}
