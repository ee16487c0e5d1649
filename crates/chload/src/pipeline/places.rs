//! The way back from a staged row of a feed to its place in the input.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::base::error::Location;
use crate::base::thread::lock;
use crate::input::Chunk;

/// Where each chunk starts, by the ordinal of its first row. Clones share one list.
#[derive(Clone, Debug, Default)]
pub(crate) struct Places(Arc<Mutex<BTreeMap<u64, Location>>>);

impl Places {
    pub(super) fn add(&self, chunk: &Chunk, ordinal: u64) {
        lock(&self.0).insert(ordinal, chunk.locate(0));
    }

    /// Notes that the rows from this `ordinal` on are those of `file`.
    pub fn add_file(&self, file: &str, ordinal: u64) {
        lock(&self.0)
            .insert(ordinal, Location { file: Some(file.to_owned()), ..Location::default() });
    }

    /// The place of the row that was staged with this `ordinal` and this [`Chunk::position`].
    pub fn locate(&self, ordinal: u64, position: u64) -> Location {
        let starts = lock(&self.0);
        let start = starts.range(..=ordinal).next_back();
        let mut location = start.map(|(_, location)| location.clone()).unwrap_or_default();
        if location.line.is_some() {
            location.line = Some(position);
        } else {
            location.row = Some(position);
        }
        location
    }
}
