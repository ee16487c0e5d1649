//! Parquet's old INT96 timestamps, as Spark and Hive write them.
//!
//! They hold nanoseconds over a span that no 64-bit count does, and the decoder wraps or truncates
//! without a word. So the values are looked at first, to find a unit that keeps them all.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields, TimeUnit};
use parquet::basic::Type as Physical;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{Int96, Int96Type};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::SchemaDescriptor;

use super::InputFile;
use super::parquet::{Pages, damaged};
use crate::base::error::{Error, Result};
use crate::base::time::{DAY, NANOS};

/// Nanoseconds or microseconds, whichever holds every INT96 value of the file; if both do, `preferred`.
pub(super) fn exact_unit(
    file: &InputFile,
    pages: &Pages,
    metadata: &ParquetMetaData,
    preferred: TimeUnit,
) -> Result<TimeUnit> {
    let (mut nanos_fit, mut micros_fit) = (true, true);
    for group in metadata.row_groups() {
        for chunk in group.columns().iter().filter(|chunk| chunk.column_type() == Physical::INT96) {
            let rows = group.num_rows() as usize;
            let pages = SerializedPageReader::new(Arc::new(pages.clone()), chunk, rows, None);
            let pages = Box::new(pages.map_err(|cause| damaged(file, cause))?);
            let mut reader = ColumnReaderImpl::<Int96Type>::new(chunk.column_descr_ptr(), pages);
            loop {
                let (mut defined, mut repeated, mut values) = (Vec::new(), Vec::new(), Vec::new());
                let read =
                    reader.read_records(8192, Some(&mut defined), Some(&mut repeated), &mut values);
                if read.map_err(|cause| damaged(file, cause))?.0 == 0 {
                    break;
                }
                for nanos in values.iter().map(nanos) {
                    nanos_fit &= i64::try_from(nanos).is_ok();
                    micros_fit &= nanos % 1000 == 0 && i64::try_from(nanos / 1000).is_ok();
                }
            }
            if !nanos_fit && !micros_fit {
                return Err(Error::data("no unit holds these INT96 timestamps: they are too far from 1970 for their digits")
                    .in_file(&file.name)
                    .in_column(&chunk.column_path().string()));
            }
        }
    }
    Ok(match (nanos_fit, micros_fit) {
        (true, true) => preferred,
        (true, false) => TimeUnit::Nanosecond,
        (false, _) => TimeUnit::Microsecond,
    })
}

fn nanos(value: &Int96) -> i128 {
    const JULIAN_1970: i128 = 2_440_588;
    let words = value.data();
    let of_day = (u64::from(words[1]) << 32 | u64::from(words[0])) as i64;
    (i128::from(words[2] as i32) - JULIAN_1970) * i128::from(DAY) * NANOS + i128::from(of_day)
}

/// `fields` with every INT96 leaf in `unit`.
pub(super) fn with_unit(fields: &Fields, schema: &SchemaDescriptor, unit: TimeUnit) -> Fields {
    let mut leaves = schema.columns().iter().map(|leaf| leaf.physical_type() == Physical::INT96);
    fields.iter().map(|field| retyped(field, &mut leaves, unit)).collect()
}

fn retyped(field: &FieldRef, leaves: &mut dyn Iterator<Item = bool>, unit: TimeUnit) -> FieldRef {
    let mut inner = |field| retyped(field, leaves, unit);
    let ty = match field.data_type() {
        DataType::Struct(members) => DataType::Struct(members.iter().map(inner).collect()),
        DataType::List(item) => DataType::List(inner(item)),
        DataType::LargeList(item) => DataType::LargeList(inner(item)),
        DataType::ListView(item) => DataType::ListView(inner(item)),
        DataType::LargeListView(item) => DataType::LargeListView(inner(item)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(inner(item), *size),
        DataType::Map(entries, sorted) => DataType::Map(inner(entries), *sorted),
        leaf => match (leaves.next(), leaf) {
            (Some(true), DataType::Timestamp(_, zone)) => DataType::Timestamp(unit, zone.clone()),
            _ => leaf.clone(),
        },
    };
    Arc::new(Field::clone(field).with_data_type(ty))
}
