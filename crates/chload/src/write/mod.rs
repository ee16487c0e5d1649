//! A write, through its five steps:
//!
//! 1. **Plan** ([`Planned::new`]): open the input, observe the table, decide, and check the grants.
//! 2. **Stage** ([`stage::stage`]): create a staging table on each shard, and send the rows there.
//! 3. **Verify** ([`verify::verify`]): count them, and apply the rules that need all rows at once.
//! 4. **Publish** ([`commit::commit`]): under the lease, prepare each shard and change it.
//! 5. **Clean up**: drop the load's tables, however the write has gone.
//!
//! Until the fourth step the target is only read. Statements come from pure functions of a
//! `ShardPlan` and of counted partitions, and a dry run calls the same ones with predicted counts.
//! A [`Delete`] and an [`Undo`] have only the last two steps. Start at [`Prepared`].

mod carry;
mod checks;
mod commit;
mod delete;
mod deletion;
mod description;
mod distributed;
mod dry_run;
mod feed;
mod fit_input;
mod grants;
mod keep;
mod masking;
mod part_limits;
mod participant;
mod partitions;
mod planned;
mod predict;
mod publication;
mod pull;
mod query;
mod readiness;
mod receipts;
mod restore;
mod rollup;
mod rollup_graph;
mod shard_plan;
mod stage;
mod staged_shard;
mod staging_step;
mod transcript;
mod undo;
mod verify;
mod via_bucket;

use std::fmt;

pub use delete::Delete;
pub use description::Write;
pub(crate) use readiness::readiness;
pub use undo::Undo;
pub(crate) use via_bucket::clean_bucket;

use self::commit::Provenance;
use self::participant::ShardChange;
use self::planned::{Planned, Work};
use self::rollup::Rollup;
use self::staged_shard::StagedShard;
use crate::base::dry_run::Plan;
use crate::base::error::{Error, Result, Retry};
use crate::base::outcome::Outcome;
use crate::base::report::Report;
use crate::pipeline::Pass;
use crate::publish::transaction::TableChange;
use crate::schema::name::TableId;
use crate::server::catalog;
use crate::server::http::Client;

/// A write that is planned, and has changed nothing.
pub struct Prepared {
    planned: Planned,
    /// For each shard.
    rollups: Vec<Vec<Rollup>>,
    outline: Plan,
}

impl Prepared {
    pub(crate) async fn new(write: Write, client: &Client, target: &TableId) -> Result<Self> {
        let monitor = write.monitor.clone();
        let planning = async {
            let planned = Planned::new(write, client, target).await?;
            let mut rollups = Vec::new();
            if let Work::Load(_) = planned.work {
                let policy = planned.request.options.views;
                let scope = planned.request.mode.scope();
                rollups =
                    Box::pin(rollup::plan(&planned.topology, scope, policy, &monitor)).await?;
            }
            Ok(Self { outline: dry_run::outline(&planned, &rollups), planned, rollups })
        };
        monitor.unless_cancelled(planning).await.map_err(|error| error.writing(target))
    }

    /// The plan, as far as it is known before the rows are read.
    pub fn plan(&self) -> &Plan {
        &self.outline
    }

    /// Reads and checks every row, and gives the plan with the partitions that would change.
    /// Nothing is created or changed on the server.
    pub async fn dry_run(mut self) -> Result<Plan> {
        let plan = Box::pin(dry_run::dry_run(&mut self.planned, &self.rollups)).await;
        plan.map_err(|error| error.writing(&self.planned.target))
    }

    /// Loads the rows into a staging table and verifies them. The target is still unchanged.
    pub async fn stage(self) -> Result<Staged> {
        let mut planned = self.planned;
        let preparing = Box::pin(planned.prepare_server()).await;
        preparing.map_err(|error| error.writing(&planned.target))?;
        let staging = Box::pin(stage_and_verify(&mut planned)).await;
        let (shards, outcome) = staging.map_err(|error| error.writing(&planned.target))?;
        let mut rollups = self.rollups.into_iter();
        let with_views = |target| ShardChange {
            target,
            rollups: rollups.next().unwrap_or_default(),
            keep_old: planned.request.options.keep_old,
            monitor: planned.monitor.clone(),
        };
        let change = TableChange {
            table: planned.target.clone(),
            shards: shards.into_iter().map(with_views).collect(),
            monitor: planned.monitor.clone(),
            outcome,
            is_repeatable: planned.request.is_repeatable(),
            feeds: Some(Vec::new()),
            has_changed: false,
        };
        Ok(Staged { change, provenance: planned.provenance(), started: planned.started })
    }

