//! The rows that a transform gets: in memory, or read from the files when they are asked for.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};

use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};
use tokio::runtime::Handle;

use super::typed::TypedInput;
use crate::base::error::{Error, Result};
use crate::input::Source;

/// All rows of one input. Those of a text file have the types that a new table would get.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rows {
    /// The schema of every batch.
    pub schema: SchemaRef,
    /// The rows, in order.
    pub batches: Vec<RecordBatch>,
}

impl From<Rows> for Source {
    fn from(rows: Rows) -> Self {
        Self::batches(rows.schema, rows.batches)
    }
}

/// The same rows as [`Rows`], still in their files. They can be read any number of times, and a file
/// that has changed since it was listed is an error.
#[derive(Clone)]
pub struct LazyRows {
    input: Arc<TypedInput>,
    /// Objects in buckets are read through it, whichever thread asks.
    runtime: Handle,
}

/// A batch, a failure, or `None` after the last batch.
type Delivery = Option<Result<RecordBatch>>;

impl LazyRows {
    pub(super) fn new(input: TypedInput) -> Self {
        Self { input: Arc::new(input), runtime: Handle::current() }
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.input.schema.clone()
    }

    /// Reads all rows into memory.
    pub fn collect(&self) -> Result<Rows> {
        let _entered = self.runtime.enter();
        let mut batches = Vec::new();
        self.input.read(|batch| {
            batches.push(batch);
            Ok(())
        })?;
        Ok(Rows { schema: self.schema(), batches })
    }

    /// All rows from the first, read one batch ahead of the caller.
    pub fn reader(&self) -> impl RecordBatchReader + Send + use<> {
        let batches = std::iter::once(self.clone()).flat_map(Self::batches);
        let batches =
            batches.map(|batch| batch.map_err(|error| ArrowError::ExternalError(Box::new(error))));
        RecordBatchIterator::new(batches, self.schema())
    }

    fn batches(self) -> impl Iterator<Item = Result<RecordBatch>> + Send {
        let mut deliveries = Some(self.start());
        std::iter::from_fn(move || {
            // Only the end that the thread announces is the end of the rows.
            let stopped =
                |_| Some(Err(Error::internal("the thread that reads an input has stopped")));
            let delivery = deliveries.as_ref()?.recv().unwrap_or_else(stopped);
            if !matches!(delivery, Some(Ok(_))) {
                deliveries = None;
            }
            delivery
        })
    }

    /// Starts a thread that reads the rows, for as long as they are received.
    fn start(self) -> Receiver<Delivery> {
        let (sender, receiver) = sync_channel(0);
        let read = move || {
            let _entered = self.runtime.enter();
            let outcome = self
                .input
                .read(|batch| sender.send(Some(Ok(batch))).map_err(|_| Error::cancelled()));
            let _ = sender.send(outcome.err().map(Err));
        };
        // A thread that cannot start has stopped, and is reported so.
        let _ = std::thread::Builder::new().name("chload".to_owned()).spawn(read);
        receiver
    }
}

impl From<LazyRows> for Source {
    fn from(rows: LazyRows) -> Self {
        Self::reader(rows.reader())
    }
}

impl std::fmt::Debug for LazyRows {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("LazyRows").field("schema", &self.input.schema).finish_non_exhaustive()
    }
}
