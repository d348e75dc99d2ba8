//! The XDP guard, which decides in the kernel who may open a connection. See `docs/xdp.md`.
//!
//! The gateway runs fully without it: a guard that cannot attach is off, and says why.

mod lease;
mod link;
mod notes;
mod privileges;
mod program;
mod ranges;
mod report;
mod settings;
mod steering;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use aya::maps::MapError;
use ipnet::IpNet;
use tokio_util::sync::CancellationToken;
use tracing::{debug, error, info, warn};

pub use self::link::{Link, Mode, ethernet_index};
pub use self::privileges::require as require_capabilities;
pub use self::program::Program;
pub use self::report::{NoisySource, XdpStatus};
pub use self::settings::{XdpLimits, XdpSettings};
use self::steering::Steering;

/// How soon a peer is learned: well before it can spend an unknown source's burst of packets.
const TICK: Duration = Duration::from_millis(50);

pub struct Guard {
    /// The error says why the guard is off.
    attached: Result<Attached, String>,
}

struct Attached {
    link: Link,
    steering: Arc<Steering>,
}

impl Guard {
    /// Call this before any other thread starts: if an interface is named, it gives up the
    /// calling thread's capabilities, which later threads inherit.
    pub fn attach(
        settings: &XdpSettings,
        limits: &XdpLimits,
        webhook_port: u16,
        trusted_proxies: &[IpNet],
    ) -> Self {
        let attached = match &settings.interface {
            None => Err("xdp.interface is not set".to_owned()),
            Some(interface) => {
                let attached =
                    try_attach(interface, settings, limits, webhook_port, trusted_proxies);
                if let Err(error) = privileges::give_up() {
                    error!(%error, "cannot drop capabilities");
                }
                attached.map_err(|error| {
                    // The verifier's log can run to megabytes.
                    let whole = format!("cannot attach to {interface}: {error:#}");
                    debug!("{whole}");
                    whole.lines().take(1).collect()
                })
            }
        };
        let guard = Self { attached };
        guard.announce(settings.interface.as_deref());
        guard
    }

    fn announce(&self, interface: Option<&str>) {
        let XdpStatus { mode, reason, .. } = self.status();
        match (mode, reason.unwrap_or_default()) {
            (Mode::Native, _) => info!(interface, "XDP guard is on, in native mode"),
            (Mode::Generic, why) => warn!(interface, "XDP guard is on, in generic mode: {why}"),
            (Mode::Off, why) if interface.is_some() => warn!("XDP guard is off: {why}"),
            (Mode::Off, why) => info!("XDP guard is off: {why}"),
        }
        let cookies = || std::fs::read_to_string("/proc/sys/net/ipv4/tcp_syncookies");
        if mode != Mode::Off && cookies().is_ok_and(|setting| setting.trim() == "0") {
            warn!(
                "SYN cookies are off, so a flood can fill the backlog: set net.ipv4.tcp_syncookies=1"
            );
        }
        if let Err(error) = report::register_metrics(mode, self.steering()) {
            warn!(%error, "cannot register the XDP metrics");
        }
    }

    fn steering(&self) -> Option<&Arc<Steering>> {
        self.attached.as_ref().ok().map(|attached| &attached.steering)
    }

    /// Applies at once, without attaching again.
    pub fn set_limits(&self, limits: &XdpLimits) {
        if let Some(Err(error)) = self.steering().map(|steering| steering.set_limits(limits)) {
            error!(%error, "cannot change the XDP limits");
        }
    }

    pub fn status(&self) -> XdpStatus {
        match &self.attached {
            Ok(Attached { link, steering }) => {
                XdpStatus::new(link.mode, link.reason.clone(), Some(steering))
            }
            Err(reason) => XdpStatus::new(Mode::Off, Some(reason.clone()), None),
        }
    }

    /// Those that lost the most packets lately. Blocks for about a thousand system calls.
    pub fn noisiest(&self, limit: usize) -> Result<Vec<NoisySource>, MapError> {
        self.steering().map_or(Ok(Vec::new()), |on| report::noisiest(&on.program, limit))
    }

    /// Learns peers, steers the shed lease and relays the program's log, until `shutdown`.
    pub async fn run(&self, shutdown: CancellationToken) {
        let Some(steering) = self.steering() else { return };
        let mut failing = false;
        while shutdown.run_until_cancelled(tokio::time::sleep(TICK)).await.is_some() {
            let outcome = steering.tick(program::now_ns());
            if let (Err(error), false) = (&outcome, failing) {
                error!(%error, "cannot update the XDP guard's maps");
            }
            failing = outcome.is_err();
        }
    }

    /// This TCP peer delivered a new, validly signed webhook.
    pub fn note_accepted(&self, peer: IpAddr) {
        if let Some(steering) = self.steering() {
            steering.notes.accepted(peer.to_canonical());
        }
    }

    /// This TCP peer's request failed verification, or named no source.
    pub fn note_rejected(&self, peer: IpAddr) {
        if let Some(steering) = self.steering() {
            steering.notes.rejected(peer.to_canonical());
        }
    }

    /// This TCP peer's authenticated request was shed.
    pub fn note_shed(&self, peer: IpAddr) {
        if let Some(steering) = self.steering() {
            steering.notes.shed(peer.to_canonical());
        }
    }
}

fn try_attach(
    interface: &str,
    settings: &XdpSettings,
    limits: &XdpLimits,
    port: u16,
    trusted_proxies: &[IpNet],
) -> Result<Attached> {
    let index = ethernet_index(interface)?;
    privileges::require()?;
    let program = Program::load(settings, trusted_proxies)
        .context("the kernel refused the program, which needs Linux 5.18 or later")?;
    let steering = Arc::new(Steering::new(program, limits, port, settings.syn_only)?);
    let link = Link::attach(steering.program.xdp(), index, settings.generic_only)?;
    Ok(Attached { link, steering })
}
