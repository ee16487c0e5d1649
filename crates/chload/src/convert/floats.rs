//! Into floats.

use arrow_array::{Array, ArrayRef};
use arrow_buffer::ArrowNativeType;
use arrow_schema::DataType;

use super::context::{ValueContext, ValueCounts};
use super::misfit::{Converted, LOSES_DIGITS, Why};
use super::number::{Float, NOT_A_NUMBER, Number, parse_float};
use super::numeric::{check_family, number_reader, plain_number};
use super::stored_range::{fixed, raw};
use super::text::strings;
use crate::native::ColumnData;
use crate::schema::types::ColumnType;

pub(super) fn convert(context: ValueContext<'_>, array: &ArrayRef, ty: &ColumnType) -> Converted {
    let input = array.data_type();
    check_family(context, input, ty)?;
    match ty {
        ColumnType::Float64 if input.is_floating() => {
            store_floats(&arrow_cast::cast(array, &DataType::Float64)?, f64::to_le_bytes)
        }
        ColumnType::Float64 => to_float(context, array, |float: f64| Ok(float.to_le_bytes())),
        ColumnType::Float32 if matches!(input, DataType::Float16 | DataType::Float32) => {
            store_floats(&arrow_cast::cast(array, &DataType::Float32)?, f32::to_le_bytes)
        }
        ColumnType::Float32 => to_f32(context, array, |float| Ok(float.to_le_bytes())),
        _ => to_bfloat16(context, array),
    }
}

fn to_f32<const N: usize>(
    context: ValueContext<'_>,
    array: &ArrayRef,
    store: impl Fn(f32) -> Result<[u8; N], Why>,
) -> Converted {
    if !array.data_type().is_floating() {
        return to_float(context, array, store);
    }
    let values = raw::<f64>(&arrow_cast::cast(array, &DataType::Float64)?);
    fixed(array.len(), array.nulls(), |row| {
        let wide = values[row];
        let narrow = wide as f32;
        if wide.is_nan() || f64::from(narrow) == wide {
            store(narrow)
        } else if narrow.is_infinite() {
            Err(None)
        } else {
            store(context.or_rounded(Err(LOSES_DIGITS), || Ok(narrow))?)
        }
    })
}

/// A `BFloat16` is the upper half of a `Float32`.
fn to_bfloat16(context: ValueContext<'_>, array: &ArrayRef) -> Converted {
    // A value that is rounded in both steps counts once.
    let first_step = ValueCounts::default();
    to_f32(ValueContext { counts: Some(&first_step), ..context }, array, |float| {
        let bits = if float.is_nan() { f32::NAN.to_bits() } else { float.to_bits() };
        let is_exact = first_step.rounded.take() == 0 && bits as u16 == 0;
        let exact = if is_exact { Ok(bits) } else { Err(LOSES_DIGITS) };
        let bits = context.or_rounded(exact, || {
            let nearest = (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff_0000;
            if f32::from_bits(nearest).is_finite() { Ok(nearest) } else { Err(None) }
        })?;
        Ok(((bits >> 16) as u16).to_le_bytes())
    })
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
    store: impl Fn(F) -> Result<[u8; N], Why>,
) -> Converted {
    if context.is_text(array.data_type()) {
        let cells = strings(array)?;
        return fixed(array.len(), array.nulls(), |row| {
            let text = plain_number(context, cells.value(row))?;
            let nearest = || Number::parse(&text).ok_or(NOT_A_NUMBER)?.to_nearest_float();
            store(context.or_rounded(parse_float(&text), nearest)?)
        });
    }
    let number = number_reader(context, array)?;
    fixed(array.len(), array.nulls(), |row| {
        let number = number(row)?;
        store(context.or_rounded(number.to_exact_float(), || number.to_nearest_float())?)
    })
}
