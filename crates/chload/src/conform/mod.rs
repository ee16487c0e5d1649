//! Exact conversion of Arrow arrays into the values that a column stores.
//!
//! Every value is stored as it is or refused; the server is left nothing to coerce. Converting an
//! empty array checks only that the types can meet, which is how the planner asks.

mod dates;
mod json;
mod nested;
mod notation;
mod number;
mod numeric;
pub(crate) mod quick;
mod temporal;
mod text;

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BinaryViewArray, BooleanArray, StringArray, new_empty_array};
use arrow_buffer::{Buffer, NullBuffer};
use arrow_schema::{ArrowError, DataType, Field};
use chrono_tz::Tz;

pub(crate) use dates::{Dates, has_short_year};
pub(crate) use json::members;
pub(crate) use nested::member_of;
pub(crate) use notation::{Marks, Notation, Placeholders};
pub(crate) use number::{Number, parse_float, parse_short};
pub(crate) use text::strings;

use crate::error::{Error, Result};
use crate::native::Column;
use crate::render;
use crate::time::{self, Calendar};
use crate::types::{ColumnType, Note, is_text, value_type};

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

type Converted<T = Column> = std::result::Result<T, Misfit>;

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
            return Ok(Column::Nullable { nulls, values });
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
pub(crate) fn literals(values: &[String], ty: &ColumnType, rules: &Rules) -> Result<Column> {
    let array: ArrayRef = Arc::new(StringArray::from_iter_values(values));
    let field = Field::new("", DataType::Utf8, false);
    let converter = Converter { rules, cells: None, note: None };
    converter.plain_cells().convert(&field, &array, ty).map_err(|misfit| {
        let value = misfit.row().map(|row| render::describe(&field, &array, row));
        Error::data(misfit.explain(&value.unwrap_or_default(), &DataType::Utf8, ty))
    })
}

/// Builds a fixed-width column from the little-endian bytes of each non-null value.
fn fixed<const N: usize>(
    rows: usize,
    nulls: Option<&NullBuffer>,
    mut value: impl FnMut(usize) -> std::result::Result<[u8; N], Why>,
) -> Converted {
    let mut bytes = vec![[0; N]; rows];
    for (row, slot) in bytes.iter_mut().enumerate() {
        if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
            *slot = value(row).map_err(|why| Misfit::Value { row, why })?;
        }
    }
    Ok(Column::Fixed { width: N, bytes: Buffer::from_vec(bytes.into_flattened()) })
}

/// The numbers that a column of at most 128 bits stores.
#[derive(Clone, Copy, Debug)]
struct Slot {
    width: usize,
    least: i128,
    greatest: i128,
}

impl Slot {
    fn of(ty: &ColumnType, rules: &Rules) -> Option<Self> {
        let (least, greatest) = ty.range(rules.calendar)?;
        Some(Self { width: ty.width()?, least, greatest })
    }

    /// Builds the column from each non-null value's number, which must be in range.
    fn fill(
        self,
        array: &dyn Array,
        value: impl Fn(usize) -> std::result::Result<i128, Why>,
    ) -> Converted {
        let (rows, nulls) = (array.len(), array.nulls());
        let checked = |row| {
            let number = value(row)?;
            (self.least..=self.greatest).contains(&number).then_some(number).ok_or(None)
        };
        match self.width {
            1 => fixed(rows, nulls, |row| Ok((checked(row)? as u8).to_le_bytes())),
            2 => fixed(rows, nulls, |row| Ok((checked(row)? as u16).to_le_bytes())),
            4 => fixed(rows, nulls, |row| Ok((checked(row)? as u32).to_le_bytes())),
            8 => fixed(rows, nulls, |row| Ok((checked(row)? as u64).to_le_bytes())),
            _ => fixed(rows, nulls, |row| Ok(checked(row)?.to_le_bytes())),
        }
    }

