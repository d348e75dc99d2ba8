//! A loopback TCP proxy that fails in chosen ways.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::loopback_address;

const BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    None,
    /// Closes every connection, old and new.
    Cut,
    /// Requests reach the server, and the connection closes in place of the reply.
    LoseReplies,
    /// The same, once a request has these bytes in it, such as `COMMIT`.
    LoseRepliesTo(&'static str),
    /// Each reply comes this much later.
    DelayReplies(Duration),
}

pub struct Proxy {
    pub address: SocketAddr,
    fault: watch::Sender<Fault>,
    lost_replies: Arc<AtomicU64>,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn start(server: SocketAddr) -> Self {
        let address = loopback_address();
        let listener = TcpListener::bind(address).await.expect("our own address");
        let (fault, faults) = watch::channel(Fault::None);
        let lost_replies = Arc::default();
        let lost = Arc::clone(&lost_replies);
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                connections.spawn(carry(client, server, faults.clone(), Arc::clone(&lost)));
            }
        });
        Self { address, fault, lost_replies, _task: AbortOnDropHandle::new(task) }
    }

    pub fn set(&self, fault: Fault) {
        self.fault.send_replace(fault);
    }

    pub fn lost_replies(&self) -> u64 {
        self.lost_replies.load(Relaxed)
    }
}

async fn carry(
    mut client: TcpStream,
    server: SocketAddr,
    faults: watch::Receiver<Fault>,
    lost_replies: Arc<AtomicU64>,
) -> std::io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let mut cut = faults.clone();
    let connection = Connection { faults, lost_replies, loses_next_reply: false.into() };
    tokio::select! {
        biased;
        _ = cut.wait_for(|fault| *fault == Fault::Cut) => Ok(()),
        ended = connection.carry_requests(from_client, to_server) => ended,
        ended = connection.carry_replies(from_server, to_client) => ended,
    }
}

struct Connection {
    faults: watch::Receiver<Fault>,
    lost_replies: Arc<AtomicU64>,
    loses_next_reply: AtomicBool,
}

impl Connection {
    async fn carry_requests(
        &self,
        mut from: ReadHalf<'_>,
        mut to: WriteHalf<'_>,
    ) -> std::io::Result<()> {
        let mut buffer = vec![0; BUFFER_BYTES];
        while let length @ 1.. = from.read(&mut buffer).await? {
            let (request, fault) = (&buffer[..length], *self.faults.borrow());
            if let Fault::LoseRepliesTo(mark) = fault
                && request.windows(mark.len()).any(|bytes| bytes == mark.as_bytes())
            {
                self.loses_next_reply.store(true, Relaxed);
            }
            to.write_all(request).await?;
        }
        Ok(())
    }

    async fn carry_replies(
        &self,
        mut from: ReadHalf<'_>,
        mut to: WriteHalf<'_>,
    ) -> std::io::Result<()> {
        let mut buffer = vec![0; BUFFER_BYTES];
        while let length @ 1.. = from.read(&mut buffer).await? {
            let fault = *self.faults.borrow();
            if matches!(fault, Fault::Cut | Fault::LoseReplies)
                || self.loses_next_reply.load(Relaxed)
            {
                self.lost_replies.fetch_add(1, Relaxed);
                break;
            }
            if let Fault::DelayReplies(delay) = fault {
                tokio::time::sleep(delay).await;
            }
            to.write_all(&buffer[..length]).await?;
        }
        Ok(())
    }
}
