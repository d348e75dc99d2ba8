//! One port: accepts connections, sweeps them, and shuts down.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Interval, MissedTickBehavior};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::activity::Activity;
use super::connection::Connection;
use super::memory::Growth;
use super::metrics::{REFUSALS, Reason};
use super::table::{SWEEP_EVERY, Table};
use super::tls::{Tls, TlsError};
use super::{Handler, ListenSettings, Peer};

const ADMIN_MAX_CONNECTIONS: usize = 512;
/// Room for a file of a million numbers. Other calls take far less, and say so themselves.
pub const ADMIN_MAX_BODY_BYTES: usize = 64 << 20;
/// Descriptors left for storage, deliveries and the admin port.
const RESERVED_FILES: u64 = 4096;
/// Lets closed connections release their descriptors after `accept` has failed.
const ACCEPT_PAUSE: Duration = Duration::from_millis(10);

pub struct Server {
    /// The `port` label of metrics.
    pub(super) port: &'static str,
    pub(super) settings: ListenSettings,
    pub(super) tls: Option<Arc<Tls>>,
    pub(super) growth: Arc<Growth>,
}

impl Server {
    /// Also raises the process's limit on open files as far as it may.
    pub fn webhooks(settings: &ListenSettings) -> Result<Self, TlsError> {
        let tls = settings.tls.as_ref().map(Tls::load).transpose()?.map(Arc::new);
        let max_connections = fit_open_file_limit(settings.max_connections);
        let settings = ListenSettings { max_connections, ..settings.clone() };
        Ok(Self { port: "webhooks", settings, tls, growth: Arc::default() })
    }

    /// Plain HTTP with the same deadlines, larger bodies and no proxies.
    pub fn admin(settings: &ListenSettings) -> Self {
        let settings = ListenSettings {
            trusted_proxies: Vec::new(),
            max_connections: ADMIN_MAX_CONNECTIONS,
            max_connections_per_peer: ADMIN_MAX_CONNECTIONS,
            max_body_bytes: ADMIN_MAX_BODY_BYTES,
            max_buffered_bytes: 4 * ADMIN_MAX_BODY_BYTES,
            ..settings.clone()
        };
        Self { port: "admin", settings, tls: None, growth: Arc::default() }
    }

    /// Serves until `shutdown`, then answers what is in flight for at most `shutdown_timeout`.
    pub async fn serve<H: Handler>(
        self,
        listener: std::net::TcpListener,
        handler: Arc<H>,
        shutdown: CancellationToken,
    ) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        let listener = TcpListener::from_std(listener)?;
        let _reloader =
            self.tls.clone().map(|tls| AbortOnDropHandle::new(tokio::spawn(tls.follow_files())));
        let server = Arc::new(self);
        let mut sweeps = tokio::time::interval(SWEEP_EVERY);
        sweeps.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut port = Port { table: Table::new(server.clone()), server, handler, sweeps };
        loop {
            tokio::select! {
                accepted = listener.accept() => match accepted {
                    Ok((socket, address)) => port.admit(socket, address),
                    Err(error) => port.recover_from(error).await,
                },
                () = tend(&mut port.table, &mut port.sweeps, &port.server.growth) => {}
                () = shutdown.cancelled() => return port.shut_down(listener.into_std()?).await,
            }
        }
    }

    pub(super) fn count(&self, reason: Reason) {
        REFUSALS.with_label_values(&[self.port, reason.label()]).inc();
    }
}

struct Port<H> {
    server: Arc<Server>,
    handler: Arc<H>,
    table: Table,
    sweeps: Interval,
}

impl<H: Handler> Port<H> {
    fn admit(&mut self, socket: TcpStream, address: SocketAddr) {
        let ip = address.ip().to_canonical();
        let activity = Arc::new(Activity::new(self.server.growth.clone()));
        let peer = Peer { socket_ip: ip, client_ip: ip, activity: activity.clone() };
        let (server, handler) = (self.server.clone(), self.handler.clone());
        self.table.admit(ip, activity, Connection { server, handler, peer }.run(socket));
    }

    /// Errors other than a lack of resources concern one connection, which is already gone.
    async fn recover_from(&mut self, error: io::Error) {
        let code = error.raw_os_error();
        if matches!(code, Some(libc::EMFILE | libc::ENFILE | libc::ENOBUFS | libc::ENOMEM)) {
            tracing::warn!(port = self.server.port, %error, "cannot accept; closing idle connections");
            self.table.shrink();
            tokio::time::sleep(ACCEPT_PAUSE).await;
        }
    }

    async fn shut_down(mut self, listener: std::net::TcpListener) -> io::Result<()> {
        // Clients that the kernel has already let in believe that they are connected.
        let waiting = std::iter::from_fn(|| listener.accept().ok());
        for (socket, address) in waiting.take(self.server.settings.max_connections) {
            socket.set_nonblocking(true)?;
            self.admit(TcpStream::from_std(socket)?, address);
        }
        drop(listener);
        self.table.retire_all();
        let drained = async {
            while !self.table.is_empty() {
                tend(&mut self.table, &mut self.sweeps, &self.server.growth).await;
            }
        };
        if tokio::time::timeout(self.server.settings.shutdown_timeout, drained).await.is_err() {
            tracing::warn!(port = self.server.port, "closing connections that did not finish");
        }
        self.table.close_all().await;
        Ok(())
    }
}

/// Does the next chore that falls due.
async fn tend(table: &mut Table, sweeps: &mut Interval, growth: &Growth) {
    tokio::select! {
        Some(()) = table.reap() => {}
        _ = sweeps.tick() => table.sweep(),
        () = growth.check_is_due() => table.check_memory(),
    }
}

/// Raises the process's soft limit on open files to the hard one, and returns the limit in force.
pub fn raise_open_file_limit() -> u64 {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else { return u64::MAX };
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map_or(soft, |()| hard)
}

/// How many of the `wanted` connections leave the rest of the process enough descriptors.
fn fit_open_file_limit(wanted: usize) -> usize {
    let files = raise_open_file_limit();
    let possible = usize::try_from(files - RESERVED_FILES.min(files / 4)).unwrap_or(usize::MAX);
    if possible < wanted {
        tracing::info!(files, "the open-file limit lowers listen.max_connections to {possible}");
    }
    possible.min(wanted)
}
