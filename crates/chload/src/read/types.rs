//! The Arrow type that each column is read as. Left to itself, the server gives some dates and
//! timestamps, enums and addresses as raw numbers, and all strings as unchecked bytes.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{ArrowError, DataType, Field, Fields, TimeUnit};

use crate::base::error::{Error, Result};
use crate::convert::Rules;
use crate::schema::name::{literal, quote};
use crate::schema::table::Column;
use crate::schema::types::{ColumnType, Member, Note, list_item};

/// The expression that selects `column`, and the field that it becomes.
pub(super) fn select_column(
    column: &Column,
    binary: bool,
    rules: &Rules,
) -> Result<(String, Field)> {
    let name = quote(&column.name);
    if column.ty.any(&is_aggregation_state) {
        return Err(Error::config(format!(
            "`{}` holds aggregation states, which are not values",
            column.name
        ))
        .with_hint("leave it out with --columns, or finalise it with `chload sql`"));
    }
    let binary = binary || column.note == Some(Note::Binary);
    let zone = rules.server_zone.name();
    let mut field = field(&column.name, &column.ty, binary, zone);
    if let Some(original) = original_type(column, field.data_type()) {
        field.set_data_type(original);
    }
    let plain = column.ty.plain();
    let sent = sent_as(&plain, zone);
    let expression = match plain.base() {
        ColumnType::Uuid => {
            field.set_data_type(DataType::FixedSizeBinary(16));
            field.set_metadata(HashMap::from([(
                "ARROW:extension:name".to_owned(),
                "arrow.uuid".to_owned(),
            )]));
            format!("unhex(replaceAll(toString({name}), '-', ''))")
        }
        _ if plain.any(&has_no_arrow_type) => {
            field = Field::new(&column.name, DataType::Utf8, true);
            if plain.is_variant() {
                format!("if(isNull({name}), NULL, toString({name}))")
            } else {
                format!("toString({name})")
            }
        }
        _ if sent == plain => name,
        _ => format!("CAST({name}, {})", literal(&sent.to_string())),
    };
    Ok((expression, field))
}

/// Whether values of `ty` are read as the text that the server makes of them.
fn has_no_arrow_type(ty: &ColumnType) -> bool {
    use ColumnType as T;
    ty.is_variant()
        || matches!(ty, T::BFloat16 | T::Time | T::Time64 { .. } | T::Geo(_) | T::Other(_))
}

fn is_aggregation_state(ty: &ColumnType) -> bool {
    matches!(ty, ColumnType::Other(name) if name.starts_with("AggregateFunction"))
}

/// The Arrow type that `column` was made from, where its note or `LowCardinality` shows that this
/// was another than `stored`.
fn original_type(column: &Column, stored: &DataType) -> Option<DataType> {
    use TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
    let is_dictionary =
        matches!(column.ty, ColumnType::LowCardinality(_)) && column.ty.base() != &ColumnType::Uuid;
    match (column.note, stored) {
        (Some(Note::Time(unit @ (Second | Millisecond))), DataType::Int32) => {
            Some(DataType::Time32(unit))
        }
        (Some(Note::Time(unit @ (Microsecond | Nanosecond))), DataType::Int64) => {
            Some(DataType::Time64(unit))
        }
        (Some(Note::Duration(unit)), DataType::Int64) => Some(DataType::Duration(unit)),
        (_, DataType::Utf8) if is_dictionary => {
            Some(DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8)))
        }
        _ => None,
    }
}

/// The type into which the server converts `ty` before sending it.
fn sent_as(ty: &ColumnType, server_zone: &str) -> ColumnType {
    use ColumnType as T;
    match ty {
        T::Date => T::Date32,
        T::DateTime { zone } | T::DateTime64 { zone, .. } => T::DateTime64 {
            digits: ty.timestamp().map_or(0, |(digits, _)| digits.next_multiple_of(3)),
            zone: Some(zone.as_deref().unwrap_or(server_zone).to_owned()),
        },
        T::Int { bits: 128.., .. } | T::Enum { .. } | T::Uuid | T::Ipv4 | T::Ipv6 | T::Json(_) => {
            T::String
        }
        other => other.map_inner(|inner| sent_as(inner, server_zone)),
    }
}

