//! The threads that read an input.

use crate::base::monitor::Monitor;
use crate::options::WriteOptions;

/// How much of the memory budget each reading thread needs.
const MEMORY_PER_THREAD: u64 = 64 << 20;

/// How many threads read an input, and the monitor that cancels them.
#[derive(Clone)]
pub(crate) struct Workers {
    pub threads: usize,
    pub monitor: Monitor,
}

impl Workers {
    pub fn new(options: &WriteOptions, monitor: &Monitor) -> Self {
        Self { threads: threads(options), monitor: monitor.clone() }
    }
}

/// How many threads read an input: as many as are asked for and the memory allows.
pub(crate) fn threads(options: &WriteOptions) -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let affordable = usize::try_from(options.memory.0 / MEMORY_PER_THREAD).unwrap_or(usize::MAX);
    options.threads.unwrap_or(cores).min(affordable).max(1)
}
