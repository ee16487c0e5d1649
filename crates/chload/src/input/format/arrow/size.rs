//! About how many bytes Arrow rows take once they are written out.
//!
//! The size of their buffers would mislead: it is far more for a slice, and far less for a
//! dictionary.

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, GenericListViewArray, OffsetSizeTrait, RecordBatch, make_array,
};
use arrow_schema::DataType;

use crate::base::error::{Error, Result};
use crate::input::chunk::{CHUNK_BYTES, Chunk};
use crate::schema::types::{is_binary, is_text};

pub(in crate::input) fn estimated_size(batch: &RecordBatch) -> usize {
    columns_size(batch.columns())
}

/// `chunk` in slices that each take a few times [`CHUNK_BYTES`] at most, or have one row.
/// A row may take `largest` bytes.
pub(in crate::input) fn bounded_slices(chunk: Chunk, largest: usize) -> Vec<Result<Chunk>> {
    let rows = chunk.batch.num_rows();
    let size = estimated_size(&chunk.batch);
    if rows == 1 && size > largest {
        return vec![Err(Error::over_budget("the row", largest)
            .at(chunk.locate(0))
            .with_hint("raise --memory"))];
    }
    if rows <= 1 || size <= 3 * CHUNK_BYTES {
        return vec![Ok(chunk)];
    }
    let mut slices = bounded_slices(chunk.slice(0, rows / 2), largest);
    slices.extend(bounded_slices(chunk.slice(rows / 2, rows - rows / 2), largest));
    slices
}

fn columns_size(columns: &[ArrayRef]) -> usize {
    columns.iter().map(|column| array_size(column)).fold(0, usize::saturating_add)
}

fn array_size(array: &dyn Array) -> usize {
    match array.data_type() {
        DataType::Utf8View => views_size(array.as_string_view().views()),
        DataType::BinaryView => views_size(array.as_binary_view().views()),
        DataType::Dictionary(_, values) if is_text(values) || is_binary(values) => {
            let views = arrow_cast::cast(
                array,
                if is_text(values) { &DataType::Utf8View } else { &DataType::BinaryView },
            );
            views.map_or(0, |views| array_size(&views))
        }
        DataType::FixedSizeList(..) => array_size(array.as_fixed_size_list().values()),
        DataType::Dictionary(..) => repeated_size(array.len(), array.as_any_dictionary().values()),
        DataType::RunEndEncoded(..) => {
            let values = make_array(array.to_data().child_data()[1].clone());
            repeated_size(array.len(), &values)
        }
        DataType::Struct(_) => columns_size(array.as_struct().columns()),
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            lists_size(list.offsets(), list.values())
        }
        DataType::LargeList(_) => {
            let list = array.as_list::<i64>();
            lists_size(list.offsets(), list.values())
        }
        DataType::ListView(_) => list_views_size(array.as_list_view::<i32>()),
        DataType::LargeListView(_) => list_views_size(array.as_list_view::<i64>()),
        DataType::Map(..) => {
            let map = array.as_map();
            lists_size(map.offsets(), map.entries())
        }
        _ => array.to_data().get_slice_memory_size().unwrap_or(0),
    }
}

/// A view takes 16 bytes, and its lowest 32 bits are the length of its value.
fn views_size(views: &[u128]) -> usize {
    views.iter().map(|view| 16 + *view as u32 as usize).sum()
}

/// The size of `rows` rows, each of which is an average one of `values`.
fn repeated_size(rows: usize, values: &dyn Array) -> usize {
    rows.saturating_mul(array_size(values) / values.len().max(1))
}

fn lists_size<Offset: OffsetSizeTrait>(offsets: &[Offset], items: &dyn Array) -> usize {
    let rows = offsets.len() - 1;
    let first = offsets[0].as_usize();
    let used = items.slice(first, offsets[rows].as_usize() - first);
    array_size(&used).saturating_add(8 * rows)
}

/// The lists may overlap, so that each has all the items.
fn list_views_size<Offset: OffsetSizeTrait>(lists: &GenericListViewArray<Offset>) -> usize {
    let items = lists.sizes().iter().map(|size| size.as_usize()).fold(0, usize::saturating_add);
    repeated_size(items, lists.values()).saturating_add(8 * lists.len())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{DictionaryArray, Int8Array, StringArray, StringViewArray};

    use super::*;

    #[test]
    fn the_size_is_that_of_the_rows_and_not_of_their_buffers() {
        let long = "x".repeat(1000);
        let values = Arc::new(StringArray::from(vec![long.as_str()]));
        let repeated = DictionaryArray::new(Int8Array::from(vec![0; 100]), values);
        let sliced = StringViewArray::from(vec![long.as_str(); 5000]).slice(7, 100);
        assert_eq!(array_size(&repeated) / 10_000, 10);
        assert_eq!(array_size(&sliced) / 10_000, 10);
    }
}
