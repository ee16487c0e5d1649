//! Into `Array`, `Tuple` and `Map`.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, LargeListArray, StructArray, new_null_array};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field};

use super::{Converted, Converter, Misfit, json, strings};
use crate::convert::render;
use crate::native::ColumnData;
use crate::schema::types::{ColumnType, Member};

const OTHER_FAMILY: Misfit = Misfit::Family { castable: false };

pub(super) fn convert(converter: Converter<'_>, array: &ArrayRef, ty: &ColumnType) -> Converted {
    if converter.is_text(array.data_type()) {
        converter.cross()?;
        let parsed = json::shaped(&strings(array)?, ty)?;
        return convert(converter.plain_cells(), &parsed, ty);
    }
    if let (ColumnType::Tuple(members), Some(input)) = (ty, array.as_struct_opt()) {
        return tuple(converter, input, members);
    }
    let (field, items, offsets) = render::items(array).ok_or(OTHER_FAMILY)?;
    let (items, offsets) = render::used(&items, offsets);
    let converted = match ty {
        ColumnType::Array(item) => converter.convert(&field, &items, item),
        ColumnType::Map(key, value) => entries(converter, &items, key, value),
        _ => Err(OTHER_FAMILY),
    };
    let items =
        Box::new(converted.map_err(|misfit| misfit.outward(|item| row_of(&offsets, item)))?);
    Ok(ColumnData::Array { offsets, items })
}

fn row_of(offsets: &[usize], item: usize) -> usize {
    offsets.partition_point(|start| *start <= item) - 1
}

impl Misfit {
    /// The misfit of an inner value, as that of the row which holds it.
    pub(super) fn outward(self, row_of: impl Fn(usize) -> usize) -> Self {
        match self {
            Self::Null { row } => Self::Value {
                row: row_of(row),
                why: Some("it holds a null where the type has none".into()),
            },
            Self::Value { row, why } => Self::Value { row: row_of(row), why },
            other => other,
        }
    }
}

fn entries(
    converter: Converter<'_>,
    entries: &ArrayRef,
    key: &ColumnType,
    value: &ColumnType,
) -> Converted {
    let pairs = entries.as_struct_opt().filter(|pairs| pairs.num_columns() == 2);
    let pairs = pairs.ok_or(OTHER_FAMILY)?;
    require_values(pairs)?;
    let side = |at: usize, ty| converter.convert(&pairs.fields()[at], pairs.column(at), ty);
    Ok(ColumnData::Tuple(vec![side(0, key)?, side(1, value)?]))
}

fn require_values(array: &dyn Array) -> Converted<()> {
    let first = array.nulls().and_then(|nulls| nulls.iter().position(|valid| !valid));
    first.map_or(Ok(()), |row| Err(Misfit::Null { row }))
}

/// Members match by name, or by position if the tuple has no names. One that the input lacks is null.
fn tuple(converter: Converter<'_>, input: &StructArray, members: &[Member]) -> Converted {
    let fields = input.fields();
    let position = |at: usize, member: &Member| match &member.name {
        Some(name) => fields.find(name).map(|(at, _)| at),
        None => (at < fields.len()).then_some(at),
    };
    let found: Vec<_> = members.iter().enumerate().map(|(at, m)| position(at, m)).collect();
    if let Some(extra) = (0..fields.len()).find(|at| !found.contains(&Some(*at))) {
        let name = fields[extra].name();
        return Err(Misfit::Type(format!("the tuple has no element for `{name}`")));
    }
    let column = |(member, found): (&Member, Option<usize>)| match found {
        Some(at) => converter.convert(&fields[at], input.column(at), &member.ty),
        None if member.ty.is_nullable() => {
            let nulls = new_null_array(&DataType::Null, input.len());
            converter.convert(&Field::new("", DataType::Null, true), &nulls, &member.ty)
        }
        None => Err(Misfit::Type(format!("the input lacks the element {member}"))),
    };
    let columns = members.iter().zip(found).map(column).collect::<Converted<_>>();
    columns.map(ColumnData::Tuple).map_err(|misfit| misfit.outward(|row| row))
}

/// One member of a list of structs, as a list of its own: what a flattened `Nested` column takes.
pub(crate) fn member_of(array: &ArrayRef, member: &str) -> Converted<(Field, ArrayRef)> {
    let array = render::decoded(array)?;
    let (_, items, offsets) = render::items(&array).ok_or(OTHER_FAMILY)?;
    let (items, offsets) = render::used(&items, offsets);
    let structs = items.as_struct_opt().ok_or(OTHER_FAMILY)?;
    require_values(structs).map_err(|misfit| misfit.outward(|item| row_of(&offsets, item)))?;
    let (at, field) = structs.fields().find(member).ok_or(OTHER_FAMILY)?;
    let offsets = OffsetBuffer::new(offsets.iter().map(|offset| *offset as i64).collect());
    let (values, nulls) = (structs.column(at).clone(), array.nulls().cloned());
    let list = LargeListArray::try_new(field.clone(), offsets, values, nulls)?;
    Ok((Field::new(member, list.data_type().clone(), true), Arc::new(list)))
}
