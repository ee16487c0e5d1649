//! A write's staged rows on one shard, and what is done with them under the lease before the target
//! changes.

use super::keep::Keepable;
use super::partitions::{BuiltClone, EarlierRuns, Partitions};
use super::planned::{Planned, Work};
use super::publication::publication;
use super::shard_plan::{ShardPlan, total};
use super::staging_step::run_all;
use super::{carry, checks, distributed, feed, part_limits};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::monitor::Monitor;
use crate::base::outcome::Outcome;
use crate::coordinate::{Commit, Ledger, LoadStatus, Receipt, Role, Workspace, lease};
use crate::options::{Mode, Views};
use crate::plan::{Route, plan_table};
use crate::publish::recover::Recovery;
use crate::publish::{Failure, Publication, commit, require_no_mutation, wait_for_mutations};
use crate::schema::partition::key_elements;
use crate::schema::table::Table;
use crate::server::catalog;
use crate::server::parts::{self, DataPart};
use crate::server::shard::Shard;
use crate::server::snapshot::{self, Counts, Snapshot};
use crate::server::topology::DistributedTable;
use crate::sql;
use crate::sql::views::ChangedRows;

/// The most keys whose rows a write in place deletes. They are listed in the client, and in statements.
const MOST_KEYS_IN_PLACE: u64 = 1_000_000;

/// Past this many partitions, a table's inserts and restarts get slow.
const MANY_PARTITIONS: usize = 1000;

pub(super) struct StagedShard {
    pub shard: ShardPlan,
    pub workspace: Workspace,
    /// The input's rows in the staging table, when they were last counted.
    pub staged: Counts,
    /// The parts in the staging table.
    staged_parts: Vec<DataPart>,
    /// Whether nothing is staged, because an earlier run has only to be finished.
    only_finishes: bool,
    receipt: Receipt,
    /// The table that this is a shard of.
    distributed: Option<DistributedTable>,
    monitor: Monitor,
    /// How many partitions the publication may have added to the target.
    new_partitions: usize,
    /// How many parts the target has under the lease.
    held_parts: u64,
    /// Set under the lease, if there is something to publish.
    partitions: Option<Partitions>,
}

/// The shards of a write, with nothing staged yet.
pub(super) fn of_write(planned: &Planned) -> Vec<StagedShard> {
    let mut shards = Vec::new();
    for (shard, server) in planned.shards.iter().zip(&planned.topology.shards) {
        shards.push(StagedShard {
            only_finishes: matches!(planned.work, Work::Finish { .. }),
            receipt: planned.receipt.clone(),
            distributed: planned.topology.distributed.clone(),
            ..StagedShard::new(server, shard.clone(), &planned.monitor)
        });
    }
    shards
}

impl StagedShard {
    pub fn new(server: &Shard, shard: ShardPlan, monitor: &Monitor) -> Self {
        Self {
            workspace: Workspace::new(server, shard.tables.clone()),
            shard,
            staged: Counts::new(),
            staged_parts: Vec::new(),
            only_finishes: false,
            receipt: Receipt::new(),
            distributed: None,
            monitor: monitor.clone(),
            new_partitions: 0,
            held_parts: 0,
            partitions: None,
        }
    }

    /// Looks at the target under its lease, and finds the partitions that the write changes.
    pub async fn observe_target(
        &mut self,
        recovery: &Recovery,
        outcome: &mut Outcome,
    ) -> Result<(), Failure> {
        let client = self.workspace.client.clone();
        let target = self.workspace.target().clone();
        let (table, held_parts) = catalog::observe_with_parts(&client, &target).await?;
        self.held_parts = held_parts;
        let status = match self.status(table.is_some()).await? {
            LoadStatus::UnfinishedMove { load } => return Err(recovery.failure_of(&load, &target)),
            LoadStatus::Landed { load } => {
                // This shard's rows are not judged, so the counts would not add up.
                outcome.growth = None;
                recovery.describe(&load, outcome);
                return Ok(());
            }
            _ if self.only_finishes => {
                let message = "the table or its ledger changed while the load was being resumed";
                return Err(Error::conflict(message).into());
            }
            status => status,
        };
        if table != self.shard.plan.before {
            self.replan(table.as_ref()).await?;
        }
        let mut earlier = EarlierRuns::default();
        if let LoadStatus::UnfinishedAttach { loads, commit } = status {
            earlier = self.take_over(loads, &commit).await?;
        }
        outcome.warnings.extend(recovery.clear_way(&self.workspace, &earlier.loads)?);
        outcome.warnings.extend(self.shard.plan.warnings.iter().cloned());
        let monitor = self.monitor.clone();
        let partitions = monitor.unless_cancelled(self.find_partitions(outcome)).await?;
        self.partitions = Some(Partitions { earlier, ..partitions });
        Ok(())
    }

