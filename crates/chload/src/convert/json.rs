//! JSON text: taken apart for nested columns, and checked for the `JSON` type.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryViewArray, LargeListArray, StructArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::Field;
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::context::Quotes;
use super::json_scan::{scan_array, scan_object};
use super::lists::{member_of, refuse_nulls};
use super::literal;
use super::misfit::{Converted, Misfit, Why};
use super::number::parse_float;
use super::text::strings;
use crate::native::ColumnData;
use crate::schema::lex;
use crate::schema::types::{ColumnType, MAX_DEPTH, Member};

/// The members of an object, in order and with repeats. Values stay text, so numbers keep
/// every digit.
struct JsonObject<'a>(Vec<(Cow<'a, str>, &'a str)>);

/// A key that is copied only if it has escapes.
#[derive(serde::Deserialize)]
struct JsonKey<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Deserialize<'de> for JsonObject<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Members;
        impl<'de> Visitor<'de> for Members {
            type Value = JsonObject<'de>;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut members = Vec::with_capacity(16);
                while let Some((JsonKey(key), value)) = map.next_entry::<_, &RawValue>()? {
                    members.push((key, value.get()));
                }
                Ok(JsonObject(members))
            }
        }
        deserializer.deserialize_map(Members)
    }
}

/// The keys of the object `text`, each with the part of `text` that is its value.
pub(crate) fn members(text: &str) -> serde_json::Result<Vec<(Cow<'_, str>, &str)>> {
    serde_json::from_str(text).map(|JsonObject(members)| members)
}

fn parse_object(text: &str) -> Result<Vec<(Cow<'_, str>, &str)>, Why> {
    members(text).map_err(|_| Some("a JSON object is expected".into()))
}

fn parse_array(text: &str) -> Result<Vec<&str>, Why> {
    let items: Vec<&RawValue> = serde_json::from_str(text)
        .map_err(|_| Some("an array such as [\"a\"], ['a'] or {a} is expected".into()))?;
    Ok(items.into_iter().map(RawValue::get).collect())
}

/// `text` as JSON, if it is a value of `ty` as ClickHouse, Python or Postgres prints it. Any other text
/// comes back as it is.
fn as_json<'a>(text: &'a str, ty: &ColumnType, quotes: Quotes) -> Cow<'a, str> {
    let is_json = || serde_json::from_str::<IgnoredAny>(text).is_ok();
    let translated = if quotes == Quotes::Kept && text.starts_with('"') {
        serde_json::from_str::<String>(text)
            .ok()
            .map(|inner| as_json(&inner, ty, Quotes::Removed).into_owned())
    } else if matches!(ty, ColumnType::Array(_))
        && text.starts_with('{')
        && quotes != Quotes::Binding
    {
        literal::from_postgres(text)
    } else if is_json() {
        None
    } else {
        literal::from_literal(text)
    };
    translated.map_or(text.into(), Cow::Owned)
}

/// Appends a JSON value as a cell: null as null, a string without its quotes unless those are kept,
/// and anything else as it is written.
pub(super) fn append_cell(
    cells: &mut StringViewBuilder,
    value: &str,
    quotes: Quotes,
) -> Result<(), Why> {
    if value == "null" {
        cells.append_null();
    } else if quotes == Quotes::Removed
        && let Some(text) = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'))
        && !text.contains('\\')
    {
        // A string without escapes needs no second parse.
        cells.append_value(text);
    } else if value.starts_with('"') && quotes == Quotes::Removed {
        let text: String = serde_json::from_str(value)
            .map_err(|_| Some("a string in it is not valid Unicode".into()))?;
        cells.append_value(text);
    } else {
        cells.append_value(value);
    }
    Ok(())
}

/// Calls `visit` with each row's text, or `None` for a null, and adds the row to its error.
pub(super) fn visit_rows<'a>(
    values: &'a BinaryViewArray,
    mut visit: impl FnMut(Option<&'a str>) -> Result<(), Why>,
) -> Converted<()> {
    for (row, value) in values.iter().enumerate() {
        let Ok(text) = value.map(str::from_utf8).transpose() else {
            return Err(Misfit::Value { row, why: Some("it is not UTF-8".into()) });
        };
        visit(text).map_err(|why| Misfit::Value { row, why })?;
    }
    Ok(())
}

