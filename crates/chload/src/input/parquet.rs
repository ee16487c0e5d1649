//! Parquet files, decoded a row group to a thread.

use std::io::BufReader;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Schema, TimeUnit};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type as Physical;
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::reader::{ChunkReader, Length};

use super::file::{Handle, Reader};
use super::{Chunk, InputFile, Task, Tasks, chunk_rows, int96};
use crate::base::error::{Error, Result};
use crate::convert::{InputColumn, Nulls};

/// A file as the `parquet` crate reads it.
#[derive(Clone)]
pub(super) struct Pages {
    handle: Handle,
    length: u64,
}

impl Length for Pages {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for Pages {
    type T = BufReader<Reader>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::with_capacity(1024, self.handle.reader(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        match self.handle.bytes(start, length)? {
            bytes if bytes.len() == length => Ok(bytes.into()),
            _ => Err(ParquetError::EOF("a page lies past the end of the file".to_owned())),
        }
    }
}

pub(super) fn damaged(file: &InputFile, cause: impl std::fmt::Display) -> Error {
    Error::input(format!("not a whole, valid Parquet file: {cause}"))
        .in_file(&file.name)
        .with_hint("check that it was written and copied to its end")
}

fn open(file: &InputFile) -> Result<(Pages, ArrowReaderMetadata)> {
    let handle = file.open()?;
    let length = handle.length().map_err(|cause| file.unreadable(cause))?;
    let pages = Pages { handle, length };
    let metadata = ArrowReaderMetadata::load(&pages, ArrowReaderOptions::new());
    Ok((pages, metadata.map_err(|cause| damaged(file, cause))?))
}

/// The file's columns, its count of rows, and the unit in which to read any INT96 timestamps.
pub(super) fn describe(
    file: &InputFile,
    preferred: TimeUnit,
) -> Result<(Vec<InputColumn>, u64, TimeUnit)> {
    let (pages, metadata) = open(file)?;
    let unit = int96::exact_unit(file, &pages, metadata.metadata(), preferred)?;
    let declared = int96::with_unit(metadata.schema().fields(), metadata.parquet_schema(), unit);
    let nulls = nulls(metadata.metadata(), declared.len());
    let columns = declared.iter().zip(nulls).map(|(field, nulls)| InputColumn::typed(field, nulls));
    let rows = metadata.metadata().row_groups().iter().map(|group| group.num_rows() as u64);
    Ok((columns.collect(), rows.fold(0, u64::saturating_add), unit))
}

/// What the statistics say about the nulls of each top-level column.
fn nulls(metadata: &ParquetMetaData, columns: usize) -> Vec<Nulls> {
    let schema = metadata.file_metadata().schema_descr();
    let mut found = vec![Nulls::Absent; columns];
    for group in metadata.row_groups().iter().filter(|group| group.num_rows() > 0) {
        for (leaf, chunk) in group.columns().iter().enumerate() {
            let is_flat = schema.get_column_root(leaf).is_primitive();
            let nulls = match chunk.statistics().and_then(|statistics| statistics.null_count_opt())
            {
                Some(0) => Nulls::Absent,
                Some(_) if is_flat => Nulls::Present,
                // A nested leaf also counts empty lists and null items.
                Some(_) => Nulls::Unknown,
                None => Nulls::Unstated,
            };
            if let Some(own) = found.get_mut(schema.get_column_root_idx(leaf)) {
                *own = nulls.max(*own);
            }
        }
    }
    found
}

/// Asks the decoder for the forms that are cheapest to make and to send: views of strings, and
/// decimals as wide as they are stored.
fn for_decoding(
    metadata: ArrowReaderMetadata,
    unit: TimeUnit,
) -> parquet::errors::Result<ArrowReaderMetadata> {
    let schema = metadata.parquet_schema();
    let declared = int96::with_unit(metadata.schema().fields(), schema, unit);
    let cheap = |(field, stored): (&FieldRef, &parquet::schema::types::TypePtr)| {
        let physical = stored.is_primitive().then(|| stored.get_physical_type());
        let ty = match (field.data_type(), physical) {
            (DataType::Utf8 | DataType::LargeUtf8, _) => DataType::Utf8View,
            (DataType::Binary | DataType::LargeBinary, _) => DataType::BinaryView,
            // A file may hold more distinct values than the declared key type can count.
            (DataType::Dictionary(_, values), _) if crate::schema::types::is_text(values) => {
                DataType::Utf8View
            }
            (DataType::Decimal128(p @ ..=9, s), Some(Physical::INT32)) => {
                DataType::Decimal32(*p, *s)
            }
            (DataType::Decimal128(p @ ..=18, s), Some(Physical::INT64)) => {
                DataType::Decimal64(*p, *s)
            }
            (other, _) => other.clone(),
        };
        Field::clone(field).with_data_type(ty)
    };
    let cheap: Vec<_> = declared.iter().zip(schema.root_schema().get_fields()).map(cheap).collect();
    let with = |schema| {
        let options = ArrowReaderOptions::new().with_schema(Arc::new(schema));
        ArrowReaderMetadata::try_new(metadata.metadata().clone(), options)
    };
    with(Schema::new(cheap)).or_else(|_| match &declared == metadata.schema().fields() {
        true => Ok(metadata.clone()),
        false => with(Schema::new(declared.clone())),
    })
}

pub(super) fn tasks(file: &InputFile, unit: TimeUnit) -> Result<Tasks<'static>> {
    let (pages, metadata) = open(file)?;
    let metadata = for_decoding(metadata, unit).map_err(|cause| damaged(file, cause))?;
    let file = file.clone();
    let mut rows_before = 0u64;
    Ok(Box::new((0..metadata.metadata().num_row_groups()).map(move |index| {
        let group = metadata.metadata().row_group(index);
        let rows = group.num_rows().max(0) as usize;
        let decoded = |column: &parquet::file::metadata::ColumnChunkMetaData| {
            let size = column.unencoded_byte_array_data_bytes().unwrap_or(0);
            (size.max(column.uncompressed_size()).max(0) as usize).max(rows.saturating_mul(8))
        };
        let bytes = group.columns().iter().map(decoded).fold(0, usize::saturating_add);
        // Even batches, so that a row group does not end in a scrap.
        let batch_size = rows.div_ceil(rows.div_ceil(chunk_rows(bytes, rows)).max(1));
        let reader =
            ParquetRecordBatchReaderBuilder::new_with_metadata(pages.clone(), metadata.clone())
                .with_row_groups(vec![index])
                .with_batch_size(batch_size.max(1))
                .build();
        let mut reader = reader.map_err(|cause| damaged(&file, cause))?;
        let (file, mut at) = (file.clone(), rows_before);
        rows_before = rows_before.saturating_add(rows as u64);
        let end = rows_before;
        let chunks = std::iter::from_fn(move || match reader.next() {
            Some(Ok(batch)) => {
                let rows_before = at;
                at += batch.num_rows() as u64;
                let file = Some(file.name.clone());
                Some(Ok(Chunk { batch, file, rows_before, text: None }))
            }
            Some(Err(cause)) => Some(Err(damaged(&file, cause))),
            None if at != end => {
                Some(Err(damaged(&file, "a row group has not the rows it declares")))
            }
            None => None,
        });
        Ok(Box::new(chunks) as Task)
    })))
}
