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
pub(super) fn reading(column: &Column, binary: bool, rules: &Rules) -> Result<(String, Field)> {
    let name = quote(&column.name);
    if column
        .ty
        .any(&|ty| matches!(ty, ColumnType::Other(name) if name.starts_with("AggregateFunction")))
    {
        return Err(Error::config(format!(
            "`{}` holds aggregation states, which are not values",
            column.name
        ))
        .with_hint("leave it out with --columns, or finalise it with `chload sql`"));
    }
    let binary = binary || column.note == Some(Note::Binary);
    let zone = rules.server_zone.name();
    let mut field = field(&column.name, &column.ty, binary, zone);
    match (column.note, field.data_type()) {
        (Some(Note::Time(unit @ (TimeUnit::Second | TimeUnit::Millisecond))), DataType::Int32) => {
            field.set_data_type(DataType::Time32(unit))
        }
        (
            Some(Note::Time(unit @ (TimeUnit::Microsecond | TimeUnit::Nanosecond))),
            DataType::Int64,
        ) => field.set_data_type(DataType::Time64(unit)),
        (Some(Note::Duration(unit)), DataType::Int64) => {
            field.set_data_type(DataType::Duration(unit))
        }
        (_, DataType::Utf8)
            if matches!(column.ty, ColumnType::LowCardinality(_))
                && column.ty.base() != &ColumnType::Uuid =>
        {
            field.set_data_type(DataType::Dictionary(
                Box::new(DataType::Int32),
                Box::new(DataType::Utf8),
            ));
        }
        _ => {}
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
        _ if !plain.is_writable() => {
            field = Field::new(&column.name, DataType::Utf8, true);
            format!("toString({name})")
        }
        _ if sent == plain => name,
        _ => format!("CAST({name}, {})", literal(&sent.to_string())),
    };
    Ok((expression, field))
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
    let members = |members: &[Member]| {
        let named = |(at, member): (usize, &Member)| {
            inner(&member.name.clone().unwrap_or_else(|| (at + 1).to_string()), &member.ty)
        };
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
        T::DateTime { zone: own } | T::DateTime64 { zone: own, .. } => {
            let unit = match ty.timestamp().map_or(0, |(digits, _)| digits) {
                0 => TimeUnit::Second,
                1..=3 => TimeUnit::Millisecond,
                4..=6 => TimeUnit::Microsecond,
                _ => TimeUnit::Nanosecond,
            };
            DataType::Timestamp(unit, Some(own.as_deref().unwrap_or(zone).into()))
        }
        T::FixedString(length) if binary => DataType::FixedSizeBinary(*length as i32),
        T::String if binary => DataType::Binary,
        T::Array(item) => DataType::List(inner("item", item)),
        T::Tuple(own) => members(own),
        T::Nested(own) => DataType::new_list(members(own), false),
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
    let exact = CastOptions { safe: false, ..CastOptions::default() };
    let restored = unfixed(array, field.data_type()).and_then(|array| match field.data_type() {
        // Bytes are checked as text before they are packed.
        DataType::Dictionary(_, values) => cast_with_options(
            &cast_with_options(&array, values, &exact)?,
            field.data_type(),
            &exact,
        ),
        ty => cast_with_options(&array, ty, &exact),
    });
    restored.map_err(|cause| {
        let error = match cause.to_string().to_lowercase().contains("utf") {
            true => Error::data("it holds bytes that are not UTF-8 text")
                .with_hint(format!("--binary {} reads them as bytes", field.name())),
            false => Error::data(format!("cannot be read as {}: {cause}", field.data_type())),
        };
        error.in_column(field.name())
    })
}

/// Arrow has no cast from fixed-size bytes to text, so they first become bytes of any size.
fn unfixed(array: &ArrayRef, wanted: &DataType) -> Result<ArrayRef, ArrowError> {
    fn loose(ty: &DataType) -> DataType {
        let field = |field: &Arc<Field>| {
            Arc::new(Field::clone(field).with_data_type(loose(field.data_type())))
        };
        match ty {
            DataType::FixedSizeBinary(_) => DataType::Binary,
            DataType::Struct(members) => DataType::Struct(members.iter().map(field).collect()),
            DataType::Map(entries, sorted) => DataType::Map(field(entries), *sorted),
            other => {
                list_item(other).map_or_else(|| other.clone(), |item| DataType::List(field(item)))
            }
        }
    }
    match array.data_type() {
        own if own == wanted => Ok(array.clone()),
        own => arrow_cast::cast(array, &loose(own)),
    }
}
