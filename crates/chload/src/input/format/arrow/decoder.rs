//! Arrow batches from any source, cut into tasks.

use std::sync::{Arc, Mutex};

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};

use super::ipc::{self, Batches, until_failure};
use super::size::{bounded_slices, estimated_size};
use crate::base::error::{Error, Result};
use crate::base::thread::{catch_caller_panic, lock};
use crate::input::chunk::{Chunk, Task, Tasks, chunk_rows};
use crate::input::file::InputFile;

/// What a message calls the caller's `RecordBatchReader`.
const READER: &str = "the reader";

pub(in crate::input) enum ArrowDecoder {
    /// An IPC file or stream.
    File {
        file: InputFile,
        largest_batch: usize,
    },
    /// The caller's reader, which can be read once.
    Reader {
        schema: SchemaRef,
        batches: Mutex<Option<Batches>>,
    },
    /// The batches of the caller's reader, in a temporary file.
    Spooled(InputFile),
    Memory(Vec<RecordBatch>),
}

impl ArrowDecoder {
    pub fn of_file(file: InputFile, largest_batch: usize) -> Result<(SchemaRef, Self)> {
        let (schema, _) = ipc::open(&file, false, largest_batch)?;
        Ok((schema, Self::File { file, largest_batch }))
    }

    /// Reads a file to count its rows.
    pub fn count_rows(&self) -> Result<u64> {
        let mut rows = 0;
        for task in self.tasks(false)? {
            for chunk in task? {
                rows += chunk?.batch.num_rows() as u64;
            }
        }
        Ok(rows)
    }

    pub fn of_reader(mut reader: Box<dyn RecordBatchReader + Send>) -> Result<(SchemaRef, Self)> {
        let schema = catch_caller_panic(READER, || reader.schema())?;
        let batches = until_failure(move || {
            catch_caller_panic(READER, || reader.next())?.transpose().map_err(reader_failed)
        });
        Ok((schema.clone(), Self::Reader { schema, batches: Mutex::new(Some(batches)) }))
    }

    /// Copies the batches of a reader to a temporary file, so that they can be read more than once.
    pub fn make_rereadable(&mut self) -> Result<()> {
        if let Self::Reader { schema, batches } = self {
            *self = Self::Spooled(ipc::spool(schema, take_batches(batches)?)?);
        }
        Ok(())
    }

    pub fn tasks(&self, is_last_pass: bool) -> Result<Tasks<'static>> {
        let batches = match self {
            Self::File { file, largest_batch } => ipc::open(file, is_last_pass, *largest_batch)?.1,
            Self::Spooled(file) => ipc::open(file, is_last_pass, usize::MAX)?.1,
            Self::Reader { batches, .. } => take_batches(batches)?,
            Self::Memory(batches) => Box::new(batches.clone().into_iter().map(Ok)),
        };
        Ok(match self {
            Self::File { file, largest_batch } => {
                into_tasks(batches, Some(file.name.clone()), *largest_batch)
            }
            _ => into_tasks(batches, None, usize::MAX),
        })
    }
}

fn take_batches(batches: &Mutex<Option<Batches>>) -> Result<Batches> {
    lock(batches).take().ok_or_else(|| Error::input("the reader has already been read"))
}

/// An error of this crate passes through the caller's reader unchanged.
fn reader_failed(cause: ArrowError) -> Error {
    if let ArrowError::ExternalError(inner) = &cause
        && let Some(error) = inner.downcast_ref::<Error>()
    {
        return error.clone();
    }
    Error::input(format!("the input failed: {cause}"))
}

fn into_tasks(batches: Batches, file: Option<Arc<str>>, largest_row: usize) -> Tasks<'static> {
    let mut rows_before = 0;
    Box::new(batches.flat_map(move |batch| match batch {
        Ok(batch) => {
            let whole =
                Chunk { batch, file: file.clone(), rows_before, origin: None, selected: None };
            rows_before += whole.batch.num_rows() as u64;
            split(whole, largest_row)
        }
        Err(error) => Box::new(std::iter::once(Err(error))),
    }))
}

/// Cuts a whole batch into tasks of one chunk each.
fn split(whole: Chunk, largest_row: usize) -> Tasks<'static> {
    let rows = whole.batch.num_rows();
    let step = chunk_rows(estimated_size(&whole.batch), rows);
    Box::new((0..rows).step_by(step).map(move |start| {
        let chunk = whole.slice(start, step.min(rows - start));
        let slices =
            std::iter::once(chunk).flat_map(move |chunk| bounded_slices(chunk, largest_row));
        Ok(Box::new(slices) as Task)
    }))
}
