//! A write, through its five steps:
//!
//! 1. **Plan** ([`Planned::new`]): open the input, observe the table, decide, and check the grants.
//! 2. **Stage** ([`stage::stage`]): create a staging table on each shard, and send the rows there.
//! 3. **Verify** ([`verify::verify`]): count them, and apply the rules that need all rows at once.
//! 4. **Publish** ([`transaction::commit`]): under the lease, prepare each shard and change it.
//! 5. **Clean up**: drop the load's tables, however the write has gone.
//!
//! Until the fourth step the target is only read. Statements come from pure functions of a
//! `ShardPlan` and of counted partitions, and a dry run calls the same ones with predicted counts.
//! A [`Delete`] has only the last two steps. Start at [`Prepared`].

mod carry;
mod delete;
mod deletion;
mod description;
mod distributed;
mod dry_run;
mod feed;
mod grants;
mod masking;
mod part_limits;
mod participant;
mod partitions;
mod planned;
mod predict;
mod publication;
mod readiness;
mod shard_plan;
mod stage;
mod staging_step;
mod transcript;
mod verify;
mod via_bucket;

use std::fmt;

pub use delete::Delete;
pub use description::Write;
pub(crate) use readiness::readiness;
pub(crate) use via_bucket::clean_bucket;

use self::participant::StagedShard;
use self::planned::{Planned, Work};
use crate::base::dry_run::Plan;
use crate::base::error::{Error, Result};
use crate::base::report::Report;
use crate::pipeline::Pass;
use crate::publish::transaction::{self, TableChange};
use crate::schema::name::TableId;
use crate::server::catalog;
use crate::server::http::Client;

/// A write that is planned, and has changed nothing.
pub struct Prepared {
    planned: Planned,
    outline: Plan,
}

impl Prepared {
    pub(crate) async fn new(write: Write, client: &Client, target: &TableId) -> Result<Self> {
        let monitor = write.monitor.clone();
        let planned = monitor.unless_cancelled(Planned::new(write, client, target)).await;
        let planned = planned.map_err(|error| error.writing(target))?;
        Ok(Self { outline: dry_run::outline(&planned), planned })
    }

    /// The plan, as far as it is known before the rows are read.
    pub fn plan(&self) -> &Plan {
        &self.outline
    }

    /// Reads and checks every row, and gives the plan with the partitions that would change.
    /// Nothing is created or changed on the server.
    pub async fn dry_run(mut self) -> Result<Plan> {
        let plan = Box::pin(dry_run::dry_run(&mut self.planned)).await;
        plan.map_err(|error| error.writing(&self.planned.target))
    }

    /// Loads the rows into a staging table and verifies them. The target is still unchanged.
    pub async fn stage(self) -> Result<Staged> {
        let mut planned = self.planned;
        let preparing = Box::pin(planned.prepare_server()).await;
        preparing.map_err(|error| error.writing(&planned.target))?;
        let mut change = participant::table_change(&planned);
        if let Err(error) = Box::pin(stage_and_verify(&mut planned, &mut change)).await {
            change.abandon().await;
            return Err(error.writing(&planned.target));
        }
        Ok(Staged { change, started: planned.started })
    }

    /// Stages and publishes.
    pub async fn execute(self) -> Result<Report> {
        self.stage().await?.publish().await
    }
}

/// Text is first tried in one pass, as plain values of the table's types. Only if a value does not
/// fit is all of it surveyed, for another notation or a column that must change, and staged again.
async fn stage_and_verify(
    planned: &mut Planned,
    change: &mut TableChange<StagedShard>,
) -> Result<()> {
    while let Work::Load(input) = &planned.work {
        match stage::stage(planned, input, &change.shards).await? {
            Pass::Complete(tally) => return verify::verify(planned, tally, change).await,
            Pass::NeedsSurvey => {
                change.abandon().await;
                planned.survey().await?;
                *change = participant::table_change(planned);
            }
        }
    }
    Ok(())
}

/// A write whose rows wait on the server. Dropping it abandons them.
pub struct Staged {
    change: TableChange<StagedShard>,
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
        self.change.abandon().await;
    }
}

/// Publishes `writes` in one transaction, and gives their reports in order.
pub(crate) async fn publish_all(writes: Vec<Staged>) -> Result<Vec<Report>> {
    let starts: Vec<_> = writes.iter().map(|write| write.started).collect();
    let mut changes: Vec<_> = writes.into_iter().map(|write| write.change).collect();
    if let [earlier @ .., _last] = &mut changes[..] {
        for change in earlier {
            change.feeds = tables_fed(change).await;
        }
    }
    Box::pin(transaction::commit(&mut changes)).await?;

    let mut reports = Vec::new();
    for (mut change, started) in changes.into_iter().zip(starts) {
        if let Some(shard) = change.shards.first() {
            change.outcome.warnings.extend(shard.partition_count_warning().await);
        }
        reports.push(change.outcome.into_report(started.elapsed()));
    }
    Ok(reports)
}

/// The tables that `change` writes to through views; `None` if they cannot be found out.
async fn tables_fed(change: &TableChange<StagedShard>) -> Option<Vec<TableId>> {
    let mut fed = Vec::new();
    for StagedShard { shard, workspace, .. } in &change.shards {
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
