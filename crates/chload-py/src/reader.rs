//! The rows of a read, as Arrow data or as a file.

use std::path::PathBuf;
use std::sync::Mutex;

use chload::Format;
use chload::arrow_array::{RecordBatch, RecordBatchIterator, ffi_stream::FFI_ArrowArrayStream};
use chload::arrow_schema::{ArrowError, SchemaRef};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use pyo3_arrow::PyTable;

use crate::error::{OrRaise, config};
use crate::process::{ProcessLocal, lock};
use crate::wait::wait;

/// One query's result. It is read once, by the process that started it.
#[pyclass(frozen, module = "chload._native")]
pub struct Reader {
    schema: SchemaRef,
    rest: Mutex<ProcessLocal<chload::Reader>>,
}

impl Reader {
    pub fn new(reader: chload::Reader) -> Self {
        Self { schema: reader.schema(), rest: Mutex::new(ProcessLocal::new(reader)) }
    }

    fn take(&self, py: Python<'_>) -> PyResult<chload::Reader> {
        let gone = || config("this stream has failed, or is read by another thread or process");
        let rest = lock(&self.rest).take();
        rest.ok_or_else(gone).or_raise(py)
    }

    fn pull(&self, py: Python<'_>) -> PyResult<Option<RecordBatch>> {
        let mut rest = self.take(py)?;
        let (batch, rest) = wait(py, async move { Ok((rest.next().await?, rest)) })?;
        *lock(&self.rest) = ProcessLocal::new(rest);
        Ok(batch)
    }
}

#[pymethods]
impl Reader {
    /// A table with the columns and no rows.
    fn empty(&self) -> PyResult<PyTable> {
        PyTable::try_new(Vec::new(), self.schema.clone())
    }

    /// The next batch, as a table.
    fn next(&self, py: Python<'_>) -> PyResult<Option<PyTable>> {
        self.pull(py)?.map(|batch| PyTable::try_new(vec![batch], self.schema.clone())).transpose()
    }

    /// All batches.
    fn collect(&self, py: Python<'_>) -> PyResult<PyTable> {
        let mut rest = self.take(py)?;
        let batches = wait(py, async move {
            let mut batches = Vec::new();
            while let Some(batch) = rest.next().await? {
                batches.push(batch);
            }
            Ok(batches)
        })?;
        PyTable::try_new(batches, self.schema.clone())
    }

    /// All batches, as the capsule of an Arrow C stream.
    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let rows = Self::new(self.take(py)?);
        let mut ended = false;
        // The consumer may or may not hold the interpreter; after attaching, it can be released.
        let batches = std::iter::from_fn(move || {
            if ended {
                return None;
            }
            let pulled = Python::try_attach(|py| rows.pull(py).map_err(|error| error.to_string()));
            let pulled = pulled.unwrap_or_else(|| Err("Python is shutting down".to_owned()));
            ended = matches!(pulled, Ok(None));
            // The message becomes a C string.
            let failed = |why: String| ArrowError::ExternalError(why.replace('\0', " ").into());
            pulled.map_err(failed).transpose()
        });
        let reader = RecordBatchIterator::new(batches, self.schema.clone());
        let stream = FFI_ArrowArrayStream::new(Box::new(reader));
        PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
    }

    /// Writes all batches to a file that gets its name only when it is whole, and counts the rows.
    fn save(&self, py: Python<'_>, path: PathBuf, format: Option<&str>) -> PyResult<u64> {
        let format = match format {
            Some(word) => word.parse(),
            None => Format::of_packed(&path).ok_or_else(|| {
                config("the file's extension names no format").with_hint("name it with --format")
            }),
        };
        let format = format.or_raise(py)?;
        wait(py, self.take(py)?.save(path, format))
    }
}
