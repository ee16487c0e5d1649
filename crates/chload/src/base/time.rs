//! ISO 8601 text, time zones, and the range of dates that a server stores.

use chrono::{DateTime, Datelike, Days, MappedLocalTime, Months, NaiveDate, NaiveDateTime};
use chrono::{Offset, TimeDelta, TimeZone};
use chrono_tz::{GapInfo, Tz};

use crate::base::error::{Error, Result};

/// The seconds in a day.
pub(crate) const DAY: i64 = 86_400;

/// 15 October 1582, in days since 1970. Before it, Spark's old calendar is Julian.
pub(crate) const FIRST_GREGORIAN_DAY: i32 = -141_427;

/// 1 January 1900. Later timestamps are the same in both of Spark's calendars.
pub(crate) const FIRST_SAFE_DAY: i64 = -25_567;
/// The nanoseconds in a second.
pub(crate) const NANOS: i128 = 1_000_000_000;

/// The days, counted from 1970, that `Date32` and `DateTime64` hold on a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Calendar {
    pub first_day: i64,
    pub last_day: i64,
}

impl Calendar {
    /// The years 1 to 9999.
    pub const WIDE: Self = Self { first_day: -719_162, last_day: 2_932_896 };
    /// The years 1900 to 2299. Servers with this range silently clamp other dates.
    pub const NARROW: Self = Self { first_day: -25_567, last_day: 120_529 };
}

/// The finest unit that an ISO text spells out. `2026-03` has the grain of a month, and names
/// that whole month.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Grain {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    /// Seconds, with this many decimals.
    Second(u8),
}

/// A date or time as it was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Moment {
    pub clock: NaiveDateTime,
    /// Seconds east of UTC, if the text says.
    pub offset: Option<i32>,
    pub grain: Grain,
}

impl Moment {
    /// Reads `2026`, `2026-03`, `2026-03-07`, `2026-03-07T05`, and so on down to nanoseconds.
    /// A space may stand for the `T`, and a time may end in `Z`, `UTC` or an offset.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut rest = text;
        let year = digits(&mut rest, 4)?;
        let mut grain = Grain::Year;
        let mut parts = [1, 1, 0, 0, 0];
        let steps: [(&[u8], Grain); 5] = [
            (b"-", Grain::Month),
            (b"-", Grain::Day),
            (b"Tt ", Grain::Hour),
            (b":", Grain::Minute),
            (b":", Grain::Second(0)),
        ];
        for (part, (separators, next)) in parts.iter_mut().zip(steps) {
            if !skip(&mut rest, separators) {
                break;
            }
            *part = digits(&mut rest, 2)?;
            grain = next;
        }
        let mut nanos = 0;
        if grain == Grain::Second(0) && skip(&mut rest, b".,") {
            let written = rest.iter().take_while(|b| b.is_ascii_digit()).count();
            let kept = written.clamp(1, 9);
            nanos = digits(&mut rest, kept)? * 10u32.pow(9 - kept as u32);
            // Digits past the nanoseconds would be lost, unless they are zeros.
            if digits(&mut rest, written - kept)? != 0 {
                return None;
            }
            grain = Grain::Second(kept as u8);
        }
        let offset = match rest {
            [] => None,
            _ if grain < Grain::Hour => return None,
            _ => Some(offset(rest)?),
        };
        let [month, day, hour, minute, second] = parts;
        let clock = NaiveDate::from_ymd_opt(year as i32, month, day)?
            .and_hms_nano_opt(hour, minute, second, nanos)?;
        Some(Self { clock, offset, grain })
    }

    /// Like [`Moment::parse`], for a value: it must name a day at least.
    pub fn parse_value(text: &[u8]) -> Option<Self> {
        Self::parse(text).filter(|moment| moment.grain >= Grain::Day)
    }

    /// The first moment after the period that this one names.
    pub fn following(self) -> Option<Self> {
        let nanos = |count| self.clock.checked_add_signed(TimeDelta::nanoseconds(count));
        let clock = match self.grain {
            Grain::Year => self.clock.checked_add_months(Months::new(12)),
            Grain::Month => self.clock.checked_add_months(Months::new(1)),
            Grain::Day => self.clock.checked_add_days(Days::new(1)),
            Grain::Hour => nanos(3_600_000_000_000),
            Grain::Minute => nanos(60_000_000_000),
            Grain::Second(decimals) => nanos(10i64.pow(9 - u32::from(decimals))),
        }?;
        Some(Self { clock, ..self })
    }

    /// Nanoseconds since 1970 on the clock as written, without regard to the offset.
    pub fn clock_nanos(self) -> i128 {
        let clock = self.clock.and_utc();
        i128::from(clock.timestamp()) * NANOS + i128::from(clock.timestamp_subsec_nanos())
    }

    /// This moment as the bound of a period, in nanoseconds since 1970 UTC. Without an offset it is
    /// read in `zone`: a repeated clock time is its first instance, and a skipped one is the end of
    /// the gap.
    pub fn boundary(self, zone: Tz) -> i128 {
        if let Some(offset) = self.offset {
            return self.clock_nanos() - i128::from(offset) * NANOS;
        }
        let local = with_known_rules(self.clock);
        let utc_offset = match zone.offset_from_local_datetime(&local).earliest() {
            Some(offset) => TimeDelta::seconds(offset.fix().local_minus_utc().into()),
            None => GapInfo::new(&local, &zone)
                .and_then(|gap| Some(local - gap.end?.naive_utc()))
                .unwrap_or_default(),
        };
        self.clock_nanos() - i128::from(utc_offset.num_nanoseconds().unwrap_or(0))
    }
}

