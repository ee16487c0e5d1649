//! Dates and times as people write them.

use std::sync::Arc;

use chrono::format::{Fixed, Item, Numeric, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{Datelike, Month, NaiveDate, NaiveTime, Timelike};

use crate::base::error::{Error, Result};
use crate::base::time::{Grain, Moment};

/// How the dates of a column are written. Dates in ISO 8601 are read under every variant.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Dates {
    #[default]
    Iso,
    /// `31/12/2024`, and any date that has the year first or names its month.
    DayFirst,
    /// `12/31/2024`, and any date that has the year first or names its month.
    MonthFirst,
    Pattern {
        items: Arc<[Item<'static>]>,
        /// False for a pattern such as `%Y-%d-%m`, whose dates look like ISO dates but differ.
        allows_iso: bool,
    },
}

impl Dates {
    /// The dates of a `strftime` pattern, which must name a whole day.
    pub fn pattern(pattern: &str) -> Result<Self> {
        use std::fmt::Write;
        let bad = || {
            Error::config(format!("--date-format {pattern:?} does not describe a date"))
                .with_hint("name the day, month and year, as in '%d/%m/%Y' or '%m/%d/%y %H:%M'")
        };
        // In Python `%f` is a fraction. In chrono it counts nanoseconds, and `%.f` is the fraction.
        let for_chrono = pattern.replace(".%f", "%.f");
        let items: Arc<[_]> =
            StrftimeItems::new(&for_chrono).parse_to_owned().map_err(|_| bad())?.into();
        if let Some((why, hint)) = items.iter().find_map(misreading) {
            return Err(Error::config(format!("--date-format {pattern:?}: {why}")).with_hint(hint));
        }
        // The pattern names a whole day if a date that is printed with it reads back the same.
        let day = NaiveDate::from_ymd_opt(2001, 2, 3).ok_or_else(bad)?;
        let mut example = String::new();
        let noon = day.and_hms_opt(12, 0, 0).ok_or_else(bad)?.and_utc();
        write!(example, "{}", noon.format_with_items(items.iter())).map_err(|_| bad())?;
        let numbers = example.split('-').map(|part| {
            part.trim_start().split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok()
        });
        let swaps_iso_order = numbers.take(3).eq([2001, 3, 2].map(Some));
        let dates = Self::Pattern { items, allows_iso: !swaps_iso_order };
        match dates.by_pattern(example.as_bytes()) {
            Some(moment) if moment.clock.date() == day => Ok(dates),
            _ => Err(bad()),
        }
    }

    /// Whether the pattern is a count of seconds, which reads any integer.
    pub fn is_epoch(&self) -> bool {
        let counts = |item: &Item<'_>| matches!(item, Item::Numeric(Numeric::Timestamp, _));
        matches!(self, Self::Pattern { items, .. } if items.iter().any(counts))
    }

    pub fn reads_iso(&self) -> bool {
        !matches!(self, Self::Pattern { allows_iso: false, .. })
    }

    pub fn moment(&self, text: &[u8]) -> Option<Moment> {
        let iso = || if self.reads_iso() { Moment::parse_value(text) } else { None };
        match self {
            Self::Iso => iso(),
            Self::Pattern { .. } => self.by_pattern(text).or_else(iso),
            _ => iso().or_else(|| parse_without_pattern(text, *self == Self::DayFirst)),
        }
    }

    /// Reads `text` by the pattern, if there is one. If the pattern has no time, one may follow.
    #[inline]
    pub fn by_pattern(&self, text: &[u8]) -> Option<Moment> {
        match self {
            Self::Pattern { items, .. } => parse_with_pattern(str::from_utf8(text).ok()?, items),
            _ => None,
        }
    }
}

/// Why an item of a pattern would change values, and what to do.
fn misreading(item: &Item<'_>) -> Option<(&'static str, &'static str)> {
    match item {
        Item::Numeric(Numeric::Nanosecond, _) => Some((
            "%f is only read as a fraction after a point",
            "%3f, %6f and %9f read a fraction of so many digits",
        )),
        Item::Fixed(Fixed::TimezoneName) => Some((
            "%Z does not say which zone a name such as CST is",
            "write the name itself into the pattern and give --timezone, or use %z for offsets",
        )),
        _ => None,
    }
}

fn parse_with_pattern(text: &str, items: &[Item<'_>]) -> Option<Moment> {
    let mut parsed = Parsed::new();
    let rest = parse_and_remainder(&mut parsed, text, items.iter()).ok()?;
    // `%Y` takes `24` for the year 24, and `%Y%m%d` takes `202411` for 1 January.
    let is_packed = items.len() == 3 && text.len() - rest.len() < 8 && parsed.year().is_some();
    // Digits past the nanoseconds would be dropped unseen.
    let is_too_fine = parsed.nanosecond().is_some()
        && text
            .split('.')
            .skip(1)
            .any(|part| part.bytes().take_while(u8::is_ascii_digit).count() > 9);
    if parsed.year().is_some_and(|year| year < 1000) || is_packed || is_too_fine {
        return None;
    }
    if parsed.hour_mod_12().is_none() && parsed.timestamp().is_none() {
        return with_time(parsed.to_naive_date().ok()?, rest.as_bytes());
    }
    if parsed.minute().is_none() && parsed.timestamp().is_none() {
        parsed.set_minute(0).ok()?;
    }
    let mut offset = parsed.offset();
    if offset.is_none() && parsed.timestamp().is_some() {
        // A count of seconds is in UTC.
        offset = Some(0);
    }
    let clock = parsed.to_naive_datetime_with_offset(offset.unwrap_or(0)).ok()?;
    let is_leap_second = clock.nanosecond() >= 1_000_000_000;
    if !rest.is_empty() || is_leap_second {
        return None;
    }
    Some(Moment { clock, offset, grain: Grain::Second(9) })
}

/// The three parts of a date, and the text after them.
fn split_date(text: &[u8]) -> Option<([&[u8]; 3], &[u8])> {
    let (first, rest) = split_part(text)?;
    let (first_gap, rest) = split_gap(rest);
    let (second, rest) = split_part(rest)?;
    let (second_gap, rest) = split_gap(rest);
    let (third, rest) = split_part(rest)?;
    let names_month = month(first).is_some() || month(second).is_some();
    let has_even_gaps = first_gap == second_gap && matches!(first_gap, b"/" | b"." | b"-" | b". ");
    if !names_month && !has_even_gaps {
        return None;
    }
    Some(([first, second, third], rest))
}

/// Splits off the digits, or else the letters, that `text` starts with.
fn split_part(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let length = if text.first()?.is_ascii_digit() {
        text.iter().take_while(|byte| byte.is_ascii_digit()).count()
    } else {
        text.iter().take_while(|byte| byte.is_ascii_alphabetic()).count()
    };
    Some(text.split_at(length))
}

/// Splits off up to two separators.
fn split_gap(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take(2).take_while(|byte| b"/.-, ".contains(byte)).count())
}

/// The number of the month with this English name.
fn month(name: &[u8]) -> Option<u32> {
    let name = str::from_utf8(name).ok().filter(|name| name.len() > 2)?;
    name.parse::<Month>().ok().map(|month| month.number_from_month())
}

fn number(part: &[u8], lengths: std::ops::RangeInclusive<usize>) -> Option<u32> {
    if !lengths.contains(&part.len()) || !part.iter().all(u8::is_ascii_digit) {
        return None;
    }
    Some(part.iter().fold(0, |number, digit| number * 10 + u32::from(digit - b'0')))
}

/// The date of three parts. `day_first` decides only if no leading year or month's name does.
fn date([first, second, third]: [&[u8]; 3], day_first: bool) -> Option<NaiveDate> {
    let [year, month_part, day] = if first.len() == 4 && first[0].is_ascii_digit() {
        [first, second, third]
    } else if month(first).is_none() && (day_first || month(second).is_some()) {
        [third, second, first]
    } else {
        [third, first, second]
    };
    let month = number(month_part, 1..=2).or_else(|| month(month_part))?;
    let date = NaiveDate::from_ymd_opt(number(year, 4..=4)? as i32, month, number(day, 1..=2)?)?;
    if date.year() < 1000 {
        return None;
    }
    Some(date)
}

/// Reads a date such as `31/12/2024` or `Dec 31, 2024`, and any time after it.
fn parse_without_pattern(text: &[u8], day_first: bool) -> Option<Moment> {
    let (parts, rest) = split_date(text)?;
    with_time(date(parts, day_first)?, rest)
}

/// Whether `text` would be a date, if it said which century its year is in.
pub(crate) fn has_short_year(text: &[u8]) -> bool {
    let Some(([first, second, short_year @ [_, _]], rest)) = split_date(text) else {
        return false;
    };
    let year = [b"20", short_year].concat();
    let parts = [first, second, &year];
    let date = date(parts, true).or_else(|| date(parts, false));
    date.and_then(|date| with_time(date, rest)).is_some()
}

/// `date`, at the time that `text` has after it: `9:05`, `09:05:30.25 +01:00`, `9:05 PM`.
fn with_time(date: NaiveDate, text: &[u8]) -> Option<Moment> {
    let time = match text {
        [] => {
            return Some(Moment {
                clock: date.and_time(NaiveTime::MIN),
                offset: None,
                grain: Grain::Day,
            });
        }
        [b',', b' ', time @ ..] | [b' ' | b'T', time @ ..] => time.trim_ascii_start(),
        _ => return None,
    };
    let colon = time.iter().position(|byte| *byte == b':')?;
    let mut hour = number(&time[..colon], 1..=2)?;
    let mut rest = &time[colon..];
    if let [before @ .., half @ (b'A' | b'a' | b'P' | b'p'), b'M' | b'm'] = rest {
        if !(1..=12).contains(&hour) {
            return None;
        }
        hour = hour % 12 + if half.eq_ignore_ascii_case(&b'p') { 12 } else { 0 };
        rest = before.strip_suffix("\u{202f}".as_bytes()).unwrap_or(before).trim_ascii_end();
    }
    // With an hour of two digits, the time is in the form that the ISO parser reads.
    let hour = [b'0' + (hour / 10) as u8, b'0' + (hour % 10) as u8];
    let moment = Moment::parse(&[b"1970-01-01T", &hour[..], rest].concat())?;
    Some(Moment { clock: date.and_time(moment.clock.time()), ..moment })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_pattern_reads_no_more_than_it_says() {
        for (pattern, cell, clock) in [
            ("%d/%m/%Y", "1/2/2024 3:04 PM", Some("2024-02-01 15:04:00")),
            ("%d/%m/%Y", "2024-01-02", Some("2024-01-02 00:00:00")),
            ("%d/%m/%Y", "01/02/24", None),
            ("%d/%m/%Y", "30/02/2024", None),
            ("%Y%m%d", "20240102", Some("2024-01-02 00:00:00")),
            ("%Y%m%d", "202411", None),
            ("%Y-%d-%m", "2024-01-25", None),
            ("%d.%m.%Y %Hh", "01.02.2024 05h", Some("2024-02-01 05:00:00")),
            ("%F %T%.f", "2024-01-02 00:00:00.0000000001", None),
            ("%F %T.%f", "2024-01-02 12:00:00.500000", Some("2024-01-02 12:00:00.500")),
            ("%F %T,%3f", "2024-01-02 12:00:00,250", Some("2024-01-02 12:00:00.250")),
            ("%Y-%-d-%-m", "2024-01-25", None),
            ("%s", "86400", Some("1970-01-02 00:00:00")),
        ] {
            let read = Dates::pattern(pattern).unwrap().moment(cell.as_bytes());
            assert_eq!(read.map(|moment| moment.clock.to_string()).as_deref(), clock, "{cell}");
        }
        for inexact in ["%F %T %Z", "%F %T,%f"] {
            assert!(Dates::pattern(inexact).is_err(), "{inexact}");
        }
    }
}
