//! The public description of some rows of a table.

use std::collections::BTreeMap;
use std::fmt;

use super::column::ScopeColumn;
use super::last::Last;
use super::resolved::{Filter, Resolved};
use super::window::Window;
use crate::base::error::{Error, Result, brief, shorten};
use crate::convert::Rules;
use crate::options::BoundSql;
use crate::schema::partition::{KeyPart, Period, key_elements};
use crate::schema::table::{Column, Table};
use crate::schema::user_sql;

/// The rows that a replace, read, count or delete is about.
///
/// A window or value list applies to the column in the partition key, unless [`Scope::on`] names
/// another. Bounds and values are text: ISO periods for dates and timestamps, else the values.
///
/// ```
/// use chload::Scope;
///
/// let march = Scope::window("2026-03", "2026-03")?;
/// let one_hour = Scope::until("2026-03-07T05:00Z", "2026-03-07T06:00Z")?.on("received_at");
/// let regions = Scope::values(["eu", "us"]);
/// let one_site = march.and("site = {site:String}").param("site", "shop.example.com");
/// # Ok::<(), chload::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    kind: ScopeKind,
    on: Option<String>,
    /// The user's SQL, all of which a row must meet too.
    conditions: Vec<String>,
    params: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
enum ScopeKind {
    #[default]
    All,
    Window(Window),
    Last(Last),
    Values(Vec<String>),
    Present(Option<Period>),
}

impl Scope {
    /// Every row.
    pub fn all() -> Self {
        Self::default()
    }

    /// From `from` to the end of the period that `to` names: `2026`, `2026-03`, `2026-03-07` or
    /// `2026-03-07T05`.
    pub fn window(from: impl Into<String>, to: impl Into<String>) -> Result<Self> {
        Self::between(from.into(), to.into(), true)
    }

    /// From `from` up to, but without, `until`.
    pub fn until(from: impl Into<String>, until: impl Into<String>) -> Result<Self> {
        Self::between(from.into(), until.into(), false)
    }

    /// So many periods, the current one included. The clock is read anew for each write, in the zone that
    /// bounds would be in.
    pub fn last(count: u32, period: Period) -> Result<Self> {
        Last::new(count, period).map(Self::of_last)
    }

    pub(super) fn of_last(last: Last) -> Self {
        Self::of(ScopeKind::Last(last))
    }

    /// The rows that hold one of `values`.
    pub fn values(values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::of(ScopeKind::Values(values.into_iter().map(Into::into).collect()))
    }

    /// For a replace: the periods or values that the input holds.
    pub fn present() -> Self {
        Self::of(ScopeKind::Present(None))
    }

    /// For a replace: each hour, day, month or year that the input has a row for.
    pub fn present_by(period: Period) -> Self {
        Self::of(ScopeKind::Present(Some(period)))
    }

    /// Only those of its rows that meet the SQL `condition`.
    #[must_use]
    pub fn and(mut self, condition: impl Into<String>) -> Self {
        self.conditions.push(condition.into());
        self
    }

    /// Binds the placeholder `{name:Type}` in its conditions.
    #[must_use]
    pub fn param(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.params.insert(name.into(), value.into());
        self
    }

    pub(crate) fn with_params(mut self, params: &BTreeMap<String, String>) -> Self {
        if self.has_sql() {
            self.params.extend(params.clone());
        }
        self
    }

    /// Whether it holds SQL of the user's.
    pub(crate) fn has_sql(&self) -> bool {
        !self.conditions.is_empty()
    }

    /// Whether it is all rows, but for any conditions.
    pub(crate) fn is_only_conditions(&self) -> bool {
        self.kind == ScopeKind::All
    }

    /// This scope, with the conditions of `other` too.
    pub(crate) fn within(mut self, other: &Self) -> Self {
        self.conditions.extend_from_slice(&other.conditions);
        let own = std::mem::replace(&mut self.params, other.params.clone());
        self.params.extend(own);
        self
    }

    /// Applies the scope to `column`.
    #[must_use]
    pub fn on(mut self, column: impl Into<String>) -> Self {
        self.on = Some(column.into());
        self
    }

    /// This scope, on `column` unless it names its own.
    pub(crate) fn or_on(&self, column: Option<&str>) -> Self {
        Self { on: self.on.as_deref().or(column).map(str::to_owned), ..self.clone() }
    }

    fn of(kind: ScopeKind) -> Self {
        Self { kind, ..Self::default() }
    }

    fn between(from: String, end: String, includes_end: bool) -> Result<Self> {
        if from.is_empty() || end.is_empty() {
            return Err(Error::config("a bound of the window is empty"));
        }
        Ok(Self::of(ScopeKind::Window(Window { from, end, includes_end })))
    }

    /// Like [`Scope::resolve`], for a read, a count or a delete, which have no input.
    pub(crate) fn resolve_stored(&self, table: &Table, rules: &Rules) -> Result<Resolved> {
        if matches!(self.kind, ScopeKind::Present(_)) {
            return Err(Error::config("--present is a scope for replace only"));
        }
        self.resolve(table, rules)
    }

