//! A request that has been read, until its items' outcomes are known.
//!
//! Hundreds wait for one commit, so this keeps as little as it can. The request's own memory is
//! reused while it is still in the cache.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use smallvec::SmallVec;

use super::Ingress;
use super::answer::{Answer, Fate};
use super::counts::{DUPLICATES, FAILED, SHED};
use super::door::{Door, Rejected};
use crate::listener::Peer;
use crate::message::{Class, Key, RawRequest, Sms, Time};
use crate::problem::Problem;
use crate::providers::ParseError;
use crate::queue::logs::{Detail, Log, Record};
use crate::queue::{Outcome, Receipt};

pub struct Pending<'a> {
    pub ingress: &'a Ingress,
    pub door: Arc<Door>,
    pub now: Time,
    pub answer: Answer,
    /// For each entry, unless it is an event.
    pub messages: SmallVec<[Option<Waiting>; 1]>,
    pub receipt: Option<Receipt>,
    pub unparsed: Option<Box<(ParseError, RawRequest)>>,
}

/// What is needed of a message once its outcome is known.
pub struct Waiting {
    pub key: Key,
    pub class: Class,
    pub sms: Sms,
}

impl<'a> Pending<'a> {
    pub fn new(ingress: &'a Ingress, door: Arc<Door>, now: Time) -> Self {
        let (answer, messages, receipt, unparsed) = Default::default();
        Self { ingress, door, now, answer, messages, receipt, unparsed }
    }

    pub fn twin(&mut self, key: Key, sms: Sms) {
        let source = &self.door.source;
        DUPLICATES.inc();
        if !self.door.forwards(&sms)
            && let Some(route) = self.ingress.parts.routes.lookup(source.name(), &sms.to)
        {
            self.ingress.twins.add(route.tenant, 1);
        }
        let (source, detail) = (Arc::clone(source.name()), Detail::Twin { key, sms });
        self.ingress.parts.logs.push(Log::Twins, &Record { seen_at: self.now, source, detail });
        self.answer.acknowledge(Fate::Duplicate, key);
    }

    /// Waits until every new item is durable or refused.
    pub async fn await_outcomes(&mut self) {
        if let Some(receipt) = self.receipt.take() {
            let outcomes = receipt.outcomes().await;
            for (outcome, message) in outcomes.into_iter().zip(std::mem::take(&mut self.messages)) {
                self.note(outcome, message);
            }
        }
    }

    pub async fn respond(&mut self, peer: &Peer) -> Response {
        self.await_outcomes().await;
        let parts = &self.ingress.parts;
        if self.answer.is_anything_new {
            self.door.note_accepted(self.now);
            parts.guard.note_accepted(peer.socket_ip());
        }
        if self.answer.fate == Fate::Shed {
            parts.guard.note_shed(peer.socket_ip());
        }
        if self.answer.is_anything_critical {
            parts.admission.pacer.note_critical();
        } else if let Some(pause) = parts.admission.pacer.pause() {
            Box::pin(tokio::time::sleep(pause)).await;
        }
        match self.unparsed.take() {
            // A 503 comes first, so that the readable items are sent again.
            Some(unparsed) if self.answer.fate < Fate::Shed => {
                Box::pin(self.refuse_unparsed(*unparsed, peer)).await
            }
            _ => self.answer.respond(self.door.source.ack()),
        }
    }

    fn note(&mut self, outcome: Outcome, message: Option<Waiting>) {
        match (outcome, message) {
            (Outcome::Stored, Some(new)) => self.answer.acknowledge(Fate::Accepted, new.key),
            (Outcome::Twin(original), Some(twin)) => self.twin(original, twin.sms),
            (Outcome::Stored | Outcome::Twin(_), None) => {}
            (Outcome::LaneFull, message) => {
                message.inspect(|refused| SHED[refused.class as usize].inc());
                self.answer.refuse(Fate::Shed);
            }
            (Outcome::Failed, message) => {
                FAILED.inc_by(message.is_some().into());
                self.answer.refuse(Fate::Failed);
            }
        }
    }

    async fn refuse_unparsed(
        &self,
        (error, request): (ParseError, RawRequest),
        peer: &Peer,
    ) -> Response {
        let Self { ingress, door, .. } = self;
        let (at, peer, detail) = (Time::now(), peer.client_ip(), error.to_string());
        ingress.keep(Log::Unparsed, door, detail.clone(), request, at);
        let url = format!("/in/{}", door.source.name());
        door.note_rejected(Rejected { at, peer, reason: "unparsed", detail, url });
        // It may be the only copy. If this fails, the record waits in memory for the next flush.
        let _ = ingress.parts.logs.flush().await;
        Problem::new(error.status(), error).into_response()
    }
}
