//! One batch as the bytes of its two rows.

use crate::message::{Key, Lock, Time};
use crate::queue::{Entry, Lane, QueueError};

/// One lane's share of a batch's work.
pub struct Section {
    pub lane: Lane,
    pub count: u32,
    pub bytes: u32,
}

#[derive(Clone, Copy)]
pub struct LockRow<'a> {
    /// 16 bytes each.
    pub ids: &'a [u8],
    /// 16 bytes each, then the time of acceptance in big-endian milliseconds.
    pub fingerprints: &'a [u8],
}

#[derive(Default)]
pub struct Packed {
    pub sections: Vec<Section>,
    /// The sections' records, end to end.
    pub work: Vec<u8>,
    /// Of the latest entry.
    pub accepted_at: Time,
    ids: Vec<u8>,
    fingerprints: Vec<u8>,
    section_start: usize,
    section_count: u32,
}

impl Packed {
    pub fn for_batch(batch: &[Entry]) -> Self {
        Self {
            work: Vec::with_capacity(batch.iter().map(|entry| entry.record.len()).sum()),
            ids: Vec::with_capacity(batch.len() * size_of::<Key>()),
            ..Self::default()
        }
    }

    pub fn push(&mut self, entry: &Entry) {
        self.work.extend_from_slice(&entry.record);
        self.section_count += 1;
        self.accepted_at = self.accepted_at.max(entry.received_at);
        match entry.lock {
            Lock::Id(key) => self.ids.extend(key.0),
            Lock::Fingerprint(content) => {
                self.fingerprints.extend(content.0);
                self.fingerprints.extend(entry.received_at.millis().to_be_bytes());
            }
        }
    }

    pub fn end_section(&mut self, lane: &Lane) {
        let count = std::mem::take(&mut self.section_count);
        let start = std::mem::replace(&mut self.section_start, self.work.len());
        if count > 0 {
            let bytes = (self.work.len() - start) as u32;
            self.sections.push(Section { lane: lane.clone(), count, bytes });
        }
    }

    pub fn lock_row(&self) -> LockRow<'_> {
        LockRow { ids: &self.ids, fingerprints: &self.fingerprints }
    }

    /// The sections, as a postcard list of class, owner, count and bytes.
    pub fn directory(&self) -> Vec<u8> {
        let listed: Vec<_> = self
            .sections
            .iter()
            .map(|s| (s.lane.class, &*s.lane.owner, s.count, s.bytes))
            .collect();
        postcard::to_stdvec(&listed).expect("a directory is plain data")
    }
}

pub fn sections(directory: &[u8]) -> Result<Vec<Section>, QueueError> {
    let listed: Vec<(_, &str, _, _)> = postcard::from_bytes(directory)
        .map_err(|error| QueueError::Unsuitable(format!("queue.db is damaged: {error}")))?;
    let section = |(class, owner, count, bytes): (_, &str, _, _)| Section {
        lane: Lane { class, owner: owner.into() },
        count,
        bytes,
    };
    Ok(listed.into_iter().map(section).collect())
}

pub fn locks(accepted_at: Time, row: LockRow<'_>) -> impl Iterator<Item = (Lock, Time)> {
    let ids = row.ids.as_chunks().0.iter().map(move |id| (Lock::Id(Key(*id)), accepted_at));
    let fingerprints = row.fingerprints.as_chunks::<24>().0.iter().filter_map(|stored| {
        let millis = i64::from_be_bytes(*stored.last_chunk()?);
        Some((Lock::Fingerprint(Key(*stored.first_chunk()?)), Time::from_millis(millis)))
    });
    ids.chain(fingerprints)
}
