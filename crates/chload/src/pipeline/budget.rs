//! How the memory and the cores are spent.

use crate::base::error::{Error, Result};
use crate::options::WriteOptions;

pub(super) const MIB: usize = 1 << 20;

/// The program itself, its buffers, and what the allocator comes to keep in a long load.
const PROCESS: usize = 80 * MIB;

/// A thread holds a chunk as pages, as arrays and as encoded rows.
const THREAD: usize = 24 * MIB;

/// The largest block.
const MAX_BLOCK: usize = 256 * MIB;

/// One more part costs the server about as much as writing this many bytes to disk and reading them
/// back.
const WORTH_A_PART: usize = 10 * MIB;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    pub(super) threads: usize,
    pub(super) connections: usize,
    /// The size at which a partition's rows are sent.
    pub(super) block: usize,
    /// The size at which they are sent when memory is short. Smaller ones go to disk.
    pub(super) early_block: usize,
    /// The size up to which the blocks that are left at the end share a request.
    pub(super) last_batches: usize,
    /// The most memory for rows that wait for their block to fill.
    pub(super) hold: usize,
}

impl Budget {
    /// Refuses options that no load can keep to.
    pub fn check(options: &WriteOptions) -> Result<()> {
        if options.memory.0 < 16 * MIB as u64 || options.threads == Some(0) {
            return Err(Error::config("a load needs at least --memory 16MiB and --threads 1"));
        }
        Ok(())
    }

    /// With `in_order`, rows reach the server in the order of the input.
    pub fn new(options: &WriteOptions, in_order: bool) -> Self {
        let memory = usize::try_from(options.memory.0).unwrap_or(usize::MAX);
        let threads = if in_order { 1 } else { crate::input::threads(options) };
        let connections = if in_order { 1 } else { threads.clamp(2, 4) };
        let block = (memory / 20).min(MAX_BLOCK);
        // One batch is being queued, one is in the queue, and one is on each connection.
        let busy = PROCESS + (connections + 2) * block + threads * THREAD;
        // Encoded rows come and go in no order, and the allocator loses a fifth in the gaps between them.
        let hold = (memory.saturating_sub(busy) / 5 * 4).max(memory / 5);
        Self {
            threads,
            connections,
            block,
            early_block: WORTH_A_PART,
            last_batches: block / 4,
            hold,
        }
    }

    /// Holds each group's rows until the input ends, on disk if need be, so that one batch has them
    /// all. Only a group that outgrows the largest block is cut.
    pub fn keeping_groups_whole(self) -> Self {
        Self { block: MAX_BLOCK, early_block: MAX_BLOCK, ..self }
    }
}
