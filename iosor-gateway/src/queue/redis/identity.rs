//! Whose a partition is, and whether it still holds what this node stored in it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use redis::Pipeline;

use super::scripts::{SCRIPTS, call};
use crate::queue::locks::LockTable;
use crate::queue::{FORMAT, Installation, QueueError, check_identity};
use crate::secret::Secret;

/// As `claim.lua` returns it.
pub type Stored = (u8, String, String, usize, String, Option<u8>, Option<u8>);

pub struct Identity {
    /// The hash that holds all this. The partition's other keys start with it.
    pub base: String,
    pub epoch: String,
    ledger_id: String,
    partitions: usize,
    /// Random for each life of the partition's data.
    pub instance: Mutex<Option<String>>,
    pub lacks_locks: AtomicBool,
    pub has_had_replica: AtomicBool,
    recent: Arc<LockTable>,
}

impl Identity {
    pub fn new(base: String, of: Installation, partitions: usize, recent: Arc<LockTable>) -> Self {
        let (epoch, ledger_id) = (of.ledger_epoch.into(), of.ledger_id.into());
        let (instance, lacks_locks, has_had_replica) = Default::default();
        Self { base, epoch, ledger_id, partitions, instance, lacks_locks, has_had_replica, recent }
    }

    pub fn claim(&self) -> Pipeline {
        let mut command = call(&SCRIPTS.claim, &self.base);
        command.arg(FORMAT).arg(&self.ledger_id).arg(&self.epoch).arg(self.partitions);
        // Only a node that has just opened the ledger knows its latest epoch.
        command.arg(Secret::generate().expose()).arg(self.instance.lock().is_none());
        command
    }

    pub fn compare(&self, stored: Stored) -> Result<(), QueueError> {
        let (format, ledger, epoch, partitions, instance, lacks_locks, replicated) = stored;
        check_identity(format, &ledger, &self.ledger_id)?;
        if partitions != self.partitions {
            return Err(QueueError::Unsuitable(format!(
                "Redis holds this queue in {partitions} partitions: set queue.partitions to \
                 {partitions}, or drain it and choose a new queue.prefix"
            )));
        }
        if epoch != self.epoch {
            let reason = "the ledger was restored from a backup: restart this node";
            return Err(QueueError::Unsuitable(reason.into()));
        }
        if self.instance.lock().replace(instance.clone()).is_some_and(|known| known != instance) {
            tracing::error!(key = self.base, "Redis has lost its data; rebuilding the locks");
            // They would call a resent message a twin of one that is gone.
            self.recent.clear();
        }
        self.lacks_locks.store(lacks_locks.is_some(), Relaxed);
        self.has_had_replica.fetch_or(replicated.is_some(), Relaxed);
        Ok(())
    }
}