    /// Stages and publishes.
    pub async fn execute(self) -> Result<Report> {
        self.stage().await?.publish().await
    }
}

/// Text is first tried in one pass, as plain values of the table's types. Only if a value does not
/// fit is all of it surveyed, for another notation or a column that must change, and staged again. What
/// the server reads by itself is staged again if a reply is lost.
async fn stage_and_verify(planned: &mut Planned) -> Result<(Vec<StagedShard>, Outcome)> {
    let mut delays = planned.topology.shards[0].client.impatient().delays();
    loop {
        let mut shards = staged_shard::of_write(planned);
        let mut outcome = planned.outcome();
        let Work::Load(input) = &planned.work else {
            return Ok((shards, outcome));
        };
        let failure = match stage::stage(planned, input, &shards).await {
            Ok(Pass::Complete(tally)) => {
                match verify::verify(planned, tally, &mut shards, &mut outcome).await {
                    Ok(()) => return Ok((shards, outcome)),
                    Err(error) => Some(error),
                }
            }
            Ok(Pass::Misread) => None,
            Err(error) => Some(error),
        };
        abandon(&shards).await;
        match failure {
            None => planned.read_again().await?,
            Some(error)
                if planned.request.is_read_by_server() && error.retry() == Retry::Uncertain =>
            {
                tokio::time::sleep(delays.next().ok_or(error)?).await;
                planned.start_over().await?;
            }
            Some(error) => return Err(error),
        }
    }
}

/// Drops the loads' tables where there will be no report, and so logs any warnings.
async fn abandon(shards: &[StagedShard]) {
    for shard in shards {
        if let Some(warning) = shard.workspace.close().await {
            tracing::warn!("warning: {warning}");
        }
    }
}

/// A write whose rows wait on the server. Dropping it abandons them.
pub struct Staged {
    change: TableChange<ShardChange<StagedShard>>,
    provenance: Option<Provenance>,
    started: std::time::Instant,
}

impl Staged {
    /// Changes the target, and removes the staging table.
    pub async fn publish(self) -> Result<Report> {
        let report = publish_all(vec![self]).await?.pop();
        report.ok_or_else(|| Error::internal("a write gave no report"))
    }

    /// Removes the staging table, and leaves the target as it is.
    pub async fn abandon(self) {
        let shards: Vec<_> = self.change.shards.into_iter().map(|shard| shard.target).collect();
        abandon(&shards).await;
    }
}

/// Publishes `writes` in one transaction, and gives their reports in order.
pub(crate) async fn publish_all(writes: Vec<Staged>) -> Result<Vec<Report>> {
    let starts: Vec<_> = writes.iter().map(|write| write.started).collect();
    let provenances: Vec<_> = writes.iter().map(|write| write.provenance.clone()).collect();
    let mut changes: Vec<_> = writes.into_iter().map(|write| write.change).collect();
    if let [earlier @ .., _last] = &mut changes[..] {
        for change in earlier {
            change.feeds = tables_fed(change).await;
        }
    }
    commit::commit(&mut changes, &provenances).await?;

    let mut reports = Vec::new();
    for (mut change, started) in changes.into_iter().zip(starts) {
        if let Some(shard) = change.shards.first() {
            change.outcome.warnings.extend(shard.target.partition_count_warning().await);
        }
        reports.push(change.outcome.into_report(started.elapsed()));
    }
    Ok(reports)
}

/// The tables that `change` writes to through views; `None` if they cannot be found out.
async fn tables_fed(change: &TableChange<ShardChange<StagedShard>>) -> Option<Vec<TableId>> {
    let mut fed = Vec::new();
    for ShardChange { target: StagedShard { shard, workspace, .. }, .. } in &change.shards {
        if shard.request.mode.is_append() {
            fed.extend(catalog::tables_fed_by(&workspace.client, &shard.plan.table).await.ok()??);
        }
    }
    Some(fed)
}

impl fmt::Debug for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Prepared").field(&self.outline).finish()
    }
}

impl fmt::Debug for Staged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Staged").field(&self.change.outcome.table).finish()
    }
}
