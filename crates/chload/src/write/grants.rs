//! Finding all missing grants before a write begins, not one at a time as it fails.

use super::partitions::{BuiltClone, Partitions};
use super::publication::publication;
use super::shard_plan::ShardPlan;
use crate::base::error::Result;
use crate::coordinate::Receipt;
use crate::publish::grant::{self, Grant};
use crate::schema::table::{Engine, Replication};
use crate::server::http::Client;
use crate::sql;

/// Fails with all the grants that the write lacks on one shard.
pub(super) async fn require(client: &Client, shard: &ShardPlan, receipt: &Receipt) -> Result<()> {
    let ShardPlan { plan, request, .. } = shard;
    let mut grants = for_staging(&plan.table.engine, request.replication);
    if request.sharding.is_some() {
        grants.push(Grant::Engine("Distributed".to_owned()));
    }
    if request.options.keep_old.is_some() {
        grants.push(Grant::OnLoadTables("ALTER DELETE"));
    }
    if shard.creates_database {
        grants.push(Grant::CreateDatabase);
    }
    if plan.before.is_none() {
        grants.push(Grant::Engine(plan.table.engine.name.clone()));
    }
    grants.extend(
        publication(shard, &Partitions::default(), &BuiltClone::default(), receipt).grants(),
    );
    grants.extend(sql::alter::privileges(plan).into_iter().map(Grant::OnLoadTables));
    grant::require(client, &shard.tables.target, &grants).await
}

/// What any write needs to stage rows for a table with this `engine`, and to read them from there.
pub(super) fn for_staging(engine: &Engine, replication: Replication) -> Vec<Grant> {
    let mut grants = vec![Grant::OnTarget("SELECT"), Grant::OnTarget("INSERT")];
    grants.extend(for_lease(engine, replication));
    if engine.is_merge_tree() {
        let name = if replication.covers_staging(engine) { &engine.name } else { engine.variant() };
        grants.push(Grant::Engine(name.to_owned()));
    }
    if engine.has_own_disk() && !engine.is_replicated() {
        grants.push(Grant::OnLoadTables("SYSTEM MERGES"));
    }
    grants
}

/// What it takes to hold the lease on a table with this `engine`, and to see all its rows.
pub(super) fn for_lease(engine: &Engine, replication: Replication) -> Vec<Grant> {
    let mut grants =
        ["SELECT", "INSERT", "CREATE TABLE", "DROP TABLE"].map(Grant::OnLoadTables).to_vec();
    if !replication.covers_staging(engine) {
        grants.push(Grant::Engine("MergeTree".to_owned()));
    }
    if replication != Replication::None {
        grants.push(Grant::Engine("ReplicatedMergeTree".to_owned()));
        grants.push(Grant::OnLoadTables("SYSTEM SYNC REPLICA"));
    }
    if replication == Replication::ByTable {
        grants.push(Grant::OnLoadTables("ALTER DELETE"));
    }
    if engine.is_replicated() {
        grants.push(Grant::OnTarget("SYSTEM SYNC REPLICA"));
    }
    grants
}
