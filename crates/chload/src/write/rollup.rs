//! Computing a slice of a view's table again, in staging. From there it is published as any replace is.

use std::collections::BTreeSet;

use super::shard_plan::{ShardPlan, total};
use super::staged_shard::StagedShard;
use super::staging_step::{CountedCopy, StagingStep, run_all};
use super::{grants, query, rollup_graph};
use crate::base::error::{Error, Result};
use crate::base::monitor::Monitor;
use crate::base::outcome::{FollowingTable, Outcome};
use crate::coordinate::Receipt;
use crate::options::Views;
use crate::options::scope::{Filter, Resolved, Scope};
use crate::plan::rollup::{Feeder, RollupPlan, SliceKey, Slicing, USE_REBUILD, unsupported};
use crate::publish::recover::Recovery;
use crate::publish::{require_all_visible, wait_for_mutations};
use crate::schema::table::Table;
use crate::server::http::Client;
use crate::server::replicas;
use crate::server::shard::Shard;
use crate::server::snapshot::Snapshot;
use crate::server::topology::Topology;
use crate::sql::views::{ChangedRows, Recomputation};
use crate::sql::{Condition, Statement};

/// The values of a slice's key, as text.
type Slice = BTreeSet<Option<String>>;

pub(super) struct Rollup {
    pub plan: RollupPlan,
    /// What reports call its table.
    pub name: String,
    pub staged: StagedShard,
    /// Its place among the rollups of its shard, which keeps its parameters apart from theirs.
    position: usize,
}

/// The rollups of each shard of `topology`, with their grants checked.
pub(super) async fn plan(
    topology: &Topology,
    scope: Option<&Scope>,
    policy: Views,
    monitor: &Monitor,
) -> Result<Vec<Vec<Rollup>>> {
    if let Some(distributed) = &topology.distributed
        && let Some(view) = distributed.views.first()
        && policy != Views::Warn
    {
        return Err(unsupported(
            &view.id,
            "it follows the Distributed table, and not those of its shards",
        ));
    }
    let mut of_shards = Vec::new();
    for Shard { client, table, .. } in &topology.shards {
        let mut rollups = Vec::new();
        if let Some(table) = table {
            for plan in rollup_graph::plan(client, table, policy).await? {
                if let Some(scope) = scope {
                    plan.require_unread_by(scope)?;
                }
                rollups.push(Rollup::new(client, plan, rollups.len(), monitor).await?);
            }
        }
        of_shards.push(rollups);
    }
    Ok(of_shards)
}

impl Rollup {
    async fn new(
        client: &Client,
        plan: RollupPlan,
        position: usize,
        monitor: &Monitor,
    ) -> Result<Self> {
        let server = Shard::observe(client, &plan.table.id).await?;
        server.require_safe_database().await?;
        let shard = ShardPlan::for_swap(&server, &plan.table, server.client.server().await?)?;
        grants::require(&server.client, &shard, &Receipt::new()).await?;
        let staged = StagedShard::new(&server, shard, monitor);
        Ok(Self { name: plan.name().to_string(), plan, staged, position })
    }

    fn client(&self) -> &Client {
        &self.staged.workspace.client
    }

    fn is_reached_by(&self, changes: &[ChangedRows]) -> bool {
        let mut sources = self.plan.feeders.iter().map(|feeder| &feeder.source.id);
        sources.any(|source| changes.iter().any(|rows| rows.is_named(source)))
    }