/// Takes JSON `values` apart by one level, into lists or structs of cells, as `ty` needs them.
pub(super) fn split_one_level(
    values: &BinaryViewArray,
    ty: &ColumnType,
    quotes: Quotes,
) -> Converted<ArrayRef> {
    if let ColumnType::Tuple(members) = ty {
        return split_tuples(values, ty, members, quotes);
    }
    let is_map = matches!(ty, ColumnType::Map(..));
    let scan = if is_map { scan_object } else { scan_array };
    let mut keys = StringViewBuilder::new();
    let mut items = StringViewBuilder::new();
    let mut lengths = Vec::new();
    let mut parts = Vec::new();
    visit_rows(values, |text| {
        if let Some(text) = text
            && scan(text, &mut parts)
        {
            lengths.push(parts.len());
            for part in parts.drain(..) {
                if is_map {
                    keys.append_value(&text[part.key]);
                }
                append_cell(&mut items, &text[part.value], quotes)?;
            }
            return Ok(());
        }
        match text.map(|text| as_json(text, ty, quotes)).as_deref() {
            Some(text) if is_map => {
                let entries = parse_object(text)?;
                lengths.push(entries.len());
                for (key, value) in entries {
                    keys.append_value(key);
                    append_cell(&mut items, value, quotes)?;
                }
            }
            Some(text) => {
                let elements = parse_array(text)?;
                lengths.push(elements.len());
                for value in elements {
                    append_cell(&mut items, value, quotes)?;
                }
            }
            None => lengths.push(0),
        }
        Ok(())
    })?;
    let mut items: ArrayRef = Arc::new(items.finish());
    if is_map {
        let pairs = vec![("key", Arc::new(keys.finish()) as ArrayRef), ("value", items)];
        items = Arc::new(StructArray::try_from(pairs)?);
    }
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    let offsets = OffsetBuffer::from_lengths(lengths);
    Ok(Arc::new(LargeListArray::try_new(field, offsets, items, values.nulls().cloned())?))
}

/// One member of the objects in JSON arrays, as lists of cells. A flattened `Nested` column takes
/// these. The objects may have no keys but `members`.
pub(crate) fn member_of_cells(
    cells: &BinaryViewArray,
    members: &[Member],
    member: &str,
) -> Converted<(Field, ArrayRef)> {
    let object = ColumnType::Tuple(members.to_vec());
    let lists =
        split_one_level(cells, &ColumnType::Array(Box::new(object.clone())), Quotes::Removed)?;
    let (_, offsets, items, nulls) = lists.as_list::<i64>().clone().into_parts();
    let in_list = |misfit: Misfit| {
        misfit.in_outer_row(|item| offsets.partition_point(|start| *start <= item as i64) - 1)
    };
    refuse_nulls(items.nulls()).map_err(in_list)?;
    let objects = split_one_level(&strings(&items)?, &object, Quotes::Removed).map_err(in_list)?;
    let field = Arc::new(Field::new_list_field(objects.data_type().clone(), true));
    let lists: ArrayRef = Arc::new(LargeListArray::try_new(field, offsets, objects, nulls)?);
    member_of(&lists, member)
}

fn split_tuples(
    values: &BinaryViewArray,
    ty: &ColumnType,
    members: &[Member],
    quotes: Quotes,
) -> Converted<ArrayRef> {
    let mut columns: Vec<_> = members.iter().map(|_| StringViewBuilder::new()).collect();
    visit_rows(values, |text| {
        let json = text.map(|text| as_json(text, ty, quotes));
        let elements = match json.as_deref() {
            Some(text) => tuple_elements(text, members)?,
            None => vec![None; members.len()],
        };
        for (column, element) in columns.iter_mut().zip(elements) {
            append_cell(column, element.unwrap_or("null"), quotes)?;
        }
        Ok(())
    })?;
    let named = members.iter().zip(&mut columns).map(|(member, column)| {
        (member.name.as_deref().unwrap_or(""), Arc::new(column.finish()) as ArrayRef)
    });
    Ok(Arc::new(StructArray::try_from(named.collect::<Vec<_>>())?))
}

/// The value for each element of a tuple: by position from an array, or by name from an object.
fn tuple_elements<'a>(text: &'a str, members: &[Member]) -> Result<Vec<Option<&'a str>>, Why> {
    if text.trim_start().starts_with('[') {
        let elements = parse_array(text)?;
        if elements.len() != members.len() {
            return Err(Some("it has another number of elements".into()));
        }
        return Ok(elements.into_iter().map(Some).collect());
    }
    let mut elements = vec![None; members.len()];
    for (key, value) in parse_object(text)? {
        let is_named = |(index, member): (usize, &Member)| member.name_at(index) == key;
        let Some(index) = members.iter().enumerate().position(is_named) else {
            return Err(Some(format!("the tuple has no element `{key}`").into()));
        };
        if elements[index].is_some() {
            return Err(Some(format!("it has the key `{key}` twice").into()));
        }
        elements[index] = Some(value);
    }
    Ok(elements)
}

