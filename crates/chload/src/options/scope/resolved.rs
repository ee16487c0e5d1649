//! A scope as a condition on one table.

use chrono_tz::Tz;

use crate::schema::lex;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Resolved {
    All,
    Filter(Filter),
    /// The target's rows whose values of `target` are among the input's values of `input`.
    Matching {
        target: Vec<String>,
        input: Vec<String>,
    },
}

impl Resolved {
    pub fn matching(expressions: Vec<String>) -> Self {
        Self::Matching { target: expressions.clone(), input: expressions }
    }

    /// The names in the scope's SQL, among which are the columns that it depends on.
    pub fn names(&self) -> Vec<String> {
        match self {
            Self::All => Vec::new(),
            Self::Filter(filter) => vec![filter.column.clone()],
            Self::Matching { target, .. } => lex::identifiers(&target.join(", ")),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Filter {
    pub column: String,
    pub sql: String,
    pub params: Vec<(String, String)>,
    /// The same condition, if the client can test it while it converts rows.
    pub test: Option<RowTest>,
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
