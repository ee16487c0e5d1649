//! Column types that a caller declares with an Arrow schema, as Python's `schema=` does.

use arrow_schema::{DataType, Field, Schema};

use super::create::key_columns;
use crate::options::{Mode, WriteOptions};
use crate::schema::types::{column_type, is_uuid, list_item, value_type};

/// Adds to `options.types` the type that each field of `schema` would get in a new table. A column
/// that has a type there keeps it. A field of one of `text_extensions` is declared as text, and one
/// of any other extension type by its storage type.
pub fn declare_types(
    options: &mut WriteOptions,
    mode: &Mode,
    schema: &Schema,
    text_extensions: &[String],
) {
    let names: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
    let keys = key_columns(options, mode, options.shard_by.as_deref(), &names);
    for field in schema.fields() {
        if follows_the_data(field.data_type()) {
            continue;
        }
        let Some(mut ty) = column_type(&as_declared(field, text_extensions), options.nested) else {
            continue;
        };
        if field.is_nullable() && !keys.contains(field.name()) {
            ty = ty.nullable().unwrap_or(ty);
        }
        options.types.entry(field.name().clone()).or_insert_with(|| ty.to_string());
    }
}

/// Whether a field of this type declares no column type. A time or a duration is stored as a count
/// of the data's own unit, so another unit cannot be declared.
fn follows_the_data(ty: &DataType) -> bool {
    use DataType::{Duration, Null, Time32, Time64};
    matches!(value_type(ty), Null | Time32(_) | Time64(_) | Duration(_))
}

/// `field`, with text in place of each type that a schema declares as text although the same type in
/// data is not stored so. Existing tables have these types, so the list must not change.
fn as_declared(field: &Field, text_extensions: &[String]) -> Field {
    let declared = |member: &Field| as_declared(member, text_extensions);
    let extension = field.extension_type_name();
    let is_text = !is_uuid(field) && text_extensions.iter().any(|name| Some(&**name) == extension);
    let ty = match field.data_type() {
        ty if is_text || follows_the_data(ty) => DataType::Utf8,
        DataType::Interval(_) | DataType::Union(..) | DataType::RunEndEncoded(..) => DataType::Utf8,
        DataType::Dictionary(_, values) if **values == DataType::Utf8View => DataType::Utf8,
        DataType::Struct(members) => {
            DataType::Struct(members.iter().map(|member| declared(member)).collect())
        }
        DataType::Map(entries, sorted) => DataType::Map(declared(entries).into(), *sorted),
        ty => match list_item(ty) {
            Some(item) => DataType::List(declared(item).into()),
            None => ty.clone(),
        },
    };
    field.clone().with_data_type(ty)
}
