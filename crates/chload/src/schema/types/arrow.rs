//! Questions about Arrow types, whichever of Arrow's layouts they come in.

use arrow_schema::{DataType, Field, FieldRef, TimeUnit};

/// How deep lists, structs and maps may nest.
pub(crate) const MAX_DEPTH: usize = 32;

/// The type of the values behind a dictionary or run-length encoding.
pub(crate) fn value_type(ty: &DataType) -> &DataType {
    match ty {
        DataType::Dictionary(_, values) => value_type(values),
        DataType::RunEndEncoded(_, values) => value_type(values.data_type()),
        other => other,
    }
}

pub(crate) fn list_item(ty: &DataType) -> Option<&FieldRef> {
    match ty {
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::ListView(item)
        | DataType::LargeListView(item)
        | DataType::FixedSizeList(item, _) => Some(item),
        _ => None,
    }
}

/// The fields directly inside a list, a struct or a map.
pub(crate) fn children(ty: &DataType) -> &[FieldRef] {
    match ty {
        DataType::Struct(fields) => fields,
        DataType::Map(entries, _) => children(entries.data_type()),
        _ => list_item(ty).map_or(&[], std::slice::from_ref),
    }
}

/// How many lists, structs and maps enclose the innermost value.
pub(crate) fn depth(ty: &DataType) -> usize {
    let below = children(value_type(ty)).iter();
    below.map(|child| depth(child.data_type()) + 1).max().unwrap_or(0)
}

pub(crate) fn is_text(ty: &DataType) -> bool {
    matches!(ty, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View)
}

pub(crate) fn is_binary(ty: &DataType) -> bool {
    use DataType::{Binary, BinaryView, FixedSizeBinary, LargeBinary};
    matches!(ty, Binary | LargeBinary | BinaryView | FixedSizeBinary(_))
}

pub(crate) fn is_uuid(field: &Field) -> bool {
    field.extension_type_name() == Some("arrow.uuid")
        && value_type(field.data_type()) == &DataType::FixedSizeBinary(16)
}

/// How many decimals of a second the unit has.
pub(crate) fn unit_digits(unit: TimeUnit) -> u8 {
    match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    }
}
