//! Where a table's rows live: on the server at hand, or on the shards of a cluster.

use super::catalog;
use super::cluster::{self, ClusterShard};
use super::http::Client;
use crate::base::error::{Error, ErrorKind, Result};
use crate::options::{WriteOptions, fragment};
use crate::schema::lex::{self, Token};
use crate::schema::name::TableId;
use crate::schema::table::{Replication, Table};

#[derive(Clone, Debug)]
pub(crate) struct Topology {
    /// Never empty. A table that is not distributed is its own only shard.
    pub shards: Vec<Shard>,
    pub distributed: Option<DistributedTable>,
}

/// A table that holds rows, and the server that it is on.
#[derive(Clone, Debug)]
pub(crate) struct Shard {
    /// For a replicated table, a client that stays on one replica.
    pub client: Client,
    pub id: TableId,
    /// `None` if it is yet to be created.
    pub table: Option<Table>,
    pub replication: Replication,
}

/// A `Distributed` table, which may be yet to be created.
#[derive(Clone, Debug)]
pub(crate) struct DistributedTable {
    pub id: TableId,
    pub cluster: String,
    /// The sharding key, as SQL.
    pub key: Option<String>,
    /// Each shard's share of the rows.
    pub weights: Vec<usize>,
    pub exists: bool,
    /// Every server that may have a table of this name.
    pub servers: Vec<Client>,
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
        let table = catalog::observe(client, id).await?;
        let distribution = match &table {
            Some(table) if table.engine.name == "Distributed" => Some(Distribution::of(table)?),
            Some(_) if options.cluster.is_some() => {
                let message = format!("--cluster is given, but {id} is not a Distributed table");
                return Err(Error::config(message));
            }
            Some(_) => None,
            None => Distribution::requested(id, options)?,
        };
        let Some(Distribution { cluster, local, key }) = distribution else {
            let shard = Shard::new(client, id, table).await?;
            return Ok(Self { shards: vec![shard], distributed: None });
        };

        let exists = table.is_some();
        let cluster = cluster::expand_name(client, cluster).await?;
        let members = cluster::shards(client, &cluster).await?;
        let mut shards = Vec::new();
        for member in &members {
            let named = |text: &str| format!("shard {} of {cluster}: {text}", member.number);
            let shard = Shard::of_cluster(member, &local, exists).await;
            shards.push(shard.map_err(|error| error.reworded(named))?);
        }
        let weights = members.iter().map(|member| member.weight).collect();
        let mut servers: Vec<_> = members.into_iter().flat_map(|member| member.replicas).collect();
        if !servers.iter().any(|server| server.connection().url == client.connection().url) {
            servers.push(client.clone());
        }
        let distributed =
            DistributedTable { id: id.clone(), cluster, key, weights, exists, servers };
        Ok(Self { shards, distributed: Some(distributed) })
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

impl Shard {
    pub async fn new(client: &Client, id: &TableId, table: Option<Table>) -> Result<Self> {
        let replication = match &table {
            Some(table) if !table.engine.is_replicated() => Replication::None,
            _ if catalog::replicates(client, &id.database).await? => Replication::ByDatabase,
            Some(_) => Replication::ByTable,
            None => Replication::None,
        };
        // A load balancer may lead to a replica that lacks some staged parts, and a swap there
        // would lose their rows.
        let client = match replication {
            Replication::None => client.clone(),
            Replication::ByTable | Replication::ByDatabase => client.on_one_replica()?,
        };
        Ok(Self { client, id: id.clone(), table, replication })
    }

    /// The table `local` on the first replica of `member`.
    async fn of_cluster(member: &ClusterShard, local: &TableId, must_exist: bool) -> Result<Self> {
        let client = &member.replicas[0];
        let table = match catalog::observe(client, local).await {
            Err(error) if error.kind() == ErrorKind::Connection => {
                let number = member.number;
                let hint = format!("if it is up, give its address as --shard-url {number}=URL");
                return Err(error.with_hint(hint));
            }
            observed => observed?,
        };
        if must_exist && table.is_none() {
            return Err(Error::config(format!("it has no table {local}")));
        }
        let is_replicated = table.as_ref().is_some_and(|table| table.engine.is_replicated());
        if member.replicas.len() > 1 && !is_replicated {
            let message = format!("it has several replicas, and {local} is no replicated table");
            return Err(Error::config(message)
                .with_hint("create the tables ON CLUSTER, with a Replicated engine"));
        }
        Self::new(client, local, table).await
    }
}

impl DistributedTable {
    /// Whether the sharding key may send the same row to another shard next time.
    pub fn has_volatile_key(&self) -> bool {
        const VOLATILE: [&str; 4] = ["rand", "generate", "now", "rowNumber"];
        let lexemes = lex::lex(self.key.as_deref().unwrap_or_default()).unwrap_or_default();
        let calls = lexemes.windows(2).filter(|pair| pair[1].token == Token::Symbol('('));
        let mut functions = calls.filter_map(|pair| pair[0].token.identifier());
        functions.any(|function| VOLATILE.iter().any(|start| function.starts_with(start)))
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

/// The table whose partition key a scope on `table` refers to: that of a shard, if it has shards.
pub(crate) async fn layout_of(client: &Client, table: &Table) -> Result<Table> {
    if table.engine.name != "Distributed" {
        return Ok(table.clone());
    }
    if let Some(local) = catalog::observe(client, &Distribution::of(table)?.local).await? {
        return Ok(local);
    }
    let topology = Topology::of(client, &table.id, &WriteOptions::default()).await?;
    Ok(topology.table().unwrap_or(table).clone())
}
