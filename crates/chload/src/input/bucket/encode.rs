//! Checked rows as Parquet, for the server to pull.
//!
//! The file holds what each column stores, as plain integers and bytes, and the `INSERT` gives them
//! their types again. So the server's own conversion of Parquet dates and decimals plays no part.

use std::sync::Arc;

use arrow_array::builder::LargeBinaryBuilder;
use arrow_array::types::{Int8Type, Int16Type, Int32Type, Int64Type};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, FixedSizeBinaryArray, LargeListArray, PrimitiveArray,
    RecordBatch, StructArray,
};
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow_schema::{ArrowError, Field, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::base::error::{Error, Result};
use crate::native::{EncodedRows, Layout};
use crate::schema::types::ColumnType;

/// One file, with a row group for each block. Its columns are called `c0`, `c1` and so on.
pub(crate) fn to_parquet(layout: &Layout, blocks: Vec<Vec<EncodedRows>>) -> Result<Vec<u8>> {
    write_blocks(layout, blocks).map_err(|cause| Error::disk("encode rows as Parquet", cause))
}

fn write_blocks(layout: &Layout, blocks: Vec<Vec<EncodedRows>>) -> Result<Vec<u8>, ParquetError> {
    // The first batch gives the writer its schema.
    let mut writer = None;
    for block in blocks {
        for rows in block.chunks(64).map(EncodedRows::join) {
            let batch = batch(layout, &rows)?;
            let writer = match &mut writer {
                Some(writer) => writer,
                None => writer.insert(new_writer(batch.schema())?),
            };
            writer.write(&batch)?;
        }
        if let Some(writer) = &mut writer {
            writer.flush()?;
        }
    }
    match writer {
        Some(writer) => writer.into_inner(),
        None => Ok(Vec::new()),
    }
}

/// The file is read once and whole, so nothing is spent on statistics or dictionaries.
fn new_writer(schema: SchemaRef) -> Result<ArrowWriter<Vec<u8>>, ParquetError> {
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(Default::default()))
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_max_row_group_row_count(None)
        .build();
    let options =
        ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    ArrowWriter::try_new_with_options(Vec::new(), schema, options)
}

fn batch(layout: &Layout, rows: &EncodedRows) -> Result<RecordBatch, ArrowError> {
    let mut streams = rows.streams();
    let mut columns = Vec::new();
    for (position, (_, ty)) in layout.columns().iter().enumerate() {
        columns.push((format!("c{position}"), array(ty, &mut streams, None)?, ty.is_nullable()));
    }
    RecordBatch::try_from_iter_with_nullable(columns)
}

/// Takes the streams of one column of `ty`, in the order of the Native format.
fn array(
    ty: &ColumnType,
    streams: &mut dyn Iterator<Item = &[u8]>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef, ArrowError> {
    if let ColumnType::Tuple(members) = ty {
        return tuples(members.iter().map(|member| &member.ty), streams);
    }
    let stream = streams.next().unwrap_or_default();
    match (ty, ty.width()) {
        (ColumnType::Nullable(value), _) => {
            let valid = stream.iter().map(|is_null| *is_null == 0).collect();
            array(value, streams, Some(valid))
        }
        (ColumnType::Array(item), _) => {
            lists(stream, array(item, streams, None)?, item.is_nullable())
        }
        (ColumnType::Map(key, value), _) => {
            lists(stream, tuples([&**key, &**value].into_iter(), streams)?, false)
        }
        (_, None) => Ok(strings(stream, nulls.as_ref())),
        (ColumnType::FixedString(_), Some(width)) | (_, Some(width @ 9..)) => {
            Ok(Arc::new(FixedSizeBinaryArray::try_new(width as i32, Buffer::from(stream), nulls)?))
        }
        (_, Some(1)) => Ok(integers::<Int8Type>(stream, nulls)),
        (_, Some(2)) => Ok(integers::<Int16Type>(stream, nulls)),
        (_, Some(4)) => Ok(integers::<Int32Type>(stream, nulls)),
        _ => Ok(integers::<Int64Type>(stream, nulls)),
    }
}

/// `lengths` holds the length of each list in eight bytes.
fn lists(lengths: &[u8], items: ArrayRef, nullable_items: bool) -> Result<ArrayRef, ArrowError> {
    let lengths = lengths.as_chunks().0.iter().map(|length| u64::from_le_bytes(*length) as usize);
    let offsets = OffsetBuffer::from_lengths(lengths);
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), nullable_items));
    Ok(Arc::new(LargeListArray::try_new(field, offsets, items, None)?))
}

fn tuples<'a>(
    members: impl Iterator<Item = &'a ColumnType>,
    streams: &mut dyn Iterator<Item = &[u8]>,
) -> Result<ArrayRef, ArrowError> {
    let mut fields = Vec::new();
    let mut arrays = Vec::new();
    for (position, ty) in members.enumerate() {
        let member = array(ty, streams, None)?;
        fields.push(Field::new(
            format!("m{position}"),
            member.data_type().clone(),
            ty.is_nullable(),
        ));
        arrays.push(member);
    }
    Ok(Arc::new(StructArray::try_new(fields.into(), arrays, None)?))
}

fn integers<T: ArrowPrimitiveType>(stream: &[u8], nulls: Option<NullBuffer>) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(ScalarBuffer::from(Buffer::from(stream)), nulls))
}

/// Each string of `stream` follows its length, which has seven bits to a byte, the lowest first.
/// The last byte of a length is below 0x80.
fn strings(mut stream: &[u8], nulls: Option<&NullBuffer>) -> ArrayRef {
    let mut builder = LargeBinaryBuilder::with_capacity(1024, stream.len());
    let mut valid = nulls.into_iter().flatten();
    while let Some(last) = stream.iter().position(|byte| *byte < 0x80) {
        let mut length = 0;
        for byte in stream[..=last].iter().rev() {
            length = length << 7 | usize::from(byte & 0x7f);
        }
        let (value, rest) = stream[last + 1..].split_at(length);
        if valid.next().unwrap_or(true) {
            builder.append_value(value);
        } else {
            builder.append_null();
        }
        stream = rest;
    }
    Arc::new(builder.finish())
}
