//! The webhook port: `/in/SOURCE` is verified, parsed and answered here.

mod answer;
pub mod counts;
mod door;
mod drain;
pub mod drill;
mod intake;
mod pending;
mod twins;

use std::collections::BTreeMap;
use std::sync::Arc;

use arc_swap::ArcSwap;
use axum::Router;
use axum::response::Response;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::request::Parts as Head;

pub use self::door::SourceReport;
use self::door::{Door, Rejected};
pub use self::drain::Drain;
use self::intake::Intake;
use self::pending::Pending;
pub use self::twins::TwinTally;
use crate::admission::{Admission, Load, Sessions};
use crate::listener::{Handler, Peer, peer_key};
use crate::message::{RawRequest, Time};
use crate::providers::{Rejection, Request, Source};
use crate::queue::logs::{Detail, Log, Logs, Record};
use crate::queue::{Batcher, Queue};
use crate::routing::Routes;
use crate::xdp::Guard;

/// What a request touches on its way.
pub struct Parts {
    pub routes: Arc<Routes>,
    pub sessions: Arc<Sessions>,
    pub admission: Arc<Admission>,
    pub queue: Arc<dyn Queue>,
    pub batcher: Arc<Batcher>,
    pub logs: Arc<Logs>,
    pub guard: Arc<Guard>,
    pub drain: Arc<Drain>,
}

pub struct Ingress {
    doors: ArcSwap<BTreeMap<Arc<str>, Arc<Door>>>,
    parts: Parts,
    twins: TwinTally,
    /// Serves every other path.
    others: Router,
}

impl Handler for Ingress {
    /// Not an `async fn`, whose future would hold the whole request until it is answered.
    fn handle(&self, head: Head, body: Bytes, peer: &Peer) -> impl Future<Output = Response> {
        let name = head.uri.path().strip_prefix("/in/").map(|name| name.trim_end_matches('/'));
        let mut next = match name.and_then(|name| self.doors.load().get(name).cloned()) {
            Some(door) => self.receive(door, &Request::new(&head, &body), peer),
            None => Next::Elsewhere(Box::pin(self.serve_other(head, body, peer.clone()))),
        };
        async move {
            match &mut next {
                Next::Wait(pending) => pending.respond(peer).await,
                Next::Elsewhere(response) => response.await,
            }
        }
    }
}

#[expect(clippy::large_enum_variant, reason = "the large one is the usual one")]
enum Next<'a> {
    Wait(Pending<'a>),
    Elsewhere(BoxFuture<'a, Response>),
}

impl Ingress {
    pub fn new(sources: &[Arc<Source>], parts: Parts, others: Router) -> Self {
        counts::register();
        let ingress =
            Self { doors: ArcSwap::default(), parts, twins: TwinTally::default(), others };
        ingress.set_sources(sources);
        ingress
    }

    /// Requests in flight finish with the source that they began with.
    pub fn set_sources(&self, sources: &[Arc<Source>]) {
        let old = self.doors.load();
        let door = |source: &Arc<Source>| {
            let door = Door::new(source, old.get(source.name()).map(Arc::as_ref));
            (Arc::clone(source.name()), Arc::new(door))
        };
        self.doors.store(Arc::new(sources.iter().map(door).collect()));
        let new = self.doors.load();
        old.values()
            .filter(|door| !new.contains_key(door.source.name()))
            .for_each(|door| door.retire());
    }

    pub fn parts(&self) -> &Parts {
        &self.parts
    }

    pub fn twins(&self) -> &TwinTally {
        &self.twins
    }

    pub fn load(&self) -> Load {
        let batcher = &self.parts.batcher;
        Load { in_flight: batcher.in_flight(), commit_delay: batcher.commit_delay() }
    }

    /// Whether a drain has come to refuse every source.
    pub fn is_closed(&self) -> bool {
        let (drain, now) = (&self.parts.drain, Time::now());
        drain.has_begun() && self.doors.load().values().all(|door| drain.refuses(&door.source, now))
    }

    pub fn sources(&self) -> Vec<SourceReport> {
        self.doors.load().values().map(|door| door.report()).collect()
    }

    fn receive(&self, door: Arc<Door>, request: &Request, peer: &Peer) -> Next<'_> {
        let refuse = |response| Next::Elsewhere(Box::pin(std::future::ready(response)));
        let now = Time::now();
        if let Err(rejection) = door.source.verify(request, peer.client_ip(), now) {
            return refuse(self.reject(&door, &rejection, peer, now));
        }
        peer.mark_authenticated();
        if self.parts.drain.refuses(&door.source, now) {
            return refuse(answer::draining());
        }

        let mut pending = Pending::new(self, door, now);
        let items = pending.door.source.parse(request).unwrap_or_else(|mut error| {
            let readable = std::mem::take(&mut error.readable);
            pending.unparsed = Some(Box::new((error, request.to_raw())));
            readable.into()
        });
        let mut intake = Intake::new(&mut pending, request);
        items.into_iter().for_each(|item| intake.add(item));
        intake.submit();
        Next::Wait(pending)
    }

    async fn serve_other(&self, head: Head, body: Bytes, peer: Peer) -> Response {
        let response = self.others.handle(head, body, &peer).await;
        if response.status().is_client_error() && !self.tolerate_failure(&peer) {
            return answer::too_many_failures();
        }
        response
    }

    fn reject(&self, door: &Door, rejection: &Rejection, peer: &Peer, at: Time) -> Response {
        if rejection.is_routine_challenge() {
            return answer::rejection(rejection);
        }
        let (reason, detail, url) = (rejection.reason(), rejection.to_string(), rejection.url());
        door.note_rejected(Rejected { at, peer: peer.client_ip(), reason, detail, url });
        match self.tolerate_failure(peer) {
            true => answer::rejection(rejection),
            false => answer::too_many_failures(),
        }
    }

    fn tolerate_failure(&self, peer: &Peer) -> bool {
        self.parts.guard.note_rejected(peer.socket_ip());
        self.parts.admission.tolerate_failure(peer_key(peer.client_ip()))
    }

    fn keep(&self, log: Log, door: &Door, reason: String, mut request: RawRequest, seen_at: Time) {
        door.source.redact(&mut request);
        let (source, detail) =
            (Arc::clone(door.source.name()), Detail::Request { reason, request });
        self.parts.logs.push(log, &Record { seen_at, source, detail });
    }
}
