//! Collecting encoded rows by partition until they fill a block, in memory and past that on disk.

use std::collections::HashMap;
use std::mem::take;
use std::sync::Mutex;

use tokio::sync::mpsc::Sender;

use super::budget::{Budget, MIB};
use super::spill::{Spill, SpilledRows};
use crate::base::error::{Error, Result};
use crate::base::thread::lock;
use crate::native::EncodedRows;

/// The most partitions in one load. A table stops taking inserts at 100,000 parts.
const MAX_PARTITIONS: usize = 50_000;

/// The most blocks in one request, so that the last requests of a load end together.
const MAX_BLOCKS: usize = 64;

/// How much more than is needed is freed at once, since each time all partitions are looked at.
const EXTRA_TO_FREE: usize = 4 * MIB;

/// The blocks of one request.
#[derive(Debug, Default)]
pub(crate) struct InsertBatch {
    pub blocks: Vec<Vec<EncodedRows>>,
    pub rows: u64,
    pub bytes: usize,
}

pub(super) struct PartitionBuffer {
    budget: Budget,
    sender: Sender<InsertBatch>,
    waiting: Mutex<Waiting>,
    spill: Spill,
}

/// All rows that are not yet sent.
#[derive(Default)]
struct Waiting {
    by_partition: HashMap<u64, WaitingRows>,
    /// The memory of all rows that are held.
    weight: usize,
}

/// Encoded rows, each group with the ordinal of its chunk.
type Numbered = Vec<(u64, EncodedRows)>;

/// One partition's rows that are not yet sent.
#[derive(Default)]
struct WaitingRows {
    held: Numbered,
    spilled: Vec<(u64, SpilledRows)>,
    /// The memory of the held rows.
    weight: usize,
    /// The size of all rows, held or spilled.
    bytes: usize,
}

impl PartitionBuffer {
    pub fn new(budget: Budget, sender: Sender<InsertBatch>) -> Self {
        Self { budget, sender, waiting: Mutex::default(), spill: Spill::default() }
    }

    /// Whether the connections have stopped taking batches.
    pub fn is_closed(&self) -> bool {
        self.sender.is_closed()
    }

    /// Takes the rows of one chunk, each group with the number of its partition. It blocks while the
    /// connections are busy, which is what holds the decoders back.
    pub fn add(&self, ordinal: u64, groups: Vec<(u64, EncodedRows)>) -> Result<()> {
        let mut waiting = lock(&self.waiting);
        self.hold(&mut waiting, ordinal, groups)?;
        let to_spill = self.free_memory(&mut waiting)?;
        // The other threads go on while this one writes to disk.
        drop(waiting);
        for (partition, held) in to_spill {
            let first = held.iter().map(|(ordinal, _)| *ordinal).min().unwrap_or(0);
            let spilled = self.spill.put(&EncodedRows::join(&in_order(held)))?;
            let mut waiting = lock(&self.waiting);
            let rows = waiting.by_partition.entry(partition).or_default();
            rows.bytes += spilled.length;
            rows.spilled.push((first, spilled));
        }
        Ok(())
    }

    /// Adds `groups` to their partitions, and sends those that fill a block.
    fn hold(
        &self,
        waiting: &mut Waiting,
        ordinal: u64,
        groups: Vec<(u64, EncodedRows)>,
    ) -> Result<()> {
        for (partition, group) in groups {
            let rows = waiting.by_partition.entry(partition).or_default();
            waiting.weight += group.weight();
            rows.weight += group.weight();
            rows.bytes += group.bytes.len();
            rows.held.push((ordinal, group));
            if rows.bytes >= self.budget.block {
                waiting.weight -= rows.weight;
                self.send_alone(take(rows))?;
            }
        }
        if waiting.by_partition.len() > MAX_PARTITIONS {
            let message = format!("the input falls into more than {MAX_PARTITIONS} partitions");
            return Err(Error::config(message)
                .with_hint("partition by a longer period, or load it in several runs"));
        }
        Ok(())
    }

    /// If memory is short, sends the heaviest partitions early, or gives their rows to be spilled.
    fn free_memory(&self, waiting: &mut Waiting) -> Result<Vec<(u64, Numbered)>> {
        let mut to_spill = Vec::new();
        if waiting.weight <= self.budget.hold {
            return Ok(to_spill);
        }
        let mut by_weight: Vec<_> = waiting.by_partition.iter_mut().collect();
        by_weight.sort_unstable_by_key(|(_, rows)| rows.weight);
        let low_enough = self.budget.hold.saturating_sub(EXTRA_TO_FREE);
        while waiting.weight > low_enough
            && let Some((partition, rows)) = by_weight.pop()
        {
            waiting.weight -= take(&mut rows.weight);
            if rows.bytes >= self.budget.early_block {
                self.send_alone(take(rows))?;
            } else {
                rows.bytes -= rows.held.iter().map(|(_, group)| group.bytes.len()).sum::<usize>();
                to_spill.push((*partition, take(&mut rows.held)));
            }
        }
        Ok(to_spill)
    }

    /// Sends what is left.
    pub fn finish(&self) -> Result<()> {
        let partitions = take(&mut *lock(&self.waiting)).by_partition;
        let mut left: Vec<_> = partitions.into_iter().filter(|(_, rows)| rows.bytes > 0).collect();
        // Those in memory go first, and make room for those on disk.
        left.sort_unstable_by_key(|(partition, rows)| (!rows.spilled.is_empty(), *partition));
        let mut batch = InsertBatch::default();
        for (_, rows) in left {
            batch.add_block(rows)?;
            if batch.bytes >= self.budget.last_batches || batch.blocks.len() == MAX_BLOCKS {
                self.send(take(&mut batch))?;
            }
        }
        if batch.rows > 0 { self.send(batch) } else { Ok(()) }
    }

    fn send_alone(&self, rows: WaitingRows) -> Result<()> {
        let mut batch = InsertBatch::default();
        batch.add_block(rows)?;
        self.send(batch)
    }

    fn send(&self, batch: InsertBatch) -> Result<()> {
        self.sender.blocking_send(batch).map_err(|_| Error::cancelled())
    }
}

impl InsertBatch {
    fn add_block(&mut self, rows: WaitingRows) -> Result<()> {
        let mut groups = rows.held;
        for (ordinal, spilled) in rows.spilled {
            groups.push((ordinal, spilled.read()?));
        }
        self.bytes += rows.bytes;
        self.rows += groups.iter().map(|(_, group)| group.rows as u64).sum::<u64>();
        self.blocks.push(in_order(groups));
        Ok(())
    }
}

fn in_order(mut groups: Numbered) -> Vec<EncodedRows> {
    groups.sort_by_key(|(ordinal, _)| *ordinal);
    groups.into_iter().map(|(_, group)| group).collect()
}
