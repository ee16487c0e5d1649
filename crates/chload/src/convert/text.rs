//! Into `String`, and the types that are written as text: `FixedString`, `Enum`, `UUID`, IP
//! addresses and `JSON`.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};

use arrow_array::builder::BinaryViewBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryViewArray};
use arrow_buffer::Buffer;
use arrow_schema::{ArrowError, DataType, Field};

use super::{Converted, Converter, Misfit, fixed, json};
use crate::convert::render::Renderer;
use crate::native::ColumnData;
use crate::schema::types::{ColumnType, is_binary, is_text, is_uuid};

pub(super) fn convert(
    converter: Converter<'_>,
    field: &Field,
    array: &ArrayRef,
    ty: &ColumnType,
) -> Converted {
    let input = array.data_type();
    let takes_nested = matches!(ty, ColumnType::String | ColumnType::Json(_));
    let values = match (ty, input) {
        (ColumnType::Uuid, DataType::FixedSizeBinary(16)) => {
            let bytes = strings(array)?;
            let number = |row| bytes.value(row).try_into().map(u128::from_be_bytes);
            return fixed(array.len(), array.nulls(), |row| {
                number(row).map(uuid).map_err(|_| None)
            });
        }
        (ColumnType::FixedString(16), DataType::FixedSizeBinary(16)) => strings(array)?,
        _ if is_uuid(field) || (input.is_nested() && takes_nested) => rendered(field, array)?,
        _ if is_text(input) || is_binary(input) => strings(array)?,
        (ColumnType::String | ColumnType::FixedString(_) | ColumnType::Enum { .. }, _) => {
            converter.cross()?;
            rendered(field, array)?
        }
        _ => return Err(Misfit::Family { castable: false }),
    };
    let (rows, nulls) = (values.len(), values.nulls());
    let text = |row| str::from_utf8(values.value(row)).unwrap_or_default().trim_ascii();
    match ty {
        ColumnType::FixedString(length) => fixed_strings(&values, *length),
        ColumnType::Enum { bits, members } => enumeration(&values, *bits, members),
        ColumnType::Uuid => fixed(rows, nulls, |row| parse_uuid(text(row)).map(uuid).ok_or(None)),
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
        ColumnType::Json(parameters) => json::documents(converter, &values, parameters),
        _ => Ok(ColumnData::Strings(emptied(values))),
    }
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

/// `values` with nothing behind the nulls, where an array may keep any bytes.
fn emptied(values: BinaryViewArray) -> BinaryViewArray {
    let Some(nulls) = values.nulls() else {
        return values;
    };
    let hidden = !nulls.inner();
    match hidden.set_indices().all(|row| values.views()[row] as u32 == 0) {
        true => values,
        false => values.iter().collect(),
    }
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
        match renderer.is_null(row) {
            true => builder.append_null(),
            false => builder.try_append_value(&text)?,
        }
    }
    Ok(builder.finish())
}

/// The server would pad a shorter value with zero bytes, which then read back as part of it.
fn fixed_strings(values: &BinaryViewArray, width: usize) -> Converted {
    let mut bytes = Vec::new();
    for (row, value) in values.iter().enumerate() {
        match value {
            None => bytes.resize(bytes.len() + width, 0),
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
    // The slot of a null must hold a member too.
    let number = |row| match values.is_null(row) {
        true => members.first().map(|(_, number)| *number).ok_or(None),
        false => numbers.get(values.value(row)).copied().ok_or(None),
    };
    match bits {
        8 => fixed(values.len(), None, |row| Ok([number(row)? as u8])),
        _ => fixed(values.len(), None, |row| Ok(number(row)?.to_le_bytes())),
    }
}

/// The server keeps a UUID as two little-endian halves, the high one first.
fn uuid(number: u128) -> [u8; 16] {
    number.rotate_left(64).to_le_bytes()
}

/// Reads 32 hexadecimal digits, bare or grouped 8-4-4-4-12.
fn parse_uuid(text: &str) -> Option<u128> {
    let is_dash = |at: usize| text.len() == 36 && matches!(at, 8 | 13 | 18 | 23);
    matches!(text.len(), 32 | 36).then_some(())?;
    text.char_indices().try_fold(0, |number, (at, c)| match is_dash(at) {
        true => (c == '-').then_some(number),
        false => Some(number << 4 | u128::from(c.to_digit(16)?)),
    })
}
