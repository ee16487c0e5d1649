//! The plan as callers see it.

use std::fmt;

use serde::Serialize;

use crate::base::error::{brief, counted, printable};
use crate::base::report::{Refresh, SchemaChange};

/// What a write or a delete would do. It serialises to the command's `--dry-run --json` output.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// The table, as `database.table`.
    pub table: String,
    /// `append`, `replace`, `upsert` or `delete`.
    pub mode: String,
    /// The rows that would be replaced or deleted, in words.
    pub scope: Option<String>,
    /// What was detected about the input.
    pub input: Vec<String>,
    /// Whether the table would be created.
    pub created: bool,
    /// How the table's columns would change.
    pub schema_changes: Vec<SchemaChange>,
    /// Whether the rows were read and checked. Only then are the rows and partitions filled in.
    pub dry_run: bool,
    /// Input rows that would be written.
    pub rows_written: u64,
    /// The table's old rows that would give way to them.
    pub rows_replaced: u64,
    /// Input rows outside the scope.
    pub rows_outside: u64,
    /// Bad input rows that would be left out.
    pub rows_rejected: u64,
    /// Rows that a delete would remove, or keys that an upsert would delete.
    pub rows_deleted: u64,
    /// Rows that an upsert would write for a new key.
    pub rows_inserted: u64,
    /// Rows that an upsert would write for a key that the table has.
    pub rows_updated: u64,
    /// Input rows of an upsert that would change nothing.
    pub rows_stale: u64,
    /// Values that were rounded to fit a column that `round` names.
    pub values_rounded: u64,
    /// Nulls and omitted keys that took their column's default.
    pub values_defaulted: u64,
    /// Whether the old rows would be deleted in the table itself.
    pub in_place: bool,
    /// Ids of the partitions that an append would add rows to.
    pub partitions_appended: Vec<String>,
    /// Ids of the partitions that would get new contents.
    pub partitions_replaced: Vec<String>,
    /// Ids of the partitions that would be left with no rows.
    pub partitions_cleared: Vec<String>,
    /// The tables of materialized views that would change with it.
    pub views: Vec<Refresh>,
    /// Until when the removed rows would be kept for an undo, in RFC 3339.
    pub kept_until: Option<String>,
    /// For an undo, the id of the write that it would take back.
    pub undoes: Option<String>,
    /// What the caller should know.
    pub warnings: Vec<String>,
    /// Whether there would be nothing to do.
    pub skipped: bool,
    /// The statements that would change something, without those for the lease and the ledger.
    pub sql: Vec<String>,
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        self.describe(&mut text)?;
        f.write_str(&printable(&text))
    }
}

impl Plan {
    fn describe(&self, f: &mut impl fmt::Write) -> fmt::Result {
        write!(f, "{} {}", self.mode, self.table)?;
        if let Some(scope) = &self.scope {
            write!(f, ": {scope}")?;
        }
        let mut line = |label: &str, text: &dyn fmt::Display| write!(f, "\n  {label:<9}{text}");
        if self.skipped {
            return line("skip", &"there is nothing new to load");
        }
        for note in &self.input {
            line("input", note)?;
        }
        if self.created {
            line("create", &"the table")?;
        }
        if self.in_place {
            line("route", &"in place, so not atomic")?;
        }
        for change in &self.schema_changes {
            line("schema", change)?;
        }
        for (label, rows) in [
            ("write", self.rows_written),
            ("remove", self.rows_replaced),
            ("insert", self.rows_inserted),
            ("update", self.rows_updated),
            ("stale", self.rows_stale),
            ("outside", self.rows_outside),
            ("reject", self.rows_rejected),
            ("delete", self.rows_deleted),
        ] {
            if rows > 0 {
                line(label, &counted(rows, "row"))?;
            }
        }
        for (label, values) in [("round", self.values_rounded), ("default", self.values_defaulted)]
        {
            if values > 0 {
                line(label, &counted(values, "value"))?;
            }
        }
        for (label, ids) in [
            ("append", &self.partitions_appended),
            ("replace", &self.partitions_replaced),
            ("clear", &self.partitions_cleared),
        ] {
            if !ids.is_empty() {
                line(
                    label,
                    &format!("{}: {}", counted(ids.len() as u64, "partition"), brief(ids)),
                )?;
            }
        }
        for Refresh { table, slice, .. } in &self.views {
            line("view", &format!("{table}: {slice}"))?;
        }
        if let Some(time) = &self.kept_until {
            line("keep", &format!("the old rows until {time}"))?;
        }
        for warning in &self.warnings {
            line("warning", warning)?;
        }
        for statement in &self.sql {
            write!(f, "\n\n{statement};")?;
        }
        Ok(())
    }
}
