//! The public description of some rows of a table.

use std::fmt;

use super::column::ScopeColumn;
use super::resolved::Resolved;
use super::window::Window;
use crate::base::error::{Error, Result, brief};
use crate::convert::Rules;
use crate::schema::partition::{KeyPart, key_elements};
use crate::schema::table::{Column, Table};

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
/// # Ok::<(), chload::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    kind: ScopeKind,
    on: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
enum ScopeKind {
    #[default]
    All,
    Window(Window),
    Values(Vec<String>),
    Present,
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

    /// The rows that hold one of `values`.
    pub fn values(values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::of(ScopeKind::Values(values.into_iter().map(Into::into).collect()))
    }

    /// For a replace: the periods or values that the input holds.
    pub fn present() -> Self {
        Self::of(ScopeKind::Present)
    }

    /// Applies the scope to `column`.
    #[must_use]
    pub fn on(mut self, column: impl Into<String>) -> Self {
        self.on = Some(column.into());
        self
    }

    /// This scope, on `column` unless it names its own.
    pub(crate) fn or_on(&self, column: Option<&str>) -> Self {
        Self { kind: self.kind.clone(), on: self.on.as_deref().or(column).map(str::to_owned) }
    }

    fn of(kind: ScopeKind) -> Self {
        Self { kind, on: None }
    }

    fn between(from: String, end: String, includes_end: bool) -> Result<Self> {
        if from.is_empty() || end.is_empty() {
            return Err(Error::config("a bound of the window is empty"));
        }
        Ok(Self::of(ScopeKind::Window(Window { from, end, includes_end })))
    }

    /// Like [`Scope::resolve`], for a read, a count or a delete, which have no input.
    pub(crate) fn resolve_stored(&self, table: &Table, rules: &Rules) -> Result<Resolved> {
        if self.kind == ScopeKind::Present {
            return Err(Error::config("--present is a scope for replace only"));
        }
        self.resolve(table, rules)
    }

    /// The scope as a condition on `table`.
    pub(crate) fn resolve(&self, table: &Table, rules: &Rules) -> Result<Resolved> {
        let column = || self.column(table).map(|column| ScopeColumn::new(column, table, rules));
        Ok(match &self.kind {
            ScopeKind::All => Resolved::All,
            ScopeKind::Window(window) => Resolved::Filter(column()?.window(window)?),
            ScopeKind::Values(values) => Resolved::Filter(column()?.values(values)?),
            ScopeKind::Present if self.on.is_none() && !table.partition_key.is_empty() => {
                Resolved::matching(partition_expressions(table, rules))
            }
            ScopeKind::Present => Resolved::matching(vec![column()?.period_or_value()]),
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
            ScopeKind::All => return f.write_str("all rows"),
            ScopeKind::Window(window) => {
                let word = if window.includes_end { "to" } else { "until" };
                write!(f, "from {} {word} {}", window.from, window.end)?;
            }
            ScopeKind::Values(values) => write!(f, "the values {}", brief(values))?,
            ScopeKind::Present => f.write_str("what the input holds")?,
        }
        if let Some(column) = &self.on {
            write!(f, " on `{column}`")?;
        }
        Ok(())
    }
}
