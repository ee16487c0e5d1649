//! Into `String`, and the types that are written as text: `FixedString`, `Enum`, `UUID` and IP
//! addresses.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};

use arrow_array::builder::BinaryViewBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryViewArray};
use arrow_buffer::Buffer;
use arrow_schema::{ArrowError, DataType, Field};

use super::context::ValueContext;
use super::misfit::{Converted, Misfit, NOT_CASTABLE};
use super::render::Renderer;
use super::stored_range::fixed;
use crate::native::ColumnData;
use crate::schema::types::{ColumnType, is_binary, is_text, is_uuid};

pub(super) fn convert(
    context: ValueContext<'_>,
    field: &Field,
    array: &ArrayRef,
    ty: &ColumnType,
) -> Converted {
    if ty == &ColumnType::Uuid && array.data_type() == &DataType::FixedSizeBinary(16) {
        let values = strings(array)?;
        return fixed(array.len(), array.nulls(), |row| {
            let bytes = values.value(row).try_into().map_err(|_| None)?;
            Ok(stored_uuid(u128::from_be_bytes(bytes)))
        });
    }
    let values = as_bytes(context, field, array, ty)?;
    let rows = values.len();
    let nulls = values.nulls();
    let text = |row| str::from_utf8(values.value(row)).unwrap_or_default().trim_ascii();
    match ty {
        ColumnType::FixedString(length) => fixed_strings(&values, *length),
        ColumnType::Enum { bits, members } => enumeration(&values, *bits, members),
        ColumnType::Uuid => fixed(rows, nulls, |row| {
            parse_uuid(values.value(row).trim_ascii()).map(stored_uuid).ok_or(None)
        }),
        ColumnType::Ipv4 => fixed(rows, nulls, |row| {
            let address: Ipv4Addr = text(row).parse().map_err(|_| None)?;
            Ok(address.to_bits().to_le_bytes())
        }),
        ColumnType::Ipv6 => {
            fixed(rows, nulls, |row| match text(row).parse().map_err(|_| None)? {
                IpAddr::V4(address) => Ok(address.to_ipv6_mapped().octets()),
                IpAddr::V6(address) => Ok(address.octets()),
            })
        }
        _ => Ok(ColumnData::Strings(with_empty_nulls(values))),
    }
}

/// The values as the text or bytes that a column of `ty` is given. Other types are rendered as
/// text, where the column and the options allow that.
pub(super) fn as_bytes(
    context: ValueContext<'_>,
    field: &Field,
    array: &ArrayRef,
    ty: &ColumnType,
) -> Converted<BinaryViewArray> {
    let input = array.data_type();
    // A `FixedString(16)` takes a UUID as its bytes, and not as its text.
    if ty == &ColumnType::FixedString(16) && input == &DataType::FixedSizeBinary(16) {
        return Ok(strings(array)?);
    }
    let takes_nested = matches!(ty, ColumnType::String | ColumnType::Json(_));
    if is_uuid(field) || (input.is_nested() && takes_nested) {
        return rendered(field, array);
    }
    if is_text(input) || is_binary(input) {
        return Ok(strings(array)?);
    }
    if !matches!(ty, ColumnType::String | ColumnType::FixedString(_) | ColumnType::Enum { .. }) {
        return Err(NOT_CASTABLE);
    }
    context.require_cast()?;
    rendered(field, array)
}

/// Any text or binary array as views of bytes.
pub(crate) fn strings(array: &ArrayRef) -> Result<BinaryViewArray, ArrowError> {
    let viewed = match array.data_type() {
        DataType::BinaryView => array.clone(),
        DataType::FixedSizeBinary(_) => {
            return Ok(array.as_fixed_size_binary().iter().collect());
        }
        ty if is_binary(ty) => arrow_cast::cast(array, &DataType::BinaryView)?,
        _ => {
            let text = arrow_cast::cast(array, &DataType::Utf8View)?;
            return Ok(text.as_string_view().clone().to_binary_view());
        }
    };
    Ok(viewed.as_binary_view().clone())
}

