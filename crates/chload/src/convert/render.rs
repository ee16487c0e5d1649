//! Arrow values as exact text and JSON, for nested columns, exports and messages.

use std::io::Write;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{ArrowError, DataType, Field, FieldRef};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::schema::types::{is_binary, is_text, is_uuid, list_item, unit_digits, value_type};

type Result<T> = std::result::Result<T, ArrowError>;

/// `array` without dictionary or run-length encoding, and with lists in one form.
pub(crate) fn decoded(array: &ArrayRef) -> Result<ArrayRef> {
    let ty = value_type(array.data_type());
    if ty != array.data_type() {
        return decoded(&arrow_cast::cast(array, ty)?);
    }
    match list_item(ty) {
        Some(item) => arrow_cast::cast(array, &DataType::LargeList(item.clone())),
        None => Ok(array.clone()),
    }
}

/// The items of a decoded list or map, and which of them each row holds.
pub(crate) fn items(array: &dyn Array) -> Option<(FieldRef, ArrayRef, Vec<usize>)> {
    Some(match array.data_type() {
        DataType::LargeList(item) => {
            let list = array.as_list::<i64>();
            let offsets = list.offsets().iter().map(|at| *at as usize).collect();
            (item.clone(), list.values().clone(), offsets)
        }
        DataType::Map(entry, _) => {
            let map = array.as_map();
            let offsets = map.offsets().iter().map(|at| *at as usize).collect();
            (entry.clone(), std::sync::Arc::new(map.entries().clone()), offsets)
        }
        _ => return None,
    })
}

/// Writes the values of one array.
pub(crate) struct Renderer {
    nulls: Option<NullBuffer>,
    shape: Shape,
}

enum Shape {
    Text(ArrayRef),
    Binary(ArrayRef),
    Uuid(ArrayRef),
    /// Numbers and booleans, which JSON holds as they are printed.
    Bare(Vec<u8>, Vec<usize>),
    /// Dates and times, which JSON holds as strings.
    Quoted(Vec<u8>, Vec<usize>),
    List(Vec<usize>, Box<Renderer>),
    Map(Vec<usize>, Box<(Renderer, Renderer)>),
    Struct(Vec<(String, Renderer)>),
}

