//! Accepts connections and serves HTTP on them, within limits and deadlines.
//!
//! Each connection is a task that notes what it is waiting for in an [`activity::Activity`].
//! One task per port accepts, and sweeps those notes to keep deadlines and make room, so an
//! ordinary request needs no timer and no lock.

mod activity;
mod body;
mod connection;
mod memory;
mod metrics;
mod peer;
mod server;
mod settings;
mod stream;
mod table;
mod tls;

use std::io;
use std::net::{SocketAddr, TcpListener};

use axum::response::Response;
use bytes::Bytes;
use http::request::Parts;
use socket2::{Domain, Socket, Type};
use tower::ServiceExt;

pub use self::peer::{Peer, forwarded_client, peer_key, read_proxy_header};
pub use self::server::{ADMIN_MAX_BODY_BYTES, Server, raise_open_file_limit};
pub use self::settings::{ListenSettings, TlsSettings};
pub use self::tls::TlsError;

/// Answers requests whose body has arrived whole.
pub trait Handler: Send + Sync + 'static {
    /// The future is dropped midway if an HTTP/2 client cancels, or a shutdown runs out of time.
    fn handle(
        &self,
        head: Parts,
        body: Bytes,
        peer: &Peer,
    ) -> impl Future<Output = Response> + Send;
}

impl Handler for axum::Router {
    async fn handle(&self, head: Parts, body: Bytes, _: &Peer) -> Response {
        let request = http::Request::from_parts(head, axum::body::Body::from(body));
        let Ok(response) = self.clone().oneshot(request).await;
        response
    }
}

/// Opens a port, also one that a killed process held a moment ago. Needs no runtime.
pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    // Accepted sockets inherit this.
    socket.set_tcp_nodelay(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.bind(&address.into())?;
    // The kernel lowers this to net.core.somaxconn.
    socket.listen(i32::MAX)?;
    Ok(socket.into())
}
