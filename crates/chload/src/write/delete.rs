//! Deleting the rows of a scope. Partitions that lie wholly in it are cleared, which is quick. The
//! others get a `DELETE`, during which readers may see some of their rows go before others.

use std::time::{Duration, Instant};

use super::commit::{self, Provenance};
use super::deletion::Deletion;
use super::keep::{self, Keepable};
use super::participant::{ShardChange, TargetChange};
use super::staging_step::run_all;
use super::transcript::Transcript;
use super::{grants, rollup};
use crate::base::dry_run::Plan;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::monitor::Monitor;
use crate::base::outcome::Outcome;
use crate::base::report::Report;
use crate::convert::Rules;
use crate::coordinate::{LoadTables, Workspace};
use crate::options::scope::Scope;
use crate::options::{Views, WriteOptions};
use crate::plan::rollup::check_views;
use crate::plan::{require_unshadowed, superseded_warning};
use crate::publish::recover::Recovery;
use crate::publish::transaction::TableChange;
use crate::publish::{Failure, Publication, grant, require_all_visible};
use crate::schema::name::{TableId, TableName, random_id};
use crate::schema::table::{Replication, Table};
use crate::server::catalog;
use crate::server::http::Client;
use crate::server::shard::Shard;
use crate::server::snapshot;
use crate::server::topology::Topology;
use crate::sql::views::ChangedRows;
use crate::sql::{self, Condition};

const MODE: &str = "delete";

/// Which rows to delete.
#[derive(Clone, Debug)]
pub struct Delete {
    pub(crate) table: TableName,
    scope: Scope,
    /// Those that a delete shares with a write.
    options: WriteOptions,
    monitor: Monitor,
}

impl Delete {
    /// The rows of `table` in `scope`.
    pub fn new(table: TableName, scope: Scope) -> Self {
        Self { table, scope, options: WriteOptions::default(), monitor: Monitor::new() }
    }

    /// The IANA zone of the scope's bounds that have no offset.
    #[must_use]
    pub fn timezone(mut self, zone: Option<String>) -> Self {
        self.options.timezone = zone;
        self
    }

    /// Lets `monitor` cancel the delete before it begins.
    #[must_use]
    pub fn monitor(mut self, monitor: Monitor) -> Self {
        self.monitor = monitor;
        self
    }

    /// What becomes of the table's materialized views; by default they keep their rows, with a warning.
    #[must_use]
    pub fn views(mut self, views: Views) -> Self {
        self.options.views = views;
        self
    }

    /// Keeps the rows for this long, so that an [`crate::Undo`] can restore them.
    #[must_use]
    pub fn keep_old(mut self, duration: Option<Duration>) -> Self {
        self.options.keep_old = duration;
        self
    }

    /// Whether the delete leaves no record in the history.
    #[must_use]
    pub fn no_history(mut self, no_history: bool) -> Self {
        self.options.no_history = no_history;
        self
    }

    pub(crate) async fn run(&self, client: &Client, target: &TableId) -> Result<Report> {
        let started = Instant::now();
        let outcome = Outcome { id: random_id()?, ..outcome(target) };
        let mut changes = [TableChange {
            table: target.clone(),
            shards: self.shards(&client.for_change(&outcome.id), target).await?,
            monitor: self.monitor.clone(),
            outcome,
            is_repeatable: true,
            feeds: Some(Vec::new()),
            has_changed: false,
        }];
        let provenance = Provenance { scope: Some(self.scope.to_string()), inputs: Vec::new() };
        let provenance = if self.options.no_history { None } else { Some(provenance) };
        commit::commit(&mut changes, &[provenance]).await?;
        let [change] = changes;
        Ok(change.outcome.into_report(started.elapsed()))
    }

    pub(crate) async fn dry_run(&self, client: &Client, target: &TableId) -> Result<Plan> {
        let shards = self.shards(client, target).await?;
        let tables = |shard: &ShardDelete| LoadTables::for_dry_run(&shard.shard.id);
        let mut transcript = Transcript::new(shards.iter().map(|shard| tables(&shard.target)));
        let mut outcome = outcome(target);
        outcome.kept_until = self.options.keep_old.map(keep::end_from_now);
        let mut publications = Vec::new();
        for (index, ShardChange { target: shard, rollups, .. }) in shards.iter().enumerate() {
            let deletion = shard.find_rows().await?;
            deletion.describe(&mut outcome);
            rollup::foresee(rollups, Some(deletion.changed_rows()), |query| query, &mut outcome)
                .await?;
            transcript.stage(index, deletion.create_empty_source(&shard.shard, &tables(shard)));
            publications.push(deletion.publication());
        }
        for (index, publication) in publications.iter().enumerate() {
            transcript.publish(index, publication);
            publication.describe(&mut outcome);
        }
        Ok(Plan {
            scope: Some(self.scope.to_string()),
            sql: transcript.finish(),
            ..outcome.into_plan()
        })
    }