impl Renderer {
    pub fn new(field: &Field, array: &ArrayRef) -> Result<Self> {
        let array = decoded(array)?;
        let nulls = array.logical_nulls();
        let ty = array.data_type();
        let shape = if is_uuid(field) {
            Shape::Uuid(array)
        } else if is_text(ty) {
            Shape::Text(arrow_cast::cast(&array, &DataType::Utf8View)?)
        } else if is_binary(ty) {
            Shape::Binary(arrow_cast::cast(&array, &DataType::LargeBinary)?)
        } else if let Some(members) = array.as_struct_opt() {
            let member = |(field, array): (&FieldRef, &ArrayRef)| {
                // What lies under a null struct is arbitrary, and must not be judged.
                let array = masked(array, nulls.as_ref())?;
                Ok((field.name().clone(), Self::new(field, &array)?))
            };
            let members = members.fields().iter().zip(members.columns());
            Shape::Struct(members.map(member).collect::<Result<_>>()?)
        } else if let Some((item, items, offsets)) = items(&array) {
            let (items, offsets) = used(&items, offsets);
            match (ty, items.as_struct_opt()) {
                (DataType::Map(..), Some(entries)) if entries.num_columns() == 2 => {
                    let side = |at: usize| Self::new(&entries.fields()[at], entries.column(at));
                    Shape::Map(offsets, Box::new((side(0)?, side(1)?)))
                }
                _ => Shape::List(offsets, Box::new(Self::new(&item, &items)?)),
            }
        } else {
            printed(&array, nulls.as_ref())?
        };
        Ok(Self { nulls, shape })
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Appends a value as text: strings and bytes as they are, nested values as JSON, null as nothing.
    pub fn text(&self, row: usize, out: &mut Vec<u8>) {
        match &self.shape {
            _ if self.is_null(row) => {}
            Shape::Text(array) => {
                out.extend_from_slice(array.as_string_view().value(row).as_bytes())
            }
            Shape::Binary(array) => out.extend_from_slice(array.as_binary::<i64>().value(row)),
            Shape::Uuid(array) => {
                for (at, byte) in array.as_fixed_size_binary().value(row).iter().enumerate() {
                    let dash = if matches!(at, 4 | 6 | 8 | 10) { "-" } else { "" };
                    // Writing to a `Vec` cannot fail.
                    let _ = write!(out, "{dash}{byte:02x}");
                }
            }
            Shape::Bare(text, ends) | Shape::Quoted(text, ends) => {
                out.extend_from_slice(&text[ends[row]..ends[row + 1]]);
            }
            Shape::List(..) | Shape::Map(..) | Shape::Struct(_) => self.json(row, out),
        }
    }

    /// Appends a value as compact JSON. Bytes become base64, and floats that JSON cannot hold
    /// become the strings `"NaN"`, `"inf"` and `"-inf"`.
    pub fn json(&self, row: usize, out: &mut Vec<u8>) {
        match &self.shape {
            _ if self.is_null(row) => out.extend_from_slice(b"null"),
            Shape::Text(array) => json_string(array.as_string_view().value(row), out),
            Shape::Binary(array) => {
                json_string(&BASE64_STANDARD.encode(array.as_binary::<i64>().value(row)), out);
            }
            Shape::Bare(text, ends) if !matches!(text[ends[row + 1] - 1], b'N' | b'f') => {
                self.text(row, out);
            }
            Shape::Bare(..) | Shape::Quoted(..) | Shape::Uuid(_) => {
                out.push(b'"');
                self.text(row, out);
                out.push(b'"');
            }
            Shape::List(offsets, items) => {
                enclosed(*b"[]", offsets[row]..offsets[row + 1], out, |at, out| {
                    items.json(at, out)
                });
            }
            Shape::Map(offsets, entries) => {
                enclosed(*b"{}", offsets[row]..offsets[row + 1], out, |at, out| {
                    entries.0.json_key(at, out);
                    out.push(b':');
                    entries.1.json(at, out);
                });
            }
            Shape::Struct(members) => enclosed(*b"{}", 0..members.len(), out, |at, out| {
                json_string(&members[at].0, out);
                out.push(b':');
                members[at].1.json(row, out);
            }),
        }
    }

    fn json_key(&self, row: usize, out: &mut Vec<u8>) {
        let start = out.len();
        self.json(row, out);
        if out[start] != b'"' {
            let key = out.split_off(start);
            json_string(&String::from_utf8_lossy(&key), out);
        }
    }
}

/// The items that `offsets` reach, and the offsets counted from the first of them.
pub(crate) fn used(items: &ArrayRef, mut offsets: Vec<usize>) -> (ArrayRef, Vec<usize>) {
    let (first, last) = (offsets[0], offsets[offsets.len() - 1]);
    offsets.iter_mut().for_each(|offset| *offset -= first);
    (items.slice(first, last - first), offsets)
}

fn masked(array: &ArrayRef, parent: Option<&NullBuffer>) -> Result<ArrayRef> {
    match parent {
        Some(parent) if !array.data_type().is_null() => {
            let hidden = arrow_array::BooleanArray::new(!parent.inner(), None);
            arrow_select::nullif::nullif(&decoded(array)?, &hidden)
        }
        _ => Ok(array.clone()),
    }
}

fn printed(array: &ArrayRef, nulls: Option<&NullBuffer>) -> Result<Shape> {
    let (array, bare) = match array.data_type() {
        // A count of the unit, as in a column of its own.
        DataType::Duration(_) => (arrow_cast::cast(array, &DataType::Int64)?, true),
        DataType::Float16 => (arrow_cast::cast(array, &DataType::Float32)?, true),
        ty => (array.clone(), !ty.is_temporal()),
    };
    // An offset is printed to the minute, but until 1973 some had seconds: UTC keeps those exact.
    let in_utc = match array.data_type() {
        DataType::Timestamp(unit, Some(_)) => {
            let limit = 94_694_400 * 10i64.pow(unit_digits(*unit).into());
            let ticks = arrow_cast::cast(&array, &DataType::Int64)?;
            let utc = arrow_cast::cast(&array, &DataType::Timestamp(*unit, Some("UTC".into())))?;
            Some((ticks.as_primitive::<Int64Type>().clone(), limit, utc))
        }
        _ => None,
    };
    let options = FormatOptions::new().with_display_error(false);
    let usual = ArrayFormatter::try_new(&array, &options)?;
    let old = ArrayFormatter::try_new(in_utc.as_ref().map_or(&array, |(.., utc)| utc), &options)?;
    let is_old = |row| in_utc.as_ref().is_some_and(|(ticks, limit, _)| ticks.value(row) < *limit);
    let mut text = String::new();
    let mut ends = vec![0];
    for row in 0..array.len() {
        if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
            if is_old(row) { &old } else { &usual }.value(row).write(&mut text)?;
        }
        ends.push(text.len());
    }
    let shape = if bare { Shape::Bare } else { Shape::Quoted };
    Ok(shape(text.into_bytes(), ends))
}

fn enclosed(
    [open, close]: [u8; 2],
    items: Range<usize>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(usize, &mut Vec<u8>),
) {
    out.push(open);
    for at in items.clone() {
        if at > items.start {
            out.push(b',');
        }
        write(at, out);
    }
    out.push(close);
}

pub(crate) fn json_string(text: &str, out: &mut Vec<u8>) {
    // Writing to a `Vec` cannot fail.
    let _ = serde_json::to_writer(out, text);
}

/// One value, short enough for a message.
pub(crate) fn describe(field: &Field, array: &ArrayRef, row: usize) -> String {
    let value = array.slice(row, 1);
    let ty = value_type(value.data_type());
    let mut out = Vec::new();
    match Renderer::new(field, &value) {
        Ok(renderer) if renderer.is_null(0) => return "null".to_owned(),
        Ok(renderer) if is_text(ty) => renderer.json(0, &mut out),
        Ok(renderer) => renderer.text(0, &mut out),
        // A time beyond the calendar is shown as its count.
        Err(_) => {
            let count = arrow_cast::cast(&value, &DataType::Int64);
            let count =
                count.and_then(|count| arrow_cast::display::array_value_to_string(&count, 0));
            return format!("{} ({ty})", count.unwrap_or_else(|_| "a value".to_owned()));
        }
    }
    let text = match is_binary(ty) {
        true => out.escape_ascii().to_string(),
        false => String::from_utf8_lossy(&out).into_owned(),
    };
    crate::base::error::shorten(&text, 80)
}