    /// Like [`Slot::fill`] for text. `quick` reads most cells from their views alone, and `value` is
    /// asked only for the others.
    fn fill_cells(
        self,
        cells: &BinaryViewArray,
        quick: impl Fn(u128) -> Option<i64>,
        value: &dyn Fn(usize) -> std::result::Result<i128, Why>,
    ) -> Converted {
        #[inline(never)]
        fn column<const N: usize>(
            slot: Slot,
            cells: &BinaryViewArray,
            quick: impl Fn(u128) -> Option<i64>,
            value: &dyn Fn(usize) -> std::result::Result<i128, Why>,
        ) -> Converted {
            let range = slot.least..=slot.greatest;
            let least = slot.least.max(i64::MIN.into()) as i64;
            let greatest = slot.greatest.min(i64::MAX.into()) as i64;
            let mut bytes = vec![[0; N]; cells.len()];
            for (row, (stored, view)) in bytes.iter_mut().zip(cells.views().iter()).enumerate() {
                let number = match quick(*view) {
                    _ if cells.is_null(row) => continue,
                    Some(number) if least <= number && number <= greatest => number.into(),
                    _ => value(row)
                        .and_then(|number| range.contains(&number).then_some(number).ok_or(None))
                        .map_err(|why| Misfit::Value { row, why })?,
                };
                stored.copy_from_slice(&i128::to_le_bytes(number)[..N]);
            }
            Ok(Column::Fixed { width: N, bytes: Buffer::from_vec(bytes.into_flattened()) })
        }
        match self.width {
            1 => column::<1>(self, cells, quick, value),
            2 => column::<2>(self, cells, quick, value),
            4 => column::<4>(self, cells, quick, value),
            8 => column::<8>(self, cells, quick, value),
            _ => column::<16>(self, cells, quick, value),
        }
    }

    /// Stores the integers of a primitive array, each multiplied by `10^shift`. An array that is
    /// already what the column stores is checked and shared, not copied.
    fn rescale<T>(self, array: &dyn Array, shift: i32) -> Converted
    where
        T: arrow_buffer::ArrowNativeType + Into<i128> + Ord,
    {
        let values = raw::<T>(array);
        if shift == 0 && size_of::<T>() == self.width && array.null_count() == 0 {
            let (least, greatest) = (values.iter().copied().min(), values.iter().copied().max());
            let in_range = |n: T| (self.least..=self.greatest).contains(&n.into());
            if least.is_none_or(in_range) && greatest.is_none_or(in_range) {
                let bytes = values.into_inner();
                let width = self.width;
                return Ok(Column::Fixed { width, bytes });
            }
        }
        match shift {
            0 => self.fill(array, |row| Ok(values[row].into())),
            _ => self.fill(array, |row| shifted(values[row].into(), shift)),
        }
    }
}

/// The values of a primitive array whose native type is `T`.
fn raw<T: arrow_buffer::ArrowNativeType>(array: &dyn Array) -> arrow_buffer::ScalarBuffer<T> {
    let data = array.to_data();
    arrow_buffer::ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

const LOSES_DIGITS: Why = Some(Cow::Borrowed("digits would be lost"));

/// `number * 10^shift`, if that is an integer.
#[inline]
fn shifted(number: i128, shift: i32) -> std::result::Result<i128, Why> {
    const POWERS: [i128; 39] = {
        let mut powers = [1; 39];
        let mut at = 1;
        while at < powers.len() {
            powers[at] = powers[at - 1] * 10;
            at += 1;
        }
        powers
    };
    match POWERS.get(shift.unsigned_abs() as usize) {
        _ if number == 0 || shift == 0 => Ok(number),
        Some(power) if shift > 0 => number.checked_mul(*power).ok_or(None),
        Some(power) if number % power == 0 => Ok(number / power),
        None if shift > 0 => Err(None),
        _ => Err(LOSES_DIGITS),
    }
}

#[cfg(test)]
mod tests;
