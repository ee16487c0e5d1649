//! Finding the servers of a cluster, and their HTTP addresses.

use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;

use super::http::Client;
use crate::base::error::{Error, Result};
use crate::sql;

/// A shard as `system.clusters` lists it.
pub(super) struct ClusterShard {
    pub number: u32,
    pub weight: usize,
    /// Never empty. Writes go to the first.
    pub replicas: Vec<Client>,
}

/// A row of [`sql::cluster::members`].
#[derive(Deserialize)]
struct ClusterMember {
    shard: u32,
    weight: usize,
    host: String,
    is_local: u8,
}

/// The cluster's own name, for one that is given as a macro such as `{cluster}`.
pub(super) async fn expand_name(client: &Client, cluster: String) -> Result<String> {
    match cluster.strip_prefix('{').and_then(|name| name.strip_suffix('}')) {
        Some(name) => client.value(&sql::cluster::expand_macro(name)).await,
        None => Ok(cluster),
    }
}

/// The shards of `cluster`, in order.
pub(super) async fn shards(client: &Client, cluster: &str) -> Result<Vec<ClusterShard>> {
    let members: Vec<ClusterMember> = client.rows(&sql::cluster::members(cluster)).await?;
    if members.is_empty() {
        return Err(Error::config(format!("the server knows no cluster {cluster}")));
    }
    let connection = client.connection();
    let has_address = |member: &ClusterMember| {
        member.is_local == 1 || connection.shard_urls.contains_key(&member.shard)
    };
    let mut ports = BTreeMap::new();
    if !members.iter().all(has_address) {
        ports = http_ports(client, cluster).await.unwrap_or_default();
    }

    let mut shards = Vec::new();
    for members in members.chunk_by(|a, b| a.shard == b.shard) {
        let ClusterMember { shard: number, weight, .. } = members[0];
        let mut replicas = Vec::new();
        for member in members {
            let replica = match connection.shard_urls.get(&number) {
                Some(url) if replicas.is_empty() => Client::new(connection.at_url(url)?)?,
                _ if member.is_local == 1 => client.clone(),
                _ => Client::new(connection.at_host(&member.host, ports.get(&number).copied())?)?,
            };
            replicas.push(replica);
        }
        shards.push(ClusterShard { number, weight, replicas });
    }

    let urls: HashSet<_> =
        shards.iter().map(|shard| shard.replicas[0].connection().url()).collect();
    if urls.len() < shards.len() {
        let message = format!("two shards of {cluster} seem to have the same HTTP address");
        return Err(
            Error::config(message).with_hint("give each its own, as --shard-url NUMBER=URL")
        );
    }
    Ok(shards)
}

/// Each shard's HTTP port, since `system.clusters` has only native ones. `None` if the user may not
/// ask, or reaches this server through another port than its own; the shards then get the same.
async fn http_ports(client: &Client, cluster: &str) -> Option<BTreeMap<u32, u16>> {
    let url = &client.connection().url;
    let client = client.impatient();
    let setting = format!("{}_port", url.scheme());
    let own_port: u16 = client.value(&sql::cluster::own_port(&setting)).await.ok()?;
    if Some(own_port) != url.port_or_known_default() {
        return None;
    }
    let ports = client.rows(&sql::cluster::shard_ports(cluster, &setting)).await.ok()?;
    Some(ports.into_iter().collect())
}
