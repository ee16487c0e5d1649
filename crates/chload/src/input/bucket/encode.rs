//! Checked rows as Parquet, for the server to pull.
//!
//! The file holds what each column stores, as plain integers and bytes, and the statement gives
//! them their types again. So no reader's idea of a date or a decimal comes between.

use std::sync::Arc;

use arrow_array::builder::LargeBinaryBuilder;
use arrow_array::{
    ArrayRef, FixedSizeBinaryArray, LargeListArray, PrimitiveArray, RecordBatch, StructArray,
};
use arrow_array::{ArrowPrimitiveType, types as t};
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow_schema::{ArrowError, Field};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::base::error::{Error, Result};
use crate::native::{EncodedRows, Layout};
use crate::schema::types::ColumnType;

/// One file, with a row group for each block. Its columns are called `c0`, `c1` and so on.
pub(crate) fn to_parquet(layout: &Layout, blocks: Vec<Vec<EncodedRows>>) -> Result<Vec<u8>> {
    let write = || -> parquet::errors::Result<Vec<u8>> {
        let mut writer = None;
        for block in blocks {
            for piece in block.chunks(64).map(EncodedRows::join) {
                let batch = batch(layout, &piece)?;
                match &mut writer {
                    Some(writer) => writer,
                    none => none.insert(ArrowWriter::try_new_with_options(
                        Vec::new(),
                        batch.schema(),
                        options(),
                    )?),
                }
                .write(&batch)?;
            }
            writer.iter_mut().try_for_each(ArrowWriter::flush)?;
        }
        writer.map_or(Ok(Vec::new()), ArrowWriter::into_inner)
    };
    write().map_err(|cause| Error::disk("encode rows as Parquet", cause))
}

/// The file is read once and whole, so nothing is spent on statistics or dictionaries.
fn options() -> ArrowWriterOptions {
    let properties = WriterProperties::builder()
        .set_compression(parquet::basic::Compression::ZSTD(Default::default()))
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_max_row_group_row_count(None);
    ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true)
}

fn batch(layout: &Layout, piece: &EncodedRows) -> Result<RecordBatch, ArrowError> {
    let mut streams = piece.streams();
    let mut columns = Vec::new();
    for (at, (_, ty)) in layout.columns().iter().enumerate() {
        columns.push((format!("c{at}"), array(ty, &mut streams, None)?, ty.is_nullable()));
    }
    RecordBatch::try_from_iter_with_nullable(columns)
}

fn array(
    ty: &ColumnType,
    streams: &mut dyn Iterator<Item = &[u8]>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef, ArrowError> {
    if let ColumnType::Tuple(members) = ty {
        return structure(members.iter().map(|member| &member.ty), streams);
    }
    let stream = streams.next().unwrap_or_default();
    let list = |items: ArrayRef, nullable| {
        let lengths =
            stream.as_chunks().0.iter().map(|length| u64::from_le_bytes(*length) as usize);
        let field = Arc::new(Field::new_list_field(items.data_type().clone(), nullable));
        Ok(Arc::new(LargeListArray::try_new(
            field,
            OffsetBuffer::from_lengths(lengths),
            items,
            None,
        )?) as ArrayRef)
    };
    match (ty, ty.width()) {
        (ColumnType::Nullable(value), _) => {
            array(value, streams, Some(stream.iter().map(|null| *null == 0).collect()))
        }
        (ColumnType::Array(item), _) => list(array(item, streams, None)?, item.is_nullable()),
        (ColumnType::Map(key, value), _) => {
            list(structure([&**key, &**value].into_iter(), streams)?, false)
        }
        (_, None) => Ok(strings(stream, nulls.as_ref())),
        (ColumnType::FixedString(_), Some(width)) | (_, Some(width @ 9..)) => {
            Ok(Arc::new(FixedSizeBinaryArray::try_new(width as i32, Buffer::from(stream), nulls)?))
        }
        (_, Some(1)) => Ok(integers::<t::Int8Type>(stream, nulls)),
        (_, Some(2)) => Ok(integers::<t::Int16Type>(stream, nulls)),
        (_, Some(4)) => Ok(integers::<t::Int32Type>(stream, nulls)),
        _ => Ok(integers::<t::Int64Type>(stream, nulls)),
    }
}

fn structure<'a>(
    members: impl Iterator<Item = &'a ColumnType>,
    streams: &mut dyn Iterator<Item = &[u8]>,
) -> Result<ArrayRef, ArrowError> {
    let (mut fields, mut arrays) = (Vec::new(), Vec::new());
    for (at, ty) in members.enumerate() {
        let member = array(ty, streams, None)?;
        fields.push(Field::new(format!("m{at}"), member.data_type().clone(), ty.is_nullable()));
        arrays.push(member);
    }
    Ok(Arc::new(StructArray::try_new(fields.into(), arrays, None)?))
}

fn integers<T: ArrowPrimitiveType>(stream: &[u8], nulls: Option<NullBuffer>) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(ScalarBuffer::from(Buffer::from(stream)), nulls))
}

fn strings(mut stream: &[u8], nulls: Option<&NullBuffer>) -> ArrayRef {
    let mut builder = LargeBinaryBuilder::with_capacity(1024, stream.len());
    let mut valid = nulls.into_iter().flatten();
    while let Some(last) = stream.iter().position(|byte| *byte < 0x80) {
        let length = stream[..=last]
            .iter()
            .rev()
            .fold(0, |length, byte| length << 7 | usize::from(byte & 0x7f));
        let value;
        (value, stream) = stream[last + 1..].split_at(length);
        builder.append_option(valid.next().unwrap_or(true).then_some(value));
    }
    Arc::new(builder.finish())
}
