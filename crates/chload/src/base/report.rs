//! What a write did.

use std::fmt;

use serde::Serialize;

use crate::base::error::{brief, counted, printable};

/// The outcome of a write or a delete. It serialises to the command's `--json` report.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Its id in the history. The ids of its queries begin with `chload-` and this.
    pub id: String,
    /// The table, as `database.table`.
    pub table: String,
    /// `append`, `replace`, `upsert`, `delete` or `undo`.
    pub mode: String,
    /// The files that were read. Rows in memory and queries have none.
    pub inputs: Vec<LoadedFile>,
    /// Input rows that were written.
    pub rows_written: u64,
    /// The table's old rows that gave way to them.
    pub rows_replaced: u64,
    /// Input rows outside the scope, which were not written.
    pub rows_outside: u64,
    /// Bad input rows that went to the rejects file.
    pub rows_rejected: u64,
    /// Rows that a delete removed, or keys that an upsert deleted.
    pub rows_deleted: u64,
    /// Rows that an upsert wrote for a new key.
    pub rows_inserted: u64,
    /// Rows that an upsert wrote for a key that the table had.
    pub rows_updated: u64,
    /// Input rows of an upsert that changed nothing, because they were late, repeated or superseded.
    pub rows_stale: u64,
    /// Values that were rounded to fit a column that `round` names.
    pub values_rounded: u64,
    /// Nulls and omitted keys that took their column's default.
    pub values_defaulted: u64,
    /// Ids of the partitions that an append added rows to.
    pub partitions_appended: Vec<String>,
    /// Ids of the partitions that were swapped for new contents.
    pub partitions_replaced: Vec<String>,
    /// Ids of the partitions that were left with no rows.
    pub partitions_cleared: Vec<String>,
    /// Whether the write created the table.
    pub created: bool,
    /// How the table's columns changed.
    pub schema_changes: Vec<SchemaChange>,
    /// The tables of materialized views that changed with it.
    pub views: Vec<Refresh>,
    /// Until when the removed rows are kept for an undo, in RFC 3339.
    pub kept_until: Option<String>,
    /// For an undo, the id of the write that it took back.
    pub undoes: Option<String>,
    /// What the caller should know, though the write succeeded.
    pub warnings: Vec<String>,
    /// Whether there was nothing to do: the input is absent, or has already landed.
    pub skipped: bool,
    /// Whether readers saw the whole write at once.
    pub atomic: bool,
    /// Whether the old rows were deleted in the table itself, so that readers may have seen a gap.
    pub in_place: bool,
    /// Wall time.
    pub seconds: f64,
}

/// One file of a write's input.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LoadedFile {
    /// Its path or URL.
    pub name: String,
    /// Its size as it is stored. That of a pipe is not known.
    pub bytes: Option<u64>,
}

/// What a change does to the table of one or more materialized views.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Refresh {
    /// The table. A view with an inner table stands for that.
    pub table: String,
    /// The views that write into it.
    pub views: Vec<String>,
    /// The rows that are computed again, in words.
    pub slice: String,
    /// The rows that it gets. A plan has 0.
    pub rows_written: u64,
    /// Its old rows that give way. A plan has 0.
    pub rows_replaced: u64,
    /// Ids of the partitions that get new contents. A plan has none.
    pub partitions_replaced: Vec<String>,
    /// Ids of the partitions that are left with no rows. A plan has none.
    pub partitions_cleared: Vec<String>,
}

/// One change to a table's columns. Types and defaults are ClickHouse SQL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "change", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are described by their variants")]
pub enum SchemaChange {
    /// A new column.
    Add {
        column: String,
        #[serde(rename = "type")]
        ty: String,
    },
    /// A column that goes, with its data.
    Drop { column: String },
    /// A column that keeps its data under the name `to`.
    Rename { column: String, to: String },
    /// A wider integer or float.
    Widen { column: String, from: String, to: String },
    /// A column that now holds nulls.
    MakeNullable { column: String, from: String, to: String },
    /// A new or changed default. Old rows read as before.
    SetDefault { column: String, default: String },
    /// A default that goes. Old rows read as before.
    RemoveDefault { column: String },
}

impl fmt::Display for SchemaChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Add { column, ty } => write!(f, "add `{column}` {ty}"),
            Self::Drop { column } => write!(f, "drop `{column}`"),
            Self::Rename { column, to } => write!(f, "rename `{column}` to `{to}`"),
            Self::Widen { column, from, to } => write!(f, "widen `{column}` from {from} to {to}"),
            Self::MakeNullable { column, .. } => write!(f, "make `{column}` nullable"),
            Self::SetDefault { column, default } => write!(f, "default `{column}` to {default}"),
            Self::RemoveDefault { column } => write!(f, "remove the default of `{column}`"),
        }
    }
}

/// The one-line summary.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.undoes {
            Some(id) if self.skipped => return write!(f, "{}: {id} is already undone", self.table),
            None if self.skipped => {
                return write!(f, "{}: skipped, nothing new to load", self.table);
            }
            _ => {}
        }
        let mut written = counted(self.rows_written, "row");
        if self.rows_replaced > 0 {
            written += &format!(" in place of {}", self.rows_replaced);
        }
        let mut parts = vec![match &self.undoes {
            Some(id) => format!("undid {id}, restored {written}"),
            None if self.mode == "delete" => {
                format!("deleted {}", counted(self.rows_deleted, "row"))
            }
            None => format!("wrote {written}"),
        }];
        for (verb, count, noun) in [
            ("replaced", self.partitions_replaced.len() as u64, "partition"),
            ("cleared", self.partitions_cleared.len() as u64, "partition"),
            ("left out", self.rows_outside, "row"),
            ("rejected", self.rows_rejected, "row"),
            ("rounded", self.values_rounded, "value"),
            ("gave the default to", self.values_defaulted, "value"),
        ] {
            if count > 0 {
                parts.push(format!("{verb} {}", counted(count, noun)));
            }
        }
        if self.created {
            parts.insert(0, "created".to_owned());
        }
        write!(f, "{}: {} in {:.2} s", self.table, parts.join(", "), self.seconds)?;
        if self.mode == "upsert" {
            let counts = [
                (self.rows_inserted, "inserted"),
                (self.rows_updated, "updated"),
                (self.rows_deleted, "deleted"),
                (self.rows_stale, "stale"),
            ];
            let mut separator = "; rows:";
            for (count, word) in counts.into_iter().filter(|(count, _)| *count > 0) {
                write!(f, "{separator} {count} {word}")?;
                separator = ",";
            }
        }
        if self.in_place {
            write!(f, "; in place, so not atomic")?;
        }
        if !self.views.is_empty() {
            write!(f, "; views: {}", brief(self.views.iter().map(|refresh| &refresh.table)))?;
        }
        if !self.schema_changes.is_empty() {
            write!(f, "; schema: {}", printable(&brief(&self.schema_changes)))?;
        }
        Ok(())
    }
}
