//! Work as it is handed to a queue.

use super::{Lane, codec};
use crate::message::{Class, Key, Lock, Payload, Time, Work};

#[derive(Clone, Debug)]
pub struct Entry {
    pub lock: Lock,
    pub lane: Lane,
    pub received_at: Time,
    /// Chooses the partition, and is the same for every copy of a message.
    pub spread: u32,
    /// The class to count it under once stored. An event has none.
    pub counts_as: Option<Class>,
    pub record: Vec<u8>,
}

impl Entry {
    pub fn new(work: &Work, lane: Lane) -> Self {
        let numbers = match &work.payload {
            Payload::Message { sms, .. } => Some((&*sms.from, &*sms.to)),
            Payload::ForwardMessage(_) | Payload::ForwardEvent(_) => None,
        };
        Self {
            lock: work.fingerprint.map_or(Lock::Id(work.key), Lock::Fingerprint),
            lane,
            received_at: work.received_at,
            spread: spread(work.fingerprint.unwrap_or(work.key), numbers),
            counts_as: (!matches!(work.payload, Payload::ForwardEvent(_))).then_some(work.class),
            record: codec::encode(work),
        }
    }

    /// From another queue. A record that cannot be read goes on too, for the worker to set aside.
    pub(super) fn from_record(record: &[u8], lane: Lane) -> Self {
        if let Ok(work) = codec::decode(record) {
            return Self::new(&work, lane);
        }
        let key = Key::of("unreadable", &[&hex::encode(record)]);
        let (lock, record) = (Lock::Id(key), codec::quarantine(record));
        Self { lock, lane, received_at: Time::now(), spread: 0, counts_as: None, record }
    }
}

/// An id that the ledger knows and the queue should.
#[derive(Clone, Copy, Debug)]
pub struct LostLock {
    pub key: Key,
    pub accepted_at: Time,
    pub(super) spread: u32,
}

impl LostLock {
    /// `numbers` are the sender and recipient, which forwarded work does not have.
    pub fn new(key: Key, accepted_at: Time, numbers: Option<(&str, &str)>) -> Self {
        Self { key, accepted_at, spread: spread(key, numbers) }
    }
}

/// By sender and recipient, so that one conversation stays in order. Part of the stored format.
fn spread(lock: Key, numbers: Option<(&str, &str)>) -> u32 {
    let mut checksum = crc16::State::<crc16::XMODEM>::new();
    match numbers {
        Some((from, to)) => [from, to].iter().for_each(|number| checksum.update(number.as_bytes())),
        None => checksum.update(&lock.0),
    }
    checksum.get().into()
}