    /// The same for rows that the server has made since the target's `snapshot`.
    pub async fn observe_since(&mut self, snapshot: Snapshot, outcome: &mut Outcome) -> Result<()> {
        self.count_staged().await?;
        let partitions = self.look(Some(snapshot)).await?;
        outcome.rows_replaced += partitions.replaced;
        self.partitions = Some(partitions);
        Ok(())
    }

    /// It holds until the publication is built.
    pub fn changed_rows(&self) -> Option<ChangedRows> {
        self.partitions.as_ref()?;
        self.shard.changed_rows(self.shard.staging_table().sql(), &self.shard.scope_values())
    }

    /// It holds once the publication is built.
    pub fn keepable(&self) -> Option<Keepable> {
        self.shard.keepable(self.partitions.as_ref()?)
    }

    pub async fn build_publication(&mut self, outcome: &mut Outcome) -> Result<Publication> {
        let mut publication = Publication::default();
        if let Some(mut partitions) = self.partitions.take() {
            publication = self.prepare_rows(&mut partitions, outcome).await?;
            self.partitions = Some(partitions);
        }
        if let Some(table) = &self.distributed {
            let client = &self.workspace.client;
            let steps = distributed::steps(table, &self.shard, client, &mut outcome.warnings);
            publication.steps.extend(steps.await?);
        }
        Ok(publication)
    }

