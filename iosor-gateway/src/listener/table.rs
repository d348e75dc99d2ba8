//! A port's open connections: which are past a deadline, and which give way to new ones.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::{AbortHandle, Id, JoinSet};

use super::activity::{Activity, Phase};
use super::metrics::{BUFFERED_BYTES, CONNECTIONS, Reason};
use super::{Server, peer_key};

/// Time is counted in sweeps. If the process stalls, clients are not blamed for it.
pub const SWEEP_EVERY: Duration = Duration::from_millis(100);
/// How long a retired, idle connection stays open for a request that is already on its way.
const RETIRE_GRACE_SWEEPS: u64 = 3;
/// Room is made for this share of a limit at once, which spreads the cost of the search.
const ROOM_DIVISOR: usize = 32;
/// Connections whose memory differs by less than this are ranked by idleness alone.
const WEIGHT_CLASS_BYTES: usize = 128 << 10;

struct Entry {
    activity: Arc<Activity>,
    task: AbortHandle,
    /// None for a trusted proxy, which has no per-peer limit.
    peer: Option<IpAddr>,
    /// Order of arrival.
    serial: u64,
    epoch: usize,
    /// The sweep that first saw `epoch`.
    since: u64,
    retired_at: Option<u64>,
}

impl Entry {
    fn observe(&mut self, now: u64) -> Phase {
        let phase = self.activity.phase();
        let epoch = self.activity.epoch();
        if epoch != self.epoch {
            (self.epoch, self.since) = (epoch, now);
        }
        phase
    }

    fn retire(&mut self, now: u64) {
        self.retired_at.get_or_insert(now);
        self.activity.order_retire();
    }
}

pub struct Table {
    server: Arc<Server>,
    entries: foldhash::HashMap<Id, Entry>,
    per_peer: HashMap<IpAddr, usize>,
    tasks: JoinSet<()>,
    accepted: u64,
    now: u64,
}

