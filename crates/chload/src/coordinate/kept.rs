//! The tables that keep the partitions of a change for an undo: one as they were, and one as it left them.
//! Their names and comments are a stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::registry::ReservedTable;
use super::tables::{FIRST_FORMAT, LoadTables, Role};
use crate::schema::name::TableId;

/// What the comment of both tables says.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct KeptNote {
    /// The id of the change.
    pub change: String,
    /// When that was made, in microseconds by the server's clock.
    pub at: i64,
    /// When the tables may be dropped, in seconds.
    pub until: i64,
    /// 0 for the change's target, and counting on for the tables of its views.
    pub position: usize,
    /// How many tables the change has on this server.
    pub tables: usize,
    /// What reports call the table.
    pub name: String,
    /// Whether the change created the table, so that nothing was there before.
    pub is_new: bool,
    /// The columns that the change renamed, by their new names.
    pub renamed: BTreeMap<String, String>,
}

/// A load's label, and the note. Under a load's own names the tables are cleared away like its others.
#[derive(Serialize, Deserialize)]
struct KeptLabel {
    chload: u32,
    table: String,
    kept: KeptNote,
}

impl KeptNote {
    pub fn comment(&self, target: &TableId) -> String {
        let label =
            KeptLabel { chload: FIRST_FORMAT, table: target.table.clone(), kept: self.clone() };
        serde_json::to_string(&label).unwrap_or_default()
    }
}

/// The note and the role of `table`, and the names of its load, if it is a kept one of a known format.
fn parse(table: &ReservedTable) -> Option<(KeptNote, Role, LoadTables)> {
    let (load, role) = Role::parse_kept(&table.name)?;
    let label: KeptLabel = serde_json::from_str(&table.comment).ok()?;
    let target = TableId::new(&table.database, &label.table);
    let tables = LoadTables { target, load: load.to_owned() };
    if label.chload == FIRST_FORMAT { Some((label.kept, role, tables)) } else { None }
}

/// What is kept of one table.
#[derive(Clone, Debug)]
pub(crate) struct Kept {
    pub note: KeptNote,
    pub tables: LoadTables,
}

/// What `listing` has whole.
pub(crate) fn among(listing: &[ReservedTable]) -> Vec<Kept> {
    let mut whole = Vec::new();
    for (note, role, tables) in listing.iter().filter_map(parse) {
        let before = tables.get(Role::KeptBefore);
        if role == Role::KeptAfter
            && (note.is_new || listing.iter().any(|table| table.id() == before))
        {
            whole.push(Kept { note, tables });
        }
    }
    whole
}

/// The kept tables of `listing` whose time has come.
pub(crate) fn expired(listing: &[ReservedTable]) -> Vec<TableId> {
    let is_expired =
        |table: &&ReservedTable| parse(table).is_some_and(|(note, ..)| note.until < table.now);
    listing.iter().filter(is_expired).map(ReservedTable::id).collect()
}
