//! Finding all missing grants before a write begins, not one at a time as it fails.

use super::partitions::{BuiltClone, Partitions};
use super::publication::publication;
use super::shard_plan::ShardPlan;
use crate::base::error::Result;
use crate::coordinate::Receipt;
use crate::publish::grant::{self, Grant};
use crate::schema::table::Engine;
use crate::server::catalog;
use crate::server::http::Client;
use crate::server::topology::{Shard, Topology};
use crate::sql;

/// Fails with all the grants that the write lacks on one shard.
pub(super) async fn require(client: &Client, shard: &ShardPlan, receipt: &Receipt) -> Result<()> {
    let plan = &shard.plan;
    let mut grants = for_staging(Some(&plan.table.engine), shard.request.sharding.is_some());
    if shard.creates_database {
        grants.push(Grant::CreateDatabase);
    }
    if plan.before.is_some() && plan.table.engine.is_replicated() {
        grants.push(Grant::OnTarget("SYSTEM SYNC REPLICA"));
    }
    grants.extend(
        publication(shard, &Partitions::default(), &BuiltClone::default(), receipt).grants(),
    );
    grants.extend(sql::alter::privileges(plan).into_iter().map(Grant::OnLoadTables));
    grant::require(client, &shard.tables.target, &grants).await
}

/// The `GRANT` statement for what appends, replaces, upserts and deletes lack, without changes to
/// the schema. On a cluster it is that of the first shard which lacks any.
pub(crate) async fn missing_for_any_write(topology: &Topology) -> Result<Option<String>> {
    for Shard { client, id, table, .. } in &topology.shards {
        let engine = table.as_ref().map(|table| &table.engine);
        let mut grants = for_staging(engine, topology.distributed.is_some());
        if table.is_none() {
            grants.push(Grant::OnTarget("CREATE TABLE"));
            if catalog::database_engine(client, &id.database).await?.is_none() {
                grants.push(Grant::CreateDatabase);
            }
        }
        if engine.is_some_and(Engine::is_replicated) {
            grants.push(Grant::OnTarget("SYSTEM SYNC REPLICA"));
        }
        grants.extend([
            Grant::OnTarget("ALTER DELETE"),
            Grant::OnLoadTables("ALTER DELETE"),
            Grant::OnTarget("TRUNCATE"),
        ]);
        if let Some(statement) = grant::missing(client, id, &grants).await? {
            return Ok(Some(statement));
        }
    }
    Ok(None)
}

/// What any write needs to stage rows for a table with this `engine`, and to read them from there.
pub(super) fn for_staging(engine: Option<&Engine>, is_shard: bool) -> Vec<Grant> {
    let mut grants = vec![
        Grant::OnTarget("SELECT"),
        Grant::OnLoadTables("SELECT"),
        Grant::OnTarget("INSERT"),
        Grant::OnLoadTables("INSERT"),
        Grant::OnLoadTables("CREATE TABLE"),
        Grant::OnLoadTables("DROP TABLE"),
        Grant::Engine("MergeTree".to_owned()),
    ];
    if let Some(engine) = engine.filter(|engine| engine.is_merge_tree()) {
        grants.push(Grant::Engine(engine.variant().to_owned()));
    }
    if is_shard {
        grants.push(Grant::Engine("Distributed".to_owned()));
    }
    grants
}
