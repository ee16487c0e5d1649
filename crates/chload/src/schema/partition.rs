//! Partition keys: the ones chload creates, and what existing ones mean.

use std::fmt;
use std::str::FromStr;

use chrono::Datelike;
use chrono_tz::Tz;

use crate::base::error::{Error, Result};
use crate::base::time::{self, DAY};
use crate::schema::lex;
use crate::schema::name::{literal, quote};
use crate::schema::table::{Column, Table};
use crate::schema::types::ColumnType;

/// The length of time that one partition holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Period {
    Hour,
    Day,
    Month,
    Year,
}

/// How a table is partitioned: `hour(COL)`, `day(COL)`, `month(COL)`, `year(COL)`, or `COL` for one
/// partition per value. `toStartOfHour`, `toDate`, `toStartOfMonth` and `toStartOfYear` ask for that very key.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct PartitionBy {
    column: String,
    period: Option<Period>,
    /// The function that the key is to be spelled with, in place of one that is right for every date.
    function: Option<String>,
}

const FUNCTIONS: [(&str, Period); 4] = [
    ("toStartOfHour", Period::Hour),
    ("toDate", Period::Day),
    ("toStartOfMonth", Period::Month),
    ("toStartOfYear", Period::Year),
];

impl PartitionBy {
    /// One partition per `period` of a date, a timestamp, or text that holds ISO dates.
    pub fn period(period: Period, column: impl Into<String>) -> Self {
        Self { column: column.into(), period: Some(period), function: None }
    }

    /// One partition per value.
    pub fn value(column: impl Into<String>) -> Self {
        Self { column: column.into(), period: None, function: None }
    }

    pub(crate) fn column(&self) -> &str {
        &self.column
    }

    /// The key for a new table, with periods in `zone`.
    pub(crate) fn key(&self, ty: &ColumnType, zone: Tz) -> Result<String> {
        let Some(period) = self.period else {
            return match ty.base() {
                ColumnType::Float32 | ColumnType::Float64 => Err(Error::config(format!(
                    "cannot partition by `{}`: ClickHouse does not partition by {ty}",
                    self.column
                ))),
                _ => Ok(quote(&self.column)),
            };
        };
        if ty.is_date() && period == Period::Hour {
            return Err(Error::config(format!(
                "cannot partition by {self}: the column is a {ty}, which has no hours"
            ))
            .with_hint(format!("use --partition-by 'day({})'", self.column)));
        }
        if !ty.is_date() && ty.timestamp().is_none() && ty.base() != &ColumnType::String {
            return Err(Error::config(format!(
                "cannot partition by {self}: the column is a {ty}, not a date, a timestamp or ISO text"
            ))
            .with_hint(format!("--partition-by {} gives one partition per value", self.column)));
        }
        if let Some(function) = &self.function {
            let mut argument = quote(&self.column);
            if ty.base() == &ColumnType::String {
                argument =
                    format!("parseDateTime64BestEffort({argument}, 6, {})", literal(zone.name()));
            }
            return Ok(format!("{function}({argument})"));
        }
        // Local hours repeat when clocks go back, so hours are always counted in UTC.
        let period_zone = if period == Period::Hour { Tz::UTC } else { zone };
        Ok(period.expression(&self.column, ty, zone, period_zone))
    }

    /// Whether `table` is partitioned this way, however its key is spelled.
    pub(crate) fn describes(&self, table: &Table) -> bool {
        let parts = KeyPart::all(table, Tz::UTC);
        let Some([key]) = parts.as_deref() else {
            return false;
        };
        if key.column.name != self.column {
            return false;
        }
        if key.column.ty.is_date() {
            // One partition for each value of a date is one for each day.
            return key.period.unwrap_or(Period::Day) == self.period.unwrap_or(Period::Day);
        }
        key.period == self.period
    }
}

impl FromStr for PartitionBy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = |text: &str| match lex::single(text) {
            Some(lex::Token::Name(name)) => name,
            _ => text.trim().to_owned(),
        };
        let periodic = text.trim().strip_suffix(')').and_then(|call| {
            let (function, column) = call.split_once('(')?;
            if let Some((function, period)) =
                FUNCTIONS.into_iter().find(|(known, _)| *known == function.trim())
            {
                return Some(Self {
                    function: Some(function.to_owned()),
                    ..Self::period(period, name(column))
                });
            }
            Some(Self::period(Period::named(function)?, name(column)))
        });
        let parsed = periodic.unwrap_or_else(|| Self::value(name(text)));
        if parsed.column.is_empty() {
            return Err(Error::config("--partition-by names no column"));
        }
        Ok(parsed)
    }
}

impl TryFrom<String> for PartitionBy {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl fmt::Display for PartitionBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.period {
            Some(period) => {
                write!(f, "{}({})", self.function.as_deref().unwrap_or(period.word()), self.column)
            }
            None => f.write_str(&self.column),
        }
    }
}

