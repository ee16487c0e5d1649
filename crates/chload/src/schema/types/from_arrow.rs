//! The column that an Arrow field becomes in a new table.

use std::fmt;

use arrow_schema::{DataType, Field, FieldRef, TimeUnit};
use chrono_tz::Tz;

use super::arrow::{children, is_binary, is_text, is_uuid, list_item, unit_digits, value_type};
use super::{ColumnType, Member};
use crate::base::choice::choice;

choice! {
    /// The type of a new column for lists, structs and maps.
    #[derive(Default)]
    Nested {
        /// JSON text in a `String`, which keeps null apart from empty.
        #[default]
        Json = "json",
        /// `Array`, `Tuple` and `Map`, which cannot be null.
        Native = "native",
    }
}

/// What a column's type cannot say about the input it was made from. It is kept as the column's
/// comment, so that reading gives the same type back and later writes use the same unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Note {
    Binary,
    Time(TimeUnit),
    Duration(TimeUnit),
}

const UNITS: [(TimeUnit, &str); 4] = [
    (TimeUnit::Second, "s"),
    (TimeUnit::Millisecond, "ms"),
    (TimeUnit::Microsecond, "us"),
    (TimeUnit::Nanosecond, "ns"),
];

impl Note {
    pub fn of(field: &Field, nested: Nested) -> Option<Self> {
        match value_type(field.data_type()) {
            DataType::Time32(unit) | DataType::Time64(unit) => Some(Self::Time(*unit)),
            DataType::Duration(unit) => Some(Self::Duration(*unit)),
            ty if is_binary(ty) && !is_uuid(field) => Some(Self::Binary),
            ty if nested == Nested::Native => {
                let binary = |child: &FieldRef| Self::of(child, nested) == Some(Self::Binary);
                if children(ty).iter().any(binary) { Some(Self::Binary) } else { None }
            }
            _ => None,
        }
    }

    /// Finds the note in a comment, to which people may have added their own words.
    pub fn in_comment(comment: &str) -> Option<Self> {
        if !comment.contains("chload:") {
            return None;
        }
        let timed = UNITS.iter().flat_map(|(unit, _)| [Self::Time(*unit), Self::Duration(*unit)]);
        let mut notes = timed.chain([Self::Binary]);
        notes.find(|note| comment.contains(&note.to_string()))
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name =
            |unit| UNITS.iter().find(|(known, _)| known == unit).map_or("", |(_, name)| name);
        match self {
            Self::Binary => f.write_str("chload:binary"),
            Self::Time(unit) => write!(f, "chload:time[{}]", name(unit)),
            Self::Duration(unit) => write!(f, "chload:duration[{}]", name(unit)),
        }
    }
}

/// The type for `field`, not yet nullable; `None` if ClickHouse has none that holds it.
pub(crate) fn column_type(field: &Field, nested: Nested) -> Option<ColumnType> {
    let ty = value_type(field.data_type());
    Some(match ty {
        _ if is_uuid(field) => ColumnType::Uuid,
        _ if is_text(ty) && matches!(field.data_type(), DataType::Dictionary(..)) => {
            ColumnType::LowCardinality(Box::new(ColumnType::String))
        }
        DataType::FixedSizeBinary(length @ 1..) => ColumnType::FixedString(*length as usize),
        _ if is_text(ty) || is_binary(ty) || ty.is_null() => ColumnType::String,
        DataType::Boolean => ColumnType::Bool,
        _ if ty.is_integer() => ColumnType::Int {
            signed: ty.is_signed_integer(),
            bits: ty.primitive_width()? as u16 * 8,
        },
        DataType::Float16 | DataType::Float32 => ColumnType::Float32,
        DataType::Float64 => ColumnType::Float64,
        DataType::Decimal32(precision, scale)
        | DataType::Decimal64(precision, scale)
        | DataType::Decimal128(precision, scale)
        | DataType::Decimal256(precision, scale) => decimal(*precision, *scale)?,
        DataType::Date32 | DataType::Date64 => ColumnType::Date32,
        DataType::Timestamp(unit, zone) => {
            let named = zone.as_deref().filter(|zone| zone.parse::<Tz>().is_ok());
            ColumnType::DateTime64 {
                digits: unit_digits(*unit),
                zone: Some(named.unwrap_or("UTC").to_owned()),
            }
        }
        DataType::Time32(_) => ColumnType::int(32),
        DataType::Time64(_) | DataType::Duration(_) => ColumnType::int(64),
        DataType::Interval(_) | DataType::Union(..) => return None,
        _ if nested == Nested::Native => native_type(ty)?,
        // Nested values become JSON text, which cannot hold what no column can.
        _ if children(ty).iter().all(|child| column_type(child, nested).is_some()) => {
            ColumnType::String
        }
        _ => return None,
    })
}

/// The `Array`, `Tuple` or `Map` for a list, a struct or a map.
fn native_type(ty: &DataType) -> Option<ColumnType> {
    let required = |field: &Field| column_type(field, Nested::Native);
    let declared = |field: &Field| {
        let ty = required(field)?;
        let optional = field.is_nullable() || field.data_type().is_null();
        if optional && let Some(nullable) = ty.nullable() {
            return Some(nullable);
        }
        Some(ty)
    };
    Some(match ty {
        DataType::Struct(fields) if !fields.is_empty() => {
            let member = |field: &FieldRef| {
                let name = Some(field.name().clone());
                declared(field).map(|ty| Member { name, ty })
            };
            ColumnType::Tuple(fields.iter().map(member).collect::<Option<_>>()?)
        }
        DataType::Map(entries, _) => match children(entries.data_type()) {
            [key, value] => ColumnType::Map(Box::new(required(key)?), Box::new(declared(value)?)),
            _ => return None,
        },
        _ => ColumnType::Array(Box::new(declared(list_item(ty)?)?)),
    })
}

/// The `Decimal` for an Arrow decimal. ClickHouse has no negative scale, and no scale above the
/// precision, so those take a greater precision.
fn decimal(precision: u8, scale: i8) -> Option<ColumnType> {
    let (precision, scale) = match u8::try_from(scale) {
        Ok(scale) => (precision.max(scale), scale),
        Err(_) => (precision.checked_add(scale.unsigned_abs())?, 0),
    };
    if !(1..=76).contains(&precision) {
        return None;
    }
    Some(ColumnType::Decimal { precision, scale })
}
