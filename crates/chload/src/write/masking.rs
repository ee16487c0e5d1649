//! Carrying a partition without copying it.
//!
//! Its parts are linked into one of the load's tables, and a lightweight `DELETE` masks the rows in the
//! scope there. That reads only the scope's columns and writes only the masks. The target is not
//! touched, and the linked parts are then swapped in like copied ones.

use std::time::Duration;

use super::partitions::Partitions;
use super::shard_plan::ShardPlan;
use super::staging_step::{CountedCopy, StagingStep, run_all};
use crate::base::error::{Result, Retry};
use crate::coordinate::{Role, Workspace};
use crate::plan::TablePlan;
use crate::schema::lex;
use crate::schema::partition::key_elements;
use crate::server::snapshot::{self, Counts};
use crate::sql::{self, PartitionDialect};

/// Fewer rows are copied as quickly as they are masked.
const FEWEST_ROWS: u64 = 100_000;

/// Masked rows take disk and slow readers down until a merge, so past this share a copy removes them.
const MOST_MASKED_PERCENT: u64 = 20;

/// The server masks so many parts at once. For each further one it may pause as long as it takes to
/// copy [`FEWEST_ROWS`].
const FEW_PARTS: usize = 5;

/// Each round adds a part and may interrupt merges, so past this many a copy joins them.
const MOST_PARTS: usize = 50;

/// The carried partitions that are better masked than copied.
pub(super) fn choose(plan: &TablePlan, partitions: &Partitions) -> Vec<String> {
    let mut chosen = Vec::new();
    if !allows_masks(plan) {
        return chosen;
    }
    for (id, carried) in &partitions.carried {
        let parts = partitions.before.parts(id);
        let stored: u64 = parts.iter().map(|part| part.rows).sum();
        let masked = stored.saturating_sub(*carried);
        let pauses = parts.len().saturating_sub(FEW_PARTS) as u64;
        if *carried >= FEWEST_ROWS * (1 + pauses)
            && masked * 100 <= stored * MOST_MASKED_PERCENT
            && parts.len() <= MOST_PARTS
        {
            chosen.push(id.clone());
        }
    }
    chosen
}

fn allows_masks(plan: &TablePlan) -> bool {
    let table = &plan.table;
    // A replicated table refuses a mutation that reads another, and the block numbers that are stored
    // for lightweight updates must not recur in new parts.
    if plan.replicates_staging || table.takes_patches() {
        return false;
    }
    if !plan.changes.is_empty() || table.has_projections() || plan.copies_own_disk() {
        return false;
    }
    if !table.engine.collapses() {
        return true;
    }
    // The old parts come after the new ones, and among rows with one sorting key the later wins. That
    // does no harm if all old rows with the sorting key of a new one are in the scope.
    let sorted_by: Vec<_> =
        key_elements(&table.sorting_key).into_iter().filter_map(lex::single).collect();
    let is_sorted_by =
        |name: &String| sorted_by.iter().any(|token| token.identifier() == Some(name));
    let names = plan.scope.iter().flat_map(|scope| scope.names());
    let mut columns = names.filter(|name| table.column(name).is_some());
    table.engine.is_replacing() && columns.all(|name| is_sorted_by(&name))
}

/// Links the partitions `ids` of the target.
pub(super) fn link(shard: &ShardPlan, ids: &[String]) -> Vec<StagingStep> {
    let links = shard.tables.get(Role::Links);
    let linking =
        sql::partitions::replace(&links, &shard.tables.target, ids, PartitionDialect::PLAIN);
    let mut steps = shard.create_like_new_target(Role::Links);
    steps.extend(linking.into_iter().map(StagingStep::Run));
    steps
}

/// Masks the linked rows that are in the scope. Staging must still hold only the input's rows.
pub(super) fn mask(shard: &ShardPlan) -> Vec<StagingStep> {
    let links = shard.tables.get(Role::Links);
    let masking = shard.in_scope().map(|in_scope| sql::rows::mask(&links, &in_scope));
    masking.into_iter().map(StagingStep::Run).collect()
}

/// Adds the linked partitions, which have so many rows `left`, to staging. Dropping the links then stops
/// any statement that a proxy still holds, so a count after that is final.
pub(super) fn attach(shard: &ShardPlan, left: &Counts) -> Vec<StagingStep> {
    let links = shard.tables.get(Role::Links);
    let mut steps = Vec::new();
    for (id, rows) in left {
        steps.push(StagingStep::Copy(CountedCopy {
            statement: sql::partitions::attach_one(&shard.staging_table(), &links, id),
            into: shard.staging,
            rows_before: None,
            rows: Some(*rows),
        }));
    }
    steps.push(StagingStep::Drop(Role::Links));
    steps
}

/// Links and masks the chosen partitions, and gives the rows that are left in them. It gives none if
/// they must be copied after all: the user may lack a grant, or the server may not mask in this table.
pub(super) async fn run(
    shard: &ShardPlan,
    workspace: &Workspace,
    partitions: &Partitions,
) -> Result<Counts> {
    if partitions.masked.is_empty() {
        return Ok(Counts::new());
    }
    match link_and_mask(shard, workspace, partitions).await {
        Ok(Some(left)) => return Ok(left),
        Ok(None) => tracing::debug!("copying, because the masks are not as counted"),
        Err(error) if error.retry() == Retry::Never && error.code().is_some() => {
            tracing::debug!("copying, because masking failed: {}", error.message());
        }
        Err(error) => return Err(error),
    }
    workspace.drop_table(Role::Links).await?;
    Ok(Counts::new())
}

async fn link_and_mask(
    shard: &ShardPlan,
    workspace: &Workspace,
    partitions: &Partitions,
) -> Result<Option<Counts>> {
    let client = &workspace.client;
    let links = workspace.table(Role::Links);
    run_all(link(shard, &partitions.masked), workspace).await?;
    let mut expected = partitions.linked();
    if shard.plan.table.engine.shrinks() {
        // Merges may have thinned the target out since it was counted.
        let outside = shard.in_scope().map(|in_scope| in_scope.negated());
        expected = snapshot::hits(client, &links, outside.as_ref()).await?;
    }
    let parts = partitions.masked.iter().map(|id| partitions.before.parts(id).len());
    let has_many_parts = parts.sum::<usize>() > FEW_PARTS;
    tokio::select! {
        masked = run_all(mask(shard), workspace) => masked?,
        () = cut_pauses_short(workspace), if has_many_parts => {}
    }
    let left = snapshot::counts(client, &links, None).await?;
    Ok(if left == expected { Some(left) } else { None })
}

/// Keeps waking the server's work on the links, if the user may. It never ends.
async fn cut_pauses_short(workspace: &Workspace) {
    const INTERVAL: Duration = Duration::from_millis(20);
    let client = workspace.client.with_retries(0);
    let waking = sql::define::wake_merges(&workspace.table(Role::Links));
    tokio::time::sleep(INTERVAL).await;
    while client.run(&waking).await.is_ok() {
        tokio::time::sleep(INTERVAL).await;
    }
    std::future::pending().await
}
