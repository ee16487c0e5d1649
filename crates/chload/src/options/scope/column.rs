//! Turning a window or a list of values into a condition on one column.

use chrono::{DateTime, NaiveTime};
use chrono_tz::Tz;

use super::last::Last;
use super::resolved::{Filter, RowTest, bound_list};
use super::window::Window;
use crate::base::error::{Error, Result};
use crate::base::time::{self, DAY, Grain, Moment, NANOS};
use crate::convert::{self, Rules};
use crate::schema::name::{escape, literal, quote};
use crate::schema::partition::{KeyPart, Period};
use crate::schema::table::{Column, Table};
use crate::schema::types::ColumnType;

/// Up to so many separate periods, each is two bound parameters, by which the server skips partitions.
const FEW_RANGES: usize = 400;

/// The column that a window or value list applies to.
pub(super) struct ScopeColumn<'a> {
    column: &'a Column,
    /// The element of the partition key that cuts the column into periods, if there is one.
    key: Option<KeyPart>,
    rules: &'a Rules,
}

impl<'a> ScopeColumn<'a> {
    pub fn new(column: &'a Column, table: &Table, rules: &'a Rules) -> Self {
        Self { column, key: KeyPart::periods_of(table, &column.name, rules.server_zone), rules }
    }

    /// For a column of a table that does not exist yet.
    pub fn without_table(column: &'a Column, rules: &'a Rules) -> Self {
        Self { column, key: None, rules }
    }

    /// Whether `value`, once it is stored in the column, is sure to fail `filter`.
    pub fn fails(&self, filter: &Filter, value: &str) -> bool {
        let Some(test) = &filter.test else {
            return false;
        };
        let number = match test.text_zone {
            Some(zone) => Moment::parse_value(value.as_bytes())
                .map(|moment| moment.boundary(zone).div_euclid(1000)),
            None => {
                let stored = convert::literals(&[value.to_owned()], self.ty(), self.rules).ok();
                stored.and_then(|stored| stored.numbers(self.ty().is_signed()).pop())
            }
        };
        number.is_some_and(|number| !test.holds(number))
    }

    /// Whether it holds text that is compared as it is written.
    pub fn is_plain_text(&self) -> bool {
        self.ty() == &ColumnType::String && !self.is_time()
    }

    /// As SQL, the column's period in the partition key, or else its value.
    pub fn period_or_value(&self) -> String {
        match &self.key {
            Some(key) => key.exact_expression(),
            None => quote(&self.column.name),
        }
    }

    /// As SQL, the `period` that the column's value lies in.
    pub fn period(&self, period: Period) -> Result<String> {
        let is_text = self.ty() == &ColumnType::String;
        let has_period = self.is_time() || is_text;
        if !has_period || (self.ty().is_date() && period == Period::Hour) {
            let Column { name, ty, .. } = self.column;
            let word = period.word();
            return Err(Error::config(format!("`{name}` is {ty}, which has no {word}s"))
                .with_hint("name a column of dates or times with --on"));
        }
        let zone = self.zone()?;
        let mut text_zone = self.key.as_ref().and_then(|key| key.text_zone);
        if is_text {
            text_zone.get_or_insert(zone);
        }
        let column = self.column.clone();
        Ok(KeyPart { column, period: Some(period), zone, text_zone, narrow: false }
            .exact_expression())
    }

    /// Whether the partition key cuts the column into months or years.
    pub fn has_long_periods(&self) -> bool {
        let period = self.key.as_ref().and_then(|key| key.period);
        matches!(period, Some(Period::Month | Period::Year))
    }

    fn ty(&self) -> &ColumnType {
        self.column.ty.base()
    }

    fn is_time(&self) -> bool {
        self.ty().is_date() || self.ty().timestamp().is_some() || self.key.is_some()
    }

