//! A write's staged rows on one shard, and what is done with them under the lease before the target
//! changes.

use super::partitions::{BuiltClone, EarlierRuns, Partitions};
use super::planned::{Planned, Work};
use super::publication::publication;
use super::shard_plan::{ShardPlan, total};
use super::staging_step::run_all;
use super::{distributed, part_limits};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::monitor::Monitor;
use crate::base::outcome::Outcome;
use crate::coordinate::{Commit, Ledger, LoadStatus, Receipt, Role, Workspace, lease};
use crate::plan::{Route, plan_table};
use crate::publish::recover::Recovery;
use crate::publish::transaction::{Participant, TableChange};
use crate::publish::{Failure, Publication, commit, require_no_mutation};
use crate::schema::table::Table;
use crate::server::catalog;
use crate::server::snapshot::{self, Counts, Snapshot};
use crate::server::topology::DistributedTable;

/// Past this many partitions, a table's inserts and restarts get slow.
const MANY_PARTITIONS: usize = 1000;

pub(super) struct StagedShard {
    pub shard: ShardPlan,
    pub workspace: Workspace,
    /// The input's rows in the staging table, when they were last counted.
    pub staged: Counts,
    /// The parts in the staging table.
    staged_parts: Counts,
    /// Whether nothing is staged, because an earlier run has only to be finished.
    only_finishes: bool,
    receipt: Receipt,
    /// The table that this is a shard of.
    distributed: Option<DistributedTable>,
    monitor: Monitor,
    /// How many partitions the publication may have added to the target.
    new_partitions: usize,
}

/// The write as a transaction takes it, with nothing staged yet.
pub(super) fn table_change(planned: &Planned) -> TableChange<StagedShard> {
    let mut shards = Vec::new();
    for (shard, server) in planned.shards.iter().zip(&planned.topology.shards) {
        shards.push(StagedShard {
            shard: shard.clone(),
            workspace: Workspace::new(server, shard.tables.clone()),
            staged: Counts::new(),
            staged_parts: Counts::new(),
            only_finishes: matches!(planned.work, Work::Finish { .. }),
            receipt: planned.receipt.clone(),
            distributed: planned.topology.distributed.clone(),
            monitor: planned.monitor.clone(),
            new_partitions: 0,
        });
    }
    TableChange {
        table: planned.target.clone(),
        shards,
        monitor: planned.monitor.clone(),
        outcome: planned.outcome(),
        is_repeatable: planned.request.is_repeatable(),
        feeds: Some(Vec::new()),
    }
}

impl Participant for StagedShard {
    fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    async fn prepare(
        &mut self,
        recovery: &Recovery,
        outcome: &mut Outcome,
    ) -> Result<Publication, Failure> {
        let client = self.workspace.client.clone();
        let target = self.workspace.target().clone();
        let (table, parts) = catalog::observe_with_parts(&client, &target).await?;
        let mut publication = match self.status(table.is_some()).await? {
            LoadStatus::UnfinishedMove { load } => return Err(recovery.failure_of(&load, &target)),
            LoadStatus::Landed { load } => {
                recovery.describe(&load, outcome);
                Publication::default()
            }
            _ if self.only_finishes => {
                let message = "the table or its ledger changed while the load was being resumed";
                return Err(Error::conflict(message).into());
            }
            status => {
                if table != self.shard.plan.before {
                    self.replan(table.as_ref()).await?;
                }
                let mut earlier = EarlierRuns::default();
                if let LoadStatus::UnfinishedAttach { loads, commit } = status {
                    earlier = self.take_over(loads, &commit).await?;
                }
                outcome.warnings.extend(recovery.clear_way(&self.workspace, &earlier.loads)?);
                self.prepare_rows(parts, earlier, outcome).await?
            }
        };
        if let Some(table) = &self.distributed {
            let steps = distributed::steps(table, &self.shard, &client, &mut outcome.warnings);
            publication.steps.extend(steps.await?);
        }
        Ok(publication)
    }
}

impl StagedShard {
    /// Counts the rows in the staging table, and gives their total.
    pub async fn count_staged(&mut self) -> Result<u64> {
        let sizes = snapshot::sizes(&self.workspace.client, &self.shard.staging_table()).await?;
        self.staged = sizes.rows;
        self.staged_parts = sizes.parts;
        Ok(total(&self.staged))
    }

    /// How far the input has come in the target, which may not exist.
    async fn status(&self, exists: bool) -> Result<LoadStatus> {
        if !exists || self.receipt.is_empty() {
            return Ok(LoadStatus::New);
        }
        Ledger::join(&self.workspace.shard).await?;
        LoadStatus::of(&self.workspace.shard, &self.receipt).await
    }

    /// Finds out what the unfinished `loads` of the same input have published.
    async fn take_over(&self, loads: Vec<String>, commit: &Commit) -> Result<EarlierRuns, Failure> {
        let Self { shard, workspace, staged, .. } = self;
        let source = shard.staging_table();
        let table = &shard.plan.table;
        let landed =
            commit::landed_partitions(workspace, &loads, commit, &source, staged, table).await?;
        if let Some(load) = loads.last()
            && !landed.is_empty()
            && shard.plan.route != Route::Attach
        {
            let cause =
                Error::conflict("the table has got a view since an earlier run of this append");
            return Err(commit::torn(cause, workspace, load, landed));
        }
        Ok(EarlierRuns { loads, landed })
    }

