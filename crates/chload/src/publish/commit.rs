//! An append to a replicated table that must land exactly once.
//!
//! The load renames its staging table to `_moves`, and writes its commit into the ledger, which all
//! replicas share. Before that record, the load can be dropped without trace. After it, the append is
//! finished by whoever holds the lease next and has that table. A rerun on a replica that lacks the
//! table stages the input again, finds out which partitions have landed, and takes the commit over.

use std::collections::BTreeSet;

use super::action::Action;
use super::arrival::{Arrival, Search};
use super::attach::{Attach, AttachProgress};
use super::failure::{FINISH_BY_RERUN, Failure, StepResult};
use super::insert::Insert;
use super::retry::{self, Unconfirmed};
use crate::base::error::{Error, brief};
use crate::base::outcome::Outcome;
use crate::coordinate::{Commit, Ledger, LoadTables, Receipt, Record, Role, Workspace};
use crate::schema::name::TableId;
use crate::schema::table::{Engine, Replication, Table};
use crate::server::snapshot::{self, Counts};
use crate::server::{catalog, replicas};
use crate::sql::{self, PartitionDialect, Statement};

#[derive(Debug)]
pub(crate) struct CommittedAppend {
    /// The load's table that has the rows.
    pub source: Role,
    /// All rows of the input.
    pub staged: Counts,
    pub receipt: Receipt,
    /// The unfinished loads of the same input, whose commits this one takes over.
    pub predecessors: Vec<String>,
    /// Takes the partitions that have not landed from the `_moves` table.
    pub attach: Attach,
    /// For a target that feeds views: the insert from that table that is sent instead.
    pub insert: Option<Insert>,
}