/// `values` with an empty string behind each null. Arrow lets an array keep any bytes there.
fn with_empty_nulls(values: BinaryViewArray) -> BinaryViewArray {
    let Some(nulls) = values.nulls() else {
        return values;
    };
    let null_rows = !nulls.inner();
    // The low 32 bits of a view are its length.
    if null_rows.set_indices().all(|row| values.views()[row] as u32 == 0) {
        return values;
    }
    let views =
        values.views().iter().zip(nulls).map(|(view, is_valid)| if is_valid { *view } else { 0 });
    let emptied = BinaryViewArray::try_new(
        views.collect(),
        values.data_buffers().to_vec(),
        Some(nulls.clone()),
    );
    emptied.unwrap_or_else(|_| values.iter().collect())
}

fn rendered(field: &Field, array: &ArrayRef) -> Converted<BinaryViewArray> {
    let renderer = Renderer::new(field, array).map_err(|error| {
        let fails = |row: &usize| Renderer::new(field, &array.slice(*row, 1)).is_err();
        match (0..array.len()).find(fails) {
            Some(row) => Misfit::Value {
                row,
                why: Some("it holds a date or time that cannot be written as text".into()),
            },
            None => error.into(),
        }
    })?;
    let mut builder = BinaryViewBuilder::with_capacity(array.len());
    let mut text = Vec::new();
    for row in 0..array.len() {
        text.clear();
        renderer.text(row, &mut text);
        if renderer.is_null(row) {
            builder.append_null();
        } else {
            builder.try_append_value(&text)?;
        }
    }
    Ok(builder.finish())
}

/// Takes values of exactly `width` bytes, and the empty string, which is the type's default. The server
/// would pad any other short one with zero bytes, which then read back as part of it.
fn fixed_strings(values: &BinaryViewArray, width: usize) -> Converted {
    let mut bytes = Vec::new();
    for (row, value) in values.iter().enumerate() {
        match value {
            None | Some([]) => bytes.resize(bytes.len() + width, 0),
            Some(value) if value.len() == width => bytes.extend_from_slice(value),
            Some(value) => {
                let why = Some(format!("its length in bytes is {}", value.len()).into());
                return Err(Misfit::Value { row, why });
            }
        }
    }
    let bytes = Buffer::from_vec(bytes);
    Ok(ColumnData::Fixed { width, bytes })
}

fn enumeration(values: &BinaryViewArray, bits: u16, members: &[(String, i16)]) -> Converted {
    let numbers: HashMap<&[u8], i16> =
        members.iter().map(|(name, n)| (name.as_bytes(), *n)).collect();
    let number = |row| {
        if values.is_null(row) {
            // The server checks that the number behind a null is a member too.
            return members.first().map(|(_, number)| *number).ok_or(None);
        }
        numbers.get(values.value(row)).copied().ok_or(None)
    };
    match bits {
        8 => fixed(values.len(), None, |row| Ok([number(row)? as u8])),
        _ => fixed(values.len(), None, |row| Ok(number(row)?.to_le_bytes())),
    }
}

/// The server keeps a UUID as two little-endian halves, the high one first.
fn stored_uuid(number: u128) -> [u8; 16] {
    number.rotate_left(64).to_le_bytes()
}

/// Reads 32 hexadecimal digits, bare or grouped 8-4-4-4-12.
fn parse_uuid(text: &[u8]) -> Option<u128> {
    let groups = match text {
        _ if text.len() == 32 => {
            [&text[..8], &text[8..12], &text[12..16], &text[16..20], &text[20..]]
        }
        _ if text.len() == 36 && [8, 13, 18, 23].map(|at| text[at]) == [b'-'; 4] => {
            [&text[..8], &text[9..13], &text[14..18], &text[19..23], &text[24..]]
        }
        _ => return None,
    };
    let mut number = 0;
    for group in groups {
        number = number << (4 * group.len()) | u128::from(parse_hex(group)?);
    }
    Some(number)
}

/// Reads up to 16 hexadecimal digits. Random ones would defeat a branch, so they are looked up.
fn parse_hex(digits: &[u8]) -> Option<u64> {
    const NO_DIGIT: u8 = 0xff;
    static VALUES: [u8; 256] = {
        let mut values = [NO_DIGIT; 256];
        let mut value = 0;
        while value < 16 {
            values[b"0123456789abcdef"[value] as usize] = value as u8;
            values[b"0123456789ABCDEF"[value] as usize] = value as u8;
            value += 1;
        }
        values
    };
    let mut number = 0;
    let mut all_bits = 0;
    for digit in digits {
        let value = VALUES[usize::from(*digit)];
        number = number << 4 | u64::from(value);
        all_bits |= value;
    }
    if all_bits == NO_DIGIT { None } else { Some(number) }
}
