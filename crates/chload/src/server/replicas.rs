//! Catching up with a table's other replicas, and finding them.

use std::time::Duration;

use super::cluster::Cluster;
use super::http::{Client, code};
use crate::base::error::{Error, ErrorKind, Result};
use crate::schema::name::TableId;
use crate::sql;

/// Waits until this replica has every part of the replicated `table`. One that lags would neither
/// carry the rows that it lacks, nor count them.
pub(crate) async fn sync(client: &Client, table: &TableId) -> Result<()> {
    let connection = client.connection();
    let patience = (connection.lease_expiry * 4).min(connection.timeout / 2);
    if sync_within(client, table, patience).await? {
        return Ok(());
    }
    Err(Error::conflict(format!(
        "this replica lacks parts of {table} that another has, and did not get them within {patience:?}"
    ))
    .with_hint("run again once it has caught up; a replica that is down may have the only copy"))
}

/// Like [`sync`], and says whether the replica caught up within `patience`.
pub(crate) async fn sync_within(
    client: &Client,
    table: &TableId,
    patience: Duration,
) -> Result<bool> {
    match client.run(&sql::cluster::sync_replica(table, patience)).await {
        Ok(_) => Ok(true),
        Err(error) if error.code() == Some(code::TIMEOUT_EXCEEDED) => Ok(false),
        Err(error) => Err(error),
    }
}

/// How many replicas `table` has, if the user may see that.
pub(crate) async fn count(client: &Client, table: &TableId) -> Result<Option<u64>> {
    match client.column(&sql::catalog::replica_count(table)).await {
        Err(error) if error.kind() == ErrorKind::Access => Ok(None),
        counts => Ok(counts?.pop()),
    }
}

/// A client for each server that the address of `client` leads to.
pub(crate) async fn each_server(client: &Client) -> Result<Vec<Client>> {
    let servers = client.on_each_server().await?;
    if servers.len() == 1 && !client.server().await?.may_have_replicas {
        return Ok(vec![client.clone()]);
    }
    Ok(servers)
}

/// The other servers that the address of `client` leads to.
pub(crate) async fn behind_address(client: &Client) -> Result<Vec<Client>> {
    let mut servers = client.on_each_server().await?;
    servers.retain(|server| server.identity() != client.identity());
    Ok(servers)
}

/// The cluster and the shard in which this server has other replicas, if the user may see one.
pub(crate) async fn own_shard(client: &Client) -> Result<Option<(String, u32)>> {
    match client.rows(&sql::cluster::own_replicated_shard()).await {
        Err(error) if error.kind() == ErrorKind::Access => Ok(None),
        shards => Ok(shards?.pop()),
    }
}

/// The other servers that can be reached and may be replicas of this one: those behind its address,
/// and those of its shard.
pub(crate) async fn others(client: &Client) -> Result<Vec<Client>> {
    let mut servers = behind_address(client).await?;
    if servers.is_empty()
        && let Some((cluster, shard)) = own_shard(client).await?
    {
        servers = Cluster::observe(client, cluster).await?.replicas(shard).await?;
        servers.retain(|server| server.identity() != client.identity());
    }
    Ok(servers)
}
