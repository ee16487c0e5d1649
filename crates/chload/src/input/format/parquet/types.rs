//! The Arrow types in which a Parquet file is decoded.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Fields, Schema};
use parquet::basic::{LogicalType, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;
use parquet::schema::types::{SchemaDescriptor, Type as StoredType};

use crate::schema::types::{is_binary, is_text};

/// Whether `stored`, or a type inside it, is a VARIANT. The decoder would give its raw bytes.
pub(super) fn has_variant(stored: &StoredType) -> bool {
    matches!(stored.get_basic_info().logical_type_ref(), Some(LogicalType::Variant { .. }))
        || (stored.is_group() && stored.get_fields().iter().any(|inner| has_variant(inner)))
}

/// `field` with views in place of strings, and with decimals as wide as they are `stored`.
pub(super) fn cheap_field(field: &FieldRef, stored: &StoredType) -> FieldRef {
    let is_stored_as = |physical| stored.is_primitive() && stored.get_physical_type() == physical;
    let data_type = match field.data_type() {
        DataType::Decimal128(precision @ ..=9, scale) if is_stored_as(Physical::INT32) => {
            DataType::Decimal32(*precision, *scale)
        }
        DataType::Decimal128(precision @ ..=18, scale) if is_stored_as(Physical::INT64) => {
            DataType::Decimal64(*precision, *scale)
        }
        _ => return with_views(field),
    };
    Arc::new(Field::clone(field).with_data_type(data_type))
}

/// A view does not copy a string that the file's dictionary repeats.
pub(in crate::input) fn with_views(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
        DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
        // A file may hold more distinct values than the declared key type can count.
        DataType::Dictionary(_, values) if is_text(values) => DataType::Utf8View,
        DataType::Struct(members) => DataType::Struct(members.iter().map(with_views).collect()),
        DataType::List(item) => DataType::List(with_views(item)),
        DataType::LargeList(item) => DataType::LargeList(with_views(item)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(with_views(item), *size),
        DataType::Map(entries, sorted) => DataType::Map(with_views(entries), *sorted),
        other => other.clone(),
    };
    Arc::new(Field::clone(field).with_data_type(data_type))
}

/// ClickHouse declares every `String` and geometry to be text, whatever its bytes, and the decoder would
/// refuse those that are not. For a file of its making, this is the schema with bytes in place of
/// top-level text.
pub(super) fn without_text(
    metadata: &ParquetMetaData,
) -> Result<Option<SchemaDescriptor>, ParquetError> {
    let file = metadata.file_metadata();
    if !file.created_by().is_some_and(|writer| writer.starts_with("ClickHouse")) {
        return Ok(None);
    }
    let mut columns = file.schema().get_fields().to_vec();
    for column in &mut columns {
        let info = column.get_basic_info();
        if column.is_primitive() && info.logical_type_ref() == Some(&LogicalType::String) {
            let bytes = StoredType::primitive_type_builder(info.name(), Physical::BYTE_ARRAY);
            *column = Arc::new(bytes.with_repetition(info.repetition()).build()?);
        }
    }
    let root = StoredType::group_type_builder(file.schema().name()).with_fields(columns).build()?;
    Ok(Some(SchemaDescriptor::new(Arc::new(root))))
}

/// `batch`, which was decoded [`without_text`], with text again wherever it is `declared` and valid.
pub(super) fn with_text(batch: RecordBatch, declared: &Fields) -> Result<RecordBatch, ArrowError> {
    let mut fields = batch.schema_ref().fields().to_vec();
    let mut arrays = batch.columns().to_vec();
    for ((field, array), declared) in fields.iter_mut().zip(&mut arrays).zip(declared) {
        if is_text(declared.data_type())
            && is_binary(field.data_type())
            && let Some(Ok(text)) =
                array.as_binary_view_opt().map(|bytes| bytes.clone().to_string_view())
        {
            *array = Arc::new(text);
            *field = Arc::new(Field::clone(field).with_data_type(DataType::Utf8View));
        }
    }
    RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)
}