    /// Counts the rows in the staging table, and gives their total.
    pub async fn count_staged(&mut self) -> Result<u64> {
        let client = &self.workspace.client;
        let staging = self.shard.staging_table();
        let table = &self.shard.plan.table;
        if table.shadowing_column().is_some() {
            let key = key_elements(&table.partition_key);
            let query = sql::partitions::predicted_shares(&staging.sql(), "0", &key, None);
            let shares: Vec<(usize, String, u64, u64)> = client.rows(&query).await?;
            self.staged = shares.into_iter().map(|(_, id, rows, _)| (id, rows)).collect();
        } else {
            self.staged_parts = parts::with_checksums(client, &staging).await?;
            self.staged = snapshot::stored_rows(&self.staged_parts);
        }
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

    /// Builds the new partitions in staging.
    async fn prepare_rows(
        &mut self,
        partitions: &mut Partitions,
        outcome: &mut Outcome,
    ) -> Result<Publication> {
        let monitor = self.monitor.clone();
        monitor.unless_cancelled(self.fill_partitions(partitions, outcome)).await?;
        partitions.parts.retain(|part| !partitions.earlier.landed.contains(&part.partition));
        let client = &self.workspace.client;
        part_limits::require_room(client, &self.shard.plan, partitions, self.held_parts).await?;

        let mut clone = BuiltClone::default();
        if self.shard.plan.route == Route::Exchange {
            // This is not cancelled half-way: a clone that outlived the cleanup would have no owner.
            clone = self.build_clone(partitions, outcome).await?;
        }
        if self.shard.plan.route == Route::InPlace {
            run_all(self.shard.create_latch(), &self.workspace).await?;
        }
        let is_new = |id: &&String| partitions.before.rows(id) == 0;
        self.new_partitions = partitions.staged.keys().filter(is_new).count();
        Ok(publication(&self.shard, partitions, &clone, &self.receipt))
    }

    /// Plans again for a table that another writer has created or altered since staging began, and
    /// copies the staged rows into its new shape.
    async fn replan(&mut self, table: Option<&Table>) -> Result<()> {
        let changed =
            || Error::conflict("another client changed the table's definition during the load");
        let table = table.ok_or_else(changed)?;
        let plan = plan_table(&self.shard.request, Some(table))?;
        let server = &self.workspace.shard;
        let planned_views = self.shard.plan.before.as_ref().map_or(&[][..], |table| &table.views);
        let views_changed =
            self.shard.request.options.views != Views::Warn && table.views != planned_views;
        // The lease was taken for the replicas of the table that was planned for.
        let replication_changed = table.engine.is_replicated() != server.is_replicated()
            || server.keeper_of(table) != server.keeper;
        if !plan.takes_rows_staged_for(&self.shard.plan)
            || views_changed
            || (replication_changed && table.engine.is_merge_tree())
        {
            return Err(changed());
        }
        let steps = self.shard.replace_plan(plan, total(&self.staged));
        run_all(steps, &self.workspace).await?;
        self.count_staged().await?;
        Ok(())
    }

    /// Finds the affected partitions, and counts what the write does to them.
    async fn find_partitions(&mut self, outcome: &mut Outcome) -> Result<Partitions> {
        if self.shard.plan.before.is_some() {
            self.workspace.shard.sync().await?;
        }
        let partitions = match self.shard.plan.feed {
            Some(_) => self.observe_feed(outcome).await?,
            None => self.observe(outcome).await?,
        };
        outcome.rows_replaced += partitions.replaced;
        let Self { shard, workspace, .. } = &*self;
        if shard.plan.before.is_some() && shard.request.limits_shrinking_of_table() {
            let held: u64 = workspace.client.value(&sql::rows::count(workspace.target())).await?;
            *outcome.rows_held.get_or_insert(0) += held;
        }
        let keys = shard.keys_table().sql();
        outcome
            .warnings
            .extend(checks::wiped_days(&workspace.client, shard, &keys, |query| query).await?);
        Ok(partitions)
    }

    /// Carries the rows of the affected partitions that lie outside the scope into staging.
    async fn fill_partitions(
        &mut self,
        partitions: &mut Partitions,
        outcome: &mut Outcome,
    ) -> Result<()> {
        partitions.parts.clone_from(&self.staged_parts);
        if self.shard.plan.route == Route::InPlace {
            if partitions.matched_keys > MOST_KEYS_IN_PLACE {
                let message =
                    format!("--in-place replaces the rows of at most {MOST_KEYS_IN_PLACE} keys");
                return Err(
                    Error::config(message).with_hint("split the input, or leave the option out")
                );
            }
            outcome.warnings.extend(
                require_no_mutation(&self.workspace.client, self.workspace.target()).await?,
            );
        } else if !partitions.carried.is_empty() {
            self.require_settled(&partitions.before, outcome).await?;
            let carrying = carry::run(&mut self.shard, &self.workspace, partitions).await;
            carrying.map_err(|error| match error.kind() {
                ErrorKind::Conflict => error.with_hint(self.shard.request.hint_for_other_writers()),
                _ => error,
            })?;
        }
        Ok(())
    }

    async fn look(&self, earlier: Option<Snapshot>) -> Result<Partitions> {
        let Self { shard, workspace, staged, .. } = self;
        Partitions::observe(
            &workspace.client,
            &shard.plan,
            shard.in_scope(),
            staged.clone(),
            earlier,
        )
        .await
    }

    /// Looks at the target, and again after any mutation that the write has to wait for.
    async fn observe(&self, outcome: &mut Outcome) -> Result<Partitions> {
        let Self { shard, workspace, .. } = self;
        let mut partitions = self.look(None).await?;
        let takes_whole_table = matches!(shard.plan.route, Route::Exchange | Route::InPlace);
        let must_wait =
            !partitions.carried.is_empty() || (takes_whole_table && shard.plan.before.is_some());
        if must_wait && wait_for_mutations(&workspace.client, workspace.target()).await? {
            partitions = self.look(None).await?;
        }
        if let Mode::Upsert { .. } = shard.request.mode {
            outcome.rows_updated += partitions.matched_keys;
        }
        Ok(partitions)
    }

    /// Turns the staged changes into the rows that are to be written, and then looks at the target.
    async fn observe_feed(&mut self, outcome: &mut Outcome) -> Result<Partitions> {
        let mut judged = None;
        if self.shard.plan.before.is_some() {
            let client = &self.workspace.client;
            let target = self.workspace.target();
            wait_for_mutations(client, target).await?;
            let snapshot = Snapshot::take(client, target, None).await?;
            self.require_settled(&snapshot, outcome).await?;
            judged = Some(snapshot);
        }
        feed::apply(&mut self.shard, &self.workspace).await?.describe(&self.shard.plan, outcome);
        self.count_staged().await?;

        let mut partitions = self.look(judged).await?;
        let is_piecewise = self.shard.plan.route == Route::Swap && partitions.affected.len() > 1;
        if self.shard.request.options.partial && is_piecewise {
            partitions.first = feed::order_of_swaps(&self.shard, &self.workspace.client).await?;
        }
        Ok(partitions)
    }

    /// Refuses to take rows from the target, as it was in this `snapshot`, that a mutation is yet to
    /// change. It warns of changes that this user could not see.
    async fn require_settled(&self, snapshot: &Snapshot, outcome: &mut Outcome) -> Result<()> {
        let target = self.workspace.target();
        outcome.warnings.extend(require_no_mutation(&self.workspace.client, target).await?);
        if self.shard.plan.table.takes_patches() && !snapshot.sees_outdated {
            outcome.warnings.push(format!(
                "a lightweight update of {target} during this write would be undone unseen, since finding one needs SELECT on system.parts"
            ));
        }
        Ok(())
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
            self.require_settled(&target, outcome).await?;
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
            let message = "another client wrote to the table meanwhile, so its copy does not hold the rows that were counted";
            return Err(Error::conflict(message).with_hint(shard.request.hint_for_other_writers()));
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
