//! The walk over a column's type: nulls, arrays, maps, tuples and the typed paths of `JSON`.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, StringArray, StructArray};
use arrow_array::{new_empty_array, new_null_array};
use arrow_buffer::Buffer;
use arrow_schema::{DataType, Field};

use super::context::{Rules, ValueContext};
use super::lists::{refuse_nulls, row_of_item};
use super::misfit::{Converted, Misfit, NOT_CASTABLE};
use super::notation::{Notation, PLAIN};
use super::text::strings;
use super::{json, numeric, render, temporal, text};
use crate::base::error::{Error, Result};
use crate::native::ColumnData;
use crate::schema::types::{ColumnType, Member, Note, is_text, value_type};

/// Converts the arrays of one input column.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Converter<'a> {
    pub rules: &'a Rules,
    /// Set when the values are cells of a text file, which are parsed as any type.
    pub cells: Option<&'a Notation>,
    /// The target column's note, which gives the unit of a time or duration.
    pub note: Option<Note>,
}

impl<'a> Converter<'a> {
    /// Checks that the type of `field` may go into `ty`, by converting an empty array.
    pub fn check(self, field: &Field, ty: &ColumnType) -> Converted<()> {
        self.convert(field, &new_empty_array(field.data_type()), &ty.plain())?;
        Ok(())
    }

    /// Converts `array` to `ty`, which must be [`ColumnType::plain`].
    pub fn convert(self, field: &Field, array: &ArrayRef, ty: &ColumnType) -> Converted {
        let array = &self.decode(array)?;
        let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        let ColumnType::Nullable(ty) = ty else {
            refuse_nulls(nulls.as_ref())?;
            return self.convert_values(field, array, ty);
        };
        let values = Box::new(self.convert_values(field, array, ty)?);
        let null_map = match &nulls {
            Some(nulls) => nulls.iter().map(|valid| u8::from(!valid)).collect(),
            None => vec![0; array.len()],
        };
        Ok(ColumnData::Nullable { nulls: Buffer::from_vec(null_map), values })
    }

    /// Undoes dictionary and run-length encoding, and makes nulls of placeholders such as `N/A`.
    fn decode(self, array: &ArrayRef) -> Converted<ArrayRef> {
        if let Some(placeholders) = self.cells.and_then(|notation| notation.placeholders) {
            let cells = strings(array)?;
            let is_null = BooleanArray::from_unary(&cells, |cell| placeholders.holds(cell));
            return Ok(arrow_select::nullif::nullif(array, &is_null)?);
        }
        let values = value_type(array.data_type());
        if is_text(values) && matches!(array.data_type(), DataType::Dictionary(..)) {
            // Views share the dictionary's bytes, so no string is copied.
            return Ok(arrow_cast::cast(array, &DataType::Utf8View)?);
        }
        Ok(render::decoded(array)?)
    }

    /// Converts the non-null values, and puts the type's zero in place of the others.
    fn convert_values(self, field: &Field, array: &ArrayRef, ty: &ColumnType) -> Converted {
        use ColumnType as T;
        if array.data_type().is_null() {
            // Nulls of no type go into any column, as the empty cells of a text file do.
            let cells = new_null_array(&DataType::Utf8View, array.len());
            return self.for_plain_cells().convert_values(field, &cells, ty);
        }
        match ty {
            T::Bool | T::Int { .. } | T::Float32 | T::Float64 | T::Decimal { .. } => {
                numeric::convert(self.context(), array, ty)
            }
            T::Date | T::Date32 | T::DateTime { .. } | T::DateTime64 { .. } => {
                temporal::convert(self.context(), array, ty)
            }
            T::Array(_) | T::Tuple(_) | T::Map(..) => self.convert_nested(array, ty),
            T::Json(parameters) => {
                let documents = text::as_bytes(self.context(), field, array, ty)?;
                json::check_documents(&documents)?;
                for parameter in parameters {
                    if let Some((path, ty)) = json::typed_path(parameter) {
                        self.check_typed_path(&json::cells_at_path(&documents, &path)?, &ty)?;
                    }
                }
                Ok(json::stored_documents(&documents))
            }
            T::Other(_) => Err(Misfit::Type("chload does not write this type".to_owned())),
            _ => text::convert(self.context(), field, array, ty),
        }
    }

