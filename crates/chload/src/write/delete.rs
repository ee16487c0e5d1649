//! Deleting the rows of a scope. Partitions that lie wholly in it are cleared, which is quick. The
//! others get a `DELETE`, during which readers may see some of their rows go before others.

use std::time::Instant;

use super::deletion::Deletion;
use super::grants;
use super::staging_step::run_all;
use super::transcript::Transcript;
use crate::base::dry_run::Plan;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::monitor::Monitor;
use crate::base::outcome::Outcome;
use crate::base::report::Report;
use crate::convert::Rules;
use crate::coordinate::{LoadTables, Workspace};
use crate::options::WriteOptions;
use crate::options::scope::Scope;
use crate::plan::{require_unshadowed, superseded_warning};
use crate::publish::recover::Recovery;
use crate::publish::transaction::{self, Participant, TableChange};
use crate::publish::{Failure, Publication, grant, require_all_visible};
use crate::schema::name::{TableId, TableName};
use crate::schema::table::{Replication, Table};
use crate::server::catalog;
use crate::server::http::Client;
use crate::server::shard::Shard;
use crate::server::snapshot;
use crate::server::topology::Topology;
use crate::sql::{self, Condition};

const MODE: &str = "delete";

/// Which rows to delete.
#[derive(Clone, Debug)]
pub struct Delete {
    pub(crate) table: TableName,
    scope: Scope,
    timezone: Option<String>,
    monitor: Monitor,
}

impl Delete {
    /// The rows of `table` in `scope`.
    pub fn new(table: TableName, scope: Scope) -> Self {
        Self { table, scope, timezone: None, monitor: Monitor::new() }
    }

    /// The IANA zone of the scope's bounds that have no offset.
    #[must_use]
    pub fn timezone(mut self, zone: Option<String>) -> Self {
        self.timezone = zone;
        self
    }

    /// Lets `monitor` cancel the delete before it begins.
    #[must_use]
    pub fn monitor(mut self, monitor: Monitor) -> Self {
        self.monitor = monitor;
        self
    }

    pub(crate) async fn run(&self, client: &Client, target: &TableId) -> Result<Report> {
        let started = Instant::now();
        let mut changes = [TableChange {
            table: target.clone(),
            shards: self.shards(client, target).await?,
            monitor: self.monitor.clone(),
            outcome: outcome(target),
            is_repeatable: true,
            feeds: Some(Vec::new()),
        }];
        Box::pin(transaction::commit(&mut changes)).await?;
        let [change] = changes;
        Ok(change.outcome.into_report(started.elapsed()))
    }

    pub(crate) async fn dry_run(&self, client: &Client, target: &TableId) -> Result<Plan> {
        let shards = self.shards(client, target).await?;
        let tables = |shard: &ShardDelete| LoadTables::for_dry_run(&shard.shard.id);
        let mut transcript = Transcript::new(shards.iter().map(tables));
        let mut outcome = outcome(target);
        let mut publications = Vec::new();
        for (index, shard) in shards.iter().enumerate() {
            let deletion = shard.observe().await?;
            deletion.describe(&mut outcome);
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

    async fn shards(&self, client: &Client, target: &TableId) -> Result<Vec<ShardDelete>> {
        let rules = catalog::rules(client, self.timezone.as_deref(), false).await?;
        let topology = Topology::of(client, target, &WriteOptions::default()).await?;
        if topology.table().is_none() {
            return Err(catalog::no_table(target));
        }
        topology.require_safe().await?;
        let mut shards = Vec::new();
        for shard in topology.shards {
            // The grants for the delete itself are known only once its rows are.
            if let Some(table) = &shard.table
                && shard.replication != Replication::None
            {
                let grants = grants::for_lease(&table.engine, shard.replication);
                grant::require(&shard.client, &shard.id, &grants).await?;
            }
            shards.push(ShardDelete {
                workspace: Workspace::new(&shard, LoadTables::new(&shard.id)?),
                shard,
                scope: self.scope.clone(),
                rules: rules.clone(),
                monitor: self.monitor.clone(),
            });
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
    scope: Scope,
    rules: Rules,
    monitor: Monitor,
}

impl Participant for ShardDelete {
    fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    async fn prepare(
        &mut self,
        recovery: &Recovery,
        outcome: &mut Outcome,
    ) -> Result<Publication, Failure> {
        let Shard { client, id, .. } = &self.shard;
        outcome.warnings.extend(recovery.clear_way(&self.workspace, &[])?);
        let observing = async {
            self.shard.sync().await?;
            self.observe().await
        };
        let mut deletion = self.monitor.unless_cancelled(observing).await?;
        deletion.describe(outcome);
        grant::require(client, id, &deletion.publication().grants()).await?;

        let steps = deletion.create_empty_source(&self.shard, &self.workspace.tables);
        match run_all(steps, &self.workspace).await {
            // Not every definition can be copied: the server hides the arguments of a `disk(…)`.
            Err(error) if error.kind() == ErrorKind::Server => deletion.clears_from_source = false,
            created => created?,
        }
        Ok(deletion.publication())
    }
}

impl ShardDelete {
    async fn observe(&self) -> Result<Deletion> {
        let Shard { client, id, .. } = &self.shard;
        let table = catalog::require(client, id).await?;
        if !table.engine.is_merge_tree() {
            let engine = &table.engine.name;
            return Err(Error::config(format!(
                "cannot delete from {id}, whose engine is {engine}"
            )));
        }
        require_unshadowed(&table)?;
        let scope = self.scope.resolve_stored(&table, &self.rules)?;
        let in_scope = Condition::of(&scope);
        require_all_visible(client, id).await?;
        let hits = snapshot::hits(client, id, in_scope.as_ref()).await?;
        let mut deletion = Deletion {
            warning: superseded_warning(&table, &scope),
            table,
            release: client.server().await?.release,
            in_scope,
            rows: hits.values().sum(),
            whole: snapshot::ids(&hits),
            has_partial: false,
            clears_from_source: false,
        };
        let Some(in_scope) = &deletion.in_scope else {
            return Ok(deletion);
        };

        let shares = snapshot::shares(client, id, Some(&deletion.whole), in_scope).await?;
        deletion.rows = shares.iter().map(|share| share.meeting).sum();
        deletion.has_partial = shares.iter().any(|share| share.meeting < share.rows);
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
