//! The `schema=` keyword as an Arrow schema.

use std::collections::HashMap;

use chload::Result;
use chload::arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use chload::support::bug;
use pyo3::prelude::*;
use pyo3_arrow::PySchema;

/// What `chload._schema.declare` returns.
#[derive(FromPyObject)]
pub enum DeclaredSchema {
    Arrow {
        schema: PySchema,
        extensions: Vec<String>,
    },
    /// The fields of a class. They are not an Arrow schema yet, because PyArrow may be absent.
    Fields(Vec<DeclaredField>),
}

/// A `chload._schema.Field`.
#[derive(FromPyObject)]
pub struct DeclaredField {
    name: String,
    kind: String,
    nullable: bool,
    members: Vec<DeclaredField>,
}

impl DeclaredSchema {
    /// The names of its extension types that PyArrow has registered.
    pub fn extensions(&self) -> Vec<String> {
        match self {
            Self::Arrow { extensions, .. } => extensions.clone(),
            Self::Fields(_) => Vec::new(),
        }
    }

    pub fn into_arrow(self) -> Result<SchemaRef> {
        match self {
            Self::Arrow { schema, .. } => Ok(schema.into_inner()),
            Self::Fields(fields) => Ok(Schema::new(arrow_fields(&fields)?).into()),
        }
    }
}

fn arrow_fields(fields: &[DeclaredField]) -> Result<Vec<Field>> {
    fields.iter().map(arrow_field).collect()
}

fn arrow_field(declared: &DeclaredField) -> Result<Field> {
    let members = arrow_fields(&declared.members)?;
    let mut metadata = HashMap::new();
    let ty = match (declared.kind.as_str(), members.as_slice()) {
        ("unknown", []) => DataType::Null,
        ("bool", []) => DataType::Boolean,
        ("int", []) => DataType::Int64,
        ("float", []) => DataType::Float64,
        ("decimal", []) => DataType::Decimal128(38, 9),
        ("text", []) => DataType::Utf8,
        ("date", []) => DataType::Date32,
        ("timestamp", []) => DataType::Timestamp(TimeUnit::Microsecond, None),
        ("uuid", []) => {
            metadata.insert("ARROW:extension:name".to_owned(), "arrow.uuid".to_owned());
            DataType::FixedSizeBinary(16)
        }
        ("list", [item]) => DataType::List(item.clone().into()),
        ("map", [_, _]) => {
            DataType::Map(Field::new_struct("entries", members, false).into(), false)
        }
        (kind, _) => return Err(bug(format!("a field is of the unknown kind {kind}"))),
    };
    Ok(Field::new(&declared.name, ty, declared.nullable).with_metadata(metadata))
}
