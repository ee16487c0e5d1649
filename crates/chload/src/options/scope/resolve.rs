//! Turning a scope into a condition on one table.

use chrono::{DateTime, NaiveTime};
use chrono_tz::Tz;

use super::{Extent, Scope, Window};
use crate::base::error::{Error, Result};
use crate::base::time::{self, DAY, Grain, Moment, NANOS};
use crate::convert::{self, Rules};
use crate::schema::name::{escape, literal, literals, quote};
use crate::schema::partition::{KeyPart, key_elements};
use crate::schema::table::{Column, Table};
use crate::schema::types::ColumnType;

/// The most separate periods in one scope; each is two bound parameters.
const MAX_PERIODS: usize = 400;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Resolved {
    All,
    Filter(Filter),
    /// The target's rows for which some expressions have values that the input has too.
    Matching {
        target: Vec<String>,
        input: Vec<String>,
    },
}

impl Resolved {
    pub fn matching(expressions: Vec<String>) -> Self {
        Self::Matching { target: expressions.clone(), input: expressions }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Filter {
    pub column: String,
    pub sql: String,
    pub params: Vec<(String, String)>,
    /// The same condition for the client, where it can apply it.
    pub test: Option<RowTest>,
}

/// Inclusive ranges, in order, of the number that a column stores.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RowTest {
    pub ranges: Vec<(i128, i128)>,
    /// For ISO text, whose number is microseconds: the zone of values without an offset.
    pub text_zone: Option<Tz>,
}

impl RowTest {
    pub fn holds(&self, number: i128) -> bool {
        let next = self.ranges.partition_point(|(_, last)| *last < number);
        self.ranges.get(next).is_some_and(|(first, _)| *first <= number)
    }
}

impl Scope {
    /// For a read, a count or a delete, which have no input.
    pub(crate) fn resolve_stored(&self, table: &Table, rules: &Rules) -> Result<Resolved> {
        match self.extent {
            Extent::Present => Err(Error::config("--present is a scope for replace only")),
            _ => self.resolve(table, rules),
        }
    }

    pub(crate) fn resolve(&self, table: &Table, rules: &Rules) -> Result<Resolved> {
        let subject = || self.column(table).map(|column| Subject::new(column, table, rules));
        Ok(match &self.extent {
            Extent::All => Resolved::All,
            Extent::Window(window) => Resolved::Filter(subject()?.window(window)?),
            Extent::Values(values) => Resolved::Filter(subject()?.values(values)?),
            Extent::Present if self.on.is_none() && !table.partition_key.is_empty() => {
                Resolved::matching(match KeyPart::all(table, rules.server_zone) {
                    Some(parts) => parts.iter().map(KeyPart::exact_expression).collect(),
                    None => {
                        key_elements(&table.partition_key).into_iter().map(str::to_owned).collect()
                    }
                })
            }
            Extent::Present => {
                let Subject { column, key, .. } = subject()?;
                let by_value = || quote(&column.name);
                Resolved::matching(vec![key.map_or_else(by_value, |key| key.exact_expression())])
            }
        })
    }

    fn column<'a>(&self, table: &'a Table) -> Result<&'a Column> {
        if let Some(name) = &self.on {
            return table.require(name, "--on");
        }
        let why = match table.columns_in(&table.partition_key)[..] {
            [column] => return Ok(column),
            [] => "is not partitioned".to_owned(),
            _ => format!("is partitioned by several columns, {}", table.partition_key),
        };
        Err(Error::config(format!("the scope has no column: {} {why}", table.id))
            .with_hint("name the column with --on"))
    }
}

/// The column that a window or value list applies to.
struct Subject<'a> {
    column: &'a Column,
    key: Option<KeyPart>,
    rules: &'a Rules,
}

impl<'a> Subject<'a> {
    fn new(column: &'a Column, table: &Table, rules: &'a Rules) -> Self {
        Self { column, key: KeyPart::periods_of(table, &column.name, rules.server_zone), rules }
    }

    fn ty(&self) -> &ColumnType {
        self.column.ty.base()
    }

    fn is_time(&self) -> bool {
        self.ty().is_date() || self.ty().timestamp().is_some() || self.key.is_some()
    }

