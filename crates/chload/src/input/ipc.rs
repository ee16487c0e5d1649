//! Arrow IPC files and streams, and Arrow readers.

use std::io::{self, BufRead, BufReader, BufWriter, Read};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch, RecordBatchReader, make_array};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{ArrowError, DataType, SchemaRef};

use super::{Chunk, InputFile, Task, Tasks, chunk_rows, temporary_file};
use crate::base::error::{Error, Result};

pub(super) type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

fn damaged(name: &str, cause: impl std::fmt::Display) -> Error {
    Error::input(format!("not a whole, valid Arrow file: {cause}"))
        .in_file(name)
        .with_hint("check that it was written and copied to its end")
}

/// Opens `file`; `last` says that it will not be opened again.
pub(super) fn open(file: &InputFile, last: bool) -> Result<(SchemaRef, Batches)> {
    let (handle, name) = (file.open()?, file.name.clone());
    if handle.bytes(0, 6).map_err(|cause| file.unreadable(cause))? == b"ARROW1" {
        let reader = FileReader::try_new_buffered(handle.reader(0), None);
        let reader = reader.map_err(|cause| damaged(&name, cause))?;
        let schema = reader.schema();
        return Ok((
            schema,
            Box::new(reader.map(move |batch| batch.map_err(|e| damaged(&name, e)))),
        ));
    }
    let bytes = if last { file.read_last()? } else { Box::new(handle.reader(0)) };
    let reader = StreamReader::try_new(Unending(BufReader::new(bytes)), None);
    let mut reader = reader.map_err(|cause| damaged(&name, cause))?;
    let schema = reader.schema();
    let batches = std::iter::from_fn(move || match reader.next() {
        Some(batch) => Some(batch.map_err(|cause| damaged(&name, cause))),
        None => match reader.get_mut().0.fill_buf() {
            Ok([]) => None,
            Ok(_) => Some(Err(damaged(&name, "more bytes follow the end of the stream"))),
            Err(cause) => Some(Err(damaged(&name, cause))),
        },
    });
    Ok((schema, Box::new(batches)))
}

/// Makes the end of the bytes an error. The decoder would take a stream that is cut between two
/// batches for a whole one, so the stream's own end marker is required.
struct Unending<R>(R);

impl<R: Read> Read for Unending<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if !buffer.is_empty() => Err(io::Error::other("it stops before its end marker")),
            count => Ok(count),
        }
    }
}

/// The batches of a caller's reader. An error of this crate's passes through it as it is.
pub(super) fn batches_of(reader: Box<dyn RecordBatchReader + Send>) -> Batches {
    let failed = |cause: ArrowError| {
        match &cause {
            ArrowError::ExternalError(inner) => inner.downcast_ref::<Error>().cloned(),
            _ => None,
        }
        .unwrap_or_else(|| Error::input(format!("the input failed: {cause}")))
    };
    Box::new(reader.map(move |batch| batch.map_err(failed)))
}

/// Writes `batches` to a temporary file, from which they can be read again.
pub(super) fn set_aside(schema: &SchemaRef, batches: Batches) -> Result<InputFile> {
    let full = |cause: ArrowError| Error::disk("write a temporary file", cause);
    let file = temporary_file()?;
    let mut writer = StreamWriter::try_new(BufWriter::new(&file), schema).map_err(full)?;
    for batch in batches {
        let batch = batch?;
        let fields = batch.schema_ref().fields().iter().zip(schema.fields());
        if batch.num_columns() != schema.fields().len()
            || fields
                .into_iter()
                .any(|(a, b)| (a.name(), a.data_type()) != (b.name(), b.data_type()))
        {
            return Err(Error::input("a batch has other columns than its stream declares"));
        }
        writer.write(&batch).map_err(full)?;
    }
    writer.finish().and_then(|()| writer.flush()).map_err(full)?;
    drop(writer);
    Ok(InputFile::temporary(file))
}

/// About how many bytes the rows of `batch` are once they are written out. Its buffers may be far
/// more, for a slice, or far less, for a dictionary.
pub(super) fn weight(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|array| weigh(array)).fold(0, usize::saturating_add)
}

fn weigh(array: &dyn Array) -> usize {
    let spread =
        |values: &dyn Array| array.len().saturating_mul(weigh(values) / values.len().max(1));
    let viewed = |views: &[u128]| views.iter().map(|view| 16 + *view as u32 as usize).sum();
    let listed = |items: &dyn Array, first: usize, last: usize| {
        8 * array.len() + weigh(&items.slice(first, last - first))
    };
    match array.data_type() {
        DataType::Utf8View => viewed(array.as_string_view().views()),
        DataType::BinaryView => viewed(array.as_binary_view().views()),
        DataType::Dictionary(..) => spread(array.as_any_dictionary().values()),
        DataType::RunEndEncoded(..) => spread(&make_array(array.to_data().child_data()[1].clone())),
        DataType::Struct(_) => array.as_struct().columns().iter().map(|own| weigh(own)).sum(),
        DataType::List(_) => {
            let (list, ends) = (array.as_list::<i32>(), array.as_list::<i32>().offsets());
            listed(list.values(), ends[0] as usize, ends[list.len()] as usize)
        }
        DataType::LargeList(_) => {
            let (list, ends) = (array.as_list::<i64>(), array.as_list::<i64>().offsets());
            listed(list.values(), ends[0] as usize, ends[list.len()] as usize)
        }
        DataType::Map(..) => {
            let (map, ends) = (array.as_map(), array.as_map().offsets());
            listed(map.entries(), ends[0] as usize, ends[map.len()] as usize)
        }
        _ => array.to_data().get_slice_memory_size().unwrap_or(0),
    }
}

/// Cuts `batches` into tasks of one chunk each.
pub(super) fn tasks(batches: Batches, file: Option<Arc<str>>) -> Tasks<'static> {
    let mut rows = 0;
    Box::new(batches.flat_map(move |batch| -> Tasks<'static> {
        let batch = match batch {
            Ok(batch) => batch,
            Err(error) => return Box::new(std::iter::once(Err(error))),
        };
        let (before, length, file) = (rows, batch.num_rows(), file.clone());
        rows += length as u64;
        let step = chunk_rows(weight(&batch), length);
        Box::new((0..length).step_by(step).map(move |start| {
            let chunk = Chunk {
                batch: batch.slice(start, step.min(length - start)),
                file: file.clone(),
                rows_before: before + start as u64,
                text: None,
            };
            Ok(Box::new(std::iter::once(Ok(chunk))) as Task)
        }))
    }))
}

#[cfg(test)]
mod tests {
    use arrow_array::{DictionaryArray, Int8Array, StringArray, StringViewArray};

    use super::*;

    #[test]
    fn rows_weigh_what_they_hold_whatever_their_buffers_do() {
        let long = "x".repeat(1000);
        let values = Arc::new(StringArray::from(vec![long.as_str()]));
        let repeated = DictionaryArray::new(Int8Array::from(vec![0; 100]), values);
        let sliced = StringViewArray::from(vec![long.as_str(); 5000]).slice(7, 100);
        assert_eq!([weigh(&repeated) / 10_000, weigh(&sliced) / 10_000], [10, 10]);
    }
}
