//! The threads that read an input.

use super::text::block::{BLOCK_BYTES, MAX_RECORD};
use crate::base::monitor::Monitor;
use crate::options::WriteOptions;

/// How much of the memory budget each reading thread needs.
const MEMORY_PER_THREAD: u64 = 64 << 20;

/// How many threads read an input, and the monitor that cancels them.
#[derive(Clone)]
pub(crate) struct Workers {
    pub threads: usize,
    /// The memory of the whole load, in bytes.
    memory: usize,
    pub monitor: Monitor,
    /// Whether the server reads the rows, so that these read only the footers.
    pub pulls: bool,
    /// Whether the keys of the first JSON records may stand for all, until reading the rest proves that wrong.
    pub may_presume_keys: bool,
}

impl Workers {
    pub fn new(options: &WriteOptions, monitor: &Monitor) -> Self {
        let memory = usize::try_from(options.memory.0).unwrap_or(usize::MAX);
        Self {
            threads: threads(options),
            memory,
            monitor: monitor.clone(),
            pulls: options.pull,
            may_presume_keys: false,
        }
    }

    /// The most bytes that are decoded in one piece, such as an Arrow batch or a Parquet page. The next
    /// is read while the last is still being converted.
    pub(super) fn largest_piece(&self) -> usize {
        (self.memory / 2).max(32 << 20)
    }

    /// The longest record of text. Its cells may take many times its size.
    pub(super) fn longest_record(&self) -> usize {
        (self.memory / 16).clamp(BLOCK_BYTES, MAX_RECORD)
    }
}

/// How many threads read an input: as many as are asked for and the memory allows.
pub(crate) fn threads(options: &WriteOptions) -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let affordable = usize::try_from(options.memory.0 / MEMORY_PER_THREAD).unwrap_or(usize::MAX);
    options.threads.unwrap_or(cores).min(affordable).max(1)
}