    /// The zone of bounds without an offset.
    fn zone(&self) -> Result<Tz> {
        match (self.rules.zone.or(self.key.as_ref().map(|key| key.zone)), self.ty().timestamp()) {
            (Some(zone), _) => Ok(zone),
            (None, Some((_, zone))) => self.rules.zone_of(zone),
            (None, None) => Ok(Tz::UTC),
        }
    }

    fn window(&self, window: &Window) -> Result<Filter> {
        let is_text = self.ty() == &ColumnType::String;
        if self.is_time() || (is_text && window.names_days()) {
            return self.periods(vec![self.span(window)?]);
        }
        let end = if window.includes_end { "<=" } else { "<" };
        let name = quote(&self.column.name);
        match self.ty() {
            ColumnType::Int { bits: ..=64, .. } => {
                let last = self.integer(&window.end)? - i128::from(!window.includes_end);
                self.ranges(vec![ordered(self.integer(&window.from)?, last, window)?])
            }
            ColumnType::String | ColumnType::FixedString(_) => {
                ordered(&window.from, &window.end, window)?;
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

    fn values(&self, values: &[String]) -> Result<Filter> {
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
        let sql = format!(
            "{} IN CAST({{values:Array(String)}} AS Array({}))",
            quote(&self.column.name),
            self.ty()
        );
        let mut filter = self.filter(sql, [("values", format!("[{}]", literals(values)))]);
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
        let (from, mut end) = (parse(&window.from)?, parse(&window.end)?);
        let is_midnight = |moment: Moment| moment.clock.time() == NaiveTime::MIN;
        if self.ty().is_date() && is_midnight(end) {
            end.grain = end.grain.min(Grain::Day);
        }
        if window.includes_end {
            end = end.following().unwrap_or(end);
        }
        if !self.ty().is_date() {
            let zone = self.zone()?;
            return ordered(from.boundary(zone), end.boundary(zone) - 1, window);
        }
        if !is_midnight(from) || !is_midnight(end) {
            return Err(Error::config(format!(
                "the window cuts through a day, but `{}` holds dates",
                self.column.name
            ))
            .with_hint("give whole days as bounds"));
        }
        ordered(from.clock_nanos(), end.clock_nanos() - 1, window)
    }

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

    fn ranges(&self, ranges: Vec<(i128, i128)>) -> Result<Filter> {
        let ty = self.stored_as();
        // The server would wrap a bound that the type cannot hold.
        let (least, greatest) = ty.range(self.rules.calendar).unwrap_or_default();
        let clamped = ranges.into_iter().map(|(a, b)| (a.max(least), b.min(greatest)));
        let ranges = merged(clamped.filter(|(first, last)| first <= last).collect());
        if ranges.len() > MAX_PERIODS {
            return Err(Error::config(format!(
                "a scope holds at most {MAX_PERIODS} separate periods"
            ))
            .with_hint("use a window, or --present"));
        }
        let text_zone = self.key.as_ref().and_then(|key| key.text_zone);
        let subject = self.expression(text_zone, &ty, &ranges)?;
        let mut params = Vec::new();
        let mut terms = Vec::new();
        for (at, (first, last)) in ranges.iter().enumerate() {
            terms.push(format!("{subject} BETWEEN {{first{at}:{ty}}} AND {{last{at}:{ty}}}"));
            params.push((format!("first{at}"), bound(*first, &ty)));
            params.push((format!("last{at}"), bound(*last, &ty)));
        }
        let sql = if terms.is_empty() { "0".to_owned() } else { terms.join(" OR ") };
        let mut filter = self.filter(sql, params);
        // Text outside the key was never checked to be ISO, so only the server can judge it.
        if self.ty() != &ColumnType::String || text_zone.is_some() {
            filter.test = Some(RowTest { ranges, text_zone });
        }
        Ok(filter)
    }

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
        // The server prunes partitions as if the key grew with the column, which a key that wraps
        // does not. Hiding the column costs a scan, so it is done only where it could matter.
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
        Filter {
            column: self.column.name.clone(),
            sql,
            params: params.into_iter().map(|(name, value)| (name.into(), value)).collect(),
            test: None,
        }
    }
}

fn ordered<T: Ord>(first: T, last: T, window: &Window) -> Result<(T, T)> {
    if first > last {
        let Window { from, end, .. } = window;
        return Err(Error::config(format!("the window from {from} to {end} is empty")).with_hint(
            "--from must come before the end; --until excludes its bound and --to includes it",
        ));
    }
    Ok((first, last))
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