impl Period {
    pub(crate) fn named(text: &str) -> Option<Self> {
        let mut periods = [Self::Hour, Self::Day, Self::Month, Self::Year].into_iter();
        periods.find(|period| text.trim().eq_ignore_ascii_case(period.word()))
    }

    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Hour => "hour",
            Self::Day => "day",
            Self::Month => "month",
            Self::Year => "year",
        }
    }

    /// An expression with one value per period, on the clocks of `zone`. Unlike `toDate` and
    /// `toStartOfMonth`, it neither wraps nor clamps. Text without an offset is in `text_zone`.
    fn expression(self, column: &str, ty: &ColumnType, text_zone: Tz, zone: Tz) -> String {
        let column = quote(column);
        let zone = literal(zone.name());
        let arguments = match ty.base() {
            ColumnType::Date | ColumnType::Date32 => column,
            ColumnType::String => format!(
                "parseDateTime64BestEffort({column}, 6, {}), {zone}",
                literal(text_zone.name())
            ),
            _ => format!("{column}, {zone}"),
        };
        match self {
            Self::Hour => format!("intDiv(toYYYYMMDDhhmmss({arguments}), 10000)"),
            Self::Day => format!("toYYYYMMDD({arguments})"),
            Self::Month => format!("toYYYYMM({arguments})"),
            Self::Year => format!("toYear({arguments})"),
        }
    }

    /// A number that is the same for two clock times exactly when they are in one period.
    pub(crate) fn number(self, clock_seconds: i64) -> i64 {
        let date = || time::clock(clock_seconds).unwrap_or_default();
        match self {
            Self::Hour => clock_seconds.div_euclid(3600),
            Self::Day => clock_seconds.div_euclid(DAY),
            Self::Month => i64::from(date().year()) * 12 + i64::from(date().month0()),
            Self::Year => i64::from(date().year()),
        }
    }
}

/// One element of a partition key that the client understands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct KeyPart {
    pub column: Column,
    /// `None` for one partition per value.
    pub period: Option<Period>,
    /// The zone on whose clocks the periods begin and end.
    pub zone: Tz,
    /// For ISO text, the zone of values that have no offset.
    pub text_zone: Option<Tz>,
    /// Whether the key is only right from 1970 to 2105.
    pub narrow: bool,
}

impl KeyPart {
    /// All elements of the table's key; `None` unless every one is understood.
    pub fn all(table: &Table, server_zone: Tz) -> Option<Vec<Self>> {
        Self::each(table, server_zone).collect()
    }

    /// The element of the key that divides `column` into periods.
    pub fn periods_of(table: &Table, column: &str, server_zone: Tz) -> Option<Self> {
        let mut known = Self::each(table, server_zone).flatten();
        known.find(|part| part.column.name == column && part.period.is_some())
    }

    /// Each element of the table's key, or `None` for one that is not understood.
    fn each(table: &Table, server_zone: Tz) -> impl Iterator<Item = Option<Self>> {
        let elements = key_elements(&table.partition_key).into_iter();
        elements.map(move |element| Self::parse(element, table, server_zone))
    }

    fn parse(expression: &str, table: &Table, server_zone: Tz) -> Option<Self> {
        let Some((function, arguments)) = lex::split_call(expression) else {
            let column = table.column(lex::single(expression)?.identifier()?)?;
            let zone = match column.ty.timestamp() {
                Some((_, Some(zone))) => zone.parse().ok()?,
                _ => server_zone,
            };
            return Some(Self {
                column: column.clone(),
                period: None,
                zone,
                text_zone: None,
                narrow: false,
            });
        };
        // ClickHouse has no `toYYYYMMDDhh`, so `Period::expression` spells it with a division.
        let (function, arguments) = match (function, &arguments[..]) {
            ("intDiv", [stamp, "10000"]) => {
                let ("toYYYYMMDDhhmmss", arguments) = lex::split_call(stamp)? else {
                    return None;
                };
                ("hour", arguments)
            }
            _ => (function, arguments),
        };
        let mut part = Self::parse(arguments.first()?, table, server_zone)?;
        if let Some(zone) = arguments.iter().skip(1).find_map(|a| lex::text_literal(a)) {
            part.zone = zone.parse().ok()?;
        }
        let (period, narrow) = match function {
            "parseDateTime64BestEffort" | "parseDateTimeBestEffort" => {
                part.text_zone = Some(part.zone);
                part.narrow = function == "parseDateTimeBestEffort";
                if part.column.ty.base() != &ColumnType::String {
                    return None;
                }
                return Some(part);
            }
            "hour" => (Period::Hour, false),
            "toStartOfHour" => (Period::Hour, true),
            "toYYYYMMDD" | "toDate32" => (Period::Day, false),
            "toDate" | "toStartOfDay" => (Period::Day, true),
            "toYYYYMM" => (Period::Month, false),
            "toStartOfMonth" => (Period::Month, true),
            "toYear" => (Period::Year, false),
            "toStartOfYear" => (Period::Year, true),
            _ => return None,
        };
        let ty = &part.column.ty;
        let is_time = ty.is_date() || ty.timestamp().is_some() || part.text_zone.is_some();
        if !is_time {
            return None;
        }
        part.period = Some(period);
        part.narrow |= narrow;
        Some(part)
    }

    /// An expression with one value per period of this key, right for every date.
    pub fn exact_expression(&self) -> String {
        let Column { name, ty, .. } = &self.column;
        let text_zone = self.text_zone.unwrap_or(self.zone);
        match self.period {
            // The offset tells the two hours apart that a clock shows twice.
            Some(Period::Hour) if self.text_zone.is_none() && !time::is_utc(self.zone) => format!(
                "({}, timezoneOffset(toTimeZone({}, {})))",
                Period::Hour.expression(name, ty, text_zone, self.zone),
                quote(name),
                literal(self.zone.name())
            ),
            Some(period) => period.expression(name, ty, text_zone, self.zone),
            None => quote(name),
        }
    }
}

/// The elements of a key that may be a tuple.
pub(crate) fn key_elements(key: &str) -> Vec<&str> {
    match lex::split_call(key) {
        Some(("" | "tuple", elements)) => elements,
        _ => lex::split_list(key),
    }
}