impl Table {
    pub fn new(server: Arc<Server>) -> Self {
        let (entries, per_peer, tasks) = Default::default();
        Self { server, entries, per_peer, tasks, accepted: 0, now: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    /// Runs `connection`, unless a limit is reached and every connection under it is being served.
    pub fn admit(
        &mut self,
        ip: IpAddr,
        activity: Arc<Activity>,
        connection: impl Future<Output = ()> + Send + 'static,
    ) {
        while let Some(ended) = self.tasks.try_join_next_with_id() {
            self.forget_ended(ended);
        }
        let peer = (!self.server.settings.trusts(ip)).then(|| peer_key(ip));
        let has_room = (peer.is_none() || self.find_room(peer)) && self.find_room(None);
        if !has_room {
            return self.server.count(Reason::AllBusy);
        }
        if let Some(peer) = peer {
            *self.per_peer.entry(peer).or_default() += 1;
        }
        self.accepted += 1;
        let (serial, since) = (self.accepted, self.now + 1);
        let task = self.tasks.spawn(connection);
        let entry = Entry { activity, task, peer, serial, epoch: 0, since, retired_at: None };
        self.entries.insert(entry.task.id(), entry);
    }

    /// Waits for one connection to end. `None` when there are none.
    pub async fn reap(&mut self) -> Option<()> {
        let ended = self.tasks.join_next_with_id().await?;
        self.forget_ended(ended);
        Some(())
    }

    pub fn retire_all(&mut self) {
        self.entries.values_mut().for_each(|entry| entry.retire(self.now));
    }

    pub async fn close_all(mut self) {
        self.tasks.shutdown().await;
    }

    /// Keeps the deadlines. A body's deadline is kept where it is read, to answer with 408.
    pub fn sweep(&mut self) {
        self.now += 1;
        let (now, settings) = (self.now, &self.server.settings);
        let mut overdue = Vec::new();
        for (id, entry) in &mut self.entries {
            let phase = entry.observe(now);
            let waited = SWEEP_EVERY * u32::try_from(now - entry.since).unwrap_or(u32::MAX);
            let idle = matches!(phase, Phase::Silence | Phase::KeepAlive);
            if idle && entry.retired_at.is_some_and(|at| now >= at + RETIRE_GRACE_SWEEPS) {
                overdue.push((*id, None));
                continue;
            }
            let (timeout, reason) = match phase {
                Phase::Body | Phase::Work => continue,
                Phase::Handshake => (settings.handshake_timeout, Some(Reason::HandshakeTimeout)),
                // A balancer opens connections ahead of need.
                Phase::Silence if entry.peer.is_none() => (settings.keep_alive_timeout, None),
                Phase::Silence => (settings.silence_timeout, Some(Reason::SilenceTimeout)),
                Phase::Header => (settings.header_timeout, Some(Reason::HeaderTimeout)),
                Phase::Send => (settings.send_timeout, Some(Reason::SendTimeout)),
                Phase::KeepAlive => (settings.keep_alive_timeout, None),
            };
            if waited >= timeout && reason.is_some() {
                overdue.push((*id, reason));
            } else if waited >= timeout {
                entry.retire(now);
            } else if !waited.is_zero() && matches!(phase, Phase::Header | Phase::KeepAlive) {
                entry.activity.order_park();
            }
        }
        for (id, reason) in overdue {
            self.close(id, reason);
        }
        self.check_memory();
        CONNECTIONS.with_label_values(&[self.server.port]).set(self.entries.len() as i64);
    }

    pub fn check_memory(&mut self) {
        self.server.growth.clone().check_with(|| self.keep_memory_limit());
    }

    /// Closes the heaviest waiting connections, and among equals the least deserving.
    fn keep_memory_limit(&mut self) {
        let limit = self.server.settings.max_buffered_bytes;
        let mut total: usize = self.entries.values().map(|e| e.activity.buffered_bytes()).sum();
        if total > limit {
            let mut ranked = self.rank(None);
            ranked.sort_by_key(|(_, bytes)| Reverse(bytes / WEIGHT_CLASS_BYTES));
            for (id, bytes) in ranked.into_iter().filter(|(_, bytes)| *bytes > 0) {
                if total <= limit - limit / ROOM_DIVISOR {
                    break;
                }
                total = total.saturating_sub(bytes);
                self.close(id, Some(Reason::MaxBufferedBytes));
            }
        }
        BUFFERED_BYTES.with_label_values(&[self.server.port]).set(total as i64);
    }

    /// Frees some file descriptors, when the process has run out.
    pub fn shrink(&mut self) {
        self.make_room(None, self.entries.len(), Reason::MaxConnections);
    }

    /// Whether one more connection fits the limit of `peer`, or else that of the port.
    fn find_room(&mut self, peer: Option<IpAddr>) -> bool {
        let settings = &self.server.settings;
        let (open, limit, reason) = match peer {
            Some(peer) => (
                self.per_peer.get(&peer).copied().unwrap_or(0),
                settings.max_connections_per_peer,
                Reason::MaxConnectionsPerPeer,
            ),
            None => (self.entries.len(), settings.max_connections, Reason::MaxConnections),
        };
        open < limit || self.make_room(peer, limit, reason)
    }

    /// Authenticated connections go only when there is no other kind to close.
    fn make_room(&mut self, peer: Option<IpAddr>, limit: usize, reason: Reason) -> bool {
        let ranked = self.rank(peer);
        let is_stranger = |id: &Id| !self.entries[id].activity.is_authenticated();
        let strangers = ranked.iter().take_while(|(id, _)| is_stranger(id)).count();
        let candidates = if strangers > 0 { &ranked[..strangers] } else { &ranked[..] };
        for (id, _) in candidates.iter().take(limit.div_ceil(ROOM_DIVISOR)) {
            self.close(*id, Some(reason));
        }
        !candidates.is_empty()
    }

    /// Connections that are waiting for their client, with their memory, in the order of giving
    /// way: those that never authenticated first, and the idlest first.
    fn rank(&mut self, peer: Option<IpAddr>) -> Vec<(Id, usize)> {
        let mut waiting = Vec::new();
        for (id, entry) in &mut self.entries {
            if (peer.is_none() || entry.peer == peer) && entry.observe(self.now + 1) != Phase::Work
            {
                let order = (entry.activity.is_authenticated(), entry.since, entry.serial);
                waiting.push((order, *id, entry.activity.buffered_bytes()));
            }
        }
        waiting.sort_unstable_by_key(|(order, ..)| *order);
        waiting.into_iter().map(|(_, id, bytes)| (id, bytes)).collect()
    }

    fn close(&mut self, id: Id, reason: Option<Reason>) {
        if let Some(entry) = self.forget(id) {
            entry.task.abort();
        }
        if let Some(reason) = reason {
            self.server.count(reason);
        }
    }

    fn forget_ended(&mut self, ended: Result<(Id, ()), tokio::task::JoinError>) {
        self.forget(ended.map_or_else(|error| error.id(), |(id, ())| id));
    }

    fn forget(&mut self, id: Id) -> Option<Entry> {
        let entry = self.entries.remove(&id)?;
        if let Some(peer) = entry.peer
            && let Some(open) = self.per_peer.get_mut(&peer)
        {
            *open -= 1;
            if *open == 0 {
                self.per_peer.remove(&peer);
            }
        }
        Some(entry)
    }
}
