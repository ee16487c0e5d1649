//! What `check` finds out about writing to a table.

use super::{deletion, grants};
use crate::base::error::{ErrorKind, Result};
use crate::options::WriteOptions;
use crate::publish::grant::{self, Grant};
use crate::schema::name::TableId;
use crate::schema::table::Engine;
use crate::server::catalog;
use crate::server::http::Client;
use crate::server::shard::Shard;
use crate::server::topology::{self, Topology};

pub(crate) struct Readiness {
    pub exists: bool,
    /// Whether the server can say which grants a user has.
    pub knows_grants: bool,
    /// The `GRANT` statement for what appends, replaces, upserts and deletes lack, without changes to
    /// the schema. On a cluster it is that of the first shard which lacks any.
    pub missing_grants: Option<String>,
}

/// Fails if no grant would let a write to `target` go ahead.
pub(crate) async fn readiness(client: &Client, target: &TableId) -> Result<Readiness> {
    let knows_grants = grant::can_be_checked(client, target).await?;
    let observing = async {
        let topology = Topology::of(client, target, &WriteOptions::default()).await?;
        topology.require_safe().await?;
        Ok((topology.distributed.is_some(), topology.shards))
    };
    let observed: Result<_> = observing.await;
    let (is_distributed, shards) = match observed {
        // Without `system.clusters`, the server at hand has to stand for all.
        Err(error) if error.kind() == ErrorKind::Access && knows_grants => {
            let table = catalog::observe(client, target).await?;
            let local = table.as_ref().map(topology::local_name).transpose()?.flatten();
            let shard = Shard::observe(client, local.as_ref().unwrap_or(target)).await?;
            if missing_for_any_write(&shard, local.is_some()).await?.is_none() {
                return Err(error);
            }
            (local.is_some(), vec![shard])
        }
        observed => observed?,
    };
    let exists = is_distributed || shards.iter().all(|shard| shard.table.is_some());
    let mut readiness = Readiness { exists, knows_grants, missing_grants: None };
    for shard in &shards {
        if readiness.missing_grants.is_none() {
            readiness.missing_grants = missing_for_any_write(shard, is_distributed).await?;
        }
    }
    Ok(readiness)
}

async fn missing_for_any_write(shard: &Shard, is_distributed: bool) -> Result<Option<String>> {
    let Shard { client, id, table, replication, .. } = shard;
    let new_engine = if shard.is_replicated() { "ReplicatedMergeTree" } else { "MergeTree" };
    let engine = table.as_ref().map_or(Engine::parse(new_engine), |table| table.engine.clone());
    let mut grants = grants::for_staging(&engine, *replication);
    if is_distributed {
        grants.push(Grant::Engine("Distributed".to_owned()));
    }
    if is_distributed || shard.needs_cluster_of_database().await? {
        grants.push(Grant::System("clusters"));
    }
    if table.is_none() {
        grants.push(Grant::OnTarget("CREATE TABLE"));
        if catalog::database_engine(client, &id.database).await?.is_none() {
            grants.push(Grant::CreateDatabase);
        }
    }
    let deleting = deletion::privileges(table.as_ref(), client.server().await?.release);
    grants.extend(deleting.into_iter().map(Grant::OnTarget));
    grants.extend([Grant::OnLoadTables("ALTER DELETE"), Grant::OnTarget("TRUNCATE")]);
    grant::missing(client, id, &grants).await
}
