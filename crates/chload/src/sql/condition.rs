//! Which rows a statement is about, as SQL.

use crate::options::scope::{Filter, Resolved};
use crate::schema::name::quote_all;

/// The column of a staging table that numbers the rows in the order of the input.
pub(crate) const ORDINAL: &str = "_chload_row";

#[derive(Clone, Debug)]
pub(crate) struct Condition {
    /// True or false for every row: one whose value is null is out of scope.
    pub(super) sql: String,
    /// May be null, and in this form lets the server skip partitions.
    pub(super) bare: String,
    pub(super) params: Vec<(String, String)>,
    /// Whether a null is among the values of an input that holds one.
    pub(super) matches_nulls: bool,
}

impl Condition {
    /// The condition for a `scope` that does not depend on an input. `None` is all rows.
    pub fn of(scope: &Resolved) -> Option<Self> {
        Self::against(scope, "")
    }

    /// The condition for any `scope`, where `input` is the table of the input's rows.
    pub fn against(scope: &Resolved, input: &str) -> Option<Self> {
        match scope {
            Resolved::All => None,
            Resolved::Filter(filter) => Some(Self::of_filter(filter)),
            Resolved::Matching { target, input: values, within: None } => {
                Some(Self::among(target, values, input))
            }
            Resolved::Matching { target, input: values, within: Some(filter) } => {
                let input = format!("{input} WHERE {}", filter.sql);
                let both = format!("{} AND {}", among_or_null(target, values, &input), filter.sql);
                Some(Self::new(both, filter.params.clone()))
            }
        }
    }

    pub fn of_filter(filter: &Filter) -> Self {
        Self::new(filter.sql.clone(), filter.params.clone())
    }

    /// What a row of the input must meet to be in `scope`.
    pub fn for_input(scope: &Resolved) -> Option<Self> {
        scope.filter().map(Self::of_filter)
    }

    /// Holds where the `expressions` have what some row of `input` has as `values`.
    pub fn among(expressions: &[String], values: &[String], input: &str) -> Self {
        Self { matches_nulls: true, ..Self::new(is_in(expressions, values, input), Vec::new()) }
    }

    /// Holds for the last row of each `key` in `numbered`, a table that has the [`ORDINAL`] column.
    pub fn last_of_each_key(numbered: &str, key: &[String]) -> Self {
        let key = quote_all(key);
        let sql = format!("{ORDINAL} IN (SELECT max({ORDINAL}) FROM {numbered} GROUP BY {key})");
        Self { bare: sql.clone(), sql, params: Vec::new(), matches_nulls: false }
    }

    pub(super) fn new(bare: String, params: Vec<(String, String)>) -> Self {
        Self { sql: format!("ifNull({bare}, 0)"), bare, params, matches_nulls: false }
    }

    pub fn negated(&self) -> Self {
        let sql = format!("NOT {}", self.sql);
        Self { bare: sql.clone(), sql, ..self.clone() }
    }
}

fn is_in(expressions: &[String], values: &[String], input: &str) -> String {
    format!("({}) IN (SELECT {} FROM {input})", expressions.join(", "), values.join(", "))
}

/// Like [`Condition::among`], but without the setting by which nulls match, which would also change what a
/// user's `IN` means. In arrays they match anyway.
fn among_or_null(expressions: &[String], values: &[String], input: &str) -> String {
    let in_arrays =
        |items: &[String]| items.iter().map(|item| format!("[{item}]")).collect::<Vec<_>>();
    let nulls: Vec<String> = expressions.iter().map(|item| format!("isNull({item})")).collect();
    format!(
        "({} OR (({}) AND {}))",
        is_in(expressions, values, input),
        nulls.join(" OR "),
        is_in(&in_arrays(expressions), &in_arrays(values), input)
    )
}
