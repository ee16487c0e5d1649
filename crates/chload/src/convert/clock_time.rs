//! Into `Time` and `Time64`.

use std::borrow::Cow;

use arrow_array::ArrayRef;
use arrow_schema::DataType;

use super::context::ValueContext;
use super::misfit::{Converted, NOT_CASTABLE, Why};
use super::stored_range::{StoredRange, raw, shifted_down};
use super::text::strings;
use crate::base::time::{Moment, NANOS};
use crate::schema::types::{ColumnType, unit_digits};

const NOT_A_TIME: Why = Some(Cow::Borrowed("it is not a time such as 08:30:00"));

pub(super) fn convert(context: ValueContext<'_>, array: &ArrayRef, ty: &ColumnType) -> Converted {
    let range = StoredRange::of(ty, context.rules).ok_or(NOT_CASTABLE)?;
    let digits = match ty {
        ColumnType::Time64 { digits } => i32::from(*digits),
        _ => 0,
    };
    let store =
        |ticks, input_digits: u8| shifted_down(context, ticks, digits - i32::from(input_digits));
    match array.data_type() {
        DataType::Time32(unit) => {
            let ticks = raw::<i32>(array);
            range.fill(array, |row| store(ticks[row].into(), unit_digits(*unit)))
        }
        DataType::Time64(unit) | DataType::Duration(unit) => {
            let ticks = raw::<i64>(array);
            range.fill(array, |row| store(ticks[row].into(), unit_digits(*unit)))
        }
        input if context.is_text(input) => {
            context.require_cast()?;
            let cells = strings(array)?;
            range.fill(array, |row| store(nanos(cells.value(row)).ok_or(NOT_A_TIME)?, 9))
        }
        _ => Err(NOT_CASTABLE),
    }
}

/// Reads `8:30`, `08:30:00.25` or `-120:00:00`.
fn nanos(text: &[u8]) -> Option<i128> {
    let text = str::from_utf8(text).ok()?.trim();
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let (hours, rest) = text.split_once(':')?;
    if !hours.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let hours: u32 = hours.parse().ok()?;
    let within_hour = Moment::parse(format!("1970-01-01T00:{rest}").as_bytes())?;
    if within_hour.offset.is_some() {
        return None;
    }
    Some(sign * (i128::from(hours) * 3600 * NANOS + within_hour.clock_nanos()))
}
