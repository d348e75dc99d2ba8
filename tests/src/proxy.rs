//! A loopback TCP proxy that fails in chosen ways.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::loopback_address;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    None,
    /// Closes every connection, old and new.
    Cut,
    /// Requests reach the server, and the connection closes in place of the reply.
    LoseReplies,
    /// Each reply comes this much later.
    DelayReplies(Duration),
}

pub struct Proxy {
    pub address: SocketAddr,
    fault: watch::Sender<Fault>,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn start(server: SocketAddr) -> Self {
        let address = loopback_address();
        let listener = TcpListener::bind(address).await.expect("our own address");
        let (fault, faults) = watch::channel(Fault::None);
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                connections.spawn(carry(client, server, faults.clone()));
            }
        });
        Self { address, fault, _task: AbortOnDropHandle::new(task) }
    }

    pub fn set(&self, fault: Fault) {
        self.fault.send_replace(fault);
    }
}

async fn carry(
    mut client: TcpStream,
    server: SocketAddr,
    faults: watch::Receiver<Fault>,
) -> std::io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((mut from_client, to_client), (from_server, mut to_server)) =
        (client.split(), server.split());
    let mut cut = faults.clone();
    tokio::select! {
        biased;
        _ = cut.wait_for(|fault| *fault == Fault::Cut) => Ok(()),
        ended = tokio::io::copy(&mut from_client, &mut to_server) => ended.map(drop),
        ended = carry_replies(from_server, to_client, faults) => ended,
    }
}

async fn carry_replies(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    faults: watch::Receiver<Fault>,
) -> std::io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let length = from.read(&mut buffer).await?;
        let fault = *faults.borrow();
        match fault {
            _ if length == 0 => return Ok(()),
            Fault::Cut | Fault::LoseReplies => return Ok(()),
            Fault::DelayReplies(delay) => tokio::time::sleep(delay).await,
            Fault::None => {}
        }
        to.write_all(&buffer[..length]).await?;
    }
}
