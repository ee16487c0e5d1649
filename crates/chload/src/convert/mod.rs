//! Exact conversion of Arrow arrays into the values that a column stores.
//!
//! Every value is stored as it is or refused; the server is left nothing to coerce. Converting an
//! empty array checks only that the types can meet, which is how the planner asks.

mod dates;
pub(crate) mod fast_parse;
mod input;
mod json;
mod nested;
mod notation;
mod number;
mod number_extent;
mod numeric;
pub(crate) mod render;
mod stored_range;
mod temporal;
mod text;

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray, StringArray, new_empty_array};
use arrow_buffer::Buffer;
use arrow_schema::{ArrowError, DataType, Field};
use chrono_tz::Tz;

pub(crate) use dates::{Dates, has_short_year};
pub(crate) use input::{Inferred, InputColumn, Nulls};
pub(crate) use json::members;
pub(crate) use nested::member_of;
pub(crate) use notation::{DecimalStyle, Notation, Placeholders};
pub(crate) use number::{Number, parse_float, parse_short};
pub(crate) use number_extent::NumberExtent;
pub(crate) use text::strings;

use self::stored_range::{LOSES_DIGITS, StoredRange, fixed, raw, shifted};
use crate::base::error::{Error, Result};
use crate::base::time::{self, Calendar};
use crate::native::ColumnData;
use crate::schema::types::{ColumnType, Note, is_text, value_type};

/// What holds for every column of a load.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    /// Whether values may cross type families.
    pub cast: bool,
    /// The zone of timestamps that have none, if not the column's.
    pub zone: Option<Tz>,
    pub server_zone: Tz,
    pub calendar: Calendar,
}

impl Rules {
    /// The zone of a timestamp column whose type names `zone`.
    pub fn zone_of(&self, zone: Option<&str>) -> Result<Tz> {
        zone.map_or(Ok(self.server_zone), time::zone)
    }
}

/// Converts the arrays of one input column.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Converter<'a> {
    pub rules: &'a Rules,
    /// Set when the values are cells of a text file, which are parsed as any type.
    pub cells: Option<&'a Notation>,
    pub note: Option<Note>,
}

/// Why an array does not go into a column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Misfit {
    /// The types are of different families.
    Family {
        castable: bool,
    },
    /// The types cannot meet, for this reason.
    Type(String),
    Null {
        row: usize,
    },
    Value {
        row: usize,
        why: Why,
    },
}

/// What is wrong with a value, where "does not fit" does not say it all.
pub(crate) type Why = Option<Cow<'static, str>>;

type Converted<T = ColumnData> = std::result::Result<T, Misfit>;

impl From<ArrowError> for Misfit {
    fn from(error: ArrowError) -> Self {
        Self::Type(error.to_string())
    }
}

impl Misfit {
    pub fn row(&self) -> Option<usize> {
        match self {
            Self::Null { row } | Self::Value { row, .. } => Some(*row),
            _ => None,
        }
    }

    /// The problem in words, given the text of the offending value.
    pub fn explain(&self, value: &str, input: &DataType, ty: &ColumnType) -> String {
        match self {
            Self::Family { .. } => format!("the input is {input}, and the column is {ty}"),
            Self::Type(why) => format!("{input} does not go into {ty}: {why}"),
            Self::Null { .. } => format!("null does not fit {ty}"),
            Self::Value { why: None, .. } => format!("{value} does not fit {ty}"),
            Self::Value { why: Some(why), .. } => format!("{value} does not fit {ty}: {why}"),
        }
    }
}

