//! Collecting pieces by partition until they fill a block, in memory and past that on disk.

use std::collections::HashMap;
use std::mem::take;
use std::sync::Mutex;

use tokio::sync::mpsc::Sender;

use super::budget::{Budget, MIB};
use super::spill::{Extent, Spill};
use crate::base::error::{Error, Result};
use crate::base::thread::lock;
use crate::native::EncodedRows;

/// The most partitions in one load. A table stops taking inserts at 100,000 parts.
const MAX_PARTITIONS: usize = 50_000;

/// The most blocks in one request, so that the last requests of a load end together.
const MAX_BLOCKS: usize = 64;

/// One more part costs the server about as much as writing this many bytes to disk and reading them
/// back. So when memory is short, a bin of this size is sent before it is full.
const WORTH_A_PART: usize = 10 * MIB;

/// How much more than is needed is freed at once, since each time all bins are looked at.
const RELIEF: usize = 4 * MIB;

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
    bins: Mutex<Bins>,
    spill: Spill,
}

#[derive(Default)]
struct Bins {
    by_key: HashMap<u64, Bin>,
    /// The memory of all held pieces.
    weight: usize,
}

/// Pieces, each with the ordinal of its chunk.
type Numbered = Vec<(u64, EncodedRows)>;

/// One partition's rows that are not yet sent.
#[derive(Default)]
struct Bin {
    held: Numbered,
    spilled: Vec<(u64, Extent)>,
    /// The memory of the held pieces.
    weight: usize,
    /// The size of all pieces.
    bytes: usize,
}

impl PartitionBuffer {
    pub fn new(budget: Budget, sender: Sender<InsertBatch>) -> Self {
        Self { budget, sender, bins: Mutex::default(), spill: Spill::default() }
    }

    /// Whether the connections have stopped taking parcels.
    pub fn is_closed(&self) -> bool {
        self.sender.is_closed()
    }

    /// Takes the pieces of one chunk. It blocks while the connections are busy, which is what holds
    /// the decoders back.
    pub fn add(&self, ordinal: u64, pieces: Vec<(u64, EncodedRows)>) -> Result<()> {
        let surplus = self.admit(&mut lock(&self.bins), ordinal, pieces)?;
        // The other threads go on meanwhile.
        for (key, held) in surplus {
            let first = held.iter().map(|(ordinal, _)| *ordinal).min().unwrap_or(0);
            let extent = self.spill.put(&EncodedRows::join(&in_order(held)))?;
            let mut bins = lock(&self.bins);
            let bin = bins.by_key.entry(key).or_default();
            bin.bytes += extent.length;
            bin.spilled.push((first, extent));
        }
        Ok(())
    }

    /// Puts `pieces` into their bins and sends those that are due. Gives what must go to disk.
    fn admit(
        &self,
        Bins { by_key, weight }: &mut Bins,
        ordinal: u64,
        pieces: Vec<(u64, EncodedRows)>,
    ) -> Result<Vec<(u64, Numbered)>> {
        for (key, piece) in pieces {
            let bin = by_key.entry(key).or_default();
            *weight += piece.weight();
            bin.weight += piece.weight();
            bin.bytes += piece.bytes.len();
            bin.held.push((ordinal, piece));
            if bin.bytes >= self.budget.block {
                *weight -= bin.weight;
                self.send(InsertBatch::default().with(take(bin))?)?;
            }
        }
        if by_key.len() > MAX_PARTITIONS {
            let message = format!("the input falls into more than {MAX_PARTITIONS} partitions");
            return Err(Error::config(message)
                .with_hint("partition by a longer period, or load it in several runs"));
        }
        let mut surplus = Vec::new();
        if *weight <= self.budget.hold {
            return Ok(surplus);
        }
        let mut heaviest: Vec<_> = by_key.iter_mut().collect();
        heaviest.sort_unstable_by_key(|(_, bin)| bin.weight);
        let enough = self.budget.hold.saturating_sub(RELIEF);
        while let Some((key, bin)) = heaviest.pop().filter(|_| *weight > enough) {
            *weight -= take(&mut bin.weight);
            if bin.bytes >= WORTH_A_PART {
                self.send(InsertBatch::default().with(take(bin))?)?;
            } else {
                bin.bytes -= bin.held.iter().map(|(_, piece)| piece.bytes.len()).sum::<usize>();
                surplus.push((*key, take(&mut bin.held)));
            }
        }
        Ok(surplus)
    }

    /// Sends what is left.
    pub fn finish(&self) -> Result<()> {
        let bins = take(&mut *lock(&self.bins)).by_key;
        let mut bins: Vec<_> = bins.into_iter().filter(|(_, bin)| bin.bytes > 0).collect();
        // Those in memory go first, and make room for those on disk.
        bins.sort_unstable_by_key(|(key, bin)| (!bin.spilled.is_empty(), *key));
        let mut parcel = InsertBatch::default();
        for (_, bin) in bins {
            parcel = parcel.with(bin)?;
            if parcel.bytes >= self.budget.block / 4 || parcel.blocks.len() == MAX_BLOCKS {
                self.send(take(&mut parcel))?;
            }
        }
        if parcel.rows > 0 { self.send(parcel) } else { Ok(()) }
    }

    fn send(&self, parcel: InsertBatch) -> Result<()> {
        self.sender.blocking_send(parcel).map_err(|_| Error::cancelled())
    }
}

impl InsertBatch {
    /// Adds the rows of `bin` as a block.
    fn with(mut self, bin: Bin) -> Result<Self> {
        let mut pieces = bin.held;
        for (ordinal, extent) in bin.spilled {
            pieces.push((ordinal, extent.read()?));
        }
        self.bytes += bin.bytes;
        self.rows += pieces.iter().map(|(_, piece)| piece.rows as u64).sum::<u64>();
        self.blocks.push(in_order(pieces));
        Ok(self)
    }
}

fn in_order(mut pieces: Numbered) -> Vec<EncodedRows> {
    pieces.sort_by_key(|(ordinal, _)| *ordinal);
    pieces.into_iter().map(|(_, piece)| piece).collect()
}
