//! `DELETE` and then `ATTACH PARTITION`, which publish a replace or an upsert beside other writers.
//!
//! Neither takes a row outside the scope, whatever others insert meanwhile. Readers may see the scope
//! without its rows in between. A rerun deletes whatever an earlier run has attached, and so converges.

use std::collections::BTreeSet;

use super::action::Action;
use super::attach::Attach;
use super::delete::is_refusal;
use super::failure::{Failure, StepResult};
use super::grant::Grant;
use crate::base::error::{RUN_AGAIN, Result};
use crate::base::outcome::Outcome;
use crate::coordinate::{LoadTables, Role, Workspace};
use crate::schema::table::Table;
use crate::server::snapshot;
use crate::sql::{self, Condition, Statement};

/// The marks in one `DELETE`. Keeper takes no statement of more than 1 MB.
const MARKS_AT_ONCE: usize = 15_000;

#[derive(Debug)]
pub(crate) struct InPlace {
    /// The target, with its new columns.
    pub table: Table,
    pub removal: Removal,
    pub privileges: Vec<&'static str>,
    /// Its `before` is taken when the old rows are gone.
    pub attach: Attach,
    /// The partitions that lose or get rows, and are left with some.
    pub filled: Vec<String>,
    pub cleared: Vec<String>,
}

/// The rows that a write in place deletes.
#[derive(Debug)]
pub(crate) enum Removal {
    /// Those that meet the condition, or all.
    Where(Option<Condition>),
    /// Those whose `expressions` have a mark that `listing` gives, if they meet `within`: see
    /// [`sql::in_place`].
    Marked { expressions: Vec<String>, listing: Statement, within: Option<Condition> },
}

impl Action for InPlace {
    fn sql(&self, tables: &LoadTables) -> Vec<Statement> {
        // The marks are known only once the step runs.
        let unknown = [("…".to_owned(), "…".to_owned())];
        let mut statements = self.deletes(tables, &unknown);
        statements.push(sql::define::drop_table(&tables.get(Role::Latch)));
        statements.extend(self.attach.sql(tables));
        statements
    }

    fn grants(&self) -> Vec<Grant> {
        self.privileges.iter().map(|privilege| Grant::OnTarget(privilege)).collect()
    }

    fn describe(&self, outcome: &mut Outcome) {
        outcome.is_published = true;
        outcome.atomic = false;
        outcome.in_place = true;
        outcome.partitions_replaced.extend(self.filled.iter().cloned());
        outcome.partitions_cleared.extend(self.cleared.iter().cloned());
    }

    fn follow_renames(&self, owned: &mut BTreeSet<Role>) {
        owned.remove(&Role::Latch);
    }
}

impl InPlace {
    /// `marks` has the partition and the mark of each row, if the removal goes by those.
    fn deletes(&self, tables: &LoadTables, marks: &[(String, String)]) -> Vec<Statement> {
        let latch = tables.get(Role::Latch);
        let (expressions, within) = match &self.removal {
            Removal::Where(condition) => {
                return vec![sql::in_place::delete(&self.table, condition.as_ref(), &latch)];
            }
            Removal::Marked { expressions, within, .. } => (expressions, within.as_ref()),
        };
        let mut statements = Vec::new();
        for batch in marks.chunks(MARKS_AT_ONCE) {
            let mut ids: Vec<String> = batch.iter().map(|(id, _)| id.clone()).collect();
            ids.dedup();
            let marks: Vec<&str> = batch.iter().map(|(_, mark)| mark.as_str()).collect();
            let condition = sql::in_place::marked(expressions, &ids, &marks, within);
            statements.push(sql::in_place::delete(&self.table, Some(&condition), &latch));
        }
        statements
    }

    pub(super) async fn run(&self, workspace: &Workspace, outcome: &mut Outcome) -> StepResult {
        let client = &workspace.client;
        let mut marks = Vec::new();
        if let Removal::Marked { listing, .. } = &self.removal {
            marks = client.rows(listing).await?;
            marks.sort();
        }
        let deletes = self.deletes(&workspace.tables, &marks);
        for (index, statement) in deletes.iter().enumerate() {
            match client.run(statement).await {
                Ok(_) => {}
                Err(error) if index == 0 && is_refusal(&error) => return Err(error.into()),
                Err(error) => return Err(self.unfinished(workspace, error.into())),
            }
        }

        let attaching =
            async { self.prepare_attach(workspace).await?.run(workspace, outcome).await };
        match attaching.await {
            Err(failure) if !deletes.is_empty() => Err(self.unfinished(workspace, failure)),
            attached => attached.map_err(|failure| failure.with_hint(RUN_AGAIN)),
        }
    }

    async fn prepare_attach(&self, workspace: &Workspace) -> Result<Attach> {
        // A `DELETE` that a proxy repeats from now on would take the new rows.
        workspace.drop_table(Role::Latch).await?;
        let ids = snapshot::ids(&self.attach.staged);
        // What a replicated table remembers depends on the inserts into all its partitions.
        let covered = if self.table.engine.is_replicated() { None } else { Some(&ids[..]) };
        let before = workspace.snapshot(covered).await?.mark(&ids);
        Ok(Attach { before, ..self.attach.clone() })
    }

    fn unfinished(&self, workspace: &Workspace, failure: Failure) -> Failure {
        let target = workspace.target();
        failure
            .and_after(format!("{target} may have lost old rows without having all the new ones"))
            .in_partitions([&self.filled[..], &self.cleared].concat())
            .with_hint(RUN_AGAIN)
    }
}
