//! Completing the staged partitions with the target's rows that lie outside the scope.

use super::masking;
use super::partitions::Partitions;
use super::shard_plan::{ShardPlan, total};
use super::staging_step::{StagingStep, run_all};
use crate::base::error::{Error, ErrorKind, Result};
use crate::coordinate::Workspace;
use crate::server::{parts, snapshot};

/// The steps of [`run`], if the masks work out.
pub(super) fn steps(shard: &mut ShardPlan, partitions: &Partitions) -> Vec<StagingStep> {
    if partitions.masked.is_empty() {
        return shard.carry(partitions);
    }
    let mut steps = masking::link(shard, &partitions.masked);
    steps.extend(masking::mask(shard));
    steps.extend(shard.carry(partitions));
    steps.extend(masking::attach(shard, &partitions.linked()));
    steps
}

/// Carries the rows, and notes in `partitions` what staging then holds.
pub(super) async fn run(
    shard: &mut ShardPlan,
    workspace: &Workspace,
    partitions: &mut Partitions,
) -> Result<()> {
    let client = &workspace.client;
    partitions.masked = masking::choose(&shard.plan, partitions);
    let linked = masking::run(shard, workspace, partitions).await?;
    partitions.masked = snapshot::ids(&linked);
    run_all(shard.carry(partitions), workspace).await?;

    let staging = shard.staging_table();
    if linked.is_empty() {
        partitions.parts = parts::with_checksums(client, &staging).await?;
        partitions.filled = snapshot::stored_rows(&partitions.parts);
    } else {
        let unlinked = snapshot::counts(client, &staging, None).await?;
        run_all(masking::attach(shard, &linked), workspace).await?;
        (partitions.parts, partitions.filled) = tokio::try_join!(
            parts::with_checksums(client, &staging),
            snapshot::counts(client, &staging, None)
        )?;
        if total(&partitions.filled) != total(&unlinked) + total(&linked) {
            return Err(Error::conflict("a request seems to have been delivered twice"));
        }
    }
    if let Some(id) = partitions.filled.keys().find(|id| !partitions.affected.contains(*id)) {
        let target = workspace.target();
        let message = format!(
            "rows of {target} now fall into the partition {id}, which is not the one they are stored in"
        );
        return Err(
            Error::new(ErrorKind::Server, message).with_hint("has the server's time zone changed?")
        );
    }
    Ok(())
}
