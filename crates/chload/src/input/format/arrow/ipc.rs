//! Reading and writing the Arrow IPC formats.

use std::fmt::Display;
use std::io::{BufRead, BufReader, BufWriter, Read};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_buffer::Buffer;
use arrow_ipc::Block;
use arrow_ipc::convert::try_fb_to_schema;
use arrow_ipc::reader::{FileDecoder, StreamDecoder, StreamReader, read_footer_length};
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{ArrowError, Schema, SchemaRef};

use super::message::{MessageFault, MessageRoom, read_message};
use crate::base::error::{Error, Result};
use crate::base::thread::catch_decoder_panic;
use crate::input::columns::undeclared_columns;
use crate::input::file::{Handle, InputFile, temporary_file};

const END_MARKER: [u8; 8] = [0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0];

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
/// No batch may have more than `largest` bytes.
pub(super) fn open(
    file: &InputFile,
    is_last_pass: bool,
    largest: usize,
) -> Result<(SchemaRef, Batches)> {
    let handle = file.open()?;
    let magic = handle.bytes(0, 6).map_err(|cause| file.unreadable(cause))?;
    if magic == b"ARROW1" {
        open_file(file.clone(), handle, largest)
    } else if is_last_pass {
        open_stream(file.clone(), file.read_last()?, largest)
    } else {
        open_stream(file.clone(), Box::new(handle.reader(0)), largest)
    }
}

fn open_file(file: InputFile, handle: Handle, largest: usize) -> Result<(SchemaRef, Batches)> {
    let footer = read_footer(&handle).map_err(|cause| damaged(&file, cause))?;
    let footer = arrow_ipc::root_as_footer(&footer)
        .map_err(|_| damaged(&file, "its footer cannot be read"))?;
    let schema = footer.schema().filter(|schema| schema.endianness().equals_to_target_endianness());
    let schema =
        schema.ok_or_else(|| damaged(&file, "it has no schema for this machine's byte order"))?;
    let schema = checked(&file, Arc::new(decode(&file, || try_fb_to_schema(schema))?))?;

    let mut decoder = FileDecoder::new(schema.clone(), footer.version());
    let mut dictionaries: Vec<Block> =
        footer.dictionaries().into_iter().flatten().copied().collect();
    let blocks =
        footer.recordBatches().ok_or_else(|| damaged(&file, "its footer lists no batches"))?;
    let mut blocks = blocks.into_iter().copied().collect::<Vec<Block>>().into_iter();
    let mut room = MessageRoom::new(largest);
    let batches = until_failure(move || {
        let mut read = |block: &Block| {
            let message =
                next_message(&file, &mut handle.reader(block.offset() as u64), &mut room)?;
            message.ok_or_else(|| damaged(&file, "a batch is missing"))
        };
        for block in dictionaries.drain(..) {
            let message = read(&block)?;
            decode(&file, || decoder.read_dictionary(&block, &message))?;
        }
        let Some(block) = blocks.next() else {
            return Ok(None);
        };
        let message = read(&block)?;
        let batch = decode(&file, || decoder.read_record_batch(&block, &message))?;
        batch.map(Some).ok_or_else(|| damaged(&file, "a batch is missing"))
    });
    Ok((schema, batches))
}

/// A file ends with its footer, the length of that, and the magic word.
fn read_footer(handle: &Handle) -> Result<Vec<u8>, ArrowError> {
    let cut_short = || ArrowError::ParseError("it has no footer".to_owned());
    let end = handle.length()?.checked_sub(10).ok_or_else(cut_short)?;
    let length = read_footer_length(handle.bytes(end, 10)?.try_into().map_err(|_| cut_short())?)?;
    Ok(handle.bytes(end.checked_sub(length as u64).ok_or_else(cut_short)?, length)?)
}

/// The stream's own end marker is required, or one that is cut between two batches would pass for whole.
fn open_stream(
    file: InputFile,
    bytes: Box<dyn Read + Send>,
    largest: usize,
) -> Result<(SchemaRef, Batches)> {
    let mut bytes = BufReader::new(bytes);
    let mut decoder = StreamDecoder::new();
    let mut room = MessageRoom::new(largest);
    let first = next_message(&file, &mut bytes, &mut room)?
        .ok_or_else(|| damaged(&file, "it has no schema"))?;
    let schema =
        checked(&file, decode(&file, || StreamReader::try_new(first.as_slice(), None))?.schema())?;

    let mut pending = first;
    let mut has_ended = false;
    let batches = until_failure(move || {
        loop {
            if !pending.is_empty() {
                match decode(&file, || decoder.decode(&mut pending))? {
                    Some(batch) => return Ok(Some(batch)),
                    None => continue,
                }
            }
            if has_ended {
                return Ok(None);
            }
            // The last batch is let go before the next is read.
            pending = Buffer::default();
            let Some(message) = next_message(&file, &mut bytes, &mut room)? else {
                if !bytes.fill_buf().map_err(|cause| damaged(&file, cause))?.is_empty() {
                    return Err(damaged(&file, "more bytes follow the end of the stream"));
                }
                // The decoder gives a batch without a body only once it sees another byte.
                has_ended = true;
                pending = Buffer::from(END_MARKER);
                continue;
            };
            pending = message;
        }
    });
    Ok((schema, batches))
}

fn next_message(
    file: &InputFile,
    bytes: &mut dyn Read,
    room: &mut MessageRoom,
) -> Result<Option<Buffer>> {
    read_message(bytes, room).map_err(|fault| match fault {
        MessageFault::Damaged(why) => damaged(file, why),
        MessageFault::TooLarge => {
            Error::over_budget("one of its batches, with the dictionaries,", room.bytes)
                .in_file(&file.name)
                .with_hint("raise --memory, or write the file in smaller batches")
        }
    })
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

/// Writes `batches` to a temporary file, from which they can be read again.
pub(super) fn spool(schema: &Schema, batches: Batches) -> Result<InputFile> {
    let failed = |cause: ArrowError| Error::temporary(cause);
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
    let length = file.metadata().map_err(Error::temporary)?.len();
    Ok(InputFile::temporary("", Arc::new(file), 0..length))
}

fn have_same_columns(a: &Schema, b: &Schema) -> bool {
    let mut pairs = a.fields().iter().zip(b.fields());
    a.fields().len() == b.fields().len()
        && pairs.all(|(a, b)| a.name() == b.name() && a.data_type() == b.data_type())
}
