//! The column that an Arrow field becomes in a new table.

use std::fmt;

use arrow_schema::{DataType, Field, FieldRef, TimeUnit};
use chrono_tz::Tz;

use super::{ColumnType, Member};
use crate::base::choice::choice;

/// How deep lists, structs and maps may nest.
pub(crate) const MAX_DEPTH: usize = 32;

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
                children(ty).iter().any(binary).then_some(Self::Binary)
            }
            _ => None,
        }
    }

    /// Finds the note in a comment, to which people may have added their own words.
    pub fn in_comment(comment: &str) -> Option<Self> {
        if !comment.contains("chload:") {
            return None;
        }
        let timed = UNITS.iter().flat_map(|(u, _)| [Self::Time(*u), Self::Duration(*u)]);
        let mut notes = timed.chain([Self::Binary]);
        notes.find(|note| comment.contains(&note.to_string()))
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |unit| UNITS.iter().find(|(u, _)| u == unit).map_or("", |(_, name)| name);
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
        _ if nested == Nested::Native => native(ty)?,
        _ => {
            let held = |child: &FieldRef| column_type(child, nested).is_some();
            children(ty).iter().all(held).then_some(ColumnType::String)?
        }
    })
}

fn native(ty: &DataType) -> Option<ColumnType> {
    let required = |field: &Field| column_type(field, Nested::Native);
    let declared = |field: &Field| {
        let ty = required(field)?;
        let optional = field.is_nullable() || field.data_type().is_null();
        Some(ty.nullable().filter(|_| optional).unwrap_or(ty))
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

/// ClickHouse has no negative scale, and no scale above the precision.
fn decimal(precision: u8, scale: i8) -> Option<ColumnType> {
    let (precision, scale) = match u8::try_from(scale) {
        Ok(scale) => (precision.max(scale), scale),
        Err(_) => (precision.checked_add(scale.unsigned_abs())?, 0),
    };
    (1..=76).contains(&precision).then_some(ColumnType::Decimal { precision, scale })
}

/// The type of the values behind a dictionary or run-length encoding.
pub(crate) fn value_type(ty: &DataType) -> &DataType {
    match ty {
        DataType::Dictionary(_, values) => value_type(values),
        DataType::RunEndEncoded(_, values) => value_type(values.data_type()),
        other => other,
    }
}

pub(crate) fn list_item(ty: &DataType) -> Option<&FieldRef> {
    match ty {
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::ListView(item)
        | DataType::LargeListView(item)
        | DataType::FixedSizeList(item, _) => Some(item),
        _ => None,
    }
}

fn children(ty: &DataType) -> &[FieldRef] {
    match ty {
        DataType::Struct(fields) => fields,
        DataType::Map(entries, _) => children(entries.data_type()),
        _ => list_item(ty).map_or(&[], std::slice::from_ref),
    }
}

/// How many lists, structs and maps enclose the innermost value.
pub(crate) fn depth(ty: &DataType) -> usize {
    let below = children(value_type(ty)).iter();
    below.map(|child| depth(child.data_type()) + 1).max().unwrap_or(0)
}

pub(crate) fn is_text(ty: &DataType) -> bool {
    matches!(ty, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View)
}

pub(crate) fn is_binary(ty: &DataType) -> bool {
    use DataType::{Binary, BinaryView, FixedSizeBinary, LargeBinary};
    matches!(ty, Binary | LargeBinary | BinaryView | FixedSizeBinary(_))
}

pub(crate) fn is_uuid(field: &Field) -> bool {
    field.extension_type_name() == Some("arrow.uuid")
        && value_type(field.data_type()) == &DataType::FixedSizeBinary(16)
}

/// Decimals of a second.
pub(crate) fn unit_digits(unit: TimeUnit) -> u8 {
    match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    }
}
