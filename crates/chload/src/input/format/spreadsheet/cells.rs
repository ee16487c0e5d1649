//! The text of a sheet's cells.

use calamine::{Data, ExcelDateTime};
use chrono::NaiveTime;

/// A cell as a field of CSV, or what it holds in place of a value.
pub(super) fn cell_text(value: &Data) -> Result<String, String> {
    Ok(match value {
        Data::String(text) | Data::DateTimeIso(text) => {
            format!("\"{}\"", text.replace('"', "\"\""))
        }
        Data::DateTime(time) => time_text(time).ok_or("a date outside the calendar")?,
        Data::DurationIso(text) => {
            iso_duration(text).ok_or_else(|| format!("the duration {text}, which is not read"))?
        }
        Data::Error(error) => return Err(format!("the error {error}")),
        Data::Float(number) => number_text(*number),
        Data::Int(_) | Data::Bool(_) | Data::Empty => value.to_string(),
    })
}

/// The shortest digits of a large number, padded with zeros, would be another integer than it is.
fn number_text(number: f64) -> String {
    if number.abs() >= 2f64.powi(64) {
        format!("{number:e}")
    } else if number.abs() >= 2f64.powi(53) {
        format!("{number:.0}")
    } else {
        number.to_string()
    }
}

/// A spreadsheet counts days, to the millisecond. Less than one is a time of day.
fn time_text(time: &ExcelDateTime) -> Option<String> {
    let days = time.as_f64();
    if days.is_nan() || days.abs() > 3e6 {
        return None;
    }
    if time.is_duration() || (0.0..1.0).contains(&days) {
        return Some(clock_text((days * 86_400_000.0).round() as i64));
    }
    // Excel has a 29 February 1900.
    let (year, month, day, ..) = time.to_ymd_hms_milli();
    if (year, month, day) == (1900, 2, 29) {
        return None;
    }
    let moment = time.as_datetime()?;
    if moment.time() == NaiveTime::MIN {
        Some(moment.date().to_string())
    } else {
        Some(moment.to_string())
    }
}

/// Reads a duration such as `PT08H30M00S`.
fn iso_duration(text: &str) -> Option<String> {
    let (sign, text) = text.strip_prefix('-').map_or((1.0, text), |rest| (-1.0, rest));
    let (hours, rest) = text.strip_prefix("PT")?.split_once('H')?;
    let (minutes, rest) = rest.split_once('M')?;
    let number = |text: &str| text.parse::<f64>().ok();
    let seconds =
        number(hours)? * 3600.0 + number(minutes)? * 60.0 + number(rest.strip_suffix('S')?)?;
    Some(clock_text((sign * seconds * 1000.0).round() as i64))
}

fn clock_text(millis: i64) -> String {
    let sign = if millis < 0 { "-" } else { "" };
    let seconds = millis.unsigned_abs() / 1000;
    let clock = format!("{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    match millis.unsigned_abs() % 1000 {
        0 => clock,
        fraction => format!("{clock}.{fraction:03}"),
    }
}
