//! Parquet's old INT96 timestamps, as Spark and Hive write them.
//!
//! They hold nanoseconds over a longer span than 64 bits can count, and the decoder silently wraps
//! or truncates them. So the values are read beforehand, to find a unit that keeps them all.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields, TimeUnit};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::basic::Type as Physical;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{Int96, Int96Type};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::serialized_reader::SerializedPageReader;

use super::pages::{Pages, decode};
use super::spark;
use crate::base::error::{Error, Result};
use crate::base::time::{DAY, NANOS};
use crate::input::file::InputFile;

/// Nanoseconds or microseconds, whichever holds every INT96 value of the file. If both do, it is
/// the `preferred` unit.
pub(super) fn exact_unit(
    file: &InputFile,
    pages: &Pages,
    metadata: &ParquetMetaData,
    preferred: TimeUnit,
) -> Result<TimeUnit> {
    let is_legacy = spark::has_legacy_int96(metadata);
    let mut nanos_fit = true;
    let mut micros_fit = true;
    for group in metadata.row_groups() {
        for chunk in group.columns().iter().filter(|chunk| chunk.column_type() == Physical::INT96) {
            let mut reader = decode(file, || open_column(pages, chunk, group.num_rows() as usize))?;
            while let Some(values) = decode(file, || read_values(&mut reader))? {
                for nanos in values.iter().map(nanos_since_1970) {
                    if is_legacy && spark::is_old(nanos.div_euclid(NANOS)) {
                        return Err(spark::old_timestamp()
                            .in_file(&file.name)
                            .in_column(&chunk.column_path().string()));
                    }
                    nanos_fit &= i64::try_from(nanos).is_ok();
                    micros_fit &= nanos % 1000 == 0 && i64::try_from(nanos / 1000).is_ok();
                }
            }
            if !nanos_fit && !micros_fit {
                let error = Error::data(
                    "no unit holds these INT96 timestamps: they are too far from 1970 for \
                     nanoseconds, and too precise or too far for microseconds",
                );
                return Err(error.in_file(&file.name).in_column(&chunk.column_path().string()));
            }
        }
    }
    if !nanos_fit {
        Ok(TimeUnit::Microsecond)
    } else if !micros_fit {
        Ok(TimeUnit::Nanosecond)
    } else {
        Ok(preferred)
    }
}

fn open_column(
    pages: &Pages,
    chunk: &ColumnChunkMetaData,
    rows: usize,
) -> Result<ColumnReaderImpl<Int96Type>, ParquetError> {
    let pages = SerializedPageReader::new(
        Arc::new(pages.of_chunks(std::slice::from_ref(chunk))),
        chunk,
        rows,
        None,
    )?;
    Ok(ColumnReaderImpl::new(chunk.column_descr_ptr(), Box::new(pages)))
}

/// The values of some more rows, without their nulls; `None` after the last row.
fn read_values(
    reader: &mut ColumnReaderImpl<Int96Type>,
) -> Result<Option<Vec<Int96>>, ParquetError> {
    let mut values = Vec::new();
    let (rows, ..) =
        reader.read_records(8192, Some(&mut Vec::new()), Some(&mut Vec::new()), &mut values)?;
    Ok(if rows == 0 { None } else { Some(values) })
}

/// An INT96 is the nanoseconds of the day in its first two words, and the Julian day in the third.
fn nanos_since_1970(value: &Int96) -> i128 {
    const JULIAN_1970: i128 = 2_440_588;
    let words = value.data();
    let nanos_of_day = (u64::from(words[1]) << 32 | u64::from(words[0])) as i64;
    let days = i128::from(words[2] as i32) - JULIAN_1970;
    days * i128::from(DAY) * NANOS + i128::from(nanos_of_day)
}

/// The fields that `footer` declares, with every INT96 leaf as an instant in `unit`.
pub(super) fn with_unit(footer: &ArrowReaderMetadata, unit: TimeUnit) -> Fields {
    let leaves = footer.parquet_schema().columns().iter();
    let mut is_int96 = leaves.map(|leaf| leaf.physical_type() == Physical::INT96);
    footer.schema().fields().iter().map(|field| retyped(field, &mut is_int96, unit)).collect()
}

/// `is_int96` answers for each leaf in turn, depth first.
fn retyped(field: &FieldRef, is_int96: &mut dyn Iterator<Item = bool>, unit: TimeUnit) -> FieldRef {
    let mut inner = |field| retyped(field, is_int96, unit);
    let data_type = match field.data_type() {
        DataType::Struct(members) => DataType::Struct(members.iter().map(inner).collect()),
        DataType::List(item) => DataType::List(inner(item)),
        DataType::LargeList(item) => DataType::LargeList(inner(item)),
        DataType::ListView(item) => DataType::ListView(inner(item)),
        DataType::LargeListView(item) => DataType::LargeListView(inner(item)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(inner(item), *size),
        DataType::Map(entries, sorted) => DataType::Map(inner(entries), *sorted),
        leaf => {
            let is_stored_as_int96 = is_int96.next().unwrap_or(false);
            match leaf {
                DataType::Timestamp(_, zone) if is_stored_as_int96 => {
                    DataType::Timestamp(unit, zone.clone().or(Some("UTC".into())))
                }
                _ => leaf.clone(),
            }
        }
    };
    Arc::new(Field::clone(field).with_data_type(data_type))
}
