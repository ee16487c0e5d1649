//! The caller's description of the rows to write.

use std::fmt;
use std::path::PathBuf;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::SchemaRef;

use super::dataset::Dataset;
use super::folders::Pruning;
use crate::options::{InputOptions, Query};

/// The rows to write.
pub struct Source {
    pub(super) kind: SourceKind,
    pub(super) options: InputOptions,
    pub(super) pruning: Option<Pruning>,
    /// Its columns that came from the names of folders, which a table need not have.
    pub(super) from_folders: Vec<String>,
}

pub(super) enum SourceKind {
    Paths(Vec<PathBuf>),
    /// Files that have already been located.
    Dataset(Dataset),
    Reader(Box<dyn RecordBatchReader + Send>),
    Batches(SchemaRef, Vec<RecordBatch>),
    Query(Query),
}

impl Source {
    /// A file, a glob, a folder with all files below it, or `-` for standard input.
    pub fn path(path: impl Into<PathBuf>) -> Self {
        Self::paths([path])
    }

    /// Several of what [`Source::path`] takes, in order.
    pub fn paths(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self::new(SourceKind::Paths(paths.into_iter().map(Into::into).collect()))
    }

    /// A stream of batches. If it fails, so does the write. Where the write needs to see the rows
    /// twice (for a load id, or to find nulls), they pass through a temporary file.
    pub fn reader(reader: impl RecordBatchReader + Send + 'static) -> Self {
        Self::new(SourceKind::Reader(Box::new(reader)))
    }

    /// Batches in memory, all of which have `schema`.
    pub fn batches(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self::new(SourceKind::Batches(schema, batches))
    }

    /// Sets how files are read.
    #[must_use]
    pub fn options(mut self, options: InputOptions) -> Self {
        self.options = options;
        self
    }

    pub(crate) fn pruned(self, pruning: Option<Pruning>) -> Self {
        Self { pruning, ..self }
    }

    pub(crate) fn with_folder_columns(self, from_folders: Vec<String>) -> Self {
        Self { from_folders, ..self }
    }

    pub(crate) fn is_of_files(&self) -> bool {
        matches!(self.kind, SourceKind::Paths(_) | SourceKind::Dataset(_))
    }

    pub(crate) fn query(&self) -> Option<&Query> {
        if let SourceKind::Query(query) = &self.kind { Some(query) } else { None }
    }

    pub(crate) fn dataset(dataset: Dataset) -> Self {
        Self::new(SourceKind::Dataset(dataset))
    }

    fn new(kind: SourceKind) -> Self {
        Self { kind, options: InputOptions::default(), pruning: None, from_folders: Vec::new() }
    }
}

impl From<RecordBatch> for Source {
    fn from(batch: RecordBatch) -> Self {
        Self::batches(batch.schema(), vec![batch])
    }
}

impl From<Query> for Source {
    fn from(query: Query) -> Self {
        Self::new(SourceKind::Query(query))
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            SourceKind::Paths(paths) => f.debug_tuple("Source").field(paths).finish(),
            SourceKind::Query(query) => f.debug_tuple("Source").field(query).finish(),
            _ => f.write_str("Source(Arrow batches)"),
        }
    }
}
