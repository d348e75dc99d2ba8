//! The listening sockets: inherited from systemd, or else opened here.

use std::net::{SocketAddr, TcpListener};

use anyhow::Context;
use listenfd::ListenFd;

use crate::listener::{self, ListenSettings, Server};

pub struct Ports {
    pub webhooks: Option<(Server, TcpListener)>,
    pub admin: TcpListener,
}

impl Ports {
    /// An inherited socket outlives the process, so a restart refuses no connection. One on
    /// `listen.admin`'s port serves the admin API, and any other the webhooks.
    pub fn open(listen: &ListenSettings, is_gateway: bool) -> anyhow::Result<Self> {
        let (mut webhooks, mut admin) = (None, None);
        let mut inherited = ListenFd::from_env();
        for index in 0..inherited.len() {
            let socket = inherited.take_tcp_listener(index).context("an inherited socket")?;
            let Some(socket) = socket else { continue };
            socket2::SockRef::from(&socket).set_tcp_nodelay(true)?;
            let is_admin = socket.local_addr()?.port() == listen.admin.port();
            let place = if is_admin { &mut admin } else { &mut webhooks };
            anyhow::ensure!(place.replace(socket).is_none(), "two inherited sockets for one port");
        }
        let or_bind = |socket: Option<TcpListener>, address: SocketAddr, key| {
            let socket = socket.map_or_else(|| listener::bind(address), Ok);
            socket.with_context(|| format!("cannot listen on {address} (listen.{key})"))
        };
        Ok(Self {
            webhooks: match is_gateway {
                true => Some((
                    Server::webhooks(listen)?,
                    or_bind(webhooks, listen.webhooks, "webhooks")?,
                )),
                false => None,
            },
            admin: or_bind(admin, listen.admin, "admin")?,
        })
    }
}
