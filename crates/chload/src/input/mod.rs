//! Where rows come from: files, folders, pipes and Arrow readers.

pub(crate) mod bucket;
mod file;
mod fingerprint;
mod format;
mod int96;
mod ipc;
pub(crate) mod listing;
mod objects;
mod opened;
mod parquet;
mod text;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::SchemaRef;

use crate::options::{Format, InputOptions};
pub(crate) use file::{InputFile, read_exact_at, temporary_file};
pub(crate) use opened::Input;
pub(crate) use text::{BadRow, over_limit};

use crate::base::error::{Location, Result};
use crate::base::monitor::Monitor;
use crate::convert::Rules;
use crate::options::WriteOptions;
use crate::schema::types::{ColumnType, Nested};

/// The rows to write.
pub struct Source {
    kind: SourceKind,
    options: InputOptions,
}

enum SourceKind {
    Paths(Vec<PathBuf>),
    /// Paths that have been looked up.
    Files(Vec<InputFile>),
    Reader(Box<dyn RecordBatchReader + Send>),
    Batches(SchemaRef, Vec<RecordBatch>),
}

impl Source {
    /// A file, a glob, a folder with all files below it, or `-` for standard input.
    pub fn path(path: impl Into<PathBuf>) -> Self {
        Self::paths([path])
    }

    /// Several of what [`Source::path`] takes, in order. Their columns must agree.
    pub fn paths(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self::of(SourceKind::Paths(paths.into_iter().map(Into::into).collect()))
    }

    /// A stream of batches. If it fails, so does the write. Where the write needs to see the rows
    /// twice (for a load id, or to find nulls), they pass through a temporary file.
    pub fn reader(reader: impl RecordBatchReader + Send + 'static) -> Self {
        Self::of(SourceKind::Reader(Box::new(reader)))
    }

    /// Batches in memory, all of which have `schema`.
    pub fn batches(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self::of(SourceKind::Batches(schema, batches))
    }

    /// Sets how files are read.
    #[must_use]
    pub fn options(mut self, options: InputOptions) -> Self {
        self.options = options;
        self
    }

    pub(crate) fn files(files: Vec<InputFile>) -> Self {
        Self::of(SourceKind::Files(files))
    }

    fn of(kind: SourceKind) -> Self {
        let options = InputOptions::default();
        Self { kind, options }
    }
}

impl From<RecordBatch> for Source {
    fn from(batch: RecordBatch) -> Self {
        Self::batches(batch.schema(), vec![batch])
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            SourceKind::Paths(paths) => f.debug_tuple("Source").field(paths).finish(),
            _ => f.write_str("Source(Arrow batches)"),
        }
    }
}

/// What a survey of an input is for.
pub(crate) struct Survey {
    /// For each column of the input, the type that it has in the table or is declared to have.
    pub targets: Vec<Option<ColumnType>>,
    pub nested: Nested,
    pub rules: Rules,
    pub workers: Workers,
}

/// The threads that read an input, and what stops them.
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

/// Some rows of an input, with its columns in the order of [`Input::columns`].
#[derive(Clone, Debug)]
pub(crate) struct Chunk {
    pub batch: RecordBatch,
    pub file: Option<Arc<str>>,
    /// How many rows of the file precede these; for text, how many rows of `text` do.
    pub rows_before: u64,
    pub text: Option<Arc<text::Origin>>,
}

impl Chunk {
    pub fn locate(&self, row: usize) -> Location {
        if let Some(text) = &self.text {
            return text.locate(self.rows_before as usize + row);
        }
        Location {
            file: self.file.as_deref().map(str::to_owned),
            row: Some(self.rows_before + row as u64 + 1),
            ..Location::default()
        }
    }

    pub fn slice(&self, start: usize, rows: usize) -> Self {
        let (batch, rows_before) = (self.batch.slice(start, rows), self.rows_before + start as u64);
        Self { batch, rows_before, file: self.file.clone(), text: self.text.clone() }
    }
}

/// A stretch of an input that one thread decodes, as it iterates.
pub(crate) type Task = Box<dyn Iterator<Item = Result<Chunk>> + Send>;

/// The tasks of an input, in the order of its rows.
pub(crate) type Tasks<'a> = Box<dyn Iterator<Item = Result<Task>> + Send + 'a>;

/// How many threads read an input: as many as are asked for and the memory allows.
pub(crate) fn threads(options: &WriteOptions) -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let room = usize::try_from(options.memory.0 >> 26).unwrap_or(usize::MAX);
    options.threads.unwrap_or(cores).min(room).max(1)
}

/// How large a chunk should be: small enough to stay in the cache while it is converted and
/// scattered, large enough that each partition gets a fair number of rows.
fn chunk_rows(bytes: usize, rows: usize) -> usize {
    const BYTES: usize = 8 << 20;
    (BYTES / (bytes / rows.max(1)).max(1)).clamp(1, 1 << 16)
}