    /// Builds the new partitions in staging, for a target that has so many `parts`.
    async fn prepare_rows(
        &mut self,
        parts: u64,
        earlier: EarlierRuns,
        outcome: &mut Outcome,
    ) -> Result<Publication> {
        outcome.warnings.extend(self.shard.plan.warnings.iter().cloned());
        let monitor = self.monitor.clone();
        let mut partitions = monitor.unless_cancelled(self.fill_partitions(outcome)).await?;
        self.staged_parts.retain(|id, _| !earlier.landed.contains(id));
        partitions.earlier = earlier;
        let client = &self.workspace.client;
        part_limits::require_room(client, &self.shard.plan, &partitions, parts, &self.staged_parts)
            .await?;

        let mut clone = BuiltClone::default();
        if self.shard.plan.route == Route::Exchange {
            // This is not cancelled half-way: a clone that outlived the cleanup would have no owner.
            clone = self.build_clone(&partitions, outcome).await?;
        }
        let is_new = |id: &&String| partitions.before.rows(id) == 0;
        self.new_partitions = partitions.staged.keys().filter(is_new).count();
        Ok(publication(&self.shard, &partitions, &clone, &self.receipt))
    }

    /// Plans again for a table that another writer has created or altered since staging began, and
    /// copies the staged rows into its new shape.
    async fn replan(&mut self, table: Option<&Table>) -> Result<()> {
        let changed =
            || Error::conflict("another client changed the table's definition during the load");
        let table = table.ok_or_else(changed)?;
        let plan = plan_table(&self.shard.request, Some(table))?;
        let server = &self.workspace.shard;
        // The lease was taken for the replicas of the table that was planned for.
        let replication_changed = table.engine.is_replicated() != server.is_replicated()
            || server.keeper_of(table) != server.keeper;
        if !plan.takes_rows_staged_for(&self.shard.plan)
            || (replication_changed && table.engine.is_merge_tree())
        {
            return Err(changed());
        }
        let steps = self.shard.replace_plan(plan, total(&self.staged));
        run_all(steps, &self.workspace).await?;
        self.count_staged().await?;
        Ok(())
    }

    /// Finds the affected partitions, and carries their rows that lie outside the scope into staging.
    async fn fill_partitions(&mut self, outcome: &mut Outcome) -> Result<Partitions> {
        let Self { shard, workspace, staged, staged_parts, .. } = self;
        let client = &workspace.client;
        let target = workspace.target();
        if shard.plan.before.is_some() {
            workspace.shard.sync().await?;
        }
        let mut partitions =
            Partitions::observe(client, &shard.plan, &shard.keys_table(), staged.clone()).await?;
        if partitions.carried.is_empty() {
            return Ok(partitions);
        }

        outcome.warnings.extend(require_no_mutation(client, target).await?);
        run_all(shard.carry(&partitions), workspace).await?;
        let sizes = snapshot::sizes(client, &shard.staging_table()).await?;
        partitions.filled = sizes.rows;
        *staged_parts = sizes.parts;
        if let Some(id) = partitions.filled.keys().find(|id| !partitions.affected.contains(*id)) {
            let message = format!(
                "rows of {target} now fall into the partition {id}, which is not the one they are stored in"
            );
            return Err(Error::new(ErrorKind::Server, message)
                .with_hint("has the server's time zone changed?"));
        }
        Ok(partitions)
    }

    async fn build_clone(
        &self,
        partitions: &Partitions,
        outcome: &mut Outcome,
    ) -> Result<BuiltClone> {
        let Self { shard, workspace, .. } = self;
        let client = &workspace.client;
        let mut target = Snapshot::default();
        if shard.plan.before.is_some() {
            target = workspace.snapshot(None).await?;
        }
        let linked = partitions.unaffected(&target.rows);
        if !linked.is_empty() {
            outcome.warnings.extend(require_no_mutation(client, workspace.target()).await?);
        }
        run_all(shard.build_clone(&linked, &partitions.filled), workspace).await?;

        let clone = workspace.table(Role::Clone);
        let (held, identity) = tokio::try_join!(
            snapshot::counts(client, &clone, None),
            catalog::identity(client, &clone)
        )?;
        let mut expected = partitions.filled.clone();
        expected.extend(linked.clone());
        if held != expected && !shard.plan.table.engine.shrinks() {
            return Err(Error::conflict(
                "another client wrote to the table meanwhile, so its copy does not hold the rows that were counted",
            ));
        }
        Ok(BuiltClone { identity: identity.ok_or_else(lease::lost)?, target, linked })
    }

    /// The warning for a published write that has taken its table past many partitions.
    pub async fn partition_count_warning(&self) -> Option<String> {
        let plan = &self.shard.plan;
        if self.new_partitions == 0 || plan.table.partition_key.is_empty() {
            return None;
        }
        let target = self.workspace.target();
        let now = match plan.before {
            Some(_) => {
                snapshot::counts(&self.workspace.client.impatient(), target, None).await.ok()?.len()
            }
            None => self.new_partitions,
        };
        let before = now.saturating_sub(self.new_partitions);
        if now <= MANY_PARTITIONS || before > MANY_PARTITIONS {
            return None;
        }
        Some(format!(
            "{target} now has {now} partitions, and ClickHouse slows down past about {MANY_PARTITIONS}; consider partitioning by month"
        ))
    }
}
