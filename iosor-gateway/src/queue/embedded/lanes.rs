//! Where each lane's unfinished work lies in the stored rows, and whose turn it is.

use std::collections::VecDeque;
use std::time::Instant;

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;

use super::packing::Section;
use crate::message::Class;
use crate::queue::{LEASE, Lane};

/// One lane's records in one row.
#[derive(Clone, Copy, Debug)]
pub struct Chunk {
    pub row: i64,
    pub offset: u32,
    pub bytes: u32,
    count: u32,
}

#[derive(Default)]
struct Backlog {
    chunks: VecDeque<Chunk>,
    depth: u64,
}

/// Every lane with work is either in `turns` or in `leases`.
#[derive(Default)]
pub struct Lanes {
    backlogs: HashMap<Lane, Backlog>,
    /// Critical lanes, then the rest, each longest waiting first.
    turns: [VecDeque<Lane>; 2],
    leases: HashMap<Lane, Instant>,
    unfinished_chunks: HashMap<i64, usize>,
    finished_rows: Vec<i64>,
    total: u64,
}

fn tier(lane: &Lane) -> usize {
    usize::from(lane.class != Class::Critical)
}

impl Lanes {
    pub fn depth(&self, lane: &Lane) -> u64 {
        self.backlogs.get(lane).map_or(0, |backlog| backlog.depth)
    }

    pub fn backlog(&self) -> u64 {
        self.total
    }

    pub fn add(&mut self, row: i64, sections: Vec<Section>) {
        self.unfinished_chunks.insert(row, sections.len());
        let mut offset = 0;
        for Section { lane, count, bytes } in sections {
            let backlog = match self.backlogs.entry(lane) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    self.turns[tier(new.key())].push_back(new.key().clone());
                    new.insert(Backlog::default())
                }
            };
            backlog.chunks.push_back(Chunk { row, offset, bytes, count });
            backlog.depth += u64::from(count);
            self.total += u64::from(count);
            offset += bytes;
        }
    }

    pub fn lease(&mut self, limit: u64, now: Instant) -> Vec<(Lane, Vec<Chunk>)> {
        for (lane, _) in self.leases.extract_if(|_, until| *until <= now) {
            self.turns[tier(&lane)].push_front(lane);
        }
        // Critical work goes first, but cannot starve the rest.
        let reserved = if self.turns[1].is_empty() { 0 } else { limit / 4 };
        let (mut leased, used) = self.share_out(0, limit - reserved);
        leased.extend(self.share_out(1, limit.saturating_sub(used).max(reserved)).0);
        self.leases.extend(leased.iter().map(|(lane, _)| (lane.clone(), now + LEASE)));
        leased
    }

    /// Rounds of equal shares, so that what a short lane leaves goes to the long ones.
    fn share_out(&mut self, tier: usize, budget: u64) -> (Vec<(Lane, Vec<Chunk>)>, u64) {
        let turns = &mut self.turns[tier];
        let mut picks: Vec<(&Backlog, Vec<Chunk>)> = Vec::new();
        let mut open: Vec<usize> = (0..turns.len().min(budget as usize)).collect();
        let mut used = 0;
        while used < budget && !open.is_empty() {
            let share = (budget - used).div_ceil(open.len() as u64);
            open.retain(|&turn| {
                if used >= budget {
                    return false;
                }
                if turn == picks.len() {
                    picks.push((&self.backlogs[&turns[turn]], Vec::new()));
                }
                let (backlog, picked) = &mut picks[turn];
                let enough = used + share;
                while used < enough
                    && let Some(chunk) = backlog.chunks.get(picked.len())
                {
                    used += u64::from(chunk.count);
                    picked.push(*chunk);
                }
                picked.len() < backlog.chunks.len()
            });
        }
        let served = turns.drain(..picks.len());
        (served.zip(picks.into_iter().map(|(_, picked)| picked)).collect(), used)
    }

    /// Finishes a lane's work up to a row. Doing so twice changes nothing.
    pub fn release(&mut self, lane: &Lane, last_row: i64) {
        let Some(backlog) = self.backlogs.get_mut(lane) else { return };
        while let Some(chunk) = backlog.chunks.pop_front_if(|chunk| chunk.row <= last_row) {
            backlog.depth -= u64::from(chunk.count);
            self.total -= u64::from(chunk.count);
            if let Entry::Occupied(mut unfinished) = self.unfinished_chunks.entry(chunk.row) {
                *unfinished.get_mut() -= 1;
                if *unfinished.get() == 0 {
                    self.finished_rows.push(unfinished.remove_entry().0);
                }
            }
        }
        let turns = &mut self.turns[tier(lane)];
        if self.leases.remove(lane).is_none() {
            turns.retain(|waiting| waiting != lane);
        }
        if backlog.chunks.is_empty() {
            self.backlogs.remove(lane);
        } else {
            turns.push_back(lane.clone());
        }
    }

    pub fn take_finished_rows(&mut self) -> Vec<i64> {
        std::mem::take(&mut self.finished_rows)
    }

    pub fn return_finished_rows(&mut self, rows: &[i64]) {
        self.finished_rows.extend(rows);
    }
}
