//! Changing a table's columns.

use std::collections::HashSet;

use super::define::{self, WAIT};
use super::statement::Statement;
use crate::base::report::SchemaChange;
use crate::plan::TablePlan;
use crate::schema::name::{TableId, quote};
use crate::schema::table::Column;

/// The statements that make the plan's changes to a table without rows. Each is harmless to repeat.
pub(crate) fn empty_table(id: &TableId, plan: &TablePlan) -> Vec<Statement> {
    let Commands { renames, removed_defaults, changes, .. } = Commands::of(plan);
    statements(id, [renames, removed_defaults, changes])
}

/// The same for a table with rows, which must read afterwards as they did before.
pub(crate) fn filled_table(id: &TableId, plan: &TablePlan) -> Vec<Statement> {
    let Commands { renames, rewrites_before, removed_defaults, changes, rewrites_after } =
        Commands::of(plan);
    statements(id, [renames, rewrites_before, removed_defaults, changes, rewrites_after])
}

/// The privileges that [`filled_table`] needs.
pub(crate) fn privileges(plan: &TablePlan) -> Vec<&'static str> {
    let privilege = |change: &SchemaChange| match change {
        SchemaChange::Add { .. } => "ALTER ADD COLUMN",
        SchemaChange::Drop { .. } => "ALTER DROP COLUMN",
        SchemaChange::Rename { .. } => "ALTER RENAME COLUMN",
        SchemaChange::Widen { .. }
        | SchemaChange::MakeNullable { .. }
        | SchemaChange::SetDefault { .. }
        | SchemaChange::RemoveDefault { .. } => "ALTER MODIFY COLUMN",
    };
    let mut privileges: Vec<_> = plan.changes.iter().map(privilege).collect();
    let commands = Commands::of(plan);
    if !commands.rewrites_before.is_empty() || !commands.rewrites_after.is_empty() {
        privileges.push("ALTER UPDATE");
    }
    privileges
}

fn statements<const N: usize>(id: &TableId, groups: [Vec<String>; N]) -> Vec<Statement> {
    let statement = |commands: Vec<String>| {
        define::definition(format!("ALTER TABLE {} {}", id.sql(), commands.join(", "))).with(WAIT)
    };
    groups.into_iter().filter(|commands| !commands.is_empty()).map(statement).collect()
}

/// The commands of up to five `ALTER` statements, in the order in which they run.
///
/// A part that lacks a column computes it on every read, from the column's default and type at that
/// time. So a column is written out before either changes, and after it is added with a default.
#[derive(Default)]
struct Commands {
    renames: Vec<String>,
    rewrites_before: Vec<String>,
    removed_defaults: Vec<String>,
    changes: Vec<String>,
    rewrites_after: Vec<String>,
}

impl Commands {
    fn of(plan: &TablePlan) -> Self {
        let mut commands = Self::default();
        let mut modified = HashSet::new();
        for change in &plan.changes {
            match change {
                SchemaChange::Rename { column, to } => {
                    let rename =
                        format!("RENAME COLUMN IF EXISTS {} TO {}", quote(column), quote(to));
                    commands.renames.push(rename);
                }
                SchemaChange::Drop { column } => {
                    commands.changes.push(format!("DROP COLUMN IF EXISTS {}", quote(column)));
                }
                SchemaChange::Add { column, .. } => {
                    if let Some(column) = plan.table.column(column) {
                        commands.add(column, plan);
                    }
                }
                SchemaChange::RemoveDefault { column } => {
                    commands.rewrite_before(column);
                    let removal = format!("MODIFY COLUMN {} REMOVE DEFAULT", quote(column));
                    commands.removed_defaults.push(removal);
                }
                SchemaChange::Widen { column, .. }
                | SchemaChange::MakeNullable { column, .. }
                | SchemaChange::SetDefault { column, .. } => {
                    // One command makes all of a column's changes of these kinds.
                    if modified.insert(column)
                        && let Some(column) = plan.table.column(column)
                    {
                        commands.modify(column, &plan.changes);
                    }
                }
            }
        }
        commands
    }

    fn add(&mut self, column: &Column, plan: &TablePlan) {
        self.changes.push(format!("ADD COLUMN IF NOT EXISTS {}", define::column(column, plan)));
        if column.computed.is_some() {
            self.rewrites_after.push(rewrite(&column.name));
        }
    }

    fn modify(&mut self, column: &Column, changes: &[SchemaChange]) {
        let name = &column.name;
        let gets_default = changes.iter().any(
            |change| matches!(change, SchemaChange::SetDefault { column, .. } if column == name),
        );
        let becomes_nullable = changes.iter().any(
            |change| matches!(change, SchemaChange::MakeNullable { column, .. } if column == name),
        );
        let mut command = format!("MODIFY COLUMN {} {}", quote(name), column.ty);
        match &column.computed {
            Some(computed) if gets_default => {
                self.rewrite_before(name);
                command += &format!(" DEFAULT {}", computed.expression);
            }
            // A part that lacks the column reads zero, and would read null from now on.
            None if becomes_nullable => self.rewrite_before(name),
            _ => {}
        }
        self.changes.push(command);
    }

    fn rewrite_before(&mut self, name: &str) {
        let command = rewrite(name);
        if !self.rewrites_before.contains(&command) {
            self.rewrites_before.push(command);
        }
    }
}

/// The command that writes a column into every part, with the values that it reads as now.
fn rewrite(name: &str) -> String {
    format!("UPDATE {0} = {0} WHERE 1", quote(name))
}