    async fn shards(
        &self,
        client: &Client,
        target: &TableId,
    ) -> Result<Vec<ShardChange<ShardDelete>>> {
        self.scope.require_stable()?;
        let rules = catalog::rules(client, self.options.timezone.as_deref(), false).await?;
        let mut topology = Topology::of(client, target, &WriteOptions::default()).await?;
        if topology.table().is_none() {
            return Err(catalog::no_table(target));
        }
        topology.require_safe().await?;
        if self.scope.has_sql() {
            topology.take_user_sql().await?;
        }
        keep::check(self.options.keep_old, topology.table())?;
        let planning =
            rollup::plan(&topology, Some(&self.scope), self.options.views, &self.monitor);
        let rollups = Box::pin(planning).await?;
        let mut shards = Vec::new();
        for (shard, rollups) in topology.shards.into_iter().zip(rollups) {
            // The grants for the delete itself are known only once its rows are.
            if let Some(table) = &shard.table
                && shard.replication != Replication::None
            {
                let grants = grants::for_lease(&table.engine, shard.replication);
                grant::require(&shard.client, &shard.id, &grants).await?;
            }
            let target = ShardDelete {
                workspace: Workspace::new(&shard, LoadTables::new(&shard.id)?),
                shard,
                delete: self.clone(),
                rules: rules.clone(),
                deletion: None,
            };
            let keep_old = self.options.keep_old;
            shards.push(ShardChange { target, rollups, keep_old, monitor: self.monitor.clone() });
        }
        Ok(shards)
    }
}

/// A delete that finds no rows is done, not skipped.
fn outcome(target: &TableId) -> Outcome {
    Outcome { is_published: true, ..Outcome::new(target, MODE) }
}

/// A delete on one shard.
struct ShardDelete {
    shard: Shard,
    workspace: Workspace,
    delete: Delete,
    rules: Rules,
    /// Set under the lease.
    deletion: Option<Deletion>,
}

impl TargetChange for ShardDelete {
    fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    async fn observe(
        &mut self,
        recovery: &Recovery,
        outcome: &mut Outcome,
    ) -> Result<Option<ChangedRows>, Failure> {
        let Shard { client, id, .. } = &self.shard;
        outcome.warnings.extend(recovery.clear_way(&self.workspace, &[])?);
        let observing = async {
            self.shard.sync().await?;
            self.find_rows().await
        };
        let deletion = self.delete.monitor.unless_cancelled(observing).await?;
        let planned_views = self.shard.table.as_ref().map(|table| &table.views);
        if self.delete.options.views != Views::Warn && planned_views != Some(&deletion.table.views)
        {
            return Err(
                Error::conflict("another client changed the table's views meanwhile").into()
            );
        }
        deletion.describe(outcome);
        grant::require(client, id, &deletion.publication().grants()).await?;
        Ok(Some(self.deletion.insert(deletion).changed_rows()))
    }

    async fn complete(
        &mut self,
        _outcome: &mut Outcome,
    ) -> Result<(Publication, Option<Keepable>)> {
        let mut deletion =
            self.deletion.take().ok_or_else(|| Error::internal("the delete has no rows"))?;
        let steps = deletion.create_empty_source(&self.shard, &self.workspace.tables);
        match run_all(steps, &self.workspace).await {
            // Not every definition can be copied: the server hides the arguments of a `disk(…)`.
            Err(error) if error.kind() == ErrorKind::Server => deletion.clears_from_source = false,
            created => created?,
        }
        Ok((deletion.publication(), Some(deletion.keepable())))
    }
}

impl ShardDelete {
    async fn find_rows(&self) -> Result<Deletion> {
        let Shard { client, id, .. } = &self.shard;
        let table = catalog::require(client, id).await?;
        if !table.engine.is_merge_tree() {
            let engine = &table.engine.name;
            return Err(Error::config(format!(
                "cannot delete from {id}, whose engine is {engine}"
            )));
        }
        require_unshadowed(&table)?;
        let scope = self.delete.scope.resolve_stored(&table, &self.rules)?;
        let in_scope = Condition::of(&scope);
        require_all_visible(client, id).await?;
        let hits = snapshot::hits(client, id, in_scope.as_ref()).await?;
        let mut warnings = Vec::from_iter(superseded_warning(&table, &scope));
        warnings.extend(check_views(&table, self.delete.options.views, MODE)?);
        let mut deletion = Deletion {
            warnings,
            only_column: scope.only_column(),
            table,
            release: client.server().await?.release,
            in_scope,
            rows: hits.values().sum(),
            whole: snapshot::ids(&hits),
            partial: Vec::new(),
            clears_from_source: false,
        };
        let Some(in_scope) = &deletion.in_scope else {
            return Ok(deletion);
        };

        let shares = snapshot::shares(client, id, Some(&deletion.whole), in_scope).await?;
        deletion.rows = shares.iter().map(|share| share.meeting).sum();
        let partial = shares.iter().filter(|share| share.meeting < share.rows);
        deletion.partial = partial.map(|share| share.id.clone()).collect();
        let whole = shares.into_iter().filter(|share| share.meeting == share.rows);
        deletion.whole = whole.map(|share| share.id).collect();
        deletion.whole.sort();
        if !deletion.whole.is_empty() {
            deletion.clears_from_source = self.can_clear_from_source(&deletion.table).await?;
        }
        Ok(deletion)
    }

    async fn can_clear_from_source(&self, table: &Table) -> Result<bool> {
        let Shard { client, id, .. } = &self.shard;
        if !client.server().await?.allows(sql::partitions::REPLACE_FROM_EMPTY) {
            return Ok(false);
        }
        // After a swap, such a table would silently pass over an insert of the deleted rows.
        if catalog::remembers_swapped_inserts(client, table).await? {
            return Ok(false);
        }
        grant::has_all(client, id, &grants::for_staging(&table.engine, self.shard.replication))
            .await
    }
}
