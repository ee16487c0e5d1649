//! The second step of a write: sending the input's rows into staging tables.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::planned::Planned;
use super::query;
use super::staged_shard::StagedShard;
use super::staging_step::run_all;
use super::via_bucket::BucketRelay;
use crate::base::error::Result;
use crate::base::monitor::Phase;
use crate::input::Input;
use crate::options::Mode;
use crate::pipeline::{self, Budget, Encoder, InsertBatch, Pass, Tally};
use crate::server::http::Upload;

use super::pull::Pull;
use crate::sql::query::QuerySql;

pub(super) async fn stage(
    planned: &Planned,
    input: &Arc<Input>,
    shards: &[StagedShard],
) -> Result<Pass> {
    planned.monitor.enter(Phase::Staging);
    for StagedShard { shard, workspace, .. } in shards {
        run_all(shard.create_staging(), workspace).await?;
    }
    if let Some(distributed) = &planned.topology.distributed {
        for StagedShard { shard, workspace, .. } in shards {
            run_all(shard.create_router(distributed), workspace).await?;
        }
    }

    let first = &shards[0];
    if let Some(result) = QuerySql::of(&first.shard.request, &first.shard.plan) {
        let staging = query::stage(&first.workspace.client, &first.shard, &result);
        planned.monitor.unless_cancelled(staging).await?;
        return Ok(Pass::Complete(Tally::default()));
    }
    let options = &planned.request.options;
    if options.pull {
        let pull = Pull::new(planned, input, &first.shard).await?;
        let staging = pull.stage(planned, &first.workspace.client);
        return planned.monitor.unless_cancelled(staging).await.map(Pass::Complete);
    }
    let relay = BucketRelay::open(&first.workspace.client, options, &first.shard.tables).await?;
    let mut pass = send_rows(planned, input, first, relay.as_ref()).await;
    if let Some(relay) = relay
        && let Some(warning) = relay.close().await
    {
        match &mut pass {
            Ok(Pass::Complete(tally)) => tally.warnings.push(warning),
            _ => tracing::warn!("warning: {warning}"),
        }
    }
    pass
}

/// Sends all rows to the first shard, whose router passes on those of the others.
async fn send_rows(
    planned: &Planned,
    input: &Arc<Input>,
    first: &StagedShard,
    relay: Option<&BucketRelay>,
) -> Result<Pass> {
    let StagedShard { shard, workspace, .. } = first;
    let client = &workspace.client;
    let encoder = Arc::new(Encoder::new(&shard.request, &shard.plan));
    // Among rows with one key the later wins. An upsert has dealt with those itself.
    let is_upsert = matches!(shard.request.mode, Mode::Upsert { .. });
    let in_order = shard.plan.table.engine.collapses() && !is_upsert;
    let budget = Budget::new(&shard.request.options, in_order);
    if relay.is_none() {
        // Timing the link is only fair before the decoders take the cores.
        client.compression_for(input.size()).await;
    }

    let batches = AtomicU64::new(0);
    let send = |batch: InsertBatch| {
        // Under its own token, a batch that is sent twice lands once.
        let token = format!("{}-{}", workspace.load(), batches.fetch_add(1, Ordering::Relaxed));
        let sent = &encoder.sent;
        async move {
            if let Some(relay) = relay {
                return relay.send(client, shard, sent, batch, &token).await;
            }
            let statement = shard.inserting(sent.insert(&shard.entry_table(), &token));
            let layout = sent.layout.clone();
            let blocks: Arc<[_]> = batch.blocks.into();
            let rows: Upload = Arc::new(move || Box::new(layout.clone().encode(blocks.clone())));
            client.insert(&statement, rows, batch.bytes).await?;
            Ok(())
        }
    };
    let rejects = Some(planned.rejects.clone());
    pipeline::run(input.clone(), encoder.clone(), budget, rejects, &planned.monitor, send).await
}
