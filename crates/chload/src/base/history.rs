//! What the ledger remembers of a change.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::error::{brief, counted};

/// One write, delete or undo. It serialises to an item of the command's `history --json`, which is also
/// a stored format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct HistoryEntry {
    /// The id that its report has.
    pub id: String,
    /// When it ended, in RFC 3339.
    pub time: String,
    /// The ClickHouse user that made it.
    pub user: String,
    /// The table, as `database.table`.
    pub table: String,
    /// `append`, `replace`, `upsert`, `delete` or `undo`.
    pub mode: String,
    /// The rows that it replaced or deleted, in words.
    pub scope: Option<String>,
    /// Its first files or its query, without secrets.
    pub inputs: Vec<String>,
    /// The rows that it wrote.
    pub rows_written: u64,
    /// The old rows that gave way to them.
    pub rows_replaced: u64,
    /// The rows that it deleted.
    pub rows_deleted: u64,
    /// The tables of views that changed with it.
    pub views: Vec<String>,
    /// Until when its old rows are kept, in RFC 3339.
    pub kept_until: Option<String>,
    /// For an undo, the id of the write that it took back.
    pub undoes: Option<String>,
    /// Whether an undo has taken it back.
    pub undone: bool,
    /// Whether it failed after it had begun to publish. Its counts are then those that it was to have.
    pub failed: bool,
}

/// One line.
impl fmt::Display for HistoryEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, time, user, table, mode, .. } = self;
        let mut parts = Vec::new();
        parts.extend(self.undoes.iter().map(|id| format!("of {id}")));
        parts.extend(self.scope.clone());
        if mode == "delete" {
            parts.push(counted(self.rows_deleted, "row"));
        } else if self.rows_replaced > 0 {
            parts.push(format!(
                "{} in place of {}",
                counted(self.rows_written, "row"),
                self.rows_replaced
            ));
        } else {
            parts.push(counted(self.rows_written, "row"));
        }
        if !self.inputs.is_empty() {
            parts.push(format!("read {}", brief(&self.inputs)));
        }
        if self.failed {
            parts.push("failed half-way".to_owned());
        }
        if self.undone {
            parts.push("undone".to_owned());
        } else {
            parts.extend(self.kept_until.iter().map(|time| format!("old rows kept until {time}")));
        }
        write!(f, "{id}  {time}  {user}  {mode} {table}: {}", parts.join("; "))
    }
}
