//! Finishing the appends that other loads committed and did not finish. See [`super::moves`].

use super::failure::{Failure, StepResult};
use super::moves::{self, FINISH_BY_CLEAN};
use crate::base::error::{Error, Result};
use crate::base::monitor::Monitor;
use crate::base::outcome::Outcome;
use crate::coordinate::registry::{self, RegisteredLoad};
use crate::coordinate::{Intent, Ledger, LoadTables, Record, Role, Workspace, lease};
use crate::schema::name::TableId;
use crate::server::catalog;
use crate::server::http::Client;
use crate::server::snapshot;
use crate::server::topology::Shard;
use crate::sql::{self, Statement};

/// What became of the interrupted appends to a table, by their loads.
#[derive(Debug, Default)]
pub(crate) struct Recovery {
    finished: Vec<(String, Intent)>,
    stuck: Vec<(String, Failure)>,
}

impl Recovery {
    /// Finishes the committed appends among `loads`. The caller holds the lease on their target.
    pub(super) async fn run(client: &Client, loads: &[RegisteredLoad]) -> Self {
        let mut recovery = Self::default();
        for load in loads.iter().filter(|load| load.has(Role::Moves)) {
            let id = load.id().to_owned();
            match finish(client, &load.tables).await {
                Ok(Some(intent)) => recovery.finished.push((id, intent)),
                Ok(None) => {}
                Err(failure) => recovery.stuck.push((id, failure)),
            }
        }
        recovery
    }

    /// Adds the rows of `load` to `outcome`, if it is one that this recovery finished.
    pub fn describe(&self, load: &str, outcome: &mut Outcome) {
        if let Some((_, intent)) = self.finished.iter().find(|(id, _)| id == load) {
            describe(intent, outcome);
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

    /// For a write that goes ahead though those appends are unfinished.
    pub fn warnings(&self) -> Vec<String> {
        let errors = self.stuck.iter().map(|(_, failure)| failure.clone().into_error());
        errors.map(|error| format!("an earlier append is unfinished: {error}")).collect()
    }
}

/// Takes the lease on `target` just to finish its interrupted appends, if it has any.
pub(crate) async fn finish_appends(client: &Client, target: &TableId) -> Result<()> {
    let loads = registry::loads_into(client, target).await?;
    if !loads.iter().any(|load| load.has(Role::Moves)) {
        return Ok(());
    }
    let shard = Shard::new(client, target, catalog::observe(client, target).await?).await?;
    let workspace = Workspace::new(&shard, LoadTables::new(target)?);
    let recovery = match lease::take(&workspace, &Monitor::new()).await {
        Ok(loads) => Ok(Recovery::run(&shard.client, &loads).await),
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
    client: &Client,
    tables: &LoadTables,
    outcome: &mut Outcome,
) -> Result<Vec<Statement>> {
    let moves = tables.get(Role::Moves);
    let mut statements = Vec::new();
    if let Some(ledger) = Ledger::find(client, &tables.target).await?
        && let Some(intent) = ledger.unfinished_intent(&tables.load).await?
    {
        require_resumable(&intent, tables).map_err(Failure::into_error)?;
        describe(&intent, outcome);
        let left = snapshot::counts(client, &moves, None).await?;
        statements = moves::move_statements(tables, &snapshot::ids(&left));
    }
    statements.push(sql::define::drop_table(&moves));
    Ok(statements)
}

/// Finishes one append, and gives its intent. It gives `None` if there was only the `_moves` table
/// to drop: the load was done, or its target has been dropped since.
async fn finish(client: &Client, tables: &LoadTables) -> StepResult<Option<Intent>> {
    let target = &tables.target;
    let ledger = Ledger::open(client, target).await?;
    let mut finished = None;
    if let Some(intent) = ledger.unfinished_intent(&tables.load).await?
        && catalog::observe(client, target).await?.is_some()
    {
        require_resumable(&intent, tables)?;
        tracing::info!("finishing an interrupted append to {target}");
        moves::move_rest(client, tables, &intent, FINISH_BY_CLEAN).await?;
        ledger.add(&tables.load, &[Record::Done]).await?;
        finished = Some(intent);
    }
    client.run(&sql::define::drop_table(&tables.get(Role::Moves))).await?;
    Ok(finished)
}

fn require_resumable(intent: &Intent, tables: &LoadTables) -> StepResult {
    if intent.by_insert && !intent.staged.is_empty() {
        let cause = Error::conflict("an append that feeds views was interrupted");
        return Err(moves::torn(cause, tables, Vec::new()));
    }
    Ok(())
}

fn describe(intent: &Intent, outcome: &mut Outcome) {
    outcome.is_published = true;
    outcome.atomic = intent.staged.len() <= 1;
    outcome.rows_written += intent.staged.values().sum::<u64>();
    outcome.partitions_appended.extend(intent.staged.keys().cloned());
}
