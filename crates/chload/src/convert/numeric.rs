//! Into integers, decimals and booleans.

use std::borrow::Cow;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::{ArrowNativeType, i256};
use arrow_schema::DataType;
use ethnum::{I256, U256};

use super::context::ValueContext;
use super::fast_parse;
use super::misfit::{Converted, NOT_CASTABLE, Why};
use super::notation::DecimalStyle;
use super::number::{Float, NOT_A_NUMBER, Number, parse_short};
use super::stored_range::{StoredRange, fixed, raw, shifted};
use super::text::strings;

use crate::schema::types::{ColumnType, Note, unit_digits};

pub(super) fn convert(context: ValueContext<'_>, array: &ArrayRef, ty: &ColumnType) -> Converted {
    check_family(context, array.data_type(), ty)?;
    if context.is_text(array.data_type()) {
        parse(context, array, ty)
    } else {
        to_scaled(context, array, ty)
    }
}

/// Fails unless values of the type `input` may go into `ty`, which holds numbers or booleans.
pub(super) fn check_family(
    context: ValueContext<'_>,
    input: &DataType,
    ty: &ColumnType,
) -> Converted<()> {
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
        _ if context.allowances.rounds && input.is_numeric() => true,
        // Arrow has no integers this wide, so they come as decimals or text.
        ColumnType::Int { bits: 128.., .. } => !input.is_floating() && input != &DataType::Boolean,
        ColumnType::Int { .. } => input.is_integer() || is_count,
        ColumnType::Decimal { .. } => decimal_scale(input).is_some(),
        _ => input.is_floating(),
    };
    if same_family { Ok(()) } else { context.require_cast() }
}

/// The text of a number in the plain spelling. With `--cast`, `true` and `false` are 1 and 0.
#[inline]
pub(super) fn plain_number<'a>(
    context: ValueContext<'_>,
    cell: &'a [u8],
) -> Result<Cow<'a, [u8]>, Why> {
    if context.rules.cast && cell.eq_ignore_ascii_case(b"true") {
        return Ok(Cow::Borrowed(b"1"));
    }
    if context.rules.cast && cell.eq_ignore_ascii_case(b"false") {
        return Ok(Cow::Borrowed(b"0"));
    }
    context.notation().number(cell).ok_or(NOT_A_NUMBER)
}

/// What a column of `ty` stores for `number`.
fn stored(context: ValueContext<'_>, number: Number, ty: &ColumnType) -> Result<U256, Why> {
    context.or_rounded(number.to_stored(ty), || number.rounded(column_scale(ty)).to_stored(ty))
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
        return store_numbers(context, array, ty, &number_reader(context, array)?);
    };
    let shift = column_scale(ty) - input_scale(context, input);
    match input {
        DataType::Boolean => {
            let booleans = array.as_boolean();
            range.fill(array, |row| shifted(booleans.value(row).into(), shift))
        }
        _ if shift < 0 && context.allowances.rounds => {
            store_numbers(context, array, ty, &number_reader(context, array)?)
        }
        DataType::UInt8 => range.rescale::<u8>(array, shift),
        DataType::UInt16 => range.rescale::<u16>(array, shift),
        DataType::UInt32 => range.rescale::<u32>(array, shift),
        DataType::UInt64 => range.rescale::<u64>(array, shift),
        _ if input.is_floating() => {
            store_numbers(context, array, ty, &number_reader(context, array)?)
        }
        _ => match input.primitive_width() {
            Some(1) => range.rescale::<i8>(array, shift),
            Some(2) => range.rescale::<i16>(array, shift),
            Some(4) => range.rescale::<i32>(array, shift),
            Some(8) => range.rescale::<i64>(array, shift),
            Some(16) => range.rescale::<i128>(array, shift),
            _ => store_numbers(context, array, ty, &number_reader(context, array)?),
        },
    }
}

/// Reads a row's value as an exact number. It is slow, but works for every numeric type.
pub(super) type NumberReader<'a> = Box<dyn Fn(usize) -> Result<Number, Why> + 'a>;

pub(super) fn number_reader<'a>(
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
fn store_numbers(
    context: ValueContext<'_>,
    array: &dyn Array,
    ty: &ColumnType,
    number: &NumberReader<'_>,
) -> Converted {
    fn low_bytes<const N: usize>(stored: U256) -> [u8; N] {
        let bytes = stored.to_le_bytes();
        std::array::from_fn(|index| bytes[index])
    }
    let rows = array.len();
    let nulls = array.nulls();
    let stored = |row| stored(context, number(row)?, ty);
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
    let text = |row| plain_number(context, cells.value(row));
    let number = |row| Number::parse(&text(row)?).ok_or(NOT_A_NUMBER);
    let Some(range) = StoredRange::of(ty, context.rules) else {
        return store_numbers(context, array, ty, &(Box::new(number) as NumberReader<'_>));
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
        Some((digits, decimals)) if decimals <= scale => shifted(digits.into(), scale - decimals),
        _ => Ok(stored(context, number(row)?, ty)?.as_i128()),
    };
    range.fill_cells(&cells, parse_view, &parse_row)
}