    /// The zone of bounds without an offset.
    fn zone(&self) -> Result<Tz> {
        if let Some(zone) = self.rules.zone {
            return Ok(zone);
        }
        if let Some(key) = &self.key {
            return Ok(key.zone);
        }
        match self.ty().timestamp() {
            Some((_, zone)) => self.rules.zone_of(zone),
            None => Ok(Tz::UTC),
        }
    }

    pub fn window(&self, window: &Window) -> Result<Filter> {
        let is_text = self.ty() == &ColumnType::String;
        if self.is_time() || (is_text && window.names_days()) {
            return self.periods(vec![self.span(window)?]);
        }
        let end = if window.includes_end { "<=" } else { "<" };
        let name = quote(&self.column.name);
        match self.ty() {
            ColumnType::Int { bits: ..=64, .. } => {
                let last = self.integer(&window.end)? - i128::from(!window.includes_end);
                self.ranges(vec![window.ordered(self.integer(&window.from)?, last)?])
            }
            ColumnType::String | ColumnType::FixedString(_) => {
                window.ordered(&window.from, &window.end)?;
                let mut sql = format!("{name} {end} {{end:String}}");
                // A year or month includes the dates that begin with it.
                if window.includes_end && Moment::parse(window.end.as_bytes()).is_some() {
                    sql = format!("({sql} OR startsWith({name}, concat({{end:String}}, '-')))");
                }
                let params = [("from", escape(&window.from)), ("end", escape(&window.end))];
                Ok(self.filter(format!("{name} >= {{from:String}} AND {sql}"), params))
            }
            other => Err(Error::config(format!(
                "a window cannot apply to `{}`, which is {other}",
                self.column.name
            ))
            .with_hint("use --on with a date, timestamp, integer or text column, or --value")),
        }
    }

    pub fn last(&self, last: Last) -> Result<Filter> {
        if !self.is_time() && self.ty() != &ColumnType::String {
            let Column { name, ty, .. } = self.column;
            return Err(Error::config(format!("--last cannot apply to `{name}`, which is {ty}"))
                .with_hint("name a column of dates or times with --on"));
        }
        let window = last.window(self.rules.now.with_timezone(&self.zone()?));
        self.periods(vec![self.span(&window)?])
    }

    pub fn values(&self, values: &[String]) -> Result<Filter> {
        if values.is_empty() {
            return Err(Error::config("the scope's list of values is empty"));
        }
        if self.is_time() {
            let period = |value: &String| {
                self.span(&Window { from: value.clone(), end: value.clone(), includes_end: true })
            };
            return self.periods(values.iter().map(period).collect::<Result<_>>()?);
        }
        let checked = convert::literals(values, self.ty(), self.rules)
            .map_err(|error| Error::config(format!("--value {}", error.message())))?;
        let name = &self.column.name;
        let mut filter =
            Filter::among(name, &quote(name), &self.ty().to_string(), values, "values");
        if let ColumnType::Int { signed, bits: ..=64 } = self.ty() {
            let points = checked.numbers(*signed).into_iter().map(|n| (n, n));
            filter.test = Some(RowTest { ranges: merged(points.collect()), text_zone: None });
        }
        Ok(filter)
    }

    fn integer(&self, text: &str) -> Result<i128> {
        let parsed = text.trim().parse::<i128>().ok();
        // Any bound past 64 bits means the same, and clamping it keeps the arithmetic safe.
        parsed.map(|n| n.clamp(-1 << 65, 1 << 65)).ok_or_else(|| {
            Error::config(format!("{text:?} is not an integer, as `{}` is", self.column.name))
        })
    }