    /// Enters the rollup in `outcome`, with the values of its `slice`.
    pub fn describe<'a>(&self, slice: &Slice, outcome: &'a mut Outcome) -> &'a mut FollowingTable {
        outcome.warnings.extend(self.plan.warnings());
        let follower = outcome.follower(&self.name);
        follower.views =
            self.plan.feeders.iter().map(|feeder| feeder.view.id.to_string()).collect();
        follower.sliced_by = match &self.plan.slicing {
            Some(slicing) => slicing.key.sql.clone(),
            None => "all rows".to_owned(),
        };
        follower.slice.extend(slice.iter().map(|value| value.clone().unwrap_or("null".to_owned())));
        follower
    }

    /// The slice that `changes` affect, which must be one that the sources still have the rows for.
    /// `complete` gives a query what their new rows need.
    pub async fn find_slice(
        &self,
        changes: &[ChangedRows],
        complete: impl Fn(Statement) -> Statement,
    ) -> Result<Slice> {
        let mut slice = Slice::new();
        let Some(slicing) = &self.plan.slicing else {
            return Ok(slice);
        };
        let keys = self.plan.feeders.iter().zip(&slicing.source_keys);
        for (feeder, key) in keys.clone() {
            if let Some(rows) = changes.iter().find(|rows| rows.is_named(&feeder.source.id)) {
                slice.extend(self.client().column(&complete(rows.slice(key))).await?);
            }
        }
        if !slice.is_empty() {
            for (feeder, key) in keys {
                let within = Condition::of_filter(&self.filter(slicing, key, &slice));
                self.require_unexpired(feeder, key, &within, &rows_of(&feeder.source, changes))
                    .await?;
            }
        }
        Ok(slice)
    }

    fn filter(&self, slicing: &Slicing, key: &SliceKey, slice: &Slice) -> Filter {
        let values: Vec<String> = slice.iter().flatten().cloned().collect();
        let prefix = format!("slice{}", self.position);
        let mut filter = Filter::among(&key.column.name, &key.sql, &slicing.ty, &values, &prefix);
        if slice.contains(&None) {
            filter.sql = format!("{} OR isNull({})", filter.sql, key.sql);
        }
        filter
    }

    async fn require_unexpired(
        &self,
        feeder: &Feeder,
        key: &SliceKey,
        within: &Condition,
        rows: &ChangedRows,
    ) -> Result<()> {
        let Feeder { view, source } = feeder;
        if rows.removed.is_none() {
            return Ok(());
        }
        let is_time = key.column.ty.is_date() || key.column.ty.timestamp().is_some();
        for (due, _) in source.engine.expiry_rules() {
            let mut which = "which may be any".to_owned();
            if is_time && source.columns_in(due) == [&key.column] {
                match self.client().column::<String>(&rows.expired(key, within, due)).await?.pop() {
                    Some(earliest) => which = format!("from {earliest} on"),
                    None => continue,
                }
            }
            let message = format!(
                "the view {} cannot be refreshed: the TTL of {} drops rows that its slice needs, {which}",
                view.id, source.id
            );
            return Err(Error::config(message).with_hint(format!(
                "replace all of those periods; or {USE_REBUILD}, and loses what has expired"
            )));
        }
        Ok(())
    }

    /// Stages the slice that `changes` affect, and gives what that does to the view's table. It is `None`
    /// if they affect none.
    pub async fn stage(
        &mut self,
        changes: &[ChangedRows],
        recovery: &Recovery,
        outcome: &mut Outcome,
    ) -> Result<Option<ChangedRows>> {
        let slice = self.find_slice(changes, |query| query).await?;
        if !self.is_reached_by(changes) || (self.plan.slicing.is_some() && slice.is_empty()) {
            return Ok(None);
        }
        let outcome = &mut self.describe(&slice, outcome).outcome;
        outcome.warnings.extend(recovery.clear_way(&self.staged.workspace, &[])?);
        if let Some(slicing) = &self.plan.slicing {
            let filter = self.filter(slicing, &slicing.key, &slice);
            self.staged.shard.plan.scope = Some(Resolved::Filter(filter));
        }

        // An insert that the queries miss reaches this table after the snapshot, where a guard sees it.
        let before = self.snapshot().await?;
        run_all(self.staged.shard.create_staging(), &self.staged.workspace).await?;
        for (index, feeder) in self.plan.feeders.iter().enumerate() {
            let within = self.plan.slicing.as_ref().map(|slicing| {
                Condition::of_filter(&self.filter(slicing, &slicing.source_keys[index], &slice))
            });
            let computing = self.compute(feeder, within.as_ref(), changes).await;
            let id = &feeder.view.id;
            computing.map_err(|error| error.reworded(|cause| format!("the view {id}: {cause}")))?;
        }
        self.staged.observe_since(before, outcome).await?;
        outcome.rows_written += total(&self.staged.staged);

        let mut rows = self.staged.changed_rows();
        if let Some(rows) = &mut rows {
            rows.owner = Some(self.plan.name().clone());
        }
        Ok(rows)
    }

    async fn snapshot(&self) -> Result<Snapshot> {
        let workspace = &self.staged.workspace;
        wait_for_mutations(&workspace.client, workspace.target()).await?;
        workspace.snapshot(None).await
    }

    /// Adds to staging what one view makes of its source's rows `within` the slice.
    async fn compute(
        &self,
        feeder: &Feeder,
        within: Option<&Condition>,
        changes: &[ChangedRows],
    ) -> Result<()> {
        let StagedShard { shard, workspace, .. } = &self.staged;
        let Feeder { view, source } = feeder;
        if source.engine.is_replicated() {
            replicas::sync(&workspace.client, &source.id).await?;
        }
        require_all_visible(&workspace.client, &source.id).await?;
        let recomputation = Recomputation::new(view, &rows_of(source, changes), within, changes);
        let result = query::columns(&workspace.client, &recomputation.query, &recomputation.params);
        let mut columns: Vec<String> = result.await?.into_iter().map(|(name, _)| name).collect();
        columns.retain(|name| self.plan.table.column(name).is_some_and(|c| c.is_insertable()));
        let statement = recomputation.insert(&shard.staging_table(), &columns);
        let copy = CountedCopy { statement, into: shard.staging, rows_before: None, rows: None };
        run_all(vec![StagingStep::Copy(copy)], workspace).await
    }
}

/// What `changes` do to `table`.
fn rows_of(table: &Table, changes: &[ChangedRows]) -> ChangedRows {
    let changed = changes.iter().find(|rows| rows.is_named(&table.id));
    changed.cloned().unwrap_or_else(|| ChangedRows::none(table))
}

/// For a dry run: enters `rollups` in `outcome`. Only a slice that follows from the `change` itself is known.
pub(super) async fn foresee(
    rollups: &[Rollup],
    change: Option<ChangedRows>,
    complete: impl Fn(Statement) -> Statement,
    outcome: &mut Outcome,
) -> Result<()> {
    for rollup in rollups {
        let slice = rollup.find_slice(change.as_slice(), &complete).await?;
        rollup.describe(&slice, outcome);
    }
    Ok(())
}
