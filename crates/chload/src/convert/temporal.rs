//! Into dates and timestamps.

use std::borrow::Cow;

use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use chrono_tz::Tz;

use super::context::{EpochUnit, ValueContext};
use super::fast_parse;
use super::misfit::{Converted, HAS_TIME_OF_DAY, LOSES_DIGITS, Misfit, NOT_CASTABLE, Why};
use super::number::Number;
use super::numeric::number_reader;
use super::stored_range::{StoredRange, raw, shifted_down};
use super::text::strings;
use crate::base::time::{self, DAY, NANOS};
use crate::schema::types::{ColumnType, unit_digits};

/// How a value's clock relates to UTC.
#[derive(Clone, Copy)]
enum Clock {
    /// It is a wall clock of no particular zone.
    Local,
    /// The value is an instant, shown with this offset.
    Offset(i32),
    /// The value is an instant, shown in this zone.
    Zone(Tz),
}

/// The unit in which a column stores a time.
#[derive(Clone, Copy)]
enum StoredUnit {
    /// Whole days since 1970. An instant is read in this zone, if one is given, and otherwise
    /// with the offset or zone that it came with.
    Days(Option<Tz>),
    /// Ticks since 1970 UTC, with `digits` decimals of a second. Wall clocks are read in `zone`.
    Ticks { digits: u8, zone: Tz },
}

pub(super) fn convert(context: ValueContext<'_>, array: &ArrayRef, ty: &ColumnType) -> Converted {
    let rules = context.rules;
    let range = StoredRange::of(ty, rules).ok_or(NOT_CASTABLE)?;
    let stored_unit = match ty.timestamp() {
        Some((digits, column_zone)) => {
            let zone = match rules.zone {
                Some(zone) => zone,
                None => rules
                    .zone_of(column_zone)
                    .map_err(|error| Misfit::Type(error.message().to_owned()))?,
            };
            StoredUnit::Ticks { digits, zone }
        }
        None => StoredUnit::Days(rules.zone),
    };
    if let Some(unit) = context.allowances.epoch
        && array.data_type().is_numeric()
    {
        let number = number_reader(context, array)?;
        return range.fill(array, |row| stored_unit.store_epoch(context, number(row)?, unit));
    }
    match (array.data_type(), stored_unit) {
        (DataType::Date32, StoredUnit::Days(_)) => range.rescale::<i32>(array, 0),
        (DataType::Date32, _) => {
            let days = raw::<i32>(array);
            let nanos = |row: usize| i128::from(days[row]) * i128::from(DAY) * NANOS;
            range.fill(array, |row| stored_unit.store(context, nanos(row), Clock::Local))
        }
        (DataType::Date64, _) => timestamps(context, array, 3, Clock::Local, stored_unit, range),
        (DataType::Timestamp(unit, zone), _) => timestamps(
            context,
            array,
            unit_digits(*unit),
            clock(zone.as_deref())?,
            stored_unit,
            range,
        ),
        (input, _) if context.is_text(input) => {
            if context.allowances.epoch.is_none() {
                context.require_cast()?;
            }
            parse(context, array, stored_unit, range)
        }
        _ => Err(NOT_CASTABLE),
    }
}

/// The clock of an Arrow timestamp whose type names `zone`.
fn clock(zone: Option<&str>) -> Converted<Clock> {
    let Some(zone) = zone.filter(|zone| !zone.is_empty()) else {
        return Ok(Clock::Local);
    };
    if let Some(offset) = time::offset(zone.as_bytes()) {
        return Ok(Clock::Offset(offset));
    }
    match zone.parse() {
        Ok(zone) => Ok(Clock::Zone(zone)),
        Err(_) => Err(Misfit::Type(format!("the time zone {zone:?} is unknown"))),
    }
}