    /// The scope as a condition on `table`.
    pub(crate) fn resolve(&self, table: &Table, rules: &Rules) -> Result<Resolved> {
        let column = || self.column(table).map(|column| ScopeColumn::new(column, table, rules));
        let mut resolved = match &self.kind {
            ScopeKind::All => Resolved::All,
            ScopeKind::Window(window) => Resolved::Filter(column()?.window(window)?),
            ScopeKind::Last(last) => Resolved::Filter(column()?.last(*last)?),
            ScopeKind::Values(values) => Resolved::Filter(column()?.values(values)?),
            ScopeKind::Present(Some(period)) => {
                Resolved::matching(vec![column()?.period(*period)?])
            }
            ScopeKind::Present(None) if self.on.is_none() && !table.partition_key.is_empty() => {
                Resolved::matching(partition_expressions(table, rules))
            }
            ScopeKind::Present(None) => Resolved::matching(vec![column()?.period_or_value()]),
        };
        for condition in &self.conditions {
            let BoundSql { text, params } = BoundSql::new(condition, &self.params, "--where")?;
            let names: Vec<String> =
                table.columns_in(&text).iter().map(|column| column.name.clone()).collect();
            let any_column = table.columns.first().map(|column| &column.name);
            let column = names.first().or(any_column).cloned().unwrap_or_default();
            let sql = format!("({text})");
            resolved = resolved.and(Filter { column, names, sql, params, test: None });
        }
        Ok(resolved)
    }

    /// Whether it is a window or a list of values, by which folders can be told to hold none of its rows.
    pub(crate) fn has_bounds(&self) -> bool {
        matches!(self.kind, ScopeKind::Window(_) | ScopeKind::Last(_) | ScopeKind::Values(_))
    }

    /// The name of the column that it applies to, as far as it or the `table` says.
    pub(crate) fn column_name<'a>(&'a self, table: Option<&'a Table>) -> Option<&'a str> {
        self.on.as_deref().or_else(|| Some(&self.column(table?).ok()?.name))
    }

    /// Whether a row that has `value` in its `column` is sure to be outside it.
    pub(crate) fn excludes(
        &self,
        value: &str,
        column: &Column,
        table: Option<&Table>,
        rules: &Rules,
    ) -> bool {
        let column = match table {
            Some(table) => ScopeColumn::new(column, table, rules),
            None => ScopeColumn::without_table(column, rules),
        };
        let filter = match &self.kind {
            ScopeKind::Values(values) if column.is_plain_text() => {
                return !values.iter().any(|listed| listed == value);
            }
            ScopeKind::Values(values) => column.values(values),
            ScopeKind::Window(window) => column.window(window),
            ScopeKind::Last(last) => column.last(*last),
            ScopeKind::All | ScopeKind::Present(_) => return false,
        };
        filter.is_ok_and(|filter| column.fails(&filter, value))
    }

    /// Refuses a condition that may take other rows each time. A change applies it several times.
    pub(crate) fn require_stable(&self) -> Result<()> {
        for condition in &self.conditions {
            if let Some(function) = user_sql::volatile_call(&user_sql::without_comments(condition))
            {
                let message =
                    format!("--where calls {function}(), whose value may change during the run");
                return Err(Error::config(message)
                    .with_hint("write {NAME:Type} in its place, and give the value with --param"));
            }
        }
        Ok(())
    }

    /// Whether a condition may read a table of this `name`.
    pub(crate) fn may_read(&self, name: &str) -> bool {
        let reads = |condition: &String| user_sql::may_read(condition, name);
        self.conditions.iter().any(reads)
    }

    /// For a `--present` that takes whole months or years of `table`: the day of a row, as SQL.
    pub(crate) fn day_within_periods(&self, table: &Table, rules: &Rules) -> Option<String> {
        if self.kind != ScopeKind::Present(None) {
            return None;
        }
        let mut columns = table.columns_in(&table.partition_key);
        columns.retain(|column| self.on.as_ref().is_none_or(|on| *on == column.name));
        let mut columns = columns.into_iter().map(|column| ScopeColumn::new(column, table, rules));
        columns.find(ScopeColumn::has_long_periods)?.period(Period::Day).ok()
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

/// The expressions whose values tell the partitions of `table` apart.
fn partition_expressions(table: &Table, rules: &Rules) -> Vec<String> {
    match KeyPart::all(table, rules.server_zone) {
        Some(parts) => parts.iter().map(KeyPart::exact_expression).collect(),
        None => key_elements(&table.partition_key).into_iter().map(str::to_owned).collect(),
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            ScopeKind::All => f.write_str("all rows")?,
            ScopeKind::Window(window) => {
                let word = if window.includes_end { "to" } else { "until" };
                write!(f, "from {} {word} {}", window.from, window.end)?;
            }
            ScopeKind::Last(last) => last.fmt(f)?,
            ScopeKind::Values(values) => write!(f, "the values {}", brief(values))?,
            ScopeKind::Present(None) => f.write_str("what the input holds")?,
            ScopeKind::Present(Some(period)) => write!(f, "the input's {}s", period.word())?,
        }
        if let Some(column) = &self.on
            && self.kind != ScopeKind::All
        {
            write!(f, " on `{column}`")?;
        }
        for condition in &self.conditions {
            let bare = user_sql::without_comments(condition);
            write!(f, " where {}", user_sql::without_secrets(&bare))?;
            if user_sql::secret_arguments(&bare).is_empty() {
                for placeholder in user_sql::placeholders(&bare) {
                    let value = self.params.get(placeholder.name).map_or("", String::as_str);
                    write!(f, ", {} = {}", placeholder.name, shorten(value, 100))?;
                }
            }
        }
        Ok(())
    }
}
