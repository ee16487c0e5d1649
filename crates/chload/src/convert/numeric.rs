//! Into integers, decimals, floats and booleans.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::{ArrowNativeType, i256};
use arrow_schema::DataType;
use ethnum::{I256, U256};

use super::context::ValueContext;
use super::fast_parse;
use super::misfit::{Converted, LOSES_DIGITS, NOT_CASTABLE, Why};
use super::notation::DecimalStyle;
use super::number::{Float, NOT_A_NUMBER, Number, parse_float, parse_short};
use super::stored_range::{StoredRange, fixed, raw, shifted};
use super::text::strings;
use crate::native::ColumnData;
use crate::schema::types::{ColumnType, Note, unit_digits};

pub(super) fn convert(context: ValueContext<'_>, array: &ArrayRef, ty: &ColumnType) -> Converted {
    let input = array.data_type();
    // Times of day and durations are stored as counts of their unit.
    let is_count =
        matches!(input, DataType::Time32(_) | DataType::Time64(_) | DataType::Duration(_));
    let is_convertible =
        input.is_numeric() || is_count || context.is_text(input) || input == &DataType::Boolean;
    if !is_convertible {
        return Err(NOT_CASTABLE);
    }
    let same_family = match ty {
        ColumnType::Bool => input == &DataType::Boolean,
        // Arrow has no integers this wide, so they come as decimals or text.
        ColumnType::Int { bits: 128.., .. } => !input.is_floating() && input != &DataType::Boolean,
        ColumnType::Int { .. } => input.is_integer() || is_count,
        ColumnType::Decimal { .. } => decimal_scale(input).is_some(),
        _ => input.is_floating(),
    };
    if !same_family {
        context.require_cast()?;
    }
    match ty {
        ColumnType::Float32 => to_f32(context, array),
        ColumnType::Float64 => to_f64(context, array),
        _ if context.is_text(input) => parse(context, array, ty),
        _ => to_scaled(context, array, ty),
    }
}

fn decimal_scale(ty: &DataType) -> Option<i32> {
    match ty {
        DataType::Decimal32(_, scale)
        | DataType::Decimal64(_, scale)
        | DataType::Decimal128(_, scale)
        | DataType::Decimal256(_, scale) => Some(i32::from(*scale)),
        _ => None,
    }
}

fn column_scale(ty: &ColumnType) -> i32 {
    match ty {
        ColumnType::Decimal { scale, .. } => i32::from(*scale),
        _ => 0,
    }
}

/// How many of the last digits of the input's integers are decimals of the column's unit. It is 3
/// for milliseconds that go into a column of seconds.
fn input_scale(context: ValueContext<'_>, input: &DataType) -> i32 {
    match (input, context.note) {
        (
            DataType::Time32(unit) | DataType::Time64(unit) | DataType::Duration(unit),
            Some(Note::Time(column_unit) | Note::Duration(column_unit)),
        ) => i32::from(unit_digits(*unit)) - i32::from(unit_digits(column_unit)),
        _ => decimal_scale(input).unwrap_or(0),
    }
}

/// Converts to a column that stores integers: an integer, a decimal or a boolean.
fn to_scaled(context: ValueContext<'_>, array: &ArrayRef, ty: &ColumnType) -> Converted {
    let input = array.data_type();
    let Some(range) = StoredRange::of(ty, context.rules) else {
        return store_numbers(array, ty, &number_reader(context, array)?);
    };
    let shift = column_scale(ty) - input_scale(context, input);
    match input {
        DataType::Boolean => {
            let booleans = array.as_boolean();
            range.fill(array, |row| shifted(booleans.value(row).into(), shift))
        }
        DataType::UInt8 => range.rescale::<u8>(array, shift),
        DataType::UInt16 => range.rescale::<u16>(array, shift),
        DataType::UInt32 => range.rescale::<u32>(array, shift),
        DataType::UInt64 => range.rescale::<u64>(array, shift),
        _ if input.is_floating() => store_numbers(array, ty, &number_reader(context, array)?),
        _ => match input.primitive_width() {
            Some(1) => range.rescale::<i8>(array, shift),
            Some(2) => range.rescale::<i16>(array, shift),
            Some(4) => range.rescale::<i32>(array, shift),
            Some(8) => range.rescale::<i64>(array, shift),
            Some(16) => range.rescale::<i128>(array, shift),
            _ => store_numbers(array, ty, &number_reader(context, array)?),
        },
    }
}

/// Reads a row's value as an exact number. It is slow, but works for every numeric type.
type NumberReader<'a> = Box<dyn Fn(usize) -> Result<Number, Why> + 'a>;

fn number_reader<'a>(
    context: ValueContext<'a>,
    array: &'a ArrayRef,
) -> Converted<NumberReader<'a>> {
    fn floats<F: Float + ArrowNativeType>(array: &dyn Array) -> NumberReader<'static> {
        let values = raw::<F>(array);
        Box::new(move |row| Number::of_float(values[row]).ok_or(None))
    }
    fn integers<T: ArrowNativeType>(
        array: &dyn Array,
        scale: i32,
        widen: fn(T) -> I256,
    ) -> NumberReader<'static> {
        let values = raw::<T>(array);
        Box::new(move |row| {
            let number = widen(values[row]);
            Ok(Number::new(number < 0, number.unsigned_abs(), -scale))
        })
    }
    let input = array.data_type();
    let scale = input_scale(context, input);
    let as_type = |ty| arrow_cast::cast(array, &ty);
    Ok(match (input, input.primitive_width()) {
        (DataType::Float64, _) => floats::<f64>(array),
        (DataType::Float32 | DataType::Float16, _) => floats::<f32>(&as_type(DataType::Float32)?),
        (DataType::UInt64, _) => integers::<u64>(array, 0, I256::from),
        (DataType::Decimal32(..) | DataType::Time32(_), _) => {
            integers::<i32>(array, scale, I256::from)
        }
        (_, Some(8)) => integers::<i64>(array, scale, I256::from),
        (_, Some(16)) => integers::<i128>(array, scale, I256::from),
        (_, Some(32)) => integers::<i256>(array, scale, |n| I256::from_le_bytes(n.to_le_bytes())),
        _ => integers::<i64>(&as_type(DataType::Int64)?, 0, I256::from),
    })
}

