//! Reading and writing the Arrow IPC formats.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, BufWriter, Read};

use arrow_array::RecordBatch;
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{ArrowError, Schema, SchemaRef};

use crate::base::error::{Error, Result};
use crate::base::thread::catch_decoder_panic;
use crate::input::columns::undeclared_columns;
use crate::input::file::{FileCursor, InputFile, temporary_file};

pub(super) type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// The batches that `next` gives. It is not called again after it has failed, since a reader that
/// has panicked may be in any state.
pub(super) fn until_failure(
    mut next: impl FnMut() -> Result<Option<RecordBatch>> + Send + 'static,
) -> Batches {
    let mut has_failed = false;
    Box::new(std::iter::from_fn(move || {
        if has_failed {
            return None;
        }
        let batch = next();
        has_failed = batch.is_err();
        batch.transpose()
    }))
}

/// Opens an IPC file or stream. `is_last_pass` promises that it will not be opened again.
pub(super) fn open(file: &InputFile, is_last_pass: bool) -> Result<(SchemaRef, Batches)> {
    let handle = file.open()?;
    let magic = handle.bytes(0, 6).map_err(|cause| file.unreadable(cause))?;
    if magic == b"ARROW1" {
        open_file(file.clone(), handle.reader(0))
    } else if is_last_pass {
        open_stream(file.clone(), file.read_last()?)
    } else {
        open_stream(file.clone(), Box::new(handle.reader(0)))
    }
}

fn open_file(file: InputFile, bytes: FileCursor) -> Result<(SchemaRef, Batches)> {
    let mut reader = decode(&file, || FileReader::try_new_buffered(bytes, None))?;
    let schema = checked(&file, reader.schema())?;
    let batches = until_failure(move || decode(&file, || reader.next().transpose()));
    Ok((schema, batches))
}

fn open_stream(file: InputFile, bytes: Box<dyn Read + Send>) -> Result<(SchemaRef, Batches)> {
    let bytes = FailsAtEnd { inner: BufReader::new(bytes) };
    let mut reader = decode(&file, || StreamReader::try_new(bytes, None))?;
    let schema = checked(&file, reader.schema())?;
    let batches = until_failure(move || {
        if let Some(batch) = decode(&file, || reader.next().transpose())? {
            return Ok(Some(batch));
        }
        let rest = reader.get_mut().inner.fill_buf().map_err(|cause| damaged(&file, cause))?;
        if !rest.is_empty() {
            return Err(damaged(&file, "more bytes follow the end of the stream"));
        }
        Ok(None)
    });
    Ok((schema, batches))
}

/// The decoder accepts some types that no array can have, such as a map without keys, and Arrow
/// panics when such an array is made. Making empty ones here lets the error name the file.
fn checked(file: &InputFile, schema: SchemaRef) -> Result<SchemaRef> {
    decode(file, || Ok(RecordBatch::new_empty(schema.clone())))?;
    Ok(schema)
}

/// Runs a `call` into Arrow's crates. Its error, or its panic, means that `file` is damaged.
fn decode<T>(file: &InputFile, call: impl FnOnce() -> Result<T, ArrowError>) -> Result<T> {
    let outcome = catch_decoder_panic(call).map_err(|error| error.in_file(&file.name))?;
    outcome.map_err(|cause| damaged(file, cause))
}

fn damaged(file: &InputFile, cause: impl Display) -> Error {
    Error::input(format!("not a whole, valid Arrow file: {cause}"))
        .in_file(&file.name)
        .with_hint("check that it was written and copied to its end")
}

/// Makes the end of the bytes an error, so that the stream's own end marker is required. The
/// decoder would take a stream that is cut between two batches for a whole one.
struct FailsAtEnd<R> {
    inner: R,
}

impl<R: Read> Read for FailsAtEnd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        if count == 0 && !buffer.is_empty() {
            return Err(io::Error::other("it stops before its end marker"));
        }
        Ok(count)
    }
}

/// Writes `batches` to a temporary file, from which they can be read again.
pub(super) fn spool(schema: &Schema, batches: Batches) -> Result<InputFile> {
    let failed = |cause: ArrowError| Error::disk("write a temporary file", cause);
    let file = temporary_file()?;
    let mut writer = StreamWriter::try_new(BufWriter::new(&file), schema).map_err(failed)?;
    for batch in batches {
        let batch = batch?;
        if !have_same_columns(batch.schema_ref(), schema) {
            return Err(undeclared_columns());
        }
        writer.write(&batch).map_err(failed)?;
    }
    writer.finish().map_err(failed)?;
    writer.flush().map_err(failed)?;
    drop(writer);
    Ok(InputFile::temporary(file))
}

fn have_same_columns(a: &Schema, b: &Schema) -> bool {
    let mut pairs = a.fields().iter().zip(b.fields());
    a.fields().len() == b.fields().len()
        && pairs.all(|(a, b)| a.name() == b.name() && a.data_type() == b.data_type())
}