    /// The first and last nanosecond of `window`: on the calendar for a date, else in UTC.
    fn span(&self, window: &Window) -> Result<(i128, i128)> {
        let parse = |text: &str| {
            Moment::parse(text.trim().as_bytes()).ok_or_else(|| {
                Error::config(format!("{text:?} is not a period of `{}`", self.column.name))
                    .with_hint("write 2026, 2026-03, 2026-03-07 or 2026-03-07T05")
            })
        };
        let from = parse(&window.from)?;
        let mut end = parse(&window.end)?;
        let is_midnight = |moment: Moment| moment.clock.time() == NaiveTime::MIN;
        if self.ty().is_date() && is_midnight(end) {
            end.grain = end.grain.min(Grain::Day);
        }
        if window.includes_end {
            end = end.following().unwrap_or(end);
        }
        if !self.ty().is_date() {
            let zone = self.zone()?;
            return window.ordered(from.boundary(zone), end.boundary(zone) - 1);
        }
        if !is_midnight(from) || !is_midnight(end) {
            return Err(Error::config(format!(
                "the window cuts through a day, but `{}` holds dates",
                self.column.name
            ))
            .with_hint("give whole days as bounds"));
        }
        window.ordered(from.clock_nanos(), end.clock_nanos() - 1)
    }

    /// The condition for `spans` of nanoseconds, each inclusive.
    fn periods(&self, spans: Vec<(i128, i128)>) -> Result<Filter> {
        let tick = match self.stored_as().timestamp() {
            Some((digits, _)) => NANOS / 10i128.pow(digits.into()),
            None => NANOS * i128::from(DAY),
        };
        let in_ticks = |(first, last): (i128, i128)| {
            ((first + tick - 1).div_euclid(tick), last.div_euclid(tick))
        };
        self.ranges(spans.into_iter().map(in_ticks).collect())
    }

    /// The type in which the column is compared with its bounds.
    fn stored_as(&self) -> ColumnType {
        let zone = Some("UTC".to_owned());
        match *self.ty() {
            ColumnType::String => ColumnType::DateTime64 { digits: 6, zone },
            ColumnType::DateTime64 { digits, .. } => ColumnType::DateTime64 { digits, zone },
            ColumnType::DateTime { .. } => ColumnType::DateTime { zone },
            ref other => other.clone(),
        }
    }

    /// The condition for inclusive `ranges` of the number that the column stores.
    fn ranges(&self, ranges: Vec<(i128, i128)>) -> Result<Filter> {
        let ty = self.stored_as();
        // The server would wrap a bound that the type cannot hold.
        let (least, greatest) = ty.range(self.rules.calendar).unwrap_or_default();
        let clamped =
            ranges.into_iter().map(|(first, last)| (first.max(least), last.min(greatest)));
        let ranges = merged(clamped.filter(|(first, last)| first <= last).collect());
        let text_zone = self.key.as_ref().and_then(|key| key.text_zone);
        let compared = self.expression(text_zone, &ty, &ranges)?;
        let (sql, params) = match &ranges[..] {
            [(first, _), .., (_, last)] if ranges.len() > FEW_RANGES => {
                let (span, mut params) = between(&compared, &ty, &[(*first, *last)]);
                let (lookup, lists) = looked_up(&compared, &ty, &ranges);
                params.extend(lists);
                (format!("{span} AND {lookup}"), params)
            }
            _ => between(&compared, &ty, &ranges),
        };
        let mut filter = self.filter(sql, params);
        // Text outside the key was never checked to be ISO, so only the server can judge it.
        if self.ty() != &ColumnType::String || text_zone.is_some() {
            filter.test = Some(RowTest { ranges, text_zone });
        }
        Ok(filter)
    }

    /// The SQL that is compared with the bounds of `ranges`.
    fn expression(
        &self,
        text_zone: Option<Tz>,
        ty: &ColumnType,
        ranges: &[(i128, i128)],
    ) -> Result<String> {
        let name = quote(&self.column.name);
        let sql = match text_zone {
            Some(zone) => format!("parseDateTime64BestEffort({name}, 6, {})", literal(zone.name())),
            None if self.ty() == &ColumnType::String => format!(
                "parseDateTime64BestEffortOrNull(if(match({name}, '^[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}'), {name}, ''), 6, {})",
                literal(self.zone()?.name())
            ),
            None => name,
        };
        // The server prunes partitions as if the key grew with the column. A key such as `toDate`
        // wraps around outside its years, so far bounds would prune the wrong ones. `identity` turns
        // pruning off, which costs a scan, so it is used only for such keys and bounds.
        let near = i128::from(DAY)..i128::from(u32::MAX) - i128::from(DAY);
        let is_far = |number: &i128| !near.contains(&seconds(*number, ty));
        let far = ranges.iter().any(|(first, last)| is_far(first) || is_far(last));
        let narrow = self.key.as_ref().is_some_and(|key| key.narrow);
        Ok(if narrow && far { format!("identity({sql})") } else { sql })
    }

