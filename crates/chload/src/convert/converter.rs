//! The walk over a column's type: nulls, arrays, maps, tuples and the typed paths of `JSON`.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, StringArray, StructArray};
use arrow_array::{new_empty_array, new_null_array};
use arrow_buffer::{BooleanBuffer, Buffer};
use arrow_schema::{DataType, Field};

use super::context::{Quotes, Rules, ValueContext};
use super::lists::{refuse_nulls, row_of_item};
use super::misfit::{Converted, Misfit, NOT_CASTABLE};
use super::notation::PLAIN;
use super::text::strings;
use super::{
    clock_time, exported, floats, geometry, json, numeric, render, temporal, text, variant,
};
use crate::base::error::{Error, Result};
use crate::native::ColumnData;
use crate::schema::types::{ColumnType, Member, carrier, is_binary, is_text, value_type};

/// Converts the arrays of one input column.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Converter<'a>(pub ValueContext<'a>);

impl<'a> Converter<'a> {
    /// Checks that the type of `field` may go into `ty`, by converting an empty array.
    pub fn check(self, field: &Field, ty: &ColumnType) -> Converted<()> {
        self.convert(field, &new_empty_array(field.data_type()), &ty.plain())?;
        Ok(())
    }

    /// Converts `array` to `ty`, which must be [`ColumnType::plain`].
    pub fn convert(self, field: &Field, array: &ArrayRef, ty: &ColumnType) -> Converted {
        let array = &self.decode(array)?;
        if ty.is_variant() {
            return variant::convert(
                &|context, field, array, ty| Converter(context).convert(field, array, ty),
                self.0,
                field,
                array,
                ty,
            );
        }
        let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        let ColumnType::Nullable(ty) = ty else {
            if let Some(nulls) = &nulls
                && self.0.allowances.null_as_default
            {
                return self.convert_with_defaults(field, array, ty, &!nulls.inner());
            }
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

    /// Like [`Converter::convert`], but the rows that are `defaulted` get the default of `ty`.
    pub fn convert_with_defaults(
        self,
        field: &Field,
        array: &ArrayRef,
        ty: &ColumnType,
        defaulted: &BooleanBuffer,
    ) -> Converted {
        let is_given = BooleanArray::new(!defaulted, None);
        let given = arrow_select::filter::filter(array, &is_given)?;
        let values = self.convert(field, &given, ty).map_err(|misfit| {
            misfit.in_row(|row| is_given.values().set_indices().nth(row).unwrap_or(row))
        })?;
        if let Some(counts) = self.0.counts {
            counts.defaulted.update(|count| count + defaulted.count_set_bits() as u64);
        }

        let mut picks = vec![(0, 0); array.len()];
        for (position, row) in is_given.values().set_indices().enumerate() {
            picks[row] = (1, position);
        }
        Ok(ColumnData::interleave(&[&ColumnData::blank(ty, 1), &values], &picks))
    }

    /// Undoes dictionary and run-length encoding, and makes nulls of placeholders such as `N/A`.
    pub fn decode(self, array: &ArrayRef) -> Converted<ArrayRef> {
        if let Some(placeholders) = self.0.cells.and_then(|notation| notation.placeholders) {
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
        let is_composite = matches!(ty, T::Array(_) | T::Tuple(_) | T::Map(..));
        if self.0.quotes != Quotes::Removed && !is_composite && self.0.is_text(array.data_type()) {
            let cells = variant::unquoted(&strings(array)?, ty, self.0.quotes)?;
            return self.with_quotes(Quotes::Removed).convert_values(field, &cells, ty);
        }
        if let Some(converted) = exported::convert(self.0, array, ty) {
            return converted;
        }
        match ty {
            T::Bool | T::Int { .. } | T::Decimal { .. } => numeric::convert(self.0, array, ty),
            T::BFloat16 | T::Float32 | T::Float64 => floats::convert(self.0, array, ty),
            T::Time | T::Time64 { .. } => clock_time::convert(self.0, array, ty),
            T::Geo(geo) if self.0.is_text(array.data_type()) || is_binary(array.data_type()) => {
                let shapes = geometry::as_arrays(&strings(array)?, *geo)?;
                self.for_plain_cells().convert_nested(&shapes, &carrier(ty))
            }
            T::Geo(_) => self.convert_nested(array, &carrier(ty)),
            T::Date | T::Date32 | T::DateTime { .. } | T::DateTime64 { .. } => {
                temporal::convert(self.0, array, ty)
            }
            T::Array(_) | T::Tuple(_) | T::Map(..) => self.convert_nested(array, ty),
            T::Json(parameters) => {
                let documents = text::as_bytes(self.0, field, array, ty)?;
                json::check_documents(&documents)?;
                for parameter in parameters {
                    if let Some((path, ty)) = json::typed_path(parameter) {
                        self.check_typed_path(&json::cells_at_path(&documents, &path)?, &ty)?;
                    }
                }
                Ok(json::stored_documents(&documents))
            }
            T::Other(_) => Err(Misfit::Type("chload does not write this type".to_owned())),
            _ => text::convert(self.0, field, array, ty),
        }
    }

    /// Converts to an `Array`, a `Tuple` or a `Map`.
    fn convert_nested(self, array: &ArrayRef, ty: &ColumnType) -> Converted {
        if self.0.is_text(array.data_type()) {
            self.0.require_cast()?;
            let quotes = match self.0.quotes {
                Quotes::Removed if ty.any(&ColumnType::is_variant) => Quotes::Kept,
                quotes => quotes,
            };
            let parsed = json::split_one_level(&strings(array)?, ty, quotes)?;
            return self.for_plain_cells().with_quotes(quotes).convert_nested(&parsed, ty);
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
        let keys = self.with_quotes(Quotes::Removed).convert(key_field, entries.column(0), key)?;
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
                None if member.ty.is_nullable() || self.0.allowances.null_as_default => {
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
        // The server reads the path from the document's own text, so no allowance can apply.
        Converter(ValueContext::exact(self.0.rules, Some(&PLAIN)))
            .convert_values(&field, cells, ty.base())
            .map_err(|misfit| misfit.in_outer_row(|row| row))?;
        Ok(())
    }

    /// The same converter, for plainly spelled text that is to be parsed as the column's type.
    pub fn for_plain_cells(self) -> Self {
        Self(ValueContext { cells: Some(&PLAIN), ..self.0 })
    }

    pub fn with_quotes(self, quotes: Quotes) -> Self {
        Self(ValueContext { quotes, ..self.0 })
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
    let converter = Converter(ValueContext::exact(rules, Some(&PLAIN)));
    converter.convert(&field, &array, ty).map_err(|misfit| {
        let value = misfit.row().map(|row| render::describe(&field, &array, row));
        Error::data(misfit.explain(&value.unwrap_or_default(), &DataType::Utf8, ty))
    })
}
