//! Which rows of a table a command is about.

mod resolve;

use std::fmt;

pub(crate) use resolve::{Resolved, RowTest};

use crate::base::error::{Error, Result, brief};
use crate::base::time::Moment;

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
    extent: Extent,
    on: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
enum Extent {
    #[default]
    All,
    Window(Window),
    Values(Vec<String>),
    Present,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Window {
    from: String,
    end: String,
    includes_end: bool,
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
        Self::of(Extent::Values(values.into_iter().map(Into::into).collect()))
    }

    /// For a replace: the periods or values that the input holds.
    pub fn present() -> Self {
        Self::of(Extent::Present)
    }

    /// Applies the scope to `column`.
    #[must_use]
    pub fn on(mut self, column: impl Into<String>) -> Self {
        self.on = Some(column.into());
        self
    }

    /// This scope, on `column` unless it names its own.
    pub(crate) fn or_on(&self, column: Option<&str>) -> Self {
        Self { extent: self.extent.clone(), on: self.on.as_deref().or(column).map(str::to_owned) }
    }

    fn of(extent: Extent) -> Self {
        Self { extent, on: None }
    }

    fn between(from: String, end: String, includes_end: bool) -> Result<Self> {
        if from.is_empty() || end.is_empty() {
            return Err(Error::config("a bound of the window is empty"));
        }
        Ok(Self::of(Extent::Window(Window { from, end, includes_end })))
    }
}

impl Window {
    /// Whether a bound names a day or less, which makes a text column one of ISO times.
    fn names_days(&self) -> bool {
        [&self.from, &self.end].iter().any(|bound| is_day(bound))
    }
}

fn is_day(text: &str) -> bool {
    Moment::parse_value(text.as_bytes()).is_some()
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.extent {
            Extent::All => return f.write_str("all rows"),
            Extent::Window(window) => {
                let word = if window.includes_end { "to" } else { "until" };
                write!(f, "from {} {word} {}", window.from, window.end)?;
            }
            Extent::Values(values) => write!(f, "the values {}", brief(values))?,
            Extent::Present => f.write_str("what the input holds")?,
        }
        self.on.iter().try_for_each(|column| write!(f, " on `{column}`"))
    }
}
