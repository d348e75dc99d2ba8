//! The webhook port: `/in/SOURCE` is verified, parsed and answered here.

mod answer;
pub mod counts;
mod door;
mod drain;
pub mod drill;
mod intake;
mod twins;

use std::collections::BTreeMap;
use std::sync::Arc;

use arc_swap::ArcSwap;
use axum::Router;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::request::Parts as Head;

use self::answer::Fate;
pub use self::door::SourceReport;
use self::door::{Door, Rejected};
pub use self::drain::Drain;
use self::intake::Intake;
pub use self::twins::TwinTally;
use crate::admission::{Admission, Load, Sessions};
use crate::listener::{Handler, Peer, peer_key};
use crate::message::{RawRequest, Time};
use crate::problem::Problem;
use crate::providers::{Items, ParseError, Rejection, Request, Source};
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
    async fn handle(&self, head: Head, body: Bytes, peer: &Peer) -> Response {
        let name = head.uri.path().strip_prefix("/in/").map(|name| name.trim_end_matches('/'));
        if let Some(door) = name.and_then(|name| self.doors.load().get(name).cloned()) {
            return self.receive(&door, &head, &body, peer).await;
        }
        // Boxed, so that its state is not part of every webhook's.
        let response = Box::pin(self.others.handle(head, body, peer)).await;
        if response.status().is_client_error() && !self.tolerate_failure(peer) {
            return answer::too_many_failures();
        }
        response
    }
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

    async fn receive(&self, door: &Door, head: &Head, body: &Bytes, peer: &Peer) -> Response {
        let (request, now) = (&Request::new(head, body), Time::now());
        if let Err(rejection) = door.source.verify(request, peer.client_ip(), now) {
            return self.reject(door, &rejection, peer, now);
        }
        peer.mark_authenticated();
        if self.parts.drain.refuses(&door.source, now) {
            return answer::draining();
        }

        let mut intake = Intake::new(self, door, request, &head.headers, now);
        let (items, unparsed) = match door.source.parse(request) {
            Ok(items) => (items, None),
            Err(mut error) => (Items::from(std::mem::take(&mut error.readable)), Some(error)),
        };
        items.into_iter().for_each(|item| intake.add(item));
        let answer = intake.commit().await;
        if answer.is_anything_new {
            door.note_accepted(now);
            self.parts.guard.note_accepted(peer.socket_ip());
        }
        if answer.fate == Fate::Shed {
            self.parts.guard.note_shed(peer.socket_ip());
        }
        let pacer = &self.parts.admission.pacer;
        if answer.is_anything_critical {
            pacer.note_critical();
        } else if let Some(pause) = pacer.pause() {
            Box::pin(tokio::time::sleep(pause)).await;
        }
        match unparsed {
            // A 503 comes first, so that the readable items are sent again.
            Some(error) if answer.fate < Fate::Shed => {
                Box::pin(self.refuse_unparsed(door, request, error, peer)).await
            }
            _ => answer.respond(door.source.ack()),
        }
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

    async fn refuse_unparsed(
        &self,
        door: &Door,
        request: &Request<'_>,
        error: ParseError,
        peer: &Peer,
    ) -> Response {
        let (at, detail, url) =
            (Time::now(), error.to_string(), format!("/in/{}", door.source.name()));
        self.keep(Log::Unparsed, door, detail.clone(), request.to_raw(), at);
        door.note_rejected(Rejected {
            at,
            peer: peer.client_ip(),
            reason: "unparsed",
            detail,
            url,
        });
        // It may be the only copy. If this fails, the record waits in memory for the next flush.
        let _ = self.parts.logs.flush().await;
        Problem::new(error.status(), error).into_response()
    }

    fn keep(&self, log: Log, door: &Door, reason: String, mut request: RawRequest, seen_at: Time) {
        door.source.redact(&mut request);
        let (source, detail) =
            (Arc::clone(door.source.name()), Detail::Request { reason, request });
        self.parts.logs.push(log, &Record { seen_at, source, detail });
    }
}
