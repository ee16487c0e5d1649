//! `INSERT … SELECT`, which publishes an append to a table that feeds views or has no partitions.
//!
//! It is neither atomic nor safe to repeat, and one that is interrupted may have fed some views and
//! not others. So it is sent once, and after a lost reply the outcome is unknown.

use super::action::Action;
use super::arrival::Search;
use super::failure::{Failure, StepResult};
use super::surplus;
use crate::base::error::Retry;
use crate::base::outcome::Outcome;
use crate::coordinate::{LoadTables, Role, Workspace};
use crate::schema::table::Table;
use crate::server::snapshot::{self, Counts, Mark, Snapshot};
use crate::sql::{self, Statement};

#[derive(Debug)]
pub(crate) struct Insert {
    /// The load's table that has the rows.
    pub source: Role,
    pub staged: Counts,
    /// The target, with its new columns.
    pub table: Table,
    /// The target as it was, if it has parts that can be listed.
    pub before: Option<Mark>,
    /// The stored columns that the input supplies, by which its rows are recognised.
    pub columns: Vec<String>,
}

impl Action for Insert {
    fn sql(&self, tables: &LoadTables) -> Vec<Statement> {
        if self.staged.is_empty() {
            return Vec::new();
        }
        vec![sql::rows::insert_staged(&self.table, &tables.get(self.source))]
    }

    fn describe(&self, outcome: &mut Outcome) {
        outcome.is_published = true;
        outcome.atomic = false;
        outcome.partitions_appended.extend(self.staged.keys().cloned());
    }
}

impl Insert {
    pub(super) async fn run(&self, workspace: &Workspace) -> StepResult {
        let Some(statement) = self.sql(&workspace.tables).pop() else {
            return Ok(());
        };
        let Err(error) = workspace.client.run_once(&statement).await else {
            return self.require_once(workspace).await;
        };
        let source = workspace.table(self.source);
        if error.retry() == Retry::Unsent || error.misses_table(&source.table) {
            return Err(error.into());
        }
        let target = workspace.target();
        let state = format!("some or all of the rows may have reached {target} and its views");
        Err(Failure::after(error, state).with_hint("see what they hold before running it again"))
    }

    async fn require_once(&self, workspace: &Workspace) -> StepResult {
        let Self { staged, before: Some(before), columns, table, .. } = self else {
            return Ok(());
        };
        let source = &workspace.table(self.source);
        let search = Search { workspace, source, staged, before, columns, engine: &table.engine };
        let ids = snapshot::ids(staged);
        let now = Snapshot::take(&workspace.shard.client, &table.id, Some(&ids)).await;
        let now = now.map_err(|error| surplus::unchecked(&search, error))?;
        surplus::require_none(&search, &now).await
    }
}
