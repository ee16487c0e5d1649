//! `INSERT … SELECT`, which publishes an append to a table that feeds views or has no partitions.
//!
//! It is neither atomic nor safe to repeat, and one that is interrupted may have fed some views and
//! not others. So it is sent once, and after a lost reply the outcome is unknown.

use super::action::Action;
use super::failure::{Failure, StepResult};
use crate::base::error::Retry;
use crate::base::outcome::Outcome;
use crate::coordinate::{LoadTables, Role, Workspace};
use crate::schema::table::Table;
use crate::server::snapshot::Counts;
use crate::sql::{self, Statement};

#[derive(Debug)]
pub(crate) struct Insert {
    /// The load's table that has the rows.
    pub source: Role,
    pub staged: Counts,
    /// The target, with its new columns.
    pub table: Table,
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
            return Ok(());
        };
        let source = workspace.table(self.source);
        if error.retry() == Retry::Unsent || error.misses_table(&source.table) {
            return Err(error.into());
        }
        let target = workspace.target();
        let state = format!("some or all of the rows may have reached {target} and its views");
        Err(Failure::after(error, state).with_hint("see what they hold before running it again"))
    }
}