    fn filter(
        &self,
        sql: String,
        params: impl IntoIterator<Item = (impl Into<String>, String)>,
    ) -> Filter {
        let params = params.into_iter().map(|(name, value)| (name.into(), value)).collect();
        Filter::on(&self.column.name, sql, params)
    }
}

/// The SQL that holds where `compared` is in one of `ranges`, and its parameters.
fn between(
    compared: &str,
    ty: &ColumnType,
    ranges: &[(i128, i128)],
) -> (String, Vec<(String, String)>) {
    let mut params = Vec::new();
    let mut terms = Vec::new();
    for (n, (first, last)) in ranges.iter().enumerate() {
        terms.push(format!("{compared} BETWEEN {{first{n}:{ty}}} AND {{last{n}:{ty}}}"));
        params.push((format!("first{n}"), bound(*first, ty)));
        params.push((format!("last{n}"), bound(*last, ty)));
    }
    let sql = if terms.is_empty() { "0".to_owned() } else { terms.join(" OR ") };
    (sql, params)
}

/// The same for many ranges, and a value that is not before the first: the edge below it must be the
/// start of one.
fn looked_up(
    compared: &str,
    ty: &ColumnType,
    ranges: &[(i128, i128)],
) -> (String, Vec<(String, String)>) {
    let starts: Vec<String> = ranges.iter().map(|(first, _)| first.to_string()).collect();
    let ends = ranges.iter().map(|(_, last)| (last + 1).min(i64::MAX.into()).to_string());
    let (starts, mut params) = bound_list("starts", &starts);
    let (ends, end_params) = bound_list("ends", &ends.collect::<Vec<_>>());
    params.extend(end_params);
    let number = match ty {
        ColumnType::DateTime64 { .. } => format!("reinterpretAsInt64({compared})"),
        _ => format!("toInt64({compared})"),
    };
    let edges = format!("CAST(arrayConcat({starts}, {ends}) AS Array(Int64))");
    (format!("roundDown({number}, {edges}) IN CAST({starts} AS Array(Int64))"), params)
}

/// `ranges` in order, with those that touch joined.
fn merged(mut ranges: Vec<(i128, i128)>) -> Vec<(i128, i128)> {
    ranges.sort_unstable();
    ranges.dedup_by(|next, kept| {
        let touches = next.0 <= kept.1 + 1;
        if touches {
            kept.1 = kept.1.max(next.1);
        }
        touches
    });
    ranges
}

/// The whole seconds in a stored date or timestamp.
fn seconds(number: i128, ty: &ColumnType) -> i128 {
    match ty.timestamp() {
        Some((digits, _)) => number.div_euclid(10i128.pow(digits.into())),
        None => number * i128::from(DAY),
    }
}

/// A stored number as the text of a bound parameter.
fn bound(number: i128, ty: &ColumnType) -> String {
    let clock =
        || time::clock(seconds(number, ty) as i64).unwrap_or(DateTime::UNIX_EPOCH.naive_utc());
    match ty.timestamp() {
        Some((0, _)) => clock().to_string(),
        Some((digits, _)) => {
            let fraction = number.rem_euclid(10i128.pow(digits.into()));
            format!("{}.{fraction:0width$}", clock(), width = usize::from(digits))
        }
        None if ty.is_date() => clock().date().to_string(),
        None => number.to_string(),
    }
}
