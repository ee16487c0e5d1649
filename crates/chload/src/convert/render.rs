//! Arrow values as exact text and JSON, for nested columns, exports and messages.
//!
//! The fingerprints in users' ledgers are computed from this text, so it must never change.

use std::io::Write;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, Int64Array};
use arrow_buffer::NullBuffer;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{ArrowError, DataType, Field, FieldRef};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::schema::types::{is_binary, is_text, is_uuid, list_item, unit_digits, value_type};

/// `array` without dictionary or run-length encoding, and with lists in one form.
pub(crate) fn decoded(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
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
            let offsets = list.offsets().iter().map(|offset| *offset as usize).collect();
            (item.clone(), list.values().clone(), offsets)
        }
        DataType::Map(entry, _) => {
            let map = array.as_map();
            let offsets = map.offsets().iter().map(|offset| *offset as usize).collect();
            (entry.clone(), std::sync::Arc::new(map.entries().clone()), offsets)
        }
        _ => return None,
    })
}

/// Writes the values of one array.
pub(crate) struct Renderer {
    nulls: Option<NullBuffer>,
    rendering: Rendering,
}

/// The values of an array, in the form from which they are written.
enum Rendering {
    Text(ArrayRef),
    Binary(ArrayRef),
    Uuid(ArrayRef),
    /// Numbers and booleans, which JSON holds as they are printed.
    Bare(PrintedValues),
    /// Dates and times, which JSON holds as strings.
    Quoted(PrintedValues),
    List {
        offsets: Vec<usize>,
        items: Box<Renderer>,
    },
    Map {
        offsets: Vec<usize>,
        keys: Box<Renderer>,
        values: Box<Renderer>,
    },
    Struct(Vec<(String, Renderer)>),
}

/// The text of every row, end to end.
struct PrintedValues {
    text: Vec<u8>,
    offsets: Vec<usize>,
}

impl PrintedValues {
    fn get(&self, row: usize) -> &[u8] {
        &self.text[self.offsets[row]..self.offsets[row + 1]]
    }

    /// Whether the number is printed as `NaN`, `inf` or `-inf`, which JSON has no literal for.
    fn is_non_finite(&self, row: usize) -> bool {
        matches!(self.get(row).last(), Some(b'N' | b'f'))
    }
}

