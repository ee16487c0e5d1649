//! Why an array does not go into a column.

use std::borrow::Cow;

use arrow_schema::{ArrowError, DataType};

use crate::native::ColumnData;
use crate::schema::types::ColumnType;

/// Why an array does not go into a column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Misfit {
    /// The types are of different families. `castable` says whether `--cast` would allow it.
    Family { castable: bool },
    /// No value of the input's type can go into the column, for this reason.
    Type(String),
    /// The row is null, and the column is not nullable.
    Null { row: usize },
    /// The column cannot hold this row's value exactly.
    Value { row: usize, why: Why },
}

/// What is wrong with a value. It is `None` where "does not fit" says enough.
pub(crate) type Why = Option<Cow<'static, str>>;

pub(super) type Converted<T = ColumnData> = Result<T, Misfit>;

/// The types are of different families, and `--cast` does not help.
pub(super) const NOT_CASTABLE: Misfit = Misfit::Family { castable: false };

pub(super) const LOSES_DIGITS: Why = Some(Cow::Borrowed("digits would be lost"));

pub(super) const HAS_TIME_OF_DAY: Why = Some(Cow::Borrowed("it has a time of day"));

impl Misfit {
    pub fn row(&self) -> Option<usize> {
        match self {
            Self::Null { row } | Self::Value { row, .. } => Some(*row),
            _ => None,
        }
    }

    /// The problem in words, given the text of the offending value.
    pub fn explain(&self, value: &str, input: &DataType, ty: &ColumnType) -> String {
        match self {
            Self::Family { .. } => format!("the input is {input}, and the column is {ty}"),
            Self::Type(why) => format!("{input} does not go into {ty}: {why}"),
            Self::Null { .. } => format!("null does not fit {ty}"),
            Self::Value { why: None, .. } => format!("{value} does not fit {ty}"),
            Self::Value { why: Some(why), .. } => format!("{value} does not fit {ty}: {why}"),
        }
    }

    /// The same misfit in another row, which `moved` gives for its own.
    pub(super) fn in_row(self, moved: impl Fn(usize) -> usize) -> Self {
        match self {
            Self::Null { row } => Self::Null { row: moved(row) },
            other => other.in_outer_row(moved),
        }
    }

    /// Turns the misfit of an inner value into that of the row which holds it. `outer_row` maps
    /// the position of the inner value to that row.
    pub(super) fn in_outer_row(self, outer_row: impl Fn(usize) -> usize) -> Self {
        match self {
            Self::Null { row } => Self::Value {
                row: outer_row(row),
                why: Some("it holds a null where the type has none".into()),
            },
            Self::Value { row, why } => Self::Value { row: outer_row(row), why },
            other => other,
        }
    }
}

impl From<ArrowError> for Misfit {
    fn from(error: ArrowError) -> Self {
        Self::Type(error.to_string())
    }
}