/// The field that a column of `ty` is read as, with `zone` for timestamps that name none.
pub(crate) fn field(name: &str, ty: &ColumnType, binary: bool, zone: &str) -> Field {
    use ColumnType as T;
    let inner = |name: &str, ty: &ColumnType| Arc::new(field(name, ty, binary, zone));
    let as_struct = |members: &[Member]| {
        let named = |(index, member): (usize, &Member)| inner(&member.name_at(index), &member.ty);
        DataType::Struct(members.iter().enumerate().map(named).collect())
    };
    let data_type = match ty.base() {
        T::Bool => DataType::Boolean,
        T::Int { signed, bits: bits @ ..=64 } => match (signed, bits) {
            (true, 8) => DataType::Int8,
            (true, 16) => DataType::Int16,
            (true, 32) => DataType::Int32,
            (true, _) => DataType::Int64,
            (false, 8) => DataType::UInt8,
            (false, 16) => DataType::UInt16,
            (false, 32) => DataType::UInt32,
            (false, _) => DataType::UInt64,
        },
        T::Float32 => DataType::Float32,
        T::Float64 => DataType::Float64,
        T::Decimal { precision: precision @ ..=38, scale } => {
            DataType::Decimal128(*precision, *scale as i8)
        }
        T::Decimal { precision, scale } => DataType::Decimal256(*precision, *scale as i8),
        T::Date | T::Date32 => DataType::Date32,
        T::DateTime { zone: column_zone } | T::DateTime64 { zone: column_zone, .. } => {
            let unit = match ty.timestamp().map_or(0, |(digits, _)| digits) {
                0 => TimeUnit::Second,
                1..=3 => TimeUnit::Millisecond,
                4..=6 => TimeUnit::Microsecond,
                _ => TimeUnit::Nanosecond,
            };
            DataType::Timestamp(unit, Some(column_zone.as_deref().unwrap_or(zone).into()))
        }
        T::FixedString(length) if binary => DataType::FixedSizeBinary(*length as i32),
        T::String if binary => DataType::Binary,
        T::Array(item) => DataType::List(inner("item", item)),
        T::Tuple(members) => as_struct(members),
        T::Nested(members) => DataType::new_list(as_struct(members), false),
        T::Map(key, value) => {
            let entries = Fields::from(vec![inner("key", key), inner("value", value)]);
            DataType::Map(Arc::new(Field::new_struct("entries", entries, false)), false)
        }
        _ => DataType::Utf8,
    };
    Field::new(name, data_type, ty.is_nullable())
}

/// `array` as the server sent it, in the type of `field`.
pub(super) fn restore(array: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    cast_exactly(array, field.data_type()).map_err(|cause| {
        let error = if cause.to_string().to_lowercase().contains("utf") {
            Error::data("it holds bytes that are not UTF-8 text")
                .with_hint(format!("--binary {} reads them as bytes", field.name()))
        } else {
            Error::data(format!("cannot be read as {}: {cause}", field.data_type()))
        };
        error.in_column(field.name())
    })
}

/// Casts `array`, and fails where Arrow's default would put a null.
fn cast_exactly(array: &ArrayRef, wanted: &DataType) -> Result<ArrayRef, ArrowError> {
    let exact = CastOptions { safe: false, ..CastOptions::default() };
    let mut array = array.clone();
    if array.data_type() != wanted {
        // Arrow has no cast from bytes of a fixed size to text.
        array = arrow_cast::cast(&array, &without_fixed_sizes(array.data_type()))?;
    }
    if let DataType::Dictionary(_, values) = wanted {
        // Bytes are checked as text before they are packed into a dictionary.
        array = cast_with_options(&array, values, &exact)?;
    }
    cast_with_options(&array, wanted, &exact)
}

/// `ty` with bytes of any size in place of bytes of a fixed size, at every depth.
fn without_fixed_sizes(ty: &DataType) -> DataType {
    let field = |field: &Arc<Field>| {
        Arc::new(Field::clone(field).with_data_type(without_fixed_sizes(field.data_type())))
    };
    match ty {
        DataType::FixedSizeBinary(_) => DataType::Binary,
        DataType::Struct(members) => DataType::Struct(members.iter().map(field).collect()),
        DataType::Map(entries, sorted) => DataType::Map(field(entries), *sorted),
        _ => match list_item(ty) {
            Some(item) => DataType::List(field(item)),
            None => ty.clone(),
        },
    }
}
