//! The raw forms in which ClickHouse writes some types to Parquet and Arrow, which `--cast` reads.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;

use super::context::ValueContext;
use super::misfit::{Converted, Misfit};
use super::stored_range::{fixed, raw};
use super::text::strings;
use crate::native::ColumnData;
use crate::schema::types::{ColumnType, is_binary};

/// Converts `array` if it is in such a form of `ty`.
pub(super) fn convert(
    context: ValueContext<'_>,
    array: &ArrayRef,
    ty: &ColumnType,
) -> Option<Converted> {
    use {ColumnType as T, DataType as D};
    let convert: fn(&ArrayRef, &ColumnType) -> Converted = match (array.data_type(), ty) {
        _ if context.cells.is_some() || context.allowances.epoch.is_some() => return None,
        (D::UInt16, T::Date) => |array, _| numbers(array, u16::to_le_bytes),
        (D::UInt32, T::DateTime { .. } | T::Ipv4) => |array, _| numbers(array, u32::to_le_bytes),
        (D::FixedSizeBinary(_), T::Int { bits: 128.., .. }) => bytes,
        // Without `--cast`, such bytes are an address as text.
        (D::FixedSizeBinary(16), T::Ipv6) if context.rules.cast => bytes,
        (input, T::BFloat16) if is_binary(input) => bytes,
        // Where labels are numbers too, a number means its label.
        (input, T::Enum { members, .. })
            if input.is_integer()
                && members.iter().all(|(label, _)| label.parse::<i64>().is_err()) =>
        {
            members_by_number
        }
        _ => return None,
    };
    Some(context.require_cast().and_then(|()| convert(array, ty)))
}

fn numbers<T: arrow_buffer::ArrowNativeType, const N: usize>(
    array: &ArrayRef,
    bytes: fn(T) -> [u8; N],
) -> Converted {
    let values = raw::<T>(array);
    fixed(array.len(), array.nulls(), |row| Ok(bytes(values[row])))
}

/// Stores bytes that are already what the column holds.
fn bytes(array: &ArrayRef, ty: &ColumnType) -> Converted {
    let width = ty.width().unwrap_or(0);
    let mut stored = Vec::with_capacity(array.len() * width);
    for (row, value) in strings(array)?.iter().enumerate() {
        match value {
            None => stored.resize(stored.len() + width, 0),
            Some(value) if value.len() == width => stored.extend_from_slice(value),
            Some(_) => {
                return Err(Misfit::Value {
                    row,
                    why: Some(format!("it has not {width} bytes").into()),
                });
            }
        }
    }
    Ok(ColumnData::Fixed { width, bytes: stored.into() })
}

fn members_by_number(array: &ArrayRef, ty: &ColumnType) -> Converted {
    let (ColumnType::Enum { members, .. }, Some(width)) = (ty, ty.width()) else {
        return Err(Misfit::Family { castable: false });
    };
    // A number that no enum could have becomes null here.
    let narrowed = arrow_cast::cast(array, &DataType::Int16)?;
    let mut stored = Vec::with_capacity(array.len() * width);
    for (row, number) in narrowed.as_primitive::<arrow_array::types::Int16Type>().iter().enumerate()
    {
        let member = members.iter().find(|(_, known)| array.is_null(row) || Some(*known) == number);
        let (_, number) = member.ok_or(Misfit::Value { row, why: None })?;
        stored.extend_from_slice(&number.to_le_bytes()[..width]);
    }
    Ok(ColumnData::Fixed { width, bytes: stored.into() })
}
