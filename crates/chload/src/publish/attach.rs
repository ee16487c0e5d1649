//! `ATTACH PARTITION ALL`, which publishes a plain append.
//!
//! It is atomic, but repeating it doubles the rows. After a lost reply, the target is searched for
//! the staged rows before anything is sent again.

use super::action::Action;
use super::failure::{Failure, StepResult, USE_LOAD_ID};
use super::guard::require_all_visible;
use super::retry::{self, Unconfirmed};
use crate::base::error::{Result, brief};
use crate::base::outcome::Outcome;
use crate::coordinate::{LoadTables, Role, Workspace};
use crate::server::snapshot::{self, Counts, DataPart, Snapshot};
use crate::sql::{self, Statement};

#[derive(Debug)]
pub(crate) struct Attach {
    /// The load's table that has the rows.
    pub source: Role,
    pub staged: Counts,
    /// The target's partitions that get rows, as they were.
    pub before: Snapshot,
    /// The stored columns that the input supplies, by which its rows are recognised.
    pub columns: Vec<String>,
    /// Whether merges alone may lessen the table's rows.
    pub may_shrink: bool,
}

impl Action for Attach {
    fn sql(&self, tables: &LoadTables) -> Vec<Statement> {
        if self.staged.is_empty() {
            return Vec::new();
        }
        vec![sql::partitions::attach_all(&tables.target, &tables.get(self.source))]
    }

    fn describe(&self, outcome: &mut Outcome) {
        outcome.is_published = true;
        outcome.atomic = true;
        outcome.partitions_appended.extend(self.staged.keys().cloned());
    }
}

impl Attach {
    pub(super) async fn run(&self, workspace: &Workspace, outcome: &mut Outcome) -> StepResult {
        let Some(statement) = self.sql(&workspace.tables).pop() else {
            return Ok(());
        };
        match retry::exactly_once(&workspace.client, &statement, || self.has_landed(workspace))
            .await
        {
            Ok(()) => {
                outcome.warnings.extend(self.count_afterwards(workspace).await);
                Ok(())
            }
            Err(Unconfirmed::NotRun(error)) => Err(error.into()),
            Err(Unconfirmed::Unknown(error)) => {
                let ids = snapshot::ids(&self.staged);
                let state = format!(
                    "it is unknown whether the rows reached the partitions {} of {}",
                    brief(&ids),
                    workspace.target()
                );
                Err(Failure::after(error, state).in_partitions(ids).with_hint(USE_LOAD_ID))
            }
        }
    }

    /// The rows have landed, so a shortfall is another client's doing, and only gives a warning.
    async fn count_afterwards(&self, workspace: &Workspace) -> Option<String> {
        let target = workspace.target();
        let ids = snapshot::ids(&self.staged);
        match snapshot::counts(&workspace.client.impatient(), target, Some(&ids)).await {
            Ok(now) if self.may_shrink || self.has_enough_rows(&now) => None,
            Ok(_) => Some(format!(
                "{target} holds fewer rows than the append should leave; has another client deleted some?"
            )),
            Err(error) => Some(format!(
                "the append was confirmed, but could not be counted afterwards: {}",
                error.message()
            )),
        }
    }

    fn has_enough_rows(&self, now: &Counts) -> bool {
        let rows_now = |id: &String| now.get(id).copied().unwrap_or(0);
        self.staged.iter().all(|(id, rows)| rows_now(id) >= self.before.rows(id) + rows)
    }

    /// Whether the staged rows are in the target, if that can be told.
    async fn has_landed(&self, workspace: &Workspace) -> Result<Option<bool>> {
        let before = &self.before;
        let ids = snapshot::ids(&self.staged);
        // Rows that a policy hides would look as if they had not landed.
        require_all_visible(&workspace.client, workspace.target()).await?;
        let now = Snapshot::take(&workspace.client, workspace.target(), Some(&ids)).await?;
        if !ids.iter().any(|id| now.has_new_part(id, before)) {
            return Ok(Some(false));
        }

        // The new parts may be another client's insert, so they are searched for the rows. A part
        // that a merge has mixed with old rows may hold equal rows from before.
        let with_new_rows = self.parts_after(&now, |part| part.last_block);
        let found = self.rows_found_in(workspace, &with_new_rows).await?;
        let staged: u64 = self.staged.values().sum();
        if found == 0 && !self.may_shrink {
            return Ok(Some(false));
        }
        if found < staged {
            return Ok(None);
        }
        if self.staged.iter().all(|(id, rows)| now.rows(id) == before.rows(id) + rows) {
            return Ok(Some(true));
        }
        let wholly_new = self.parts_after(&now, |part| part.first_block);
        if (self.may_shrink || self.has_enough_rows(&now.rows))
            && self.rows_found_in(workspace, &wholly_new).await? == staged
        {
            return Ok(Some(true));
        }
        Ok(None)
    }

    /// The names of the parts whose `block` is later than all that their partition had before.
    fn parts_after(&self, now: &Snapshot, block: fn(&DataPart) -> i64) -> Vec<String> {
        let mut names = Vec::new();
        for id in self.staged.keys() {
            let later =
                now.parts(id).iter().filter(|part| block(part) > self.before.last_block(id));
            names.extend(later.map(|part| part.name.clone()));
        }
        names
    }

    async fn rows_found_in(&self, workspace: &Workspace, parts: &[String]) -> Result<u64> {
        let staging = workspace.table(self.source);
        let statement = sql::rows::found_in(workspace.target(), parts, &staging, &self.columns);
        workspace.client.value(&statement).await
    }
}
