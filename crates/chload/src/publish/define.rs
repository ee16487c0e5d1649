//! Creating and altering a target. These statements are harmless to repeat.

use super::action::Action;
use super::failure::{Failure, StepResult};
use super::grant::Grant;
use super::{retry, unfinished};
use crate::base::error::{Error, RUN_AGAIN, Result, brief};
use crate::base::outcome::Outcome;
use crate::coordinate::{Ledger, LoadTables, Workspace};
use crate::plan::TablePlan;
use crate::schema::name::TableId;
use crate::schema::table::Replication;
use crate::server::catalog;
use crate::server::http::Client;
use crate::server::shard::Shard;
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
        define(workspace, &self.sql(&workspace.tables), &self.plan).await?;
        if workspace.shard.replication != Replication::ByTable {
            return Ok(());
        }
        // The new table may be one more replica of an old one, whose rows the plan knows nothing of.
        let target = workspace.target();
        let cause = match is_new(workspace).await {
            Ok(true) => return Ok(()),
            Ok(false) => Error::conflict("other replicas of the new table already hold rows"),
            Err(error) => error,
        };
        let state = format!("{target} now exists on this replica, but has none of the new rows");
        Err(Failure::after(cause, state).with_hint(RUN_AGAIN))
    }
}

async fn is_new(workspace: &Workspace) -> Result<bool> {
    let ledger = Ledger::open(&workspace.shard).await?;
    let creations = ledger.open_ends().await?.creations;
    unfinished::close_creations(workspace, &ledger, creations).await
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

/// Completes a `Distributed` table on other servers: creates the other replicas of a shard's table,
/// or as the last step of the last shard, creates the table itself or gives it the new columns.
#[derive(Debug)]
pub(crate) struct DefineDistributed {
    pub table: TableId,
    /// The statements for each server.
    pub servers: Vec<(Client, Vec<Statement>)>,
    /// The shard's table, and the servers among those that become its replicas.
    pub local: TableId,
    pub new_replicas: Vec<Client>,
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
        for client in &self.new_replicas {
            self.share_ledger(client).await.map_err(|error| self.unfinished(error))?;
        }
        Ok(())
    }

    /// Without a copy of the ledger, a replica could not stand in for one that is down.
    async fn share_ledger(&self, client: &Client) -> Result<()> {
        Ledger::join(&Shard::observe(client, &self.local).await?).await
    }

    fn unfinished(&self, cause: Error) -> Failure {
        let table = &self.table;
        let state =
            format!("rows are published, but some servers may lack the new definition of {table}");
        Failure::after(cause, state).with_rerun_hint(self.is_repeatable)
    }
}
