//! Where a table's rows live: on the server at hand, or on the shards of a cluster.

use std::collections::HashSet;

use super::cluster::{Cluster, ClusterShard};
use super::http::Client;
use super::shard::Shard;
use super::{catalog, replicas};
use crate::base::error::{Error, Result};
use crate::options::{WriteOptions, fragment};
use crate::schema::name::TableId;
use crate::schema::table::{Engine, Replication, Table, View};
use crate::schema::{lex, user_sql};

#[derive(Clone, Debug)]
pub(crate) struct Topology {
    /// Never empty. A table that is not distributed is its own only shard.
    pub shards: Vec<Shard>,
    pub distributed: Option<DistributedTable>,
    /// Whether the table is yet to be created, and will be on only one of several servers.
    pub leaves_out_replicas: bool,
}

/// A `Distributed` table, which may be yet to be created.
#[derive(Clone, Debug)]
pub(crate) struct DistributedTable {
    pub id: TableId,
    pub cluster: Cluster,
    /// The sharding key, as SQL.
    pub key: Option<String>,
    pub exists: bool,
    /// The views on it, as opposed to those on its shards' tables.
    pub views: Vec<View>,
}

/// The arguments of the `Distributed` engine.
struct Distribution {
    cluster: String,
    local: TableId,
    key: Option<String>,
}

impl Topology {
    /// Observes the table `id`. If there is none, `options` say whether it will be distributed.
    pub async fn of(client: &Client, id: &TableId, options: &WriteOptions) -> Result<Self> {
        let mut client = client.clone();
        let may_have_replicas = client.server().await?.may_have_replicas;
        if may_have_replicas {
            client = client.on_one_server().await?;
        }
        let mut table = catalog::observe(&client, id).await?;
        let mut has_other_replicas = false;
        if table.is_none()
            && may_have_replicas
            && options.cluster.is_none()
            && !catalog::replicates(&client, &id.database).await?
        {
            // The table may be on just one of the servers behind a load balancer.
            let others = replicas::behind_address(&client).await?;
            has_other_replicas =
                !others.is_empty() || replicas::own_shard(&client).await?.is_some();
            for other in others {
                table = catalog::observe(&other, id).await?;
                if table.is_some() {
                    client = other;
                    break;
                }
            }
        }

        let distribution = match &table {
            Some(table) if table.engine.name == "Distributed" => Some(Distribution::of(table)?),
            Some(_) if options.cluster.is_some() => {
                let message = format!("--cluster is given, but {id} is not a Distributed table");
                return Err(Error::config(message));
            }
            Some(_) => None,
            None => Distribution::requested(id, options)?,
        };
        let exists = table.is_some();
        let asks_for_replicas = options
            .engine
            .as_ref()
            .is_some_and(|engine| Engine::parse(engine.trim()).is_replicated());
        let Some(Distribution { cluster, local, key }) = distribution else {
            let shard = Shard::new(&client, id, table, asks_for_replicas).await?;
            let leaves_out_replicas = has_other_replicas && !exists;
            return Ok(Self { shards: vec![shard], distributed: None, leaves_out_replicas });
        };

        let cluster = Cluster::observe(&client, cluster).await?;
        let views = table.map(|table| table.views).unwrap_or_default();
        let distributed = DistributedTable { id: id.clone(), cluster, key, exists, views };
        let shards = distributed.shards(&local, asks_for_replicas).await?;
        Ok(Self { shards, distributed: Some(distributed), leaves_out_replicas: false })
    }

    /// Readies each shard's client for statements that hold the user's SQL.
    pub async fn take_user_sql(&mut self) -> Result<()> {
        for shard in &mut self.shards {
            shard.client = shard.client.for_user_sql().await?;
        }
        Ok(())
    }

    /// Refuses a layout on which a write or a delete could lose rows.
    pub async fn require_safe(&self) -> Result<()> {
        for shard in &self.shards {
            shard.client.server().await?.require_untampered()?;
            shard.require_safe_database().await?;
            // Rows that are sent to a shard could be read back from a replica that lacks them.
            if shard.replication == Replication::ByDatabase && self.shards.len() > 1 {
                let message = format!("the shards of {} are in Replicated databases", shard.id);
                return Err(Error::config(message).with_hint(
                    "keep sharded tables in an ordinary database, with Replicated engines",
                ));
            }
        }
        Ok(())
    }