/// Takes one byte off `rest` if it is among `any_of`, and says whether it did.
fn skip(rest: &mut &[u8], any_of: &[u8]) -> bool {
    let found = rest.first().is_some_and(|byte| any_of.contains(byte));
    if found {
        *rest = &rest[1..];
    }
    found
}

/// Takes exactly `count` digits off `rest`, and returns their number.
fn digits(rest: &mut &[u8], count: usize) -> Option<u32> {
    let (head, tail) = rest.split_at_checked(count)?;
    *rest = tail;
    let mut number = 0u32;
    for byte in head {
        if !byte.is_ascii_digit() {
            return None;
        }
        number = number.checked_mul(10)?.checked_add(u32::from(byte - b'0'))?;
    }
    Some(number)
}

/// Seconds east of UTC for `Z`, `UTC`, `+05`, `+0530` or `+05:30`.
pub(crate) fn offset(text: &[u8]) -> Option<i32> {
    let (sign, mut rest) = match text.trim_ascii_start() {
        b"Z" | b"z" | b"UTC" => return Some(0),
        [b'+', rest @ ..] => (1, rest),
        [b'-', rest @ ..] => (-1, rest),
        _ => return None,
    };
    let hours = digits(&mut rest, 2)?;
    let has_minutes = skip(&mut rest, b":") || !rest.is_empty();
    let minutes = if has_minutes { digits(&mut rest, 2)? } else { 0 };
    if !rest.is_empty() || hours >= 24 || minutes >= 60 {
        return None;
    }
    Some(sign * (hours * 3600 + minutes * 60) as i32)
}

/// The day, counted from 1970, of text that is exactly `YYYY-MM-DD`.
#[inline]
pub(crate) fn iso_day(text: &[u8]) -> Option<i64> {
    let &[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1] = text else {
        return None;
    };
    let digits = [y0, y1, y2, y3, m0, m1, d0, d1].map(|b| u32::from(b.wrapping_sub(b'0')));
    if digits.iter().any(|digit| *digit > 9) {
        return None;
    }
    let pair = |index: usize| digits[index] * 10 + digits[index + 1];
    let date = NaiveDate::from_ymd_opt((pair(0) * 100 + pair(2)) as i32, pair(4), pair(6))?;
    Some(i64::from(date.num_days_from_ce()) - 719_163)
}

pub(crate) fn zone(name: &str) -> Result<Tz> {
    name.parse().map_err(|_| {
        Error::config(format!("unknown time zone {name:?}"))
            .with_hint("use an IANA name such as UTC or Europe/Berlin")
    })
}

pub(crate) fn is_utc(zone: Tz) -> bool {
    matches!(zone, Tz::UTC | Tz::Etc__UTC)
}

/// The date and time that is `seconds` after 1970.
pub(crate) fn clock(seconds: i64) -> Option<NaiveDateTime> {
    DateTime::from_timestamp(seconds, 0).map(|time| time.naive_utc())
}