/// Builds an integer or decimal column of any width from exact numbers.
fn store_numbers(array: &dyn Array, ty: &ColumnType, number: &NumberReader<'_>) -> Converted {
    fn low_bytes<const N: usize>(stored: U256) -> [u8; N] {
        let bytes = stored.to_le_bytes();
        std::array::from_fn(|index| bytes[index])
    }
    let rows = array.len();
    let nulls = array.nulls();
    let stored = |row| number(row)?.to_stored(ty);
    match ty.width() {
        Some(1) => fixed(rows, nulls, |row| stored(row).map(low_bytes::<1>)),
        Some(2) => fixed(rows, nulls, |row| stored(row).map(low_bytes::<2>)),
        Some(4) => fixed(rows, nulls, |row| stored(row).map(low_bytes::<4>)),
        Some(8) => fixed(rows, nulls, |row| stored(row).map(low_bytes::<8>)),
        Some(16) => fixed(rows, nulls, |row| stored(row).map(low_bytes::<16>)),
        _ => fixed(rows, nulls, |row| stored(row).map(low_bytes::<32>)),
    }
}

/// Parses text for an integer, decimal or boolean column.
fn parse(context: ValueContext<'_>, array: &ArrayRef, ty: &ColumnType) -> Converted {
    let cells = strings(array)?;
    let notation = context.notation();
    let text = |row| notation.number(cells.value(row)).ok_or(NOT_A_NUMBER);
    let number = |row| Number::parse(&text(row)?).ok_or(NOT_A_NUMBER);
    let Some(range) = StoredRange::of(ty, context.rules) else {
        return store_numbers(array, ty, &(Box::new(number) as NumberReader<'_>));
    };
    if ty == &ColumnType::Bool {
        return range.fill(array, |row| match notation.boolean(cells.value(row)) {
            Some(boolean) => Ok(boolean.into()),
            None => Err(Some("it is neither true nor false".into())),
        });
    }
    let scale = column_scale(ty);
    let is_plain = notation.decimal_style == DecimalStyle::Plain;
    let parse_view = |view| if is_plain { fast_parse::scaled(view, scale as u32) } else { None };
    let parse_row = |row| match parse_short(&text(row)?) {
        Some((digits, decimals)) => shifted(digits.into(), scale - decimals),
        None => Ok(number(row)?.to_stored(ty)?.as_i128()),
    };
    range.fill_cells(&cells, parse_view, &parse_row)
}

fn to_f64(context: ValueContext<'_>, array: &ArrayRef) -> Converted {
    if array.data_type().is_floating() {
        return store_floats(&arrow_cast::cast(array, &DataType::Float64)?, f64::to_le_bytes);
    }
    to_float(context, array, f64::to_le_bytes)
}

fn to_f32(context: ValueContext<'_>, array: &ArrayRef) -> Converted {
    match array.data_type() {
        DataType::Float64 => {
            let values = raw::<f64>(array);
            fixed(array.len(), array.nulls(), |row| {
                let wide = values[row];
                let narrow = wide as f32;
                if wide.is_nan() || f64::from(narrow) == wide {
                    Ok(narrow.to_le_bytes())
                } else if narrow.is_infinite() {
                    Err(None)
                } else {
                    Err(LOSES_DIGITS)
                }
            })
        }
        ty if ty.is_floating() => {
            store_floats(&arrow_cast::cast(array, &DataType::Float32)?, f32::to_le_bytes)
        }
        _ => to_float(context, array, f32::to_le_bytes),
    }
}

/// Stores floats that already have the column's width. Without nulls, their buffer is not copied.
fn store_floats<F: ArrowNativeType, const N: usize>(
    array: &dyn Array,
    bytes: fn(F) -> [u8; N],
) -> Converted {
    let values = raw::<F>(array);
    if array.null_count() > 0 {
        return fixed(array.len(), array.nulls(), |row| Ok(bytes(values[row])));
    }
    let bytes = values.into_inner();
    Ok(ColumnData::Fixed { width: N, bytes })
}

/// Converts text, integers, decimals or booleans to floats.
fn to_float<F: Float, const N: usize>(
    context: ValueContext<'_>,
    array: &ArrayRef,
    bytes: fn(F) -> [u8; N],
) -> Converted {
    let rows = array.len();
    let nulls = array.nulls();
    if context.is_text(array.data_type()) {
        let cells = strings(array)?;
        let notation = context.notation();
        let text = |row| notation.number(cells.value(row)).ok_or(NOT_A_NUMBER);
        return fixed(rows, nulls, |row| parse_float(&text(row)?).map(bytes));
    }
    let number = number_reader(context, array)?;
    fixed(rows, nulls, |row| number(row)?.to_exact_float().map(bytes))
}