    /// Converts to an `Array`, a `Tuple` or a `Map`.
    fn convert_nested(self, array: &ArrayRef, ty: &ColumnType) -> Converted {
        if self.context().is_text(array.data_type()) {
            self.context().require_cast()?;
            let parsed = json::split_one_level(&strings(array)?, ty)?;
            return self.for_plain_cells().convert_nested(&parsed, ty);
        }
        if let ColumnType::Tuple(members) = ty
            && let Some(input) = array.as_struct_opt()
        {
            return self.convert_tuple(input, members);
        }
        let (field, items, offsets) = render::items(array).ok_or(NOT_CASTABLE)?;
        let (items, offsets) = render::used(&items, offsets);
        let converted = match ty {
            ColumnType::Array(item) => self.convert(&field, &items, item),
            ColumnType::Map(key, value) => self.convert_entries(&items, key, value),
            _ => Err(NOT_CASTABLE),
        };
        match converted {
            Ok(items) => Ok(ColumnData::Array { offsets, items: Box::new(items) }),
            Err(misfit) => Err(misfit.in_outer_row(|item| row_of_item(&offsets, item))),
        }
    }

    /// Converts the entries of maps, which are stored as tuples of a key and a value.
    fn convert_entries(
        self,
        entries: &ArrayRef,
        key: &ColumnType,
        value: &ColumnType,
    ) -> Converted {
        let entries = entries.as_struct_opt().ok_or(NOT_CASTABLE)?;
        let [key_field, value_field] = &entries.fields()[..] else {
            return Err(NOT_CASTABLE);
        };
        refuse_nulls(entries.nulls())?;
        let keys = self.convert(key_field, entries.column(0), key)?;
        let values = self.convert(value_field, entries.column(1), value)?;
        Ok(ColumnData::Tuple(vec![keys, values]))
    }

    /// Converts structs to a tuple. An element that the input lacks is null.
    fn convert_tuple(self, input: &StructArray, members: &[Member]) -> Converted {
        let sources = match_members(input, members)?;
        let mut columns = Vec::with_capacity(members.len());
        for (member, source) in members.iter().zip(sources) {
            let column = match source {
                Some(index) => {
                    self.convert(&input.fields()[index], input.column(index), &member.ty)
                }
                None if member.ty.is_nullable() => {
                    let nulls = new_null_array(&DataType::Null, input.len());
                    self.convert(&Field::new("", DataType::Null, true), &nulls, &member.ty)
                }
                None => Err(Misfit::Type(format!("the input lacks the element {member}"))),
            };
            columns.push(column.map_err(|misfit| misfit.in_outer_row(|row| row))?);
        }
        Ok(ColumnData::Tuple(columns))
    }

    /// Checks that the `cells` at a path of JSON documents fit the type that the column gives that
    /// path. Nulls pass: a path that a document lacks reads as its type's default.
    fn check_typed_path(self, cells: &ArrayRef, ty: &ColumnType) -> Converted<()> {
        let field = Field::new("", cells.data_type().clone(), true);
        self.for_plain_cells()
            .convert_values(&field, cells, ty.base())
            .map_err(|misfit| misfit.in_outer_row(|row| row))?;
        Ok(())
    }

    /// The same converter, for plainly spelled text that is to be parsed as the column's type.
    fn for_plain_cells(self) -> Self {
        Self { cells: Some(&PLAIN), ..self }
    }

    fn context(self) -> ValueContext<'a> {
        ValueContext { rules: self.rules, cells: self.cells, note: self.note }
    }
}

/// For each element of a tuple, the field of `input` that fills it. They match by name, or by
/// position if the tuple has no names. A field that fills no element is refused.
fn match_members(input: &StructArray, members: &[Member]) -> Converted<Vec<Option<usize>>> {
    let fields = input.fields();
    let mut sources = Vec::with_capacity(members.len());
    for (position, member) in members.iter().enumerate() {
        sources.push(match &member.name {
            Some(name) => fields.find(name).map(|(index, _)| index),
            None if position < fields.len() => Some(position),
            None => None,
        });
    }
    for (index, field) in fields.iter().enumerate() {
        if !sources.contains(&Some(index)) {
            return Err(Misfit::Type(format!("the tuple has no element for `{}`", field.name())));
        }
    }
    Ok(sources)
}

/// Parses values that the user typed, as `ty`.
pub(crate) fn literals(values: &[String], ty: &ColumnType, rules: &Rules) -> Result<ColumnData> {
    let array: ArrayRef = Arc::new(StringArray::from_iter_values(values));
    let field = Field::new("", DataType::Utf8, false);
    let converter = Converter { rules, cells: Some(&PLAIN), note: None };
    converter.convert(&field, &array, ty).map_err(|misfit| {
        let value = misfit.row().map(|row| render::describe(&field, &array, row));
        Error::data(misfit.explain(&value.unwrap_or_default(), &DataType::Utf8, ty))
    })
}
