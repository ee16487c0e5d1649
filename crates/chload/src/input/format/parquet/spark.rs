//! Spark's old calendar, which is Julian before 15 October 1582.
//!
//! A date is read as the day that Spark shows. Old timestamps also depend on the zone rules of the
//! writer's Java, so they are refused.

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Int64Type};
use arrow_array::{Array, ArrayRef, RecordBatch, make_array};
use arrow_schema::DataType;
use chrono::{Datelike, NaiveDate};
use parquet::file::metadata::ParquetMetaData;

use crate::base::error::{Error, Result};
use crate::base::time::{DAY, FIRST_GREGORIAN_DAY, FIRST_SAFE_DAY};
use crate::schema::types::unit_digits;

/// Whether Spark wrote the dates or timestamps of a file in its old calendar.
pub(super) fn is_legacy(metadata: &ParquetMetaData) -> bool {
    let mut pairs = metadata.file_metadata().key_value_metadata().into_iter().flatten();
    pairs.any(|pair| match &*pair.key {
        "org.apache.spark.legacyDateTime" => true,
        "org.apache.spark.version" => {
            pair.value.as_ref().is_some_and(|version| version.starts_with("2."))
        }
        _ => false,
    })
}

/// Whether that holds for its INT96 timestamps, which Spark changed later and notes apart.
pub(super) fn has_legacy_int96(metadata: &ParquetMetaData) -> bool {
    let mut pairs = metadata.file_metadata().key_value_metadata().into_iter().flatten();
    pairs.any(|pair| match &*pair.key {
        "org.apache.spark.legacyINT96" => true,
        "org.apache.spark.version" => pair
            .value
            .as_ref()
            .is_some_and(|version| version.starts_with("2.") || version.starts_with("3.0.")),
        _ => false,
    })
}

pub(super) fn old_timestamp() -> Error {
    Error::data("it has a timestamp before 1900 in Spark's old calendar, whose time depends on the writer's zone rules")
        .with_hint("write the file again with datetimeRebaseModeInWrite and int96RebaseModeInWrite set to CORRECTED")
}

pub(super) fn is_old(seconds: i128) -> bool {
    seconds < i128::from(FIRST_SAFE_DAY * DAY)
}

/// `batch` with its dates in the Gregorian calendar.
pub(super) fn rebased(batch: RecordBatch) -> Result<RecordBatch> {
    let mut columns = Vec::new();
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        columns.push(rebased_array(array).map_err(|error| error.in_column(field.name()))?);
    }
    RecordBatch::try_new(batch.schema(), columns).map_err(Error::internal)
}

fn rebased_array(array: &ArrayRef) -> Result<ArrayRef> {
    match array.data_type() {
        DataType::Date32 => {
            let days = array.as_primitive::<Date32Type>().try_unary::<_, Date32Type, _>(|day| {
                gregorian(day).ok_or_else(|| {
                    Error::data("it has a day of Spark's old calendar that the Gregorian one lacks")
                })
            })?;
            Ok(make_array(days.into_data()))
        }
        DataType::Timestamp(unit, _) => {
            let ticks = arrow_cast::cast(array, &DataType::Int64).map_err(Error::internal)?;
            let per_second = 10i128.pow(unit_digits(*unit).into());
            if ticks
                .as_primitive::<Int64Type>()
                .iter()
                .flatten()
                .any(|tick| is_old(i128::from(tick).div_euclid(per_second)))
            {
                return Err(old_timestamp());
            }
            Ok(array.clone())
        }
        ty if ty.is_nested() => {
            let data = array.to_data();
            let children = data
                .child_data()
                .iter()
                .map(|child| Ok(rebased_array(&make_array(child.clone()))?.to_data()));
            let children = children.collect::<Result<_>>()?;
            data.into_builder()
                .child_data(children)
                .build()
                .map(make_array)
                .map_err(Error::internal)
        }
        _ => Ok(array.clone()),
    }
}

/// The day that has the same year, month and day in the Gregorian calendar as `day` has in Spark's.
fn gregorian(day: i32) -> Option<i32> {
    if day >= FIRST_GREGORIAN_DAY {
        return Some(day);
    }
    // Years are counted from 1 March, so that the leap day is the last of every fourth.
    const MARCH_OF_YEAR_0: i64 = -719_470;
    let days = i64::from(day) - MARCH_OF_YEAR_0;
    let year = (4 * days + 3).div_euclid(1461);
    let of_year = days - (1461 * year).div_euclid(4);
    let month = (5 * of_year + 2) / 153;
    let of_month = of_year - (153 * month + 2) / 5;
    let (year, month) = if month < 10 { (year, month + 3) } else { (year + 1, month - 9) };
    let date = NaiveDate::from_ymd_opt(year.try_into().ok()?, month as u32, of_month as u32 + 1)?;
    Some(date.num_days_from_ce() - 719_163)
}
