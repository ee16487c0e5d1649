//! How the input's columns go into a table, or why they cannot.

use std::collections::HashSet;

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::report::SchemaChange;
use crate::schema::name::TableId;
use crate::schema::table::{Column, Table};
use crate::schema::types::Member;

/// A column of the table, and the input's column that supplies it.
#[derive(Clone, Debug)]
pub(crate) struct ColumnMapping {
    /// The position of the input's column.
    pub input: usize,
    pub supply: Supply,
    pub column: Column,
    /// Whether some rows may get the value of the column's `DEFAULT` expression.
    pub takes_default: bool,
}

/// What a column takes from the input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Supply {
    Whole,
    /// For a flattened `Nested` column, one of the `members` of the input's lists of structs.
    Member {
        name: String,
        members: Vec<Member>,
    },
    /// For a tuple, the input's column for each element, depth first.
    Elements(Vec<usize>),
}

impl ColumnMapping {
    pub fn whole(input: usize, column: Column) -> Self {
        Self { input, supply: Supply::Whole, column, takes_default: false }
    }
}

/// A table, and how the input's columns go into it.
pub(super) struct TableShape {
    pub table: Table,
    pub changes: Vec<SchemaChange>,
    pub mappings: Vec<ColumnMapping>,
    pub warnings: Vec<String>,
    pub problems: Vec<Problem>,
}

/// One reason why the input does not suit the table.
pub(super) struct Problem {
    pub column: String,
    pub what: String,
    pub hint: Option<String>,
}

/// One problem refuses the whole write, and the error lists them all.
pub(super) fn refuse(problems: &[Problem], table: &TableId) -> Result<()> {
    const LISTED: usize = 50;
    let error = match problems {
        [] => return Ok(()),
        [only] => Error::new(ErrorKind::Schema, &only.what).in_column(&only.column),
        _ => {
            let mut message =
                format!("the input does not suit {table} in {} ways:", problems.len());
            for Problem { column, what, .. } in problems.iter().take(LISTED) {
                message += &format!("\n    `{column}`: {what}");
            }
            if problems.len() > LISTED {
                message += &format!("\n    and {} more", problems.len() - LISTED);
            }
            Error::new(ErrorKind::Schema, message)
        }
    };
    let mut seen = HashSet::new();
    let hints = problems.iter().filter_map(|problem| problem.hint.as_deref());
    let hints: Vec<_> = hints.filter(|hint| seen.insert(*hint)).take(5).collect();
    Err(if hints.is_empty() { error } else { error.with_hint(hints.join("; ")) })
}