    /// The table that says what the columns and keys are.
    pub fn table(&self) -> Option<&Table> {
        self.shards.first()?.table.as_ref()
    }

    /// Whether the table exists on every shard, with its `Distributed` table if it has one.
    pub fn exists(&self) -> bool {
        self.shards.iter().all(|shard| shard.table.is_some())
            && self.distributed.as_ref().is_none_or(|distributed| distributed.exists)
    }
}

impl DistributedTable {
    /// Each shard's share of the rows.
    pub fn weights(&self) -> Vec<usize> {
        self.cluster.shards().iter().map(|shard| shard.weight).collect()
    }

    /// The table `local` on one replica of each shard.
    async fn shards(&self, local: &TableId, will_replicate: bool) -> Result<Vec<Shard>> {
        let name = &self.cluster.name;
        let mut shards = Vec::new();
        for member in self.cluster.shards() {
            let named = |text: &str| format!("shard {} of {name}: {text}", member.number);
            let shard = self.shard(member, local, will_replicate).await;
            shards.push(shard.map_err(|error| error.reworded(named))?);
        }
        let servers: HashSet<_> = shards.iter().map(|shard| shard.client.identity()).collect();
        if servers.len() < shards.len() {
            let message = format!("two shards of {name} seem to be the same server");
            return Err(Error::config(message)
                .with_hint("give each its own address, as --shard-url NUMBER=URL"));
        }
        Ok(shards)
    }

    async fn shard(
        &self,
        member: ClusterShard,
        local: &TableId,
        will_replicate: bool,
    ) -> Result<Shard> {
        let client = self.cluster.connect(member.number).await?;
        let table = catalog::observe(&client, local).await?;
        let has_replicas = member.replicas > 1;
        match &table {
            None if self.exists => return Err(Error::config(format!("it has no table {local}"))),
            Some(table) if has_replicas && !table.engine.is_replicated() => {
                let message =
                    format!("it has several replicas, and {local} is no replicated table");
                return Err(Error::config(message)
                    .with_hint("create the tables ON CLUSTER, with a Replicated engine"));
            }
            _ => {}
        }
        Shard::new(&client, local, table, will_replicate || has_replicas).await
    }

    /// Whether the sharding key may send the same row to another shard next time.
    pub fn has_volatile_key(&self) -> bool {
        user_sql::volatile_call(self.key.as_deref().unwrap_or_default()).is_some()
    }
}

impl Distribution {
    fn of(table: &Table) -> Result<Self> {
        let arguments = &table.engine.arguments;
        let text = |position: usize| lex::text_literal(arguments.get(position)?);
        if let Some(cluster) = text(0)
            && let Some(database) = text(1)
            && let Some(name) = text(2)
            && !database.is_empty()
        {
            let local = TableId::new(&database, &name);
            return Ok(Self { cluster, local, key: arguments.get(3).cloned() });
        }
        let id = &table.id;
        Err(Error::config(format!("{id} does not name the database and table of its shards")))
    }

    /// What `--cluster` and `--shard-by` ask of the new table `id`.
    fn requested(id: &TableId, options: &WriteOptions) -> Result<Option<Self>> {
        match (&options.cluster, &options.shard_by) {
            (None, None) => Ok(None),
            (None, Some(_)) => Err(Error::config("--shard-by needs --cluster")),
            (Some(_), None) => Err(Error::config("--cluster needs --shard-by")),
            (Some(cluster), Some(key)) => Ok(Some(Self {
                cluster: cluster.clone(),
                local: id.sibling(&format!("{}_local", id.table)),
                key: Some(fragment(key, "--shard-by")?.to_owned()),
            })),
        }
    }
}

/// The name that the table of each shard has, if `table` is a `Distributed` one.
pub(crate) fn local_name(table: &Table) -> Result<Option<TableId>> {
    if table.engine.name != "Distributed" {
        return Ok(None);
    }
    Ok(Some(Distribution::of(table)?.local))
}

/// The table whose partition key a scope on `table` refers to: that of a shard, if it has shards.
pub(crate) async fn layout_of(client: &Client, table: &Table) -> Result<Table> {
    let Some(local) = local_name(table)? else {
        return Ok(table.clone());
    };
    if let Some(local) = catalog::observe(client, &local).await? {
        return Ok(local);
    }
    let topology = Topology::of(client, &table.id, &WriteOptions::default()).await?;
    Ok(topology.table().unwrap_or(table).clone())
}
