//! Into integers, decimals, floats and booleans.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::i256;
use arrow_schema::DataType;
use ethnum::{I256, U256};

use super::number::{Float, NOT_A_NUMBER, Number, parse_float, parse_short};
use super::{
    Converted, Converter, LOSES_DIGITS, Misfit, StoredRange, Why, fixed, raw, shifted, strings,
};
use super::{DecimalStyle, fast_parse};
use crate::native::ColumnData;
use crate::schema::types::{ColumnType, Note, unit_digits};

pub(super) fn convert(converter: Converter<'_>, array: &ArrayRef, ty: &ColumnType) -> Converted {
    let input = array.data_type();
    let is_count =
        matches!(input, DataType::Time32(_) | DataType::Time64(_) | DataType::Duration(_));
    if !(input.is_numeric() || is_count || converter.is_text(input) || input == &DataType::Boolean)
    {
        return Err(Misfit::Family { castable: false });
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
        converter.cross()?;
    }
    match ty {
        ColumnType::Float32 => to_f32(converter, array),
        ColumnType::Float64 => to_f64(converter, array),
        _ if converter.is_text(input) => parse(converter, array, ty),
        _ => to_scaled(converter, array, ty),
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

/// The input's integers count this many decimals of the column's unit.
fn input_scale(converter: Converter<'_>, input: &DataType) -> i32 {
    match (input, converter.note) {
        (
            DataType::Time32(unit) | DataType::Time64(unit) | DataType::Duration(unit),
            Some(Note::Time(own) | Note::Duration(own)),
        ) => i32::from(unit_digits(*unit)) - i32::from(unit_digits(own)),
        _ => decimal_scale(input).unwrap_or(0),
    }
}

fn to_scaled(converter: Converter<'_>, array: &ArrayRef, ty: &ColumnType) -> Converted {
    let input = array.data_type();
    let shift = column_scale(ty) - input_scale(converter, input);
    let width = input.primitive_width().filter(|_| !input.is_floating());
    match (StoredRange::of(ty, converter.rules), width, input.is_unsigned_integer()) {
        (Some(slot), Some(1), true) => slot.rescale::<u8>(array, shift),
        (Some(slot), Some(2), true) => slot.rescale::<u16>(array, shift),
        (Some(slot), Some(4), true) => slot.rescale::<u32>(array, shift),
        (Some(slot), Some(8), true) => slot.rescale::<u64>(array, shift),
        (Some(slot), Some(1), _) => slot.rescale::<i8>(array, shift),
        (Some(slot), Some(2), _) => slot.rescale::<i16>(array, shift),
        (Some(slot), Some(4), _) => slot.rescale::<i32>(array, shift),
        (Some(slot), Some(8), _) => slot.rescale::<i64>(array, shift),
        (Some(slot), Some(16), _) => slot.rescale::<i128>(array, shift),
        (Some(slot), None, _) if input == &DataType::Boolean => {
            let truths = array.as_boolean();
            slot.fill(array, |row| shifted(truths.value(row).into(), shift))
        }
        _ => store(array, ty, &numbers(converter, array)?),
    }
}

/// Reads any value as an exact number: slow, and right for everything.
type Numbers<'a> = Box<dyn Fn(usize) -> Result<Number, Why> + 'a>;

fn numbers<'a>(converter: Converter<'a>, array: &'a ArrayRef) -> Converted<Numbers<'a>> {
    fn floats<F: Float + arrow_buffer::ArrowNativeType>(array: &dyn Array) -> Numbers<'static> {
        let values = raw::<F>(array);
        Box::new(move |row| Number::of_float(values[row]).ok_or(None))
    }
    fn integers<T: arrow_buffer::ArrowNativeType>(
        array: &dyn Array,
        scale: i32,
        widen: fn(T) -> I256,
    ) -> Numbers<'static> {
        let values = raw::<T>(array);
        Box::new(move |row| {
            let number = widen(values[row]);
            Ok(Number::new(number < 0, number.unsigned_abs(), -scale))
        })
    }
    let input = array.data_type();
    let scale = input_scale(converter, input);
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

fn store(array: &dyn Array, ty: &ColumnType, number: &Numbers<'_>) -> Converted {
    fn low<const N: usize>(stored: U256) -> [u8; N] {
        let bytes = stored.to_le_bytes();
        std::array::from_fn(|at| bytes[at])
    }
    let (rows, nulls) = (array.len(), array.nulls());
    let stored = |row| number(row)?.to_stored(ty);
    match ty.width() {
        Some(1) => fixed(rows, nulls, |row| stored(row).map(low::<1>)),
        Some(2) => fixed(rows, nulls, |row| stored(row).map(low::<2>)),
        Some(4) => fixed(rows, nulls, |row| stored(row).map(low::<4>)),
        Some(8) => fixed(rows, nulls, |row| stored(row).map(low::<8>)),
        Some(16) => fixed(rows, nulls, |row| stored(row).map(low::<16>)),
        _ => fixed(rows, nulls, |row| stored(row).map(low::<32>)),
    }
}

fn parse(converter: Converter<'_>, array: &ArrayRef, ty: &ColumnType) -> Converted {
    let (cells, notation) = (strings(array)?, converter.notation());
    let text = |row| notation.number(cells.value(row)).ok_or(NOT_A_NUMBER);
    let number = |row| Number::parse(&text(row)?).ok_or(NOT_A_NUMBER);
    let scale = column_scale(ty);
    match StoredRange::of(ty, converter.rules) {
        Some(slot) if ty == &ColumnType::Bool => slot.fill(array, |row| {
            let truth = notation.boolean(cells.value(row));
            truth.map(i128::from).ok_or(Some("it is neither true nor false".into()))
        }),
        Some(slot) => {
            let value = |row| match parse_short(&text(row)?) {
                Some((digits, decimals)) => shifted(digits.into(), scale - decimals),
                None => Ok(number(row)?.to_stored(ty)?.as_i128()),
            };
            let is_plain = notation.marks == DecimalStyle::Plain;
            let quick = |view| fast_parse::scaled(view, scale as u32).filter(|_| is_plain);
            slot.fill_cells(&cells, quick, &value)
        }
        None => store(array, ty, &(Box::new(number) as Numbers<'_>)),
    }
}

fn to_f64(converter: Converter<'_>, array: &ArrayRef) -> Converted {
    if array.data_type().is_floating() {
        return shared(&arrow_cast::cast(array, &DataType::Float64)?, f64::to_le_bytes);
    }
    to_float(converter, array, f64::to_le_bytes)
}

fn to_f32(converter: Converter<'_>, array: &ArrayRef) -> Converted {
    match array.data_type() {
        DataType::Float64 => {
            let values = raw::<f64>(array);
            fixed(array.len(), array.nulls(), |row| match (values[row], values[row] as f32) {
                (wide, narrow) if wide.is_nan() || f64::from(narrow) == wide => {
                    Ok(narrow.to_le_bytes())
                }
                (_, narrow) if narrow.is_infinite() => Err(None),
                _ => Err(LOSES_DIGITS),
            })
        }
        ty if ty.is_floating() => {
            shared(&arrow_cast::cast(array, &DataType::Float32)?, f32::to_le_bytes)
        }
        _ => to_float(converter, array, f32::to_le_bytes),
    }
}

/// Floats that are already of the column's width.
fn shared<F: arrow_buffer::ArrowNativeType, const N: usize>(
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

fn to_float<F: Float, const N: usize>(
    converter: Converter<'_>,
    array: &ArrayRef,
    bytes: fn(F) -> [u8; N],
) -> Converted {
    let (rows, nulls) = (array.len(), array.nulls());
    if converter.is_text(array.data_type()) {
        let (cells, notation) = (strings(array)?, converter.notation());
        let text = |row| notation.number(cells.value(row)).ok_or(NOT_A_NUMBER);
        return fixed(rows, nulls, |row| parse_float(&text(row)?).map(bytes));
    }
    let number = numbers(converter, array)?;
    fixed(rows, nulls, |row| number(row)?.to_same_float().map(bytes))
}
