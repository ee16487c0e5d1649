//! One table on one server, and how its rows reach other replicas.

use super::cluster::Cluster;
use super::http::Client;
use super::{catalog, replicas};
use crate::base::error::{Error, ErrorKind, Result};
use crate::schema::keeper::KeeperPath;
use crate::schema::name::TableId;
use crate::schema::table::{Replication, Table};

/// A table that holds rows, and the server that it is on.
#[derive(Clone, Debug)]
pub(crate) struct Shard {
    /// For a replicated table, a client that stays on one replica.
    pub client: Client,
    pub id: TableId,
    /// `None` if it is yet to be created.
    pub table: Option<Table>,
    pub replication: Replication,
    /// The path of a table that replicates by itself. Its lease and its ledger live beside it, since
    /// nothing else is common to its replicas.
    pub keeper: Option<KeeperPath>,
}

impl Shard {
    /// The table `id` on the server of `client`, as it is now.
    pub async fn observe(client: &Client, id: &TableId) -> Result<Self> {
        Self::new(client, id, catalog::observe(client, id).await?, false).await
    }

    /// If there is no `table` yet, `will_replicate` says whether its engine is to be a replicated one.
    pub(super) async fn new(
        client: &Client,
        id: &TableId,
        table: Option<Table>,
        will_replicate: bool,
    ) -> Result<Self> {
        let engine = table.as_ref().map(|table| &table.engine);
        let replicates = engine.map_or(will_replicate, |engine| engine.is_replicated());
        let is_shared = engine.is_some_and(|engine| engine.is_shared());
        let may_replicate =
            replicates || table.is_none() || client.server().await?.may_have_replicas;
        let mut replication = Replication::None;
        if is_shared || (may_replicate && catalog::replicates(client, &id.database).await?) {
            replication = Replication::ByDatabase;
        } else if replicates {
            replication = Replication::ByTable;
        }

        // A load balancer may lead to a replica that lacks the load's tables, or some of their parts.
        let mut client = match replication {
            Replication::None => client.clone(),
            Replication::ByTable | Replication::ByDatabase => client.on_one_server().await?,
        };
        if table.as_ref().is_some_and(Table::has_projections)
            && !client.server().await?.release.projects_partition_ids()
        {
            client = client.with_settings(&[("optimize_use_projections", "0")]);
        }
        let mut shard = Self { client, id: id.clone(), table: None, replication, keeper: None };
        shard.keeper = table.as_ref().and_then(|table| shard.keeper_of(table));
        shard.table = table;
        Ok(shard)
    }

    /// What [`Self::keeper`] is if the shard has `table`.
    pub fn keeper_of(&self, table: &Table) -> Option<KeeperPath> {
        if self.replication == Replication::ByTable { table.keeper.clone() } else { None }
    }

    /// Whether the table's parts are replicated, or will be.
    pub fn is_replicated(&self) -> bool {
        match &self.table {
            Some(table) => table.engine.is_replicated(),
            None => self.replication != Replication::None,
        }
    }

    /// Waits until this replica has every part of the table, if there is one by now.
    pub async fn sync(&self) -> Result<()> {
        if !self.is_replicated() {
            return Ok(());
        }
        match replicas::sync(&self.client, &self.id).await {
            Err(error) if error.kind() == ErrorKind::TableNotFound && self.table.is_none() => {
                Ok(())
            }
            synced => synced,
        }
    }

    /// Refuses the layouts of a `Replicated` database in which a write would destroy rows. It sends
    /// partition commands to its other shards, and for a plain table to its other replicas too, where
    /// the staging table is empty.
    pub async fn require_safe_database(&self) -> Result<()> {
        let Self { client, id, .. } = self;
        if !self.needs_cluster_of_database().await? {
            return Ok(());
        }
        let shards = Cluster::observe(client, id.database.clone()).await?.shards();
        if shards.len() > 1 {
            let message = format!(
                "the Replicated database {} has {} shards, and would run a change that is meant for one on all of them",
                id.database,
                shards.len()
            );
            return Err(Error::config(message).with_hint(
                "keep sharded tables in an ordinary database, with Replicated engines",
            ));
        }
        let is_plain = !self.is_replicated()
            && self.table.as_ref().is_some_and(|table| table.engine.is_merge_tree());
        if is_plain && shards.iter().any(|shard| shard.replicas > 1) {
            let message = format!(
                "{id} is not replicated, but its database is, and would run a change that is meant for one replica on all of them"
            );
            return Err(Error::config(message).with_hint(
                "give the table a Replicated engine, or move it to an ordinary database",
            ));
        }
        Ok(())
    }

    /// Whether a write must look the database's replicas up in `system.clusters`.
    pub async fn needs_cluster_of_database(&self) -> Result<bool> {
        if self.replication != Replication::ByDatabase || self.client.server().await?.is_cloud() {
            return Ok(false);
        }
        let engine = catalog::database_engine(&self.client, &self.id.database).await?;
        Ok(engine.as_deref() == Some("Replicated"))
    }
}
