//! Finishing the appends that other loads committed and did not finish. See [`super::moves`] and
//! [`super::commit`].

use super::failure::{Failure, StepResult};
use super::moves::{self, FINISH_BY_CLEAN};
use super::{commit, unfinished};
use crate::base::error::{Error, Result};
use crate::base::monitor::Monitor;
use crate::base::outcome::Outcome;
use crate::coordinate::registry::{self, RegisteredLoad};
use crate::coordinate::{Intent, Ledger, LoadTables, Record, Role, Workspace, lease};
use crate::schema::name::TableId;
use crate::server::http::Client;
use crate::server::shard::Shard;
use crate::server::snapshot::{self, Counts};
use crate::server::{catalog, replicas};
use crate::sql::{self, Statement};

/// What became of the interrupted appends to a table, by their loads.
#[derive(Debug, Default)]
pub(crate) struct Recovery {
    /// Each with the rows that it had staged.
    finished: Vec<(String, Counts)>,
    stuck: Vec<(String, Failure)>,
    /// The loads whose appends to a replicated table are unfinished, and may have begun to land.
    in_the_way: Vec<String>,
}

impl Recovery {
    /// Finishes the committed appends among `loads`. The workspace holds the lease on their target.
    pub(super) async fn run(workspace: &Workspace, loads: &[RegisteredLoad]) -> Result<Self> {
        let mut recovery = Self::default();
        for load in loads.iter().filter(|load| load.has(Role::Moves)) {
            let id = load.id().to_owned();
            match finish(workspace, &load.tables).await {
                Ok(Some(staged)) => recovery.finished.push((id, staged)),
                Ok(None) => {}
                Err(failure) => recovery.stuck.push((id, failure)),
            }
        }
        let stuck: Vec<&str> = recovery.stuck.iter().map(|(load, _)| load.as_str()).collect();
        recovery.in_the_way = unfinished::review(workspace, &stuck).await?;
        Ok(recovery)
    }

    /// Adds the rows of `load` to `outcome`, if it is one that this recovery finished.
    pub fn describe(&self, load: &str, outcome: &mut Outcome) {
        if let Some((_, staged)) = self.finished.iter().find(|(id, _)| id == load) {
            describe(staged, outcome);
        }
    }

    /// Why the append of `load` to `target` is still unfinished.
    pub fn failure_of(&self, load: &str, target: &TableId) -> Failure {
        let failure = match self.stuck.iter().find(|(id, _)| id == load) {
            Some((_, failure)) => failure.clone(),
            None => Error::conflict("an earlier run of this load is unfinished").into(),
        };
        if failure.has_changed_target() {
            return failure;
        }
        failure.and_after(format!("an earlier run's append to {target} is unfinished"))
    }

    /// Fails if a change must wait for an unfinished append, and else gives a warning for each. Those
    /// that are `taken_over` do not count.
    pub fn clear_way(&self, workspace: &Workspace, taken_over: &[String]) -> Result<Vec<String>> {
        if let Some(load) = self.in_the_way.iter().find(|load| !taken_over.contains(load)) {
            return Err(unfinished::in_the_way(workspace, load));
        }
        let others = self.stuck.iter().filter(|(load, _)| !taken_over.contains(load));
        let errors = others.map(|(_, failure)| failure.clone().into_error());
        Ok(errors.map(|error| format!("an earlier append is unfinished: {error}")).collect())
    }
}

/// Takes the lease on `target` just to finish its interrupted appends, if it has any.
pub(crate) async fn finish_appends(client: &Client, target: &TableId) -> Result<()> {
    let loads = registry::loads_into(client, target).await?;
    if !loads.iter().any(|load| load.has(Role::Moves)) {
        return Ok(());
    }
    let shard = Shard::observe(client, target).await?;
    let workspace = Workspace::new(&shard, LoadTables::new(target)?);
    let recovery = match lease::take(&workspace, &Monitor::new()).await {
        Ok(loads) => Recovery::run(&workspace, &loads).await,
        Err(error) => Err(error),
    };
    workspace.close().await;
    match recovery?.stuck.pop() {
        Some((_, failure)) => Err(failure.into_error()),
        None => Ok(()),
    }
}

/// For a dry run: the statements that would finish the append whose tables are `tables`. Its rows
/// are added to `outcome`.
pub(crate) async fn preview(
    shard: &Shard,
    tables: &LoadTables,
    outcome: &mut Outcome,
) -> Result<Vec<Statement>> {
    let moves = tables.get(Role::Moves);
    let mut statements = Vec::new();
    if let Some(ledger) = Ledger::find(shard).await?
        && let Some(intent) = ledger.unfinished_intent(&tables.load).await?
    {
        require_resumable(&intent, tables).map_err(Failure::into_error)?;
        describe(&intent.staged, outcome);
        let left = snapshot::counts(&shard.client, &moves, None).await?;
        statements = moves::move_statements(tables, &snapshot::ids(&left));
    }
    statements.push(sql::define::drop_table(&moves));
    Ok(statements)
}

/// Finishes one append, and gives the rows that it had staged. It gives `None` if there was only the
/// `_moves` table to drop: the load was done or void, or its target has been dropped since.
async fn finish(workspace: &Workspace, tables: &LoadTables) -> StepResult<Option<Counts>> {
    let client = &workspace.client;
    let target = &tables.target;
    let moves = tables.get(Role::Moves);
    let ledger = Ledger::open(&workspace.shard).await?;
    let mut finished = None;
    if let Some(table) = catalog::observe(client, target).await? {
        if let Some(intent) = ledger.unfinished_intent(&tables.load).await? {
            require_resumable(&intent, tables)?;
            tracing::info!("finishing an interrupted append to {target}");
            // A load of format 1 may be between replicated tables.
            if catalog::require(client, &moves).await?.engine.is_replicated() {
                replicas::sync(client, &moves).await?;
            }
            moves::move_rest(client, tables, &intent, FINISH_BY_CLEAN).await?;
            finished = Some(intent.staged);
        } else if let Some(commit) = ledger.unfinished_commit(&tables.load).await? {
            tracing::info!("finishing an interrupted append to {target}");
            commit::finish(workspace, tables, &commit, &table.engine).await?;
            finished = Some(commit.staged);
        }
    }
    if finished.is_some() {
        ledger.add(&tables.load, &[Record::Done]).await?;
    }
    // This replica may have yet to carry out a statement that reads from the table.
    workspace.shard.sync().await?;
    client.run(&sql::define::drop_table(&moves)).await?;
    Ok(finished)
}

fn require_resumable(intent: &Intent, tables: &LoadTables) -> StepResult {
    if intent.by_insert && !intent.staged.is_empty() {
        let cause = Error::conflict("an append that feeds views was interrupted");
        return Err(moves::torn(cause, tables, Vec::new()));
    }
    Ok(())
}

fn describe(staged: &Counts, outcome: &mut Outcome) {
    outcome.is_published = true;
    outcome.atomic = staged.len() <= 1;
    // A run that has staged the same rows again has counted them.
    outcome.rows_written = outcome.rows_written.max(staged.values().sum());
    outcome.partitions_appended.extend(staged.keys().cloned());
}