impl Converter<'_> {
    /// Checks that values of `field` may go into `ty`, if each of them fits.
    pub fn check(self, field: &Field, ty: &ColumnType) -> Converted<()> {
        self.convert(field, &new_empty_array(field.data_type()), &ty.plain()).map(drop)
    }

    /// Converts `array` to `ty`, which is [`ColumnType::plain`].
    pub fn convert(self, field: &Field, array: &ArrayRef, ty: &ColumnType) -> Converted {
        let array = &self.decoded(array)?;
        let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        if let ColumnType::Nullable(ty) = ty {
            let values = Box::new(self.values(field, array, ty)?);
            let map = match &nulls {
                Some(nulls) => nulls.iter().map(|valid| u8::from(!valid)).collect(),
                None => vec![0; array.len()],
            };
            let nulls = Buffer::from_vec(map);
            return Ok(ColumnData::Nullable { nulls, values });
        }
        match nulls.and_then(|nulls| nulls.iter().position(|valid| !valid)) {
            Some(row) => Err(Misfit::Null { row }),
            None => self.values(field, array, ty),
        }
    }

    fn decoded(self, array: &ArrayRef) -> Converted<ArrayRef> {
        if let Some(placeholders) = self.cells.and_then(|notation| notation.placeholders) {
            let cells = strings(array)?;
            let is_null = BooleanArray::from_unary(&cells, |cell| placeholders.holds(cell));
            return Ok(arrow_select::nullif::nullif(array, &is_null)?);
        }
        let values = value_type(array.data_type());
        if is_text(values) && matches!(array.data_type(), DataType::Dictionary(..)) {
            // Views share the dictionary's bytes.
            return Ok(arrow_cast::cast(array, &DataType::Utf8View)?);
        }
        Ok(render::decoded(array)?)
    }

    /// Converts the non-null values, and puts the type's zero in place of the others.
    fn values(self, field: &Field, array: &ArrayRef, ty: &ColumnType) -> Converted {
        use ColumnType as T;
        if array.data_type().is_null() {
            // Nulls of no type are cells that happen to be empty, and those go into any column.
            let cells = arrow_array::new_null_array(&DataType::Utf8View, array.len());
            return self.plain_cells().values(field, &cells, ty);
        }
        match ty {
            T::Bool | T::Int { .. } | T::Float32 | T::Float64 | T::Decimal { .. } => {
                numeric::convert(self, array, ty)
            }
            T::Date | T::Date32 | T::DateTime { .. } | T::DateTime64 { .. } => {
                temporal::convert(self, array, ty)
            }
            T::Array(_) | T::Tuple(_) | T::Map(..) => nested::convert(self, array, ty),
            T::Other(_) => Err(Misfit::Type("chload does not write this type".to_owned())),
            _ => text::convert(self, field, array, ty),
        }
    }

    /// The same converter, for plainly spelled text that is to be parsed as the column's type.
    fn plain_cells(self) -> Self {
        let cells = Some(&notation::PLAIN);
        Self { cells, ..self }
    }

    /// Whether values of this type are text. The cells of a text file come as views of bytes.
    fn is_text(self, input: &DataType) -> bool {
        is_text(input) || (self.cells.is_some() && input == &DataType::BinaryView)
    }

    /// Allows crossing families if the caller asked for it, or the input has no types.
    fn cross(self) -> Converted<()> {
        let allowed = self.rules.cast || self.cells.is_some();
        allowed.then_some(()).ok_or(Misfit::Family { castable: true })
    }
}

impl<'a> Converter<'a> {
    fn notation(self) -> &'a Notation {
        self.cells.unwrap_or(&notation::PLAIN)
    }
}

/// Parses values that the user typed, as `ty`.
pub(crate) fn literals(values: &[String], ty: &ColumnType, rules: &Rules) -> Result<ColumnData> {
    let array: ArrayRef = Arc::new(StringArray::from_iter_values(values));
    let field = Field::new("", DataType::Utf8, false);
    let converter = Converter { rules, cells: None, note: None };
    converter.plain_cells().convert(&field, &array, ty).map_err(|misfit| {
        let value = misfit.row().map(|row| render::describe(&field, &array, row));
        Error::data(misfit.explain(&value.unwrap_or_default(), &DataType::Utf8, ty))
    })
}

#[cfg(test)]
mod tests;