/// The zones' tables end with 2099, but the server keeps changing clocks by the last rules. So a
/// later time is looked up in a year whose days fall on the same weekdays.
fn with_known_rules(time: NaiveDateTime) -> NaiveDateTime {
    const LAST: i32 = 2099;
    if time.year() <= LAST {
        return time;
    }
    let has_same_weekdays = |other: &NaiveDateTime| {
        other.weekday() == time.weekday() && other.date().leap_year() == time.date().leap_year()
    };
    (LAST - 27..=LAST)
        .rev()
        .filter_map(|year| time.with_year(year))
        .find(has_same_weekdays)
        .unwrap_or(time)
}

/// Seconds east of UTC in `zone` at an instant.
pub(crate) fn offset_at_instant(zone: Tz, seconds: i64) -> Option<i32> {
    let offset = zone.offset_from_utc_datetime(&with_known_rules(clock(seconds)?));
    Some(offset.fix().local_minus_utc())
}

/// Seconds east of UTC when clocks in `zone` show `seconds`, or why there is no single answer.
pub(crate) fn offset_at_clock(zone: Tz, seconds: i64) -> Result<i32, &'static str> {
    let shown = with_known_rules(clock(seconds).ok_or("it is out of range")?);
    match zone.offset_from_local_datetime(&shown) {
        MappedLocalTime::Single(offset) => Ok(offset.fix().local_minus_utc()),
        MappedLocalTime::Ambiguous(..) => Err("clocks show that time twice in its time zone"),
        MappedLocalTime::None => Err("clocks skip that time in its time zone"),
    }
}

/// A time in `seconds` since 1970, in RFC 3339.
pub(crate) fn rfc3339(seconds: i64) -> String {
    let time = DateTime::from_timestamp(seconds, 0).unwrap_or_default();
    time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn moment(text: &str) -> Moment {
        Moment::parse(text.as_bytes()).unwrap()
    }

    #[test]
    fn a_period_ends_where_the_next_begins() {
        for (period, next) in [
            ("2024", "2025"),
            ("2024-02", "2024-03"),
            ("2024-02-28", "2024-02-29"),
            ("2024-02-29T23", "2024-03-01"),
            ("2024-02-29 23:59:59.999", "2024-03-01"),
        ] {
            assert_eq!(moment(period).following().unwrap().clock, moment(next).clock);
        }
    }

    #[test]
    fn an_offset_wins_over_the_zone() {
        let instant = moment("2023-06-01T12:00-05:00").boundary(Tz::Asia__Tokyo);
        assert_eq!(instant, 1_685_638_800 * NANOS);
    }

    #[test]
    fn a_day_whose_midnight_is_skipped_starts_after_the_gap() {
        let start = moment("2018-11-04").boundary(Tz::America__Sao_Paulo);
        assert_eq!(start, moment("2018-11-04T03:00Z").clock_nanos());
    }

    #[test]
    fn a_bound_that_clocks_skip_is_the_end_of_the_gap() {
        let bound = moment("2026-03-29T02:30:00.5").boundary(Tz::Europe__Berlin);
        assert_eq!(bound, moment("2026-03-29T01:00Z").clock_nanos());
    }

    #[test]
    fn near_misses_are_not_moments() {
        for bad in [
            "2023-02-29",
            "2024-1-5",
            "2024-01-01T24:00",
            "2024-01-01T10:00:60",
            "2024-01-01Z",
            "2024-01-01T10:00:00.",
            "2024-01-01T10:00:00.1234567891",
            "2024-01-01T10:00+5",
            "01/02/2024",
        ] {
            assert_eq!(Moment::parse(bad.as_bytes()), None, "{bad}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(512))]

        #[test]
        fn what_chrono_prints_parses_back(
            seconds in -62_135_596_800i64..253_402_300_800,
            nanos in 0u32..1_000_000_000,
        ) {
            let time = DateTime::from_timestamp(seconds, nanos).unwrap();
            let text = time.to_rfc3339();
            prop_assert_eq!(moment(&text).clock, time.naive_utc());
            prop_assert_eq!(iso_day(&text.as_bytes()[..10]), Some(seconds.div_euclid(DAY)));
        }
    }
}
