//! `MOVE PARTITION`, which publishes an append that must land exactly once in a table that is not
//! replicated.
//!
//! The load writes its intent into the ledger, and renames its staging table to `_moves`. That
//! rename is the commit. Before it, the load can be dropped without trace. After it, whoever holds
//! the lease next moves the partitions that are left, and records the load as done.
//!
//! A move empties its source, so repeating it does nothing. But a server that is killed during one
//! may keep the parts in both tables, and then only a person can finish the append.

use std::collections::BTreeSet;

use super::action::Action;
use super::failure::{FINISH_BY_RERUN, Failure, StepResult};
use super::grant::Grant;
use super::insert::Insert;
use super::retry::{self, Unconfirmed};
use crate::base::error::{Error, ErrorKind, Result, Retry, brief};
use crate::base::outcome::Outcome;
use crate::coordinate::{Intent, Ledger, LoadTables, Receipt, Record, RecordKind, Role, Workspace};
use crate::server::catalog;
use crate::server::http::Client;
use crate::server::snapshot::{self, Counts};
use crate::sql::{self, Statement};

pub(super) const FINISH_BY_CLEAN: &str = "run `chload clean` to finish it";

#[derive(Debug)]
pub(crate) struct Move {
    /// The load's table that has the rows.
    pub source: Role,
    pub staged: Counts,
    pub receipt: Receipt,
    /// For a target that takes no moves: the insert from the `_moves` table that is sent instead.
    pub insert: Option<Insert>,
}

impl Action for Move {
    fn sql(&self, tables: &LoadTables) -> Vec<Statement> {
        let mut statements = vec![self.rename(tables)];
        statements.extend(match &self.insert {
            Some(insert) => insert.sql(tables),
            None => move_statements(tables, &snapshot::ids(&self.staged)),
        });
        statements
    }

    fn grants(&self) -> Vec<Grant> {
        match self.insert {
            Some(_) => Vec::new(),
            None => vec![Grant::OnLoadTables("ALTER DELETE")],
        }
    }

    fn describe(&self, outcome: &mut Outcome) {
        outcome.is_published = true;
        outcome.atomic = self.insert.is_none() && self.staged.len() <= 1;
        outcome.partitions_appended.extend(self.staged.keys().cloned());
    }

    fn follow_renames(&self, owned: &mut BTreeSet<Role>) {
        owned.remove(&self.source);
        owned.insert(Role::Moves);
    }
}

impl Move {
    fn rename(&self, tables: &LoadTables) -> Statement {
        sql::define::rename(&tables.get(self.source), &tables.get(Role::Moves))
    }

    pub(super) async fn run(&self, workspace: &Workspace) -> StepResult {
        let client = &workspace.client;
        let target = workspace.target();
        let intent = self.intent(workspace).await?;
        let ledger = Ledger::open(&workspace.shard).await?;
        let mut records = self.receipt.clone();
        records.push(Record::Intent(intent.clone()));
        ledger.add(workspace.load(), &records).await?;

        if let Err(failure) = self.commit(workspace).await {
            // If the rename ran and its reply was lost, another writer may have finished it since.
            let is_gone = failure.cause.kind() == ErrorKind::TableNotFound;
            if is_gone && is_done(&ledger, workspace).await.map_err(|error| self.unknown(error))? {
                return Ok(());
            }
            return Err(failure);
        }
        workspace.disown(self.source);

        match &self.insert {
            Some(insert) => insert_committed(insert, workspace).await?,
            None => move_rest(client, &workspace.tables, &intent, FINISH_BY_RERUN).await?,
        }
        if let Err(error) = ledger.add(workspace.load(), &[Record::Done]).await {
            let state = format!("the rows are in {target}, but the ledger does not say so yet");
            return Err(Failure::after(error, state).with_hint(FINISH_BY_RERUN));
        }
        workspace.adopt(Role::Moves);
        Ok(())
    }

    async fn intent(&self, workspace: &Workspace) -> Result<Intent> {
        let client = &workspace.client;
        let by_insert = self.insert.is_some();
        let mut before = Counts::new();
        if !by_insert {
            let ids = snapshot::ids(&self.staged);
            before = snapshot::counts(client, workspace.target(), Some(&ids)).await?;
        }
        let boot = client.value(&sql::catalog::boot_time()).await?;
        Ok(Intent { by_insert, boot, before, staged: self.staged.clone() })
    }