fn timestamps(
    context: ValueContext<'_>,
    array: &ArrayRef,
    digits: u8,
    clock: Clock,
    stored_unit: StoredUnit,
    range: StoredRange,
) -> Converted {
    // Values that already count from 1970 UTC only change their unit.
    if let StoredUnit::Ticks { digits: column_digits, zone } = stored_unit
        && !context.allowances.rounds
        && (!matches!(clock, Clock::Local) || time::is_utc(zone))
    {
        return range.rescale::<i64>(array, i32::from(column_digits) - i32::from(digits));
    }
    let ticks = raw::<i64>(array);
    let nanos_per_tick = 10i128.pow(9 - u32::from(digits));
    range.fill(array, |row| {
        stored_unit.store(context, i128::from(ticks[row]) * nanos_per_tick, clock)
    })
}

fn parse(
    context: ValueContext<'_>,
    array: &ArrayRef,
    stored_unit: StoredUnit,
    range: StoredRange,
) -> Converted {
    const NOT_A_DATE: Why = Some(Cow::Borrowed("it is not a date or time in a known format"));
    let cells = strings(array)?;
    let notation = context.notation();
    let takes_iso_days = matches!(stored_unit, StoredUnit::Days(_)) && notation.reads_iso_dates();
    let parse_view = |view| if takes_iso_days { fast_parse::day(view) } else { None };
    range.fill_cells(&cells, parse_view, &|row| {
        let cell = cells.value(row);
        if takes_iso_days && let Some(day) = time::iso_day(cell) {
            return Ok(day.into());
        }
        if let Some(unit) = context.allowances.epoch
            && let Some(number) = notation.number(cell).and_then(|text| Number::parse(&text))
        {
            return stored_unit.store_epoch(context, number, unit);
        }
        let moment = notation.moment(cell).ok_or(NOT_A_DATE)?;
        let utc_offset = i128::from(moment.offset.unwrap_or(0)) * NANOS;
        let clock = moment.offset.map_or(Clock::Local, Clock::Offset);
        stored_unit.store(context, moment.clock_nanos() - utc_offset, clock)
    })
}

impl StoredUnit {
    /// The number to store for a `count` of `unit` since 1970 UTC.
    fn store_epoch(
        self,
        context: ValueContext<'_>,
        count: Number,
        unit: EpochUnit,
    ) -> Result<i128, Why> {
        let (nanos, is_exact) = count.floor(9 - i32::from(unit.digits())).ok_or(None)?;
        // So many nanoseconds are beyond every column, and leave room for an offset.
        if nanos.unsigned_abs() > 1 << 100 {
            return Err(None);
        }
        if is_exact {
            return self.store(context, nanos, Clock::Offset(0));
        }
        let uncounted = ValueContext { counts: None, ..context };
        context.or_rounded(Err(LOSES_DIGITS), || self.store(uncounted, nanos, Clock::Offset(0)))
    }

    /// The number to store for `nanos` since 1970, in UTC unless the clock is local.
    fn store(self, context: ValueContext<'_>, nanos: i128, clock: Clock) -> Result<i128, Why> {
        let seconds = || i64::try_from(nanos.div_euclid(NANOS)).map_err(|_| None);
        match self {
            Self::Ticks { digits, zone } => {
                let utc_offset = match clock {
                    Clock::Local if !time::is_utc(zone) => {
                        time::offset_at_clock(zone, seconds()?).map_err(|why| Some(why.into()))?
                    }
                    _ => 0,
                };
                shifted_down(context, nanos - i128::from(utc_offset) * NANOS, i32::from(digits) - 9)
            }
            Self::Days(zone) => {
                let utc_offset = match (zone, clock) {
                    (_, Clock::Local) => 0,
                    (Some(zone), _) | (None, Clock::Zone(zone)) => {
                        time::offset_at_instant(zone, seconds()?).ok_or(None)?
                    }
                    (None, Clock::Offset(utc_offset)) => utc_offset,
                };
                let local = nanos + i128::from(utc_offset) * NANOS;
                let nanos_per_day = i128::from(DAY) * NANOS;
                let day = local.div_euclid(nanos_per_day);
                let exact = if local % nanos_per_day == 0 { Ok(day) } else { Err(HAS_TIME_OF_DAY) };
                context.or_rounded(exact, || Ok(day))
            }
        }
    }
}
