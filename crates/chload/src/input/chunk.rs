//! The form in which every format hands over its rows.

use std::sync::Arc;

use arrow_array::RecordBatch;

use super::text::Origin;
use crate::base::error::{Location, Result};

/// Some rows of an input, with the columns in the order of [`super::Input::columns`].
#[derive(Clone, Debug)]
pub(crate) struct Chunk {
    pub batch: RecordBatch,
    pub file: Option<Arc<str>>,
    /// How many rows precede these: in the `origin` if there is one, and otherwise in the file.
    pub rows_before: u64,
    /// The lines that the rows were read from, and the bad rows among those lines. Only a chunk
    /// that has an origin can have rows left out under `max_errors`.
    pub origin: Option<Arc<Origin>>,
}

impl Chunk {
    /// Where `row` of the batch stands in the input.
    pub fn locate(&self, row: usize) -> Location {
        if let Some(origin) = &self.origin {
            return origin.locate(self.rows_before as usize + row);
        }
        Location {
            file: self.file.as_deref().map(str::to_owned),
            row: Some(self.rows_before + row as u64 + 1),
            ..Location::default()
        }
    }

    /// The number in what [`Self::locate`] gives: the line of text, or else the row.
    pub fn position(&self, row: usize) -> u64 {
        match &self.origin {
            Some(origin) => origin.line(self.rows_before as usize + row),
            None => self.rows_before + row as u64 + 1,
        }
    }

    pub fn slice(&self, start: usize, rows: usize) -> Self {
        Self {
            batch: self.batch.slice(start, rows),
            file: self.file.clone(),
            rows_before: self.rows_before + start as u64,
            origin: self.origin.clone(),
        }
    }
}

/// A stretch of an input that one thread decodes, as it iterates.
pub(crate) type Task = Box<dyn Iterator<Item = Result<Chunk>> + Send>;

/// The tasks of an input, in the order of its rows.
pub(crate) type Tasks<'a> = Box<dyn Iterator<Item = Result<Task>> + Send + 'a>;

/// How many rows a chunk should have, given that `rows` rows take `bytes` bytes. It must be small
/// enough to stay in the cache while it is converted and scattered, and large enough that each
/// partition gets a fair number of rows.
pub(super) fn chunk_rows(bytes: usize, rows: usize) -> usize {
    const CHUNK_BYTES: usize = 8 << 20;
    const MAX_ROWS: usize = 1 << 16;
    let bytes_per_row = (bytes / rows.max(1)).max(1);
    (CHUNK_BYTES / bytes_per_row).clamp(1, MAX_ROWS)
}