    /// Renames the staging table.
    async fn commit(&self, workspace: &Workspace) -> StepResult {
        let client = &workspace.client;
        let moves = workspace.table(Role::Moves);
        let is_renamed = || async { Ok(Some(catalog::observe(client, &moves).await?.is_some())) };
        match retry::exactly_once(client, &self.rename(&workspace.tables), is_renamed).await {
            Ok(_) => Ok(()),
            Err(Unconfirmed::NotRun(error)) => Err(error.into()),
            Err(Unconfirmed::Unknown(error)) => Err(self.unknown(error)),
        }
    }

    fn unknown(&self, cause: Error) -> Failure {
        Failure::after(cause, "the append may have been recorded, but it was not finished")
            .in_partitions(snapshot::ids(&self.staged))
            .with_hint(FINISH_BY_RERUN)
    }
}

async fn is_done(ledger: &Ledger<'_>, workspace: &Workspace) -> Result<bool> {
    let entries = ledger.entries(RecordKind::Intent, Some(workspace.load())).await?;
    Ok(entries.iter().any(|entry| entry.is_done))
}

async fn insert_committed(insert: &Insert, workspace: &Workspace) -> StepResult {
    let Err(failure) = insert.run(workspace).await else {
        return Ok(());
    };
    if failure.has_changed_target() {
        return Err(torn(failure.cause, &workspace.tables, Vec::new()));
    }
    // Nothing was sent, so dropping the `_moves` table takes the commit back.
    workspace.adopt(Role::Moves);
    Err(failure)
}

pub(super) fn move_statements(tables: &LoadTables, ids: &[String]) -> Vec<Statement> {
    sql::partitions::move_to(&tables.target, &tables.get(Role::Moves), ids)
}

/// Moves partitions from the load's `_moves` table to its target, until that table is empty.
pub(super) async fn move_rest(
    client: &Client,
    tables: &LoadTables,
    intent: &Intent,
    finish_hint: &str,
) -> StepResult {
    let mut left = Vec::new();
    let Err(failure) = move_until_empty(client, tables, intent, &mut left).await else {
        return Ok(());
    };
    if failure.has_changed_target() {
        return Err(failure);
    }
    let state = format!(
        "the append to {} is unfinished; these partitions may be missing: {}",
        tables.target,
        brief(&left)
    );
    Err(failure.and_after(state).in_partitions(left).with_hint(finish_hint))
}

/// Keeps in `left` the partitions that were last seen in the `_moves` table.
async fn move_until_empty(
    client: &Client,
    tables: &LoadTables,
    intent: &Intent,
    left: &mut Vec<String>,
) -> StepResult {
    let mut delays = client.delays();
    loop {
        *left = snapshot::ids(&snapshot::counts(client, &tables.get(Role::Moves), None).await?);
        if left.is_empty() {
            return Ok(());
        }
        require_untorn(client, tables, intent, left).await?;
        for statement in move_statements(tables, left) {
            let Err(error) = client.run_once(&statement).await else {
                continue;
            };
            if error.retry() != Retry::Uncertain {
                return Err(error.into());
            }
            tokio::time::sleep(delays.next().ok_or(error)?).await;
            break;
        }
    }
}

/// Fails if the server has restarted since the intent, and the target already has other rows in a
/// partition that is `left` to move. Those may be the same parts.
async fn require_untorn(
    client: &Client,
    tables: &LoadTables,
    intent: &Intent,
    left: &[String],
) -> StepResult {
    let boot: i64 = client.value(&sql::catalog::boot_time()).await?;
    if boot.abs_diff(intent.boot) <= 1 {
        return Ok(());
    }
    let now = snapshot::counts(client, &tables.target, Some(left)).await?;
    let mut doubtful = left.to_vec();
    doubtful.retain(|id| now.get(id) != intent.before.get(id));
    if doubtful.is_empty() {
        return Ok(());
    }
    Err(torn(Error::conflict("the server restarted during the append"), tables, doubtful))
}

/// The failure of an append that only a person can finish. With no partition `ids`, it is one that
/// went by `INSERT … SELECT`.
pub(super) fn torn(cause: Error, tables: &LoadTables, ids: Vec<String>) -> Failure {
    let target = &tables.target;
    let moves = tables.get(Role::Moves);
    let state = if ids.is_empty() {
        format!(
            "{target} and its views may hold some of the load's rows; all of them are in {moves}"
        )
    } else {
        let ids = brief(&ids);
        format!(
            "{target} may hold only some of the load's rows, in the partitions {ids}; the rest are in {moves}"
        )
    };
    Failure::after(cause, state).in_partitions(ids).with_hint(format!(
        "remove the load's rows from the target, run `chload sql 'DROP TABLE {moves}'`, and load again"
    ))
}
