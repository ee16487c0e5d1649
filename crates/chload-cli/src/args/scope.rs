//! The flags that say which rows a command is about.

use chload::{Result, Scope};
use clap::{ArgGroup, Args};

#[derive(Debug, Args)]
#[command(
    next_help_heading = "Scope",
    group = ArgGroup::new("extent").args(["all", "from", "value"]),
    group = ArgGroup::new("end").args(["to", "until"]).requires("from").conflicts_with_all(["all", "value"]),
)]
pub struct ScopeArgs {
    /// Every row
    #[arg(long)]
    all: bool,
    /// The start of a window, included
    #[arg(long, value_name = "A", requires = "end", allow_negative_numbers = true)]
    from: Option<String>,
    /// Its end, with the whole period named: 2026, 2026-03, 2026-03-07 or 2026-03-07T05
    #[arg(long, value_name = "B", allow_negative_numbers = true)]
    to: Option<String>,
    /// Its end, excluded
    #[arg(long, value_name = "B", allow_negative_numbers = true)]
    until: Option<String>,
    /// The rows that hold this value or period; may be repeated
    #[arg(long, value_name = "V", allow_negative_numbers = true)]
    value: Vec<String>,
    /// The column that the scope applies to [default: the one in the partition key]
    #[arg(long, value_name = "COL", requires = "extent")]
    on: Option<String>,
}

impl ScopeArgs {
    pub fn is_given(&self) -> bool {
        self.all || self.from.is_some() || !self.value.is_empty()
    }

    /// The scope; with no flag, all rows, or what the input holds if that is `present`.
    pub fn scope(&self, present: bool) -> Result<Scope> {
        let scope = match (&self.from, &self.to, &self.until) {
            (Some(from), Some(to), _) => Scope::window(from, to)?,
            (Some(from), _, Some(until)) => Scope::until(from, until)?,
            _ if present => Scope::present(),
            _ if !self.value.is_empty() => Scope::values(&self.value),
            _ => Scope::all(),
        };
        Ok(self.on.iter().fold(scope, Scope::on))
    }
}
