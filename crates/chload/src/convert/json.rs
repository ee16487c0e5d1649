//! JSON text: taken apart for nested columns, and vetted for the `JSON` type.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_array::{ArrayRef, BinaryViewArray, LargeListArray, StructArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::Field;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::number::parse_float;
use super::{Converted, Converter, Misfit, Why};
use crate::native::ColumnData;
use crate::schema::lex;
use crate::schema::types::{ColumnType, MAX_DEPTH, Member};

/// The members of an object, in order and with repeats. Values stay text, so numbers keep every digit.
struct Object<'a>(Vec<(Cow<'a, str>, &'a str)>);

/// A key that is copied only if it has escapes.
#[derive(serde::Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Members;
        impl<'de> Visitor<'de> for Members {
            type Value = Object<'de>;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut members = Vec::with_capacity(16);
                while let Some((Key(key), value)) = map.next_entry::<_, &RawValue>()? {
                    members.push((key, value.get()));
                }
                Ok(Object(members))
            }
        }
        deserializer.deserialize_map(Members)
    }
}

/// The keys of the object `text`, each with the part of `text` that is its value.
pub(crate) fn members(text: &str) -> serde_json::Result<Vec<(Cow<'_, str>, &str)>> {
    serde_json::from_str(text).map(|Object(members)| members)
}

fn object(text: &str) -> Result<Vec<(Cow<'_, str>, &str)>, Why> {
    members(text).map_err(|_| Some("a JSON object is expected".into()))
}

fn array(text: &str) -> Result<Vec<&str>, Why> {
    let items: Vec<&RawValue> =
        serde_json::from_str(text).map_err(|_| Some("a JSON array is expected".into()))?;
    Ok(items.into_iter().map(RawValue::get).collect())
}

/// A JSON value as a cell: a string without its quotes, null as `None`, anything else as written.
fn cell(value: &str) -> Result<Option<Cow<'_, str>>, Why> {
    match value {
        "null" => Ok(None),
        _ if !value.starts_with('"') => Ok(Some(value.into())),
        _ => match serde_json::from_str::<String>(value) {
            Ok(text) => Ok(Some(text.into())),
            Err(_) => Err(Some("a string in it is not valid Unicode".into())),
        },
    }
}

/// Calls `visit` with each row's text, or `None` for a null.
fn each<'a>(
    values: &'a BinaryViewArray,
    mut visit: impl FnMut(Option<&'a str>) -> Result<(), Why>,
) -> Converted<()> {
    values.iter().enumerate().try_for_each(|(row, value)| {
        let text =
            value.map(str::from_utf8).transpose().map_err(|_| Some("it is not UTF-8".into()));
        text.and_then(&mut visit).map_err(|why| Misfit::Value { row, why })
    })
}

/// Takes JSON `values` apart by one level, into the shape of `ty` with cells for its inner values.
pub(super) fn shaped(values: &BinaryViewArray, ty: &ColumnType) -> Converted<ArrayRef> {
    if let ColumnType::Tuple(members) = ty {
        return tuples(values, members);
    }
    let is_map = matches!(ty, ColumnType::Map(..));
    let (mut keys, mut items) = (StringViewBuilder::new(), StringViewBuilder::new());
    let mut lengths = Vec::new();
    each(values, |text| {
        let inner = match text {
            Some(text) if is_map => {
                let (names, inner): (Vec<_>, _) = object(text)?.into_iter().unzip();
                names.iter().for_each(|name| keys.append_value(name));
                inner
            }
            Some(text) => array(text)?,
            None => Vec::new(),
        };
        lengths.push(inner.len());
        inner.into_iter().try_for_each(|value| cell(value).map(|cell| items.append_option(cell)))
    })?;
    let mut items: ArrayRef = Arc::new(items.finish());
    if is_map {
        let pairs = vec![("key", Arc::new(keys.finish()) as ArrayRef), ("value", items)];
        items = Arc::new(StructArray::try_from(pairs)?);
    }
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    let (offsets, nulls) = (OffsetBuffer::from_lengths(lengths), None::<NullBuffer>);
    Ok(Arc::new(LargeListArray::try_new(field, offsets, items, nulls)?))
}

