//! Creating and altering a target. These statements are harmless to repeat.

use super::action::Action;
use super::failure::{Failure, StepResult};
use super::grant::Grant;
use super::retry;
use crate::base::error::{Error, RUN_AGAIN, Result, brief};
use crate::base::outcome::Outcome;
use crate::coordinate::{LoadTables, Workspace};
use crate::plan::TablePlan;
use crate::schema::name::TableId;
use crate::server::catalog;
use crate::server::http::Client;
use crate::sql::{self, Statement};

/// `CREATE TABLE`, for a new target that cannot be built under another name.
#[derive(Debug)]
pub(crate) struct Create {
    pub plan: TablePlan,
}

impl Action for Create {
    fn sql(&self, tables: &LoadTables) -> Vec<Statement> {
        vec![sql::define::create_target(&tables.target, &self.plan)]
    }

    fn grants(&self) -> Vec<Grant> {
        vec![Grant::OnTarget("CREATE TABLE")]
    }

    fn describe(&self, outcome: &mut Outcome) {
        outcome.created = true;
    }

    fn needs_lease_check(&self) -> bool {
        true
    }
}

impl Create {
    pub(super) async fn run(&self, workspace: &Workspace) -> StepResult {
        define(workspace, &self.sql(&workspace.tables), &self.plan).await
    }
}

/// `ALTER TABLE`, for the plan's changes to the target's columns.
#[derive(Debug)]
pub(crate) struct Alter {
    pub plan: TablePlan,
}

impl Action for Alter {
    fn sql(&self, tables: &LoadTables) -> Vec<Statement> {
        sql::alter::filled_table(&tables.target, &self.plan)
    }

    fn grants(&self) -> Vec<Grant> {
        sql::alter::privileges(&self.plan).into_iter().map(Grant::OnTarget).collect()
    }

    fn describe(&self, outcome: &mut Outcome) {
        outcome.schema_changes.clone_from(&self.plan.changes);
    }

    fn needs_lease_check(&self) -> bool {
        true
    }
}

impl Alter {
    pub(super) async fn run(&self, workspace: &Workspace) -> StepResult {
        define(workspace, &self.sql(&workspace.tables), &self.plan).await
    }
}

/// Runs `statements`. After a failure the target is looked at, to tell whether it has changed.
async fn define(workspace: &Workspace, statements: &[Statement], plan: &TablePlan) -> StepResult {
    let Err(error) = run_all(&workspace.client, statements).await else {
        return Ok(());
    };
    let target = workspace.target();
    let was_refused = error.code().is_some();
    let observed = catalog::observe(&workspace.client.impatient(), target).await;
    if was_refused && observed.is_ok_and(|table| table == plan.before) {
        return Err(error.into());
    }
    let changes = brief(&plan.changes);
    let state =
        format!("the definition of {target} may have changed, but none of its rows: {changes}");
    Err(Failure::after(error, state).with_hint(RUN_AGAIN))
}

async fn run_all(client: &Client, statements: &[Statement]) -> Result<()> {
    for statement in statements {
        retry::repeatable(client, statement).await?;
    }
    Ok(())
}

/// Creates a `Distributed` table, or gives it the columns that its shards now have. It is the last
/// step of the last shard.
#[derive(Debug)]
pub(crate) struct DefineDistributed {
    pub table: TableId,
    /// The statements for each server.
    pub servers: Vec<(Client, Vec<Statement>)>,
    /// Whether running the write again would not double its rows.
    pub is_repeatable: bool,
}

impl Action for DefineDistributed {
    fn sql(&self, _tables: &LoadTables) -> Vec<Statement> {
        self.servers.iter().flat_map(|(_, statements)| statements.clone()).collect()
    }
}

impl DefineDistributed {
    pub(super) async fn run(&self) -> StepResult {
        for (client, statements) in &self.servers {
            run_all(client, statements).await.map_err(|error| self.unfinished(error))?;
        }
        Ok(())
    }

    fn unfinished(&self, cause: Error) -> Failure {
        let table = &self.table;
        let state = format!("all shards are published, but {table} may lack their new definition");
        Failure::after(cause, state).with_rerun_hint(self.is_repeatable)
    }
}
