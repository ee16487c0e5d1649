//! Rows that the server gets by itself: the result of the user's query, or some files in a bucket.

use super::remote::TableCall;
use crate::convert::InputColumn;
use crate::options::BoundSql;
use crate::schema::name::quote;
use crate::schema::types::ColumnType;

#[derive(Clone)]
pub(crate) struct ResultRows {
    /// What follows `FROM`.
    pub(super) from: String,
    pub(super) params: Vec<(String, String)>,
    /// The table function in `from`, if it is chload's own.
    pub(super) call: Option<TableCall>,
    pub(super) settings: Vec<(&'static str, &'static str)>,
    /// For each column of the input, unless it is not read.
    pub(super) columns: Vec<Option<ResultColumn>>,
    /// The key of each row's file, as SQL.
    pub(super) file: String,
    /// How many rows of the input come before these.
    pub(super) rows_before: u64,
}

#[derive(Clone)]
pub(super) struct ResultColumn {
    pub value: String,
    pub ty: ColumnType,
    /// What its [`name`] must meet, besides keeping its value in the table's type.
    pub check: Option<String>,
}

impl ResultRows {
    pub(super) fn of_query(query: &BoundSql, columns: &[InputColumn]) -> Self {
        let column = |input: &InputColumn| {
            Some(ResultColumn {
                value: quote(input.field.name()),
                ty: input.result_type.as_ref()?.plain(),
                check: None,
            })
        };
        Self {
            from: format!("({})", query.text),
            params: query.params.clone(),
            call: None,
            settings: Vec::new(),
            columns: columns.iter().map(column).collect(),
            file: "''".to_owned(),
            rows_before: 0,
        }
    }
}

/// The name for the input's column at `index`, which cannot clash with the target's.
pub(super) fn name(index: usize) -> String {
    format!("_chload_in{index}")
}

/// The index of the first column that `sql` calls by its [`name`].
pub(super) fn first_index(sql: &str) -> Option<usize> {
    let (_, rest) = sql.split_once("_chload_in")?;
    rest.split(|next: char| !next.is_ascii_digit()).next()?.parse().ok()
}