fn tuples(values: &BinaryViewArray, members: &[Member]) -> Converted<ArrayRef> {
    let mut columns: Vec<_> = members.iter().map(|_| StringViewBuilder::new()).collect();
    each(values, |text| {
        let mut row = vec![None; members.len()];
        match text {
            Some(text) if text.trim_start().starts_with('[') => {
                row = array(text)?.into_iter().map(Some).collect();
                if row.len() != members.len() {
                    return Err(Some("it has another number of elements".into()));
                }
            }
            Some(text) => {
                for (key, value) in object(text)? {
                    let at = members.iter().position(|m| m.name.as_deref() == Some(&key));
                    let at =
                        at.ok_or_else(|| Some(format!("the tuple has no element `{key}`").into()))?;
                    if row[at].replace(value).is_some() {
                        return Err(Some(format!("it has the key `{key}` twice").into()));
                    }
                }
            }
            None => {}
        }
        columns.iter_mut().zip(row).try_for_each(|(column, value)| {
            cell(value.unwrap_or("null")).map(|cell| column.append_option(cell))
        })
    })?;
    let named = members.iter().zip(&mut columns).map(|(member, column)| {
        (member.name.as_deref().unwrap_or(""), Arc::new(column.finish()) as ArrayRef)
    });
    Ok(Arc::new(StructArray::try_from(named.collect::<Vec<_>>())?))
}

/// Vets `values` for a `JSON` column with these `parameters`, which would change some documents.
pub(super) fn documents(
    converter: Converter<'_>,
    values: &BinaryViewArray,
    parameters: &[String],
) -> Converted {
    each(values, |text| text.map_or(Ok(()), |text| object(text).and_then(|_| vet(text, 0))))?;
    for (path, ty) in parameters.iter().filter_map(|parameter| typed_path(parameter)) {
        let mut found = StringViewBuilder::new();
        each(values, |text| {
            let member = |text: &str, key: &str| {
                let members = object(text).ok()?.into_iter();
                members.filter(|(own, _)| own == key).map(|(_, value)| value.to_owned()).next()
            };
            let value = path.split('.').fold(text.map(str::to_owned), |at, key| member(&at?, key));
            cell(value.as_deref().unwrap_or("null")).map(|cell| found.append_option(cell))
        })?;
        // A path that a document lacks reads as its type's default, as the table's author chose.
        let found: ArrayRef = Arc::new(found.finish());
        let field = Field::new("", found.data_type().clone(), true);
        let checked = converter.plain_cells().values(&field, &found, ty.base());
        checked.map_err(|misfit| misfit.outward(|row| row))?;
    }
    let documents = values.iter().map(|value| value.unwrap_or(b"{}"));
    Ok(ColumnData::Strings(BinaryViewArray::from_iter_values(documents)))
}

/// The path and type of a parameter such as `a.b UInt8`, for scalar types.
fn typed_path(parameter: &str) -> Option<(String, ColumnType)> {
    let (path, ty) = match lex::unquote(parameter).filter(|_| parameter.starts_with('`')) {
        Some((path, length)) => (path, &parameter[length..]),
        None => parameter.split_once(' ').map(|(path, ty)| (path.to_owned(), ty))?,
    };
    let ty = ColumnType::parse(ty).plain();
    (path != "SKIP" && ty.nullable().is_some()).then_some((path, ty))
}

fn vet(value: &str, depth: usize) -> Result<(), Why> {
    let value = value.trim_start();
    if depth > MAX_DEPTH {
        return Err(Some(format!("it nests deeper than {MAX_DEPTH} levels").into()));
    }
    let is_number = |value: &str| value.starts_with(|c: char| c == '-' || c.is_ascii_digit());
    let is_integer = |value: &str| value.parse::<i64>().is_ok() || value.parse::<u64>().is_ok();
    let as_float = |value: &str| {
        let why = || Some(format!("the type would round the number {value}").into());
        parse_float::<f64>(value.as_bytes()).map(drop).map_err(|_| why())
    };
    match value.as_bytes().first() {
        Some(b'{') => {
            let mut keys = HashSet::new();
            object(value)?.into_iter().try_for_each(|(key, value)| match key.contains('.') {
                true => {
                    Err(Some(format!("the type would split the key `{key}` at its dot").into()))
                }
                false if keys.replace(key).is_some() => Err(Some("it has a key twice".into())),
                false => vet(value, depth + 1),
            })
        }
        Some(b'[') => {
            let items = array(value)?;
            // Beside a float, the integers of an array become floats too.
            if items.iter().any(|item| is_number(item) && !is_integer(item)) {
                items.iter().filter(|item| is_number(item)).try_for_each(|item| as_float(item))?;
            }
            items.into_iter().try_for_each(|item| vet(item, depth + 1))
        }
        _ if is_number(value) && !is_integer(value) => as_float(value),
        _ => Ok(()),
    }
}
