//! The way of a verified request's items: recall, classify, admit, then lock and enqueue.

use std::num::NonZeroU32;
use std::sync::Arc;

use http::HeaderMap;
use smallvec::SmallVec;

use super::answer::{Answer, Fate};
use super::counts::{DEFERRED, DUPLICATES, EVENTS, FAILED, SHED};
use super::door::Door;
use super::{Ingress, drill};
use crate::admission::{Applicant, Load};
use crate::message::{Class, Key, Lock, Payload, Sms, Time, Work, keyword};
use crate::providers::{Content, Item, Request};
use crate::queue::logs::{Detail, Log, Record};
use crate::queue::{Entry, Lane, Outcome, Slot};

/// One request on its way.
pub struct Intake<'a> {
    ingress: &'a Ingress,
    door: &'a Door,
    request: &'a Request<'a>,
    headers: &'a HeaderMap,
    now: Time,
    /// Taken with the first new item, so that twins take no place in flight.
    slot: Option<(Slot, Load)>,
    entries: SmallVec<[Entry; 1]>,
    /// For each entry, unless it is an event.
    messages: SmallVec<[Option<Waiting>; 1]>,
    answer: Answer,
}

/// What is needed of a message once its outcome is known.
struct Waiting {
    key: Key,
    class: Class,
    sms: Sms,
}

struct Placement {
    class: Class,
    owner: Arc<str>,
    rate: Option<NonZeroU32>,
}

impl<'a> Intake<'a> {
    pub fn new(
        ingress: &'a Ingress,
        door: &'a Door,
        request: &'a Request<'a>,
        headers: &'a HeaderMap,
        now: Time,
    ) -> Self {
        let (entries, messages, answer) = Default::default();
        Self { ingress, door, request, headers, now, slot: None, entries, messages, answer }
    }

    pub fn add(&mut self, item: Item) {
        let source = &self.door.source;
        let sms = match &item.content {
            Content::Message(sms) => sms,
            Content::Event { kind, identity } => {
                return self.add_event(&item, kind.name(), identity);
            }
        };
        let stand_in = sms.id.is_none().then(|| self.headers.get("idempotency-key")).flatten();
        let lock = source
            .key_recipe()
            .lock(sms, stand_in.map(|header| (header.as_bytes(), item.position)));
        let original = self.ingress.parts.queue.recall(lock, self.now);
        let forward = (original.is_none() && self.forwards(sms))
            .then(|| source.raw_request(self.request, &item));
        let Content::Message(sms) = item.content else { return };
        if let Some(key) = original {
            return self.twin(key, sms);
        }

        let placement = self.place(&sms);
        let class = placement.class;
        self.answer.is_anything_critical |= class == Class::Critical;
        let Some(lane) = self.admit(placement) else {
            SHED[class as usize].inc();
            return;
        };
        let (payload, kept) = match forward {
            Some(request) => (Payload::ForwardMessage(request), Some(sms)),
            None => (Payload::Message { scope: Arc::clone(source.scope()), sms }, None),
        };
        let work = self.enqueue(lock, lane, class, payload);
        let sms = if let Payload::Message { sms, .. } = work.payload { Some(sms) } else { kept };
        self.messages.push(sms.map(|sms| Waiting { key: work.key, class, sms }));
    }

    fn add_event(&mut self, item: &Item, kind: &str, identity: &[u8]) {
        let source = &self.door.source;
        EVENTS.with_label_values(&[&**source.name()]).inc();
        let request = source.raw_request(self.request, item);
        if source.forward_events_to().is_none() {
            return self.ingress.keep(Log::Events, self.door, kind.into(), request, self.now);
        }
        let lock = source.key_recipe().event_lock(identity);
        if self.ingress.parts.queue.recall(lock, self.now).is_some() {
            return;
        }
        let owner = Arc::clone(&self.door.forwarder);
        if let Some(lane) = self.admit(Placement { class: Class::Bulk, owner, rate: None }) {
            self.enqueue(lock, lane, Class::Bulk, Payload::ForwardEvent(request));
            self.messages.push(None);
        }
    }

    fn forwards(&self, sms: &Sms) -> bool {
        self.door.source.forward_to().is_some() && sms.to != drill::TO
    }

    fn place(&self, sms: &Sms) -> Placement {
        let (parts, source) = (&self.ingress.parts, &self.door.source);
        let mut placement = match parts.routes.lookup(source.name(), &sms.to) {
            Some(route) => Placement {
                class: route.class,
                owner: route.tenant,
                rate: route.messages_per_second.and_then(NonZeroU32::new),
            },
            None => Placement { class: Class::Normal, owner: Arc::default(), rate: None },
        };
        if self.forwards(sms) {
            placement.owner = Arc::clone(&self.door.forwarder);
        }
        if placement.class != Class::Critical
            && (parts.sessions.is_active(&sms.from, &sms.to, self.now)
                || sms.body.text().is_some_and(keyword::is_opt_out))
            && parts.admission.promote(&sms.from)
        {
            placement.class = Class::Critical;
        }
        placement
    }

    /// The lane to use, or nothing if it is shed.
    fn admit(&mut self, Placement { class, owner, rate }: Placement) -> Option<Lane> {
        let batcher = &self.ingress.parts.batcher;
        let (_, load) = self.slot.get_or_insert_with(|| {
            let slot = batcher.enter();
            let load = Load { in_flight: slot.ahead, commit_delay: batcher.commit_delay() };
            (slot, load)
        });
        let applicant = Applicant { class, tenant: &owner, tenant_rate: rate };
        if self.ingress.parts.admission.admit(applicant, *load) {
            return Some(Lane { class, owner });
        }
        if self.door.source.retries_long() {
            self.answer.refuse(Fate::Shed);
            return None;
        }
        DEFERRED[class as usize].inc();
        Some(Lane { class: if class == Class::Critical { class } else { Class::Bulk }, owner })
    }

    fn enqueue(&mut self, lock: Lock, lane: Lane, class: Class, payload: Payload) -> Work {
        let work = Work {
            key: lock.key(self.now),
            fingerprint: lock.fingerprint(),
            source: Arc::clone(self.door.source.name()),
            class,
            received_at: self.now,
            payload,
        };
        self.entries.push(Entry::new(&work, lane));
        work
    }

    fn twin(&mut self, key: Key, sms: Sms) {
        let source = &self.door.source;
        DUPLICATES.inc();
        if !self.forwards(&sms)
            && let Some(route) = self.ingress.parts.routes.lookup(source.name(), &sms.to)
        {
            self.ingress.twins.add(route.tenant, 1);
        }
        let (source, detail) = (Arc::clone(source.name()), Detail::Twin { key, sms });
        self.ingress.parts.logs.push(Log::Twins, &Record { seen_at: self.now, source, detail });
        self.answer.acknowledge(Fate::Duplicate, key);
    }

    /// Waits until every new item is durable or refused.
    pub async fn commit(&mut self) -> &Answer {
        let Some((slot, _)) = self.slot.take().filter(|_| !self.entries.is_empty()) else {
            return &self.answer;
        };
        let entries = std::mem::take(&mut self.entries);
        let outcomes = self.ingress.parts.batcher.commit(entries, slot).await;
        for (outcome, message) in outcomes.into_iter().zip(std::mem::take(&mut self.messages)) {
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
        &self.answer
    }
}
