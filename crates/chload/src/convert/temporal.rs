//! Into dates and timestamps.

use std::borrow::Cow;

use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use chrono_tz::Tz;

use super::{Converted, Converter, Misfit, StoredRange, Why, fast_parse, raw, shifted, strings};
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

/// What a column makes of a time.
#[derive(Clone, Copy)]
enum Target {
    /// Whole days on the value's own clock, or for an instant on that of this zone.
    Days(Option<Tz>),
    /// Ticks since 1970 UTC, with the zone of wall clocks.
    Ticks { digits: u8, zone: Tz },
}

pub(super) fn convert(converter: Converter<'_>, array: &ArrayRef, ty: &ColumnType) -> Converted {
    let rules = converter.rules;
    let slot = StoredRange::of(ty, rules).ok_or(Misfit::Family { castable: false })?;
    let target = match ty.timestamp() {
        Some((digits, own)) => {
            let zone = rules.zone.map_or_else(|| rules.zone_of(own), Ok);
            let zone = zone.map_err(|error| Misfit::Type(error.message().to_owned()))?;
            Target::Ticks { digits, zone }
        }
        None => Target::Days(rules.zone),
    };
    match (array.data_type(), target) {
        (DataType::Date32, Target::Days(_)) => slot.rescale::<i32>(array, 0),
        (DataType::Date32, _) => {
            let days = raw::<i32>(array);
            let nanos = |row: usize| i128::from(days[row]) * i128::from(DAY) * NANOS;
            slot.fill(array, |row| target.store(nanos(row), Clock::Local))
        }
        (DataType::Date64, _) => timestamps(array, 3, Clock::Local, target, slot),
        (DataType::Timestamp(unit, zone), _) => {
            timestamps(array, unit_digits(*unit), clock(zone.as_deref())?, target, slot)
        }
        (input, _) if converter.is_text(input) => {
            converter.cross()?;
            parse(converter, array, target, slot)
        }
        _ => Err(Misfit::Family { castable: false }),
    }
}

fn clock(zone: Option<&str>) -> Converted<Clock> {
    let Some(zone) = zone.filter(|zone| !zone.is_empty()) else {
        return Ok(Clock::Local);
    };
    let offset = time::offset(zone.as_bytes()).map(Clock::Offset);
    let known = offset.or_else(|| zone.parse().ok().map(Clock::Zone));
    known.ok_or_else(|| Misfit::Type(format!("the time zone {zone:?} is unknown")))
}

fn timestamps(
    array: &ArrayRef,
    digits: u8,
    clock: Clock,
    target: Target,
    slot: StoredRange,
) -> Converted {
    if let Target::Ticks { digits: own, zone } = target
        && (!matches!(clock, Clock::Local) || time::is_utc(zone))
    {
        return slot.rescale::<i64>(array, i32::from(own) - i32::from(digits));
    }
    let (ticks, tick) = (raw::<i64>(array), 10i128.pow(9 - u32::from(digits)));
    slot.fill(array, |row| target.store(i128::from(ticks[row]) * tick, clock))
}

fn parse(
    converter: Converter<'_>,
    array: &ArrayRef,
    target: Target,
    slot: StoredRange,
) -> Converted {
    const NOT_A_DATE: Why = Some(Cow::Borrowed("it is not a date or time in a known format"));
    let (cells, notation) = (strings(array)?, converter.notation());
    let plain_days = matches!(target, Target::Days(_)) && notation.reads_iso_dates();
    let quick = |view| fast_parse::day(view).filter(|_| plain_days);
    slot.fill_cells(&cells, quick, &|row| {
        let cell = cells.value(row);
        if plain_days && let Some(day) = time::iso_day(cell) {
            return Ok(day.into());
        }
        let moment = notation.moment(cell).ok_or(NOT_A_DATE)?;
        let east = i128::from(moment.offset.unwrap_or(0)) * NANOS;
        target.store(moment.clock_nanos() - east, moment.offset.map_or(Clock::Local, Clock::Offset))
    })
}

impl Target {
    /// The number to store for `nanos` since 1970, in UTC unless the clock is local.
    fn store(self, nanos: i128, clock: Clock) -> Result<i128, Why> {
        let seconds = || i64::try_from(nanos.div_euclid(NANOS)).map_err(|_| None);
        match (self, clock) {
            (Self::Ticks { digits, zone }, clock) => {
                let east = match clock {
                    Clock::Local if !time::is_utc(zone) => {
                        time::offset_at_clock(zone, seconds()?).map_err(|why| Some(why.into()))?
                    }
                    _ => 0,
                };
                shifted(nanos - i128::from(east) * NANOS, i32::from(digits) - 9)
            }
            (Self::Days(zone), clock) => {
                let east = match (zone, clock) {
                    (_, Clock::Local) => 0,
                    (Some(zone), _) | (None, Clock::Zone(zone)) => {
                        time::offset_at_instant(zone, seconds()?).ok_or(None)?
                    }
                    (None, Clock::Offset(east)) => east,
                };
                let (shown, day) = (nanos + i128::from(east) * NANOS, i128::from(DAY) * NANOS);
                (shown % day == 0).then_some(shown / day).ok_or(Some("it has a time of day".into()))
            }
        }
    }
}
