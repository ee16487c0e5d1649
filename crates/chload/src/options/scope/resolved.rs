//! A scope as a condition on one table.

use chrono_tz::Tz;

use crate::schema::lex;
use crate::schema::name::literals;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Resolved {
    All,
    Filter(Filter),
    /// The target's rows whose values of `target` are among the input's values of `input`.
    Matching {
        target: Vec<String>,
        input: Vec<String>,
        /// Only rows that meet this count, in the target and in the input.
        within: Option<Filter>,
    },
}

impl Resolved {
    pub fn matching(expressions: Vec<String>) -> Self {
        Self::Matching { target: expressions.clone(), input: expressions, within: None }
    }

    /// The rows of this scope that also meet `filter`.
    pub(super) fn and(self, filter: Filter) -> Self {
        match self {
            Self::All => Self::Filter(filter),
            Self::Filter(own) => Self::Filter(own.and(filter)),
            Self::Matching { target, input, within } => {
                let within = match within {
                    Some(own) => own.and(filter),
                    None => filter,
                };
                Self::Matching { target, input, within: Some(within) }
            }
        }
    }

    /// What a row of the input must meet to be in the scope.
    pub fn filter(&self) -> Option<&Filter> {
        match self {
            Self::All => None,
            Self::Filter(filter) => Some(filter),
            Self::Matching { within, .. } => within.as_ref(),
        }
    }

    /// The column whose value alone says whether a row is in the scope, if there is one.
    pub fn only_column(&self) -> Option<String> {
        let Self::Filter(Filter { column, names, .. }) = self else {
            return None;
        };
        if names.iter().all(|name| name == column) { Some(column.clone()) } else { None }
    }

    /// The names in the scope's SQL, among which are the columns that it depends on.
    pub fn names(&self) -> Vec<String> {
        let mut names = self.filter().map(|filter| filter.names.clone()).unwrap_or_default();
        if let Self::Matching { target, .. } = self {
            names.extend(lex::identifiers(&target.join(", ")));
        }
        names
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Filter {
    /// The column that messages name.
    pub column: String,
    /// All columns that it depends on.
    pub names: Vec<String>,
    pub sql: String,
    pub params: Vec<(String, String)>,
    /// The same condition, if the client can test it while it converts rows.
    pub test: Option<RowTest>,
}

impl Filter {
    /// A condition on one column, which only the server can test.
    pub fn on(column: &str, sql: String, params: Vec<(String, String)>) -> Self {
        Self { column: column.to_owned(), names: vec![column.to_owned()], sql, params, test: None }
    }

    /// Holds where `expression`, which depends on `column`, is one of `values` of the type `ty`. The names
    /// of its parameters start with `prefix`.
    pub fn among(
        column: &str,
        expression: &str,
        ty: &str,
        values: &[String],
        prefix: &str,
    ) -> Self {
        let (list, params) = bound_list(prefix, values);
        Self::on(column, format!("{expression} IN CAST({list} AS Array({ty}))"), params)
    }

    fn and(mut self, other: Self) -> Self {
        self.sql = format!("({}) AND ({})", self.sql, other.sql);
        self.names.extend(other.names);
        self.params.extend(other.params);
        self.params.sort();
        self.params.dedup();
        self.test = None;
        self
    }
}

/// The SQL for an array of the texts `values`, and its parameters.
pub(super) fn bound_list(name: &str, values: &[String]) -> (String, Vec<(String, String)>) {
    // The server takes no parameter of more than 128 KiB, and escapes may double a value.
    const MOST_BYTES: usize = 40_000;
    let mut pieces = vec![Vec::new()];
    let mut bytes = 0;
    for value in values {
        bytes += value.len() + 4;
        match pieces.last_mut() {
            Some(piece) if bytes <= MOST_BYTES || piece.is_empty() => piece.push(value),
            _ => {
                pieces.push(vec![value]);
                bytes = value.len();
            }
        }
    }
    let mut placeholders = Vec::new();
    let mut params = Vec::new();
    for (index, piece) in pieces.iter().enumerate() {
        let name = if index == 0 { name.to_owned() } else { format!("{name}_{index}") };
        placeholders.push(format!("{{{name}:Array(String)}}"));
        params.push((name, format!("[{}]", literals(piece))));
    }
    match &placeholders[..] {
        [only] => (only.clone(), params),
        _ => (format!("arrayConcat({})", placeholders.join(", ")), params),
    }
}

/// Holds if the number that a column stores lies in one of `ranges`, which are inclusive and sorted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RowTest {
    pub ranges: Vec<(i128, i128)>,
    /// Set for a column of ISO text, which is tested as microseconds. Text without an offset is in
    /// this zone.
    pub text_zone: Option<Tz>,
}

impl RowTest {
    pub fn holds(&self, number: i128) -> bool {
        let next = self.ranges.partition_point(|(_, last)| *last < number);
        self.ranges.get(next).is_some_and(|(first, _)| *first <= number)
    }
}
