//! Which rows a statement is about, as SQL.

use crate::options::scope::Resolved;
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
            Resolved::Filter(filter) => Some(Self::new(filter.sql.clone(), filter.params.clone())),
            Resolved::Matching { target, input: values } => {
                Some(Self::among(target, values, input))
            }
        }
    }

    /// Holds where the `expressions` have what some row of `input` has as `values`.
    pub fn among(expressions: &[String], values: &[String], input: &str) -> Self {
        let expressions = expressions.join(", ");
        let values = values.join(", ");
        Self::new(format!("({expressions}) IN (SELECT {values} FROM {input})"), Vec::new())
    }

    /// Holds for the last row of each `key` in `numbered`, a table that has the [`ORDINAL`] column.
    pub fn last_of_each_key(numbered: &str, key: &[String]) -> Self {
        let key = quote_all(key);
        let sql = format!("{ORDINAL} IN (SELECT max({ORDINAL}) FROM {numbered} GROUP BY {key})");
        Self { bare: sql.clone(), sql, params: Vec::new() }
    }

    pub(super) fn new(bare: String, params: Vec<(String, String)>) -> Self {
        Self { sql: format!("ifNull({bare}, 0)"), bare, params }
    }

    pub fn negated(&self) -> Self {
        let sql = format!("NOT {}", self.sql);
        Self { bare: sql.clone(), sql, params: self.params.clone() }
    }
}
