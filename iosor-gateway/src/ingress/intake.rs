//! The way of a verified request's items: recall, classify, admit, then lock and enqueue.

use std::num::NonZeroU32;
use std::sync::Arc;

use smallvec::SmallVec;

use super::Parts;
use super::answer::Fate;
use super::counts::{DEFERRED, EVENTS, SHED};
use super::pending::{Pending, Waiting};
use crate::admission::{Applicant, Load};
use crate::message::{Class, Lock, Payload, Sms, Work, keyword};
use crate::providers::{Content, Item, Request};
use crate::queue::logs::Log;
use crate::queue::{Entry, Lane, Slot};

/// Adds a request's items to its [`Pending`].
pub struct Intake<'a, 'r> {
    pending: &'r mut Pending<'a>,
    parts: &'a Parts,
    request: &'r Request<'r>,
    /// Taken with the first new item, so that twins take no place in flight.
    slot: Option<(Slot, Load)>,
    entries: SmallVec<[Entry; 1]>,
}

struct Placement {
    class: Class,
    owner: Arc<str>,
    rate: Option<NonZeroU32>,
}

impl<'a, 'r> Intake<'a, 'r> {
    pub fn new(pending: &'r mut Pending<'a>, request: &'r Request<'r>) -> Self {
        Self {
            parts: &pending.ingress.parts,
            pending,
            request,
            slot: None,
            entries: SmallVec::new(),
        }
    }

    pub fn add(&mut self, item: Item) {
        let source = &self.pending.door.source;
        let sms = match &item.content {
            Content::Message(sms) => sms,
            Content::Event { kind, identity } => {
                return self.add_event(&item, kind.name(), identity);
            }
        };
        let stand_in = sms.id.is_none().then(|| self.request.header("idempotency-key")).flatten();
        let lock = source.key_recipe().lock(sms, stand_in.map(|header| (header, item.position)));
        let original = self.parts.queue.recall(lock, self.pending.now);
        let forward = (original.is_none() && self.pending.door.forwards(sms))
            .then(|| source.raw_request(self.request, &item));
        let Content::Message(sms) = item.content else { return };
        if let Some(key) = original {
            return self.pending.twin(key, sms);
        }

        let placement = self.place(&sms);
        let class = placement.class;
        self.pending.answer.is_anything_critical |= class == Class::Critical;
        let Some(lane) = self.admit(placement) else {
            SHED[class as usize].inc();
            return;
        };
        let (payload, kept) = match forward {
            Some(request) => (Payload::ForwardMessage(request), Some(sms)),
            None => (
                Payload::Message { scope: Arc::clone(self.pending.door.source.scope()), sms },
                None,
            ),
        };
        let work = self.enqueue(lock, lane, class, payload);
        let sms = if let Payload::Message { sms, .. } = work.payload { Some(sms) } else { kept };
        self.pending.messages.push(sms.map(|sms| Waiting { key: work.key, class, sms }));
    }

    fn add_event(&mut self, item: &Item, kind: &str, identity: &[u8]) {
        let source = &self.pending.door.source;
        EVENTS.with_label_values(&[&**source.name()]).inc();
        let request = source.raw_request(self.request, item);
        if source.forward_events_to().is_none() {
            let Pending { ingress, door, now, .. } = &*self.pending;
            return ingress.keep(Log::Events, door, kind.into(), request, *now);
        }
        let lock = source.key_recipe().event_lock(identity);
        if self.parts.queue.recall(lock, self.pending.now).is_some() {
            return;
        }
        let owner = Arc::clone(&self.pending.door.forwarder);
        if let Some(lane) = self.admit(Placement { class: Class::Bulk, owner, rate: None }) {
            self.enqueue(lock, lane, Class::Bulk, Payload::ForwardEvent(request));
            self.pending.messages.push(None);
        }
    }

    fn place(&self, sms: &Sms) -> Placement {
        let (parts, source) = (self.parts, &self.pending.door.source);
        let mut placement = match parts.routes.lookup(source.name(), &sms.to) {
            Some(route) => Placement {
                class: route.class,
                owner: route.tenant,
                rate: route.messages_per_second.and_then(NonZeroU32::new),
            },
            None => Placement { class: Class::Normal, owner: Arc::default(), rate: None },
        };
        if self.pending.door.forwards(sms) {
            placement.owner = Arc::clone(&self.pending.door.forwarder);
        }
        if placement.class != Class::Critical
            && (parts.sessions.is_active(&sms.from, &sms.to, self.pending.now)
                || sms.body.text().is_some_and(keyword::is_opt_out))
            && parts.admission.promote(&sms.from)
        {
            placement.class = Class::Critical;
        }
        placement
    }

    /// The lane to use, or nothing if it is shed.
    fn admit(&mut self, Placement { class, owner, rate }: Placement) -> Option<Lane> {
        let batcher = &self.parts.batcher;
        let (_, load) = self.slot.get_or_insert_with(|| {
            let slot = batcher.enter();
            let load = Load { in_flight: slot.ahead, commit_delay: batcher.commit_delay() };
            (slot, load)
        });
        let applicant = Applicant { class, tenant: &owner, tenant_rate: rate };
        if self.parts.admission.admit(applicant, *load) {
            return Some(Lane { class, owner });
        }
        if self.pending.door.source.retries_long() {
            self.pending.answer.refuse(Fate::Shed);
            return None;
        }
        DEFERRED[class as usize].inc();
        Some(Lane { class: if class == Class::Critical { class } else { Class::Bulk }, owner })
    }

    fn enqueue(&mut self, lock: Lock, lane: Lane, class: Class, payload: Payload) -> Work {
        let work = Work {
            key: lock.key(self.pending.now),
            fingerprint: lock.fingerprint(),
            source: Arc::clone(self.pending.door.source.name()),
            class,
            received_at: self.pending.now,
            payload,
        };
        self.entries.push(Entry::new(&work, lane));
        work
    }

    /// Hands what is new to the batcher.
    pub fn submit(self) {
        if let Some((slot, _)) = self.slot.filter(|_| !self.entries.is_empty()) {
            self.pending.receipt = Some(self.parts.batcher.submit(self.entries, slot));
        }
    }
}