impl Action for CommittedAppend {
    fn sql(&self, tables: &LoadTables) -> Vec<Statement> {
        let mut statements = vec![self.rename(tables)];
        statements.extend(match &self.insert {
            Some(insert) => insert.sql(tables),
            None => self.attach.sql(tables),
        });
        statements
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

impl CommittedAppend {
    fn rename(&self, tables: &LoadTables) -> Statement {
        sql::define::rename(&tables.get(self.source), &tables.get(Role::Moves))
    }

    pub(super) async fn run(&self, workspace: &Workspace, outcome: &mut Outcome) -> StepResult {
        let client = &workspace.client;
        let load = workspace.load();
        let moves = workspace.table(Role::Moves);
        let ledger = Ledger::open(&workspace.shard).await?;
        workspace.adopt(Role::Moves);
        let is_renamed = || async { Ok(Some(catalog::observe(client, &moves).await?.is_some())) };
        let renamed =
            retry::exactly_once(client, &self.rename(&workspace.tables), is_renamed).await;
        if let Err(Unconfirmed::NotRun(error) | Unconfirmed::Unknown(error)) = renamed {
            return Err(error.into());
        }

        workspace.disown(self.source);
        workspace.disown(Role::Moves);
        if let Err(error) = ledger.add_through(client, load, &self.records()).await {
            let state = "the append may have been recorded, but it was not finished";
            let pending = snapshot::ids(&self.attach.staged);
            return Err(Failure::after(error, state)
                .in_partitions(pending)
                .with_hint(FINISH_BY_RERUN));
        }
        match &self.insert {
            Some(insert) => insert_committed(insert, workspace, &ledger).await?,
            None => {
                attach_rest(&self.attach, workspace, &workspace.tables, self.attach.unsent())
                    .await?;
                self.attach.count_afterwards(workspace, false, outcome).await?;
            }
        }
        if let Err(error) = ledger.add(load, &[Record::Done]).await {
            let target = workspace.target();
            let state = format!("the rows are in {target}, but the ledger does not say so yet");
            return Err(Failure::after(error, state).with_hint(FINISH_BY_RERUN));
        }
        workspace.adopt(Role::Moves);
        Ok(())
    }

    fn records(&self) -> Vec<Record> {
        let mut records = self.receipt.clone();
        records.extend(self.predecessors.iter().map(|load| Record::Void { load: load.clone() }));
        records.push(Record::Commit(Commit {
            by_insert: self.insert.is_some(),
            staged: self.staged.clone(),
            pending: snapshot::ids(&self.attach.staged),
            before: self.attach.before.clone(),
            columns: self.attach.columns.clone(),
        }));
        records
    }
}

async fn insert_committed(
    insert: &Insert,
    workspace: &Workspace,
    ledger: &Ledger<'_>,
) -> StepResult {
    let Err(failure) = insert.run(workspace).await else {
        return Ok(());
    };
    // If nothing was sent, the commit is taken back.
    let load = workspace.load();
    let void = [Record::Void { load: load.to_owned() }];
    if failure.has_changed_target() || ledger.add(load, &void).await.is_err() {
        return Err(torn(failure.cause, workspace, load, Vec::new()));
    }
    workspace.adopt(Role::Moves);
    Err(failure)
}

/// Attaches what is pending from the `_moves` table among `tables`.
async fn attach_rest(
    attach: &Attach,
    workspace: &Workspace,
    tables: &LoadTables,
    mut progress: AttachProgress,
) -> StepResult {
    let moves = tables.get(Role::Moves);
    let Err(error) = attach.attach_pending(workspace, &moves, &mut progress).await else {
        return Ok(());
    };
    if progress.is_undecidable {
        return Err(torn(error, workspace, &tables.load, progress.pending));
    }
    let state = format!(
        "the append to {} is unfinished; these partitions may be missing: {}",
        tables.target,
        brief(&progress.pending)
    );
    Err(Failure::after(error, state).in_partitions(progress.pending).with_hint(FINISH_BY_RERUN))
}

/// Finishes the `commit` of another load from its `_moves` table, in a target with this `engine`.
pub(super) async fn finish(
    workspace: &Workspace,
    tables: &LoadTables,
    commit: &Commit,
    engine: &Engine,
) -> StepResult {
    require_resumable(workspace, &tables.load, commit)?;
    let client = &workspace.client;
    let moves = tables.get(Role::Moves);
    if workspace.shard.replication == Replication::ByDatabase {
        replicas::sync_within(client, &moves, client.connection().lease_expiry / 3).await?;
    }
    if snapshot::counts(client, &moves, None).await? != commit.staged {
        return Err(
            Error::conflict(format!("{moves} lacks some of its rows on this replica")).into()
        );
    }

    let mut staged = commit.staged.clone();
    staged.retain(|id, _| commit.pending.contains(id));
    let attach = Attach {
        source: Role::Moves,
        staged,
        before: commit.before.clone(),
        columns: commit.columns.clone(),
        engine: engine.clone(),
        dialect: PartitionDialect::of(engine, client.server().await?.release),
    };
    attach_rest(&attach, workspace, tables, attach.in_doubt()).await
}

/// The partitions that the unfinished `loads` have published of an input whose rows are now `staged`
/// in `source` again. The last of them made `commit`.
pub(crate) async fn landed_partitions(
    workspace: &Workspace,
    loads: &[String],
    commit: &Commit,
    source: &TableId,
    staged: &Counts,
    table: &Table,
) -> StepResult<Vec<String>> {
    let Some(load) = loads.last() else {
        return Ok(Vec::new());
    };
    require_resumable(workspace, load, commit)?;
    // A load that is only paused must have nothing left to attach from.
    workspace.shard.sync().await?;
    for load in loads {
        let tables = LoadTables { target: workspace.target().clone(), load: load.clone() };
        workspace.client.run(&sql::define::drop_table(&tables.get(Role::Moves))).await?;
    }

    let Commit { before, columns, pending, .. } = commit;
    let engine = &table.engine;
    let search = Search { workspace, source, staged, before, columns, engine };
    let has_same_columns = columns.iter().all(|name| table.column(name).is_some());
    let now = search.look(pending).await?;
    // The same rows fall into other partitions if those come from a default such as `now()`.
    let is_alike = if engine.shrinks() {
        staged.keys().eq(commit.staged.keys())
    } else {
        *staged == commit.staged
    };
    let mut landed = snapshot::ids(&commit.staged);
    let mut unknown = Vec::new();
    for id in pending {
        let arrival = match search.may_have_arrived(id, &now) {
            true if is_alike && has_same_columns => {
                search.arrival(std::slice::from_ref(id), &now, false).await?
            }
            true => Arrival::Unknown,
            false => Arrival::Absent,
        };
        match arrival {
            Arrival::Absent => landed.retain(|other| other != id),
            Arrival::Landed => {}
            Arrival::Repeatable | Arrival::Unknown => unknown.push(id.clone()),
        }
    }
    if !is_alike {
        unknown.clone_from(&landed);
    }
    if unknown.is_empty() {
        return Ok(landed);
    }
    let message = "it cannot be told how far an earlier run of this append came";
    Err(torn(Error::conflict(message), workspace, load, unknown))
}

fn require_resumable(workspace: &Workspace, load: &str, commit: &Commit) -> StepResult {
    if commit.by_insert && !commit.staged.is_empty() {
        let cause = Error::conflict("an append that feeds views was interrupted");
        return Err(torn(cause, workspace, load, Vec::new()));
    }
    Ok(())
}

/// The failure of an append that only a person can finish. With no partition `ids`, it is one that
/// went by `INSERT … SELECT`.
pub(crate) fn torn(cause: Error, workspace: &Workspace, load: &str, ids: Vec<String>) -> Failure {
    let target = workspace.target();
    let state = if ids.is_empty() {
        format!("{target} and its views may hold some of the load's rows")
    } else {
        format!("the partitions {} of {target} may or may not hold the load's rows", brief(&ids))
    };
    let voiding = Ledger::voiding(&workspace.shard, load);
    Failure::after(cause, state).in_partitions(ids).with_hint(format!(
        "remove all of the load's rows from the target, run this statement, and load again: {voiding}"
    ))
}
