//! Arrow lists: which row holds an item, and one member of a list of structs.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, LargeListArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::Field;

use super::misfit::{Converted, Misfit, NOT_CASTABLE};
use super::render;

/// The row whose list holds the item at this position. The `offsets` must start at 0.
pub(super) fn row_of_item(offsets: &[usize], item: usize) -> usize {
    offsets.partition_point(|start| *start <= item) - 1
}

/// Fails with the position of the first null, if there is one.
pub(super) fn refuse_nulls(nulls: Option<&NullBuffer>) -> Converted<()> {
    match nulls.and_then(|nulls| nulls.iter().position(|valid| !valid)) {
        Some(row) => Err(Misfit::Null { row }),
        None => Ok(()),
    }
}

/// One member of a list of structs, as a list of its own. A flattened `Nested` column takes these.
pub(crate) fn member_of(array: &ArrayRef, member: &str) -> Converted<(Field, ArrayRef)> {
    let array = render::decoded(array)?;
    let (_, items, offsets) = render::items(&array).ok_or(NOT_CASTABLE)?;
    let (items, offsets) = render::used(&items, offsets);
    let structs = items.as_struct_opt().ok_or(NOT_CASTABLE)?;
    refuse_nulls(structs.nulls())
        .map_err(|misfit| misfit.in_outer_row(|item| row_of_item(&offsets, item)))?;
    let (index, field) = structs.fields().find(member).ok_or(NOT_CASTABLE)?;
    let offsets = OffsetBuffer::new(offsets.iter().map(|offset| *offset as i64).collect());
    let values = structs.column(index).clone();
    let list = LargeListArray::try_new(field.clone(), offsets, values, array.nulls().cloned())?;
    Ok((Field::new(member, list.data_type().clone(), true), Arc::new(list)))
}
