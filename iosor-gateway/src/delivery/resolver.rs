//! Name look-ups. The client connects only to the addresses that come out of here, so a name cannot
//! give one answer to the guard and another to the connection.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use foldhash::HashMap;
use futures_util::FutureExt;
use futures_util::future::Shared;
use parking_lot::Mutex;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::sync::oneshot;

use super::guard::Guard;

/// A look-up holds a thread and cannot be cancelled.
const MAX_LOOKUPS: usize = 1024;

type Lookup = Shared<oneshot::Receiver<Result<Vec<SocketAddr>, Arc<io::Error>>>>;

pub struct Resolver {
    guard: Option<Guard>,
    /// One for each name, so that a dead name server costs its tenant one thread.
    running: Arc<Mutex<HashMap<String, Lookup>>>,
}

impl Resolver {
    pub fn new(guard: Option<Guard>) -> Self {
        Self { guard, running: Arc::default() }
    }

    fn look_up(&self, name: &str) -> io::Result<Lookup> {
        let mut running = self.running.lock();
        if let Some(lookup) = running.get(name) {
            return Ok(lookup.clone());
        }
        if running.len() >= MAX_LOOKUPS {
            return Err(io::Error::other("too many name look-ups are waiting"));
        }
        let (sender, receiver) = oneshot::channel();
        let (host, all) = (name.to_owned(), self.running.clone());
        // Not on the runtime's blocking threads: the ledger needs those, and shutdown waits for them.
        std::thread::Builder::new().name("look-up".into()).spawn(move || {
            let addresses = (host.as_str(), 0).to_socket_addrs();
            all.lock().remove(&host);
            sender.send(addresses.map(Iterator::collect).map_err(Arc::new)).ok();
        })?;
        Ok(running.entry(name.into()).or_insert(receiver.shared()).clone())
    }
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let (lookup, guard) = (self.look_up(name.as_str()), self.guard.clone());
        Box::pin(async move {
            let mut addresses = lookup?.await??;
            if let Some(guard) = guard {
                addresses = guard.filter(addresses)?;
            }
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}
