//! What is known about the columns of an input before they are converted.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef};

use super::{Notation, NumberExtent};
use crate::schema::types::{ColumnType, Nested, children, column_type};

pub(crate) const VARIANT: &str = "it holds Parquet's VARIANT, whose encoding is not read";

/// What is known about one column of an input.
#[derive(Clone, Debug)]
pub(crate) struct InputColumn {
    pub field: FieldRef,
    pub nulls: Nulls,
    /// Whether some records may omit its key, which is not the same as a null.
    pub is_sparse: bool,
    /// Whether it is loaded only into a column that the table already has.
    pub is_optional: bool,
    /// Why its values cannot be loaded, though they can be read.
    pub obstacle: Option<String>,
    /// Set for a column of a text file, whose cells are parsed as the target column's type.
    pub cells: Option<Notation>,
    /// Set for a column of a text file once it has been surveyed.
    pub inferred: Option<Inferred>,
    /// Set for a column of a query's result, whose field gives only its name.
    pub result_type: Option<ColumnType>,
}

/// Whether a column holds a null. Where files differ, the greatest variant holds for the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Nulls {
    Absent,
    /// Only reading the rows would tell.
    Unknown,
    /// A Parquet file has no statistics for it.
    Unstated,
    Present,
}

/// The type that the cells of a text column need, as a survey of the files found it.
#[derive(Clone, Debug)]
pub(crate) struct Inferred {
    pub ty: ColumnType,
    /// The numbers among the cells, by which an existing column may have to be widened.
    pub extent: NumberExtent,
}

impl InputColumn {
    pub fn typed(field: &FieldRef, nulls: Nulls) -> Self {
        let optional = field.is_nullable() || field.data_type().is_null();
        Self {
            field: field.clone(),
            nulls: if optional { nulls } else { Nulls::Absent },
            is_sparse: false,
            is_optional: false,
            obstacle: obstacle(field),
            cells: None,
            inferred: None,
            result_type: None,
        }
    }

    /// A column of text about which only its name is known.
    pub fn of_cells(name: &str) -> Self {
        let field = Arc::new(Field::new(name, DataType::Utf8View, true));
        Self { cells: Some(Notation::default()), ..Self::typed(&field, Nulls::Unknown) }
    }

    pub fn of_query(name: &str, ty: ColumnType) -> Self {
        let field = Arc::new(Field::new(name, DataType::Utf8, ty.is_nullable()));
        Self { result_type: Some(ty), ..Self::typed(&field, Nulls::Unknown) }
    }

    /// The type of a new column for this one, not yet nullable.
    pub fn new_type(&self, nested: Nested) -> Option<ColumnType> {
        if let Some(ty) = &self.result_type {
            return Some(ty.not_nullable());
        }
        let inferred = self.inferred.as_ref().map(|inferred| inferred.ty.clone());
        inferred.or_else(|| column_type(&self.field, nested))
    }

    /// The type that a column of the base type `ty` is widened to for this one, if any.
    pub fn widens(&self, ty: &ColumnType) -> Option<ColumnType> {
        match &self.inferred {
            Some(inferred) => inferred.extent.wider(ty),
            None => self
                .new_type(Nested::Json)
                .filter(|input_type| ty.widens_to(input_type.base()))
                .map(|wider| wider.base().clone()),
        }
    }
}

/// Why the values of an Arrow extension type would be wrong as what they are stored as.
fn obstacle(field: &Field) -> Option<String> {
    match field.extension_type_name() {
        Some("pandas.period") => {
            Some("it holds pandas periods, of which Arrow has only the ordinals".to_owned())
        }
        Some("arrow.parquet.variant" | "parquet.variant") => Some(VARIANT.to_owned()),
        _ => children(field.data_type()).iter().find_map(|child| obstacle(child)),
    }
}
