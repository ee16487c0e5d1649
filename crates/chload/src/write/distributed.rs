//! Keeping a `Distributed` table's definition in step with that of its shards.

use super::shard_plan::ShardPlan;
use crate::base::error::Result;
use crate::publish::{DefineDistributed, Step};
use crate::server::catalog;
use crate::server::http::Client;
use crate::server::topology::DistributedTable;
use crate::sql::{self, Statement};

/// The step that creates `table` on every server, or alters it as `shard` is altered.
pub(super) async fn definition(
    table: &DistributedTable,
    shard: &ShardPlan,
) -> Result<Option<Step>> {
    if table.exists && !shard.request.options.schema_evolution.alters() {
        return Ok(None);
    }
    let mut servers = Vec::new();
    for client in &table.servers {
        servers.push((client.clone(), statements(client, table, shard).await?));
    }
    Ok(Some(Step::DefineDistributed(DefineDistributed {
        table: table.id.clone(),
        servers,
        is_repeatable: shard.request.is_repeatable(),
    })))
}

async fn statements(
    client: &Client,
    table: &DistributedTable,
    shard: &ShardPlan,
) -> Result<Vec<Statement>> {
    let id = &table.id;
    if let Some(current) = catalog::observe(client, id).await? {
        return Ok(sql::alter::empty_table(
            id,
            &shard.plan.for_distributed(&current, &shard.request),
        ));
    }
    // A table that the user created on some servers only is left so.
    if table.exists {
        return Ok(Vec::new());
    }
    let mut statements = Vec::new();
    if catalog::database_engine(client, &id.database).await?.is_none() {
        statements.push(sql::define::create_database(&id.database));
    }
    let mut plan = shard.plan.clone();
    plan.before = None;
    plan.table.engine =
        sql::cluster::distributed(&table.cluster, &shard.tables.target, table.key.as_deref());
    statements.push(sql::define::create_target(id, &plan));
    Ok(statements)
}