/// Checks that each document is an object which a `JSON` column stores unchanged.
pub(super) fn check_documents(documents: &BinaryViewArray) -> Converted<()> {
    visit_rows(documents, |text| {
        if let Some(text) = text {
            parse_object(text)?;
            check_value(text, 0, "", &mut HashSet::new())?;
        }
        Ok(())
    })
}

/// The documents as a `JSON` column takes them, with an empty object in place of a null.
pub(super) fn stored_documents(documents: &BinaryViewArray) -> ColumnData {
    let documents = documents.iter().map(|document| document.unwrap_or(b"{}"));
    ColumnData::Strings(BinaryViewArray::from_iter_values(documents))
}

/// The path and type that a parameter of `JSON` such as `a.b UInt8` declares, if it is a scalar.
pub(super) fn typed_path(parameter: &str) -> Option<(String, ColumnType)> {
    let (path, ty) = match lex::unquote(parameter) {
        Some((path, length)) if parameter.starts_with('`') => (path, &parameter[length..]),
        _ => parameter.split_once(' ').map(|(path, ty)| (path.to_owned(), ty))?,
    };
    let ty = ColumnType::parse(ty).plain();
    let is_scalar = ty.nullable().is_some() && !ty.is_variant();
    if path == "SKIP" || !is_scalar {
        return None;
    }
    Some((path, ty))
}

/// Each document's value at a dotted `path`, as a cell. It is null where the path is absent.
pub(super) fn cells_at_path(documents: &BinaryViewArray, path: &str) -> Converted<ArrayRef> {
    let mut cells = StringViewBuilder::new();
    visit_rows(documents, |text| {
        let value = text.and_then(|text| value_at_path(text, path));
        append_cell(&mut cells, value.unwrap_or("null"), Quotes::Removed)
    })?;
    Ok(Arc::new(cells.finish()))
}

fn value_at_path<'a>(document: &'a str, path: &str) -> Option<&'a str> {
    members(document).ok()?.into_iter().find_map(|(key, value)| match path.strip_prefix(&*key)? {
        "" => Some(value),
        rest => value_at_path(value, rest.strip_prefix('.')?),
    })
}

/// Refuses what the `JSON` type would lose: a second value at one of the `paths`, and the digits of
/// numbers that it would round. To that type, a dot in a key is the same as an object around the rest.
fn check_value(
    value: &str,
    depth: usize,
    path: &str,
    paths: &mut HashSet<String>,
) -> Result<(), Why> {
    let value = value.trim_start();
    if depth > MAX_DEPTH {
        return Err(Some(format!("it nests deeper than {MAX_DEPTH} levels").into()));
    }
    if value.starts_with('{') {
        let mut keys = HashSet::new();
        for (key, member) in parse_object(value)? {
            if key.contains('.') && key.split('.').any(str::is_empty) {
                return Err(Some(format!("the type would drop a dot of the key `{key}`").into()));
            }
            let inner = format!("{path}.{key}");
            if !keys.insert(key) {
                return Err(Some("it has a key twice".into()));
            }
            if !member.starts_with('{') && !paths.insert(inner.clone()) {
                return Err(Some(format!("it has the path `{}` twice", &inner[1..]).into()));
            }
            check_value(member, depth + 1, &inner, paths)?;
        }
    } else if value.starts_with('[') {
        let items = parse_array(value)?;
        // If an array holds one float, the server stores its integers as floats too.
        if items.iter().any(|item| is_stored_as_float(item)) {
            for number in items.iter().filter(|item| is_number(item)) {
                check_float(number)?;
            }
        }
        for item in items {
            check_value(item, depth + 1, "", &mut HashSet::new())?;
        }
    } else if is_stored_as_float(value) {
        check_float(value)?;
    }
    Ok(())
}

fn is_number(value: &str) -> bool {
    value.starts_with(|c: char| c == '-' || c.is_ascii_digit())
}

fn is_stored_as_float(value: &str) -> bool {
    is_number(value) && value.parse::<i64>().is_err() && value.parse::<u64>().is_err()
}

fn check_float(number: &str) -> Result<(), Why> {
    if parse_float::<f64>(number.as_bytes()).is_err() {
        return Err(Some(format!("the type would round the number {number}").into()));
    }
    Ok(())
}
