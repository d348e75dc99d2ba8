//! Capped logs of what was answered and not queued. They are written off the request path, so a
//! crash can lose their last moments; no promise rests on them.

use std::collections::VecDeque;
use std::sync::Arc;

use futures_util::{Stream, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Queue, QueueError, codec};
use crate::message::{Key, RawRequest, Sms, Time};

/// A record counts once for each of these that it fills, so a cap on records also bounds bytes.
const BYTES_PER_WEIGHT: usize = 1024;
const CHUNK_BYTES: usize = 256 << 10;
const MAX_LOGGED_REQUESTS: u64 = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Log {
    Twins,
    /// Receipts and other events that have nowhere to be forwarded.
    Events,
    /// Authenticated requests that could not be parsed.
    Unparsed,
}

impl Log {
    const ALL: [Self; 3] = [Self::Twins, Self::Events, Self::Unparsed];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Twins => "twins",
            Self::Events => "events",
            Self::Unparsed => "unparsed",
        }
    }
}

/// Its field order is part of the queue's stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub seen_at: Time,
    pub source: Arc<str>,
    pub detail: Detail,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Detail {
    Twin { key: Key, sms: Sms },
    Request { reason: String, request: RawRequest },
}

impl Record {
    /// A request's sender is not known, so any that mentions the number counts as its.
    pub fn is_from(&self, sender: &str) -> bool {
        match &self.detail {
            Detail::Twin { sms, .. } => sms.from == sender,
            Detail::Request { request, .. } => request.mentions(sender),
        }
    }
}

fn weight(record: &[u8]) -> u64 {
    record.len().div_ceil(BYTES_PER_WEIGHT) as u64
}

#[derive(Default)]
struct Unwritten {
    records: VecDeque<Vec<u8>>,
    weight: u64,
}

pub struct Logs {
    queue: Arc<dyn Queue>,
    max_twins: u64,
    unwritten: [Mutex<Unwritten>; 3],
    /// Makes a flush wait for one under way, so that a reader sees all that came before it.
    writing: tokio::sync::Mutex<()>,
}

impl Logs {
    pub fn new(queue: Arc<dyn Queue>, max_twins: u64) -> Arc<Self> {
        Arc::new(Self { queue, max_twins, unwritten: Default::default(), writing: ().into() })
    }

    fn capacity(&self, log: Log) -> u64 {
        if log == Log::Twins { self.max_twins } else { MAX_LOGGED_REQUESTS }
    }

    pub fn push(&self, log: Log, record: &Record) {
        let record = codec::encode(record);
        let mut unwritten = self.unwritten[log as usize].lock();
        unwritten.weight += weight(&record);
        unwritten.records.push_back(record);
        while unwritten.weight > self.capacity(log)
            && let Some(oldest) = unwritten.records.pop_front()
        {
            unwritten.weight -= weight(&oldest);
        }
    }

    pub async fn flush(&self) -> Result<(), QueueError> {
        let _writing = self.writing.lock().await;
        for log in Log::ALL {
            let mut taken = std::mem::take(&mut *self.unwritten[log as usize].lock());
            while !taken.records.is_empty() {
                let (mut chunk, mut chunk_weight, mut count) = (Vec::new(), 0, 0);
                while chunk.len() < CHUNK_BYTES
                    && let Some(record) = taken.records.get(count)
                {
                    chunk.extend_from_slice(record);
                    (chunk_weight, count) = (chunk_weight + weight(record), count + 1);
                }
                let written = self.queue.append_log(log, chunk, chunk_weight, self.capacity(log));
                if let Err(error) = written.await {
                    self.put_back(log, taken);
                    return Err(error);
                }
                taken.records.drain(..count);
                taken.weight -= chunk_weight;
            }
        }
        Ok(())
    }

    fn put_back(&self, log: Log, mut older: Unwritten) {
        let mut unwritten = self.unwritten[log as usize].lock();
        older.records.append(&mut unwritten.records);
        older.weight += unwritten.weight;
        *unwritten = older;
    }

    /// Oldest first, a chunk at a time, up to where the log ended when reading began.
    pub fn read(self: Arc<Self>, log: Log) -> impl Stream<Item = Result<Vec<Record>, QueueError>> {
        stream::try_unfold((self, 0, None), move |(logs, after, end)| async move {
            if end.is_none() {
                // A queue that cannot be written to may still be read.
                let _ = logs.flush().await;
            }
            let page = logs.queue.read_log(log, after).await?;
            let end = end.unwrap_or(page.end);
            let Some((position, chunk)) = page.next.filter(|_| after < end) else {
                return Ok(None);
            };
            // The oldest chunk can reach back past the cap.
            let mut excess = codec::records(&chunk).map(weight).sum::<u64>();
            let within_cap = position.saturating_sub(end.saturating_sub(logs.capacity(log)));
            let records = codec::records(&chunk).skip_while(|record| {
                let is_past_cap = excess > within_cap;
                excess -= weight(record);
                is_past_cap
            });
            let records = records.filter_map(|record| codec::decode(record).ok()).collect();
            Ok(Some((records, (logs, position, Some(end)))))
        })
    }

    /// Removes matching records from every log, and returns how many.
    pub async fn erase(&self, matches: impl Fn(&Record) -> bool) -> Result<u64, QueueError> {
        self.flush().await?;
        let mut erased = 0;
        for log in Log::ALL {
            let mut page = self.queue.read_log(log, 0).await?;
            let end = page.end;
            while let Some((position, chunk)) = page.next.filter(|(position, _)| *position <= end) {
                let (gone, kept): (Vec<_>, Vec<_>) = codec::records(&chunk)
                    .partition(|record| codec::decode(record).is_ok_and(|record| matches(&record)));
                if !gone.is_empty() {
                    self.queue.replace_log(log, position, kept.concat()).await?;
                    erased += gone.len() as u64;
                }
                page = self.queue.read_log(log, position).await?;
            }
        }
        Ok(erased)
    }
}