impl Renderer {
    pub fn new(field: &Field, array: &ArrayRef) -> Result<Self, ArrowError> {
        let array = decoded(array)?;
        let nulls = array.logical_nulls();
        let ty = array.data_type();
        let rendering = if is_uuid(field) {
            Rendering::Uuid(array)
        } else if is_text(ty) {
            Rendering::Text(arrow_cast::cast(&array, &DataType::Utf8View)?)
        } else if is_binary(ty) {
            Rendering::Binary(arrow_cast::cast(&array, &DataType::LargeBinary)?)
        } else if let Some(structs) = array.as_struct_opt() {
            let mut members = Vec::with_capacity(structs.num_columns());
            for (field, column) in structs.fields().iter().zip(structs.columns()) {
                // The members of a null struct hold arbitrary values, which may not be printable.
                let column = with_parent_nulls(column, nulls.as_ref())?;
                members.push((field.name().clone(), Self::new(field, &column)?));
            }
            Rendering::Struct(members)
        } else if let Some((item, items, offsets)) = items(&array) {
            let (items, offsets) = used(&items, offsets);
            match (ty, items.as_struct_opt()) {
                (DataType::Map(..), Some(entries)) if entries.num_columns() == 2 => {
                    let keys = Box::new(Self::new(&entries.fields()[0], entries.column(0))?);
                    let values = Box::new(Self::new(&entries.fields()[1], entries.column(1))?);
                    Rendering::Map { offsets, keys, values }
                }
                _ => Rendering::List { offsets, items: Box::new(Self::new(&item, &items)?) },
            }
        } else {
            print_values(&array, nulls.as_ref())?
        };
        Ok(Self { nulls, rendering })
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Appends a value as text: strings and bytes as they are, nested values as JSON, and null as
    /// nothing.
    pub fn text(&self, row: usize, out: &mut Vec<u8>) {
        if self.is_null(row) {
            return;
        }
        match &self.rendering {
            Rendering::Text(array) => {
                out.extend_from_slice(array.as_string_view().value(row).as_bytes())
            }
            Rendering::Binary(array) => out.extend_from_slice(array.as_binary::<i64>().value(row)),
            Rendering::Uuid(array) => {
                for (index, byte) in array.as_fixed_size_binary().value(row).iter().enumerate() {
                    let dash = if matches!(index, 4 | 6 | 8 | 10) { "-" } else { "" };
                    // Writing to a `Vec` cannot fail.
                    let _ = write!(out, "{dash}{byte:02x}");
                }
            }
            Rendering::Bare(printed) | Rendering::Quoted(printed) => {
                out.extend_from_slice(printed.get(row))
            }
            Rendering::List { .. } | Rendering::Map { .. } | Rendering::Struct(_) => {
                self.json(row, out)
            }
        }
    }

    /// Appends a value as compact JSON. Bytes become base64, and floats that JSON cannot hold
    /// become the strings `"NaN"`, `"inf"` and `"-inf"`.
    pub fn json(&self, row: usize, out: &mut Vec<u8>) {
        if self.is_null(row) {
            out.extend_from_slice(b"null");
            return;
        }
        match &self.rendering {
            Rendering::Text(array) => json_string(array.as_string_view().value(row), out),
            Rendering::Binary(array) => {
                json_string(&BASE64_STANDARD.encode(array.as_binary::<i64>().value(row)), out);
            }
            Rendering::Bare(printed) if !printed.is_non_finite(row) => {
                out.extend_from_slice(printed.get(row))
            }
            Rendering::Bare(..) | Rendering::Quoted(..) | Rendering::Uuid(_) => {
                out.push(b'"');
                self.text(row, out);
                out.push(b'"');
            }
            Rendering::List { offsets, items } => {
                enclosed(*b"[]", offsets[row]..offsets[row + 1], out, |index, out| {
                    items.json(index, out)
                });
            }
            Rendering::Map { offsets, keys, values } => {
                enclosed(*b"{}", offsets[row]..offsets[row + 1], out, |index, out| {
                    keys.json_key(index, out);
                    out.push(b':');
                    values.json(index, out);
                });
            }
            Rendering::Struct(members) => enclosed(*b"{}", 0..members.len(), out, |index, out| {
                let (name, member) = &members[index];
                json_string(name, out);
                out.push(b':');
                member.json(row, out);
            }),
        }
    }

    /// Appends a value as the key of an object, which JSON requires to be a string.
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
    let first = offsets[0];
    let last = offsets[offsets.len() - 1];
    for offset in &mut offsets {
        *offset -= first;
    }
    (items.slice(first, last - first), offsets)
}

/// `array`, with a null in each row where its parent has one.
fn with_parent_nulls(
    array: &ArrayRef,
    parent: Option<&NullBuffer>,
) -> Result<ArrayRef, ArrowError> {
    match parent {
        Some(parent) if !array.data_type().is_null() => {
            let hidden = arrow_array::BooleanArray::new(!parent.inner(), None);
            arrow_select::nullif::nullif(&decoded(array)?, &hidden)
        }
        _ => Ok(array.clone()),
    }
}

/// Prints numbers, booleans, dates and times as Arrow displays them.
fn print_values(array: &ArrayRef, nulls: Option<&NullBuffer>) -> Result<Rendering, ArrowError> {
    let array = match array.data_type() {
        // A duration is written as a count of its unit, as it is in a column of its own.
        DataType::Duration(_) => arrow_cast::cast(array, &DataType::Int64)?,
        DataType::Float16 => arrow_cast::cast(array, &DataType::Float32)?,
        _ => array.clone(),
    };
    let early = EarlyTimestamps::of(&array)?;
    let options = FormatOptions::new().with_display_error(false);
    let usual = ArrayFormatter::try_new(&array, &options)?;
    let in_utc =
        ArrayFormatter::try_new(early.as_ref().map_or(&array, |early| &early.utc), &options)?;
    let mut text = String::new();
    let mut offsets = vec![0];
    for row in 0..array.len() {
        if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
            let is_early = early.as_ref().is_some_and(|early| early.contains(row));
            let formatter = if is_early { &in_utc } else { &usual };
            formatter.value(row).write(&mut text)?;
        }
        offsets.push(text.len());
    }
    let printed = PrintedValues { text: text.into_bytes(), offsets };
    if array.data_type().is_temporal() {
        return Ok(Rendering::Quoted(printed));
    }
    Ok(Rendering::Bare(printed))
}

/// The timestamps before 1973 in an array with a zone. They are printed in UTC, because Arrow
/// prints an offset to the minute, and until then some zones had offsets with seconds.
struct EarlyTimestamps {
    ticks: Int64Array,
    ticks_at_1973: i64,
    /// The whole array, with UTC as its zone.
    utc: ArrayRef,
}

impl EarlyTimestamps {
    fn of(array: &ArrayRef) -> Result<Option<Self>, ArrowError> {
        const SECONDS_AT_1973: i64 = 94_694_400;
        let DataType::Timestamp(unit, Some(_)) = array.data_type() else {
            return Ok(None);
        };
        Ok(Some(Self {
            ticks: arrow_cast::cast(array, &DataType::Int64)?.as_primitive().clone(),
            ticks_at_1973: SECONDS_AT_1973 * 10i64.pow(unit_digits(*unit).into()),
            utc: arrow_cast::cast(array, &DataType::Timestamp(*unit, Some("UTC".into())))?,
        }))
    }

    fn contains(&self, row: usize) -> bool {
        self.ticks.value(row) < self.ticks_at_1973
    }
}

/// Writes `items` between two brackets, with commas between them.
fn enclosed(
    [open, close]: [u8; 2],
    items: Range<usize>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(usize, &mut Vec<u8>),
) {
    out.push(open);
    for index in items.clone() {
        if index > items.start {
            out.push(b',');
        }
        write(index, out);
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
    let text = if is_binary(ty) {
        out.escape_ascii().to_string()
    } else {
        String::from_utf8_lossy(&out).into_owned()
    };
    crate::base::error::shorten(&text, 80)
}
