//! Where a table's rows live: on the server at hand, or on the shards of a cluster.

use std::collections::BTreeMap;

use crate::base::error::{Error, ErrorKind, Result};
use crate::options::WriteOptions;
use crate::schema::lex;
use crate::schema::name::TableId;
use crate::schema::table::{Replication, Table};
use crate::server::catalog;
use crate::server::http::Client;
use crate::sql;

/// A table that holds rows, and the server that it is on.
#[derive(Clone, Debug)]
pub(crate) struct Shard {
    pub client: Client,
    pub id: TableId,
    pub table: Option<Table>,
    pub replication: Replication,
}

/// A `Distributed` table, which may be yet to be created.
#[derive(Clone, Debug)]
pub(crate) struct DistributedTable {
    pub id: TableId,
    pub cluster: String,
    pub key: Option<String>,
    pub exists: bool,
    /// Every server that may have a table of this name.
    pub servers: Vec<Client>,
}

#[derive(Clone, Debug)]
pub(crate) struct Topology {
    /// One for each shard; never none.
    pub places: Vec<Shard>,
    pub front: Option<DistributedTable>,
}

impl Shard {
    pub async fn of(client: &Client, id: &TableId, table: Option<Table>) -> Result<Self> {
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
}

impl DistributedTable {
    /// Refuses what cannot be promised across shards.
    pub fn admit(&self, atomic: bool, once: bool) -> Result<()> {
        let key = self.key.as_deref().unwrap_or_default();
        let is_volatile = |word: &str| {
            ["rand", "generate", "now", "rowNumber"].iter().any(|start| word.starts_with(start))
        };
        let lexemes = lex::lex(key).unwrap_or_default();
        let calls = lexemes.windows(2).filter(|pair| pair[1].token == lex::Token::Symbol('('));
        if atomic {
            Err(Error::config(format!(
                "--atomic cannot exchange {} on all its shards at once",
                self.id
            )))
        } else if once && calls.filter_map(|pair| pair[0].token.identifier()).any(is_volatile) {
            Err(Error::config(format!("an append to {} cannot land exactly once: a rerun would deal its rows otherwise, by {key}", self.id))
                .with_hint("shard by a function of the row, or use a replace or an upsert"))
        } else {
            Ok(())
        }
    }
}

impl Topology {
    pub async fn of(client: &Client, id: &TableId, options: &WriteOptions) -> Result<Self> {
        let table = catalog::observe(client, id).await?;
        let (cluster, local, key) = match (&table, &options.cluster) {
            (Some(table), _) if table.engine.name == "Distributed" => distribution(table)?,
            (None, Some(cluster)) => {
                let key = options
                    .shard_by
                    .as_deref()
                    .ok_or_else(|| Error::config("--cluster needs --shard-by"))?;
                let key = crate::options::fragment(key, "--shard-by")?.to_owned();
                (cluster.clone(), id.sibling(&format!("{}_local", id.table)), Some(key))
            }
            (Some(_), Some(_)) => {
                return Err(Error::config(format!(
                    "--cluster is given, but {id} is not a Distributed table"
                )));
            }
            (None, None) if options.shard_by.is_some() => {
                return Err(Error::config("--shard-by needs --cluster"));
            }
            _ => {
                return Ok(Self { places: vec![Shard::of(client, id, table).await?], front: None });
            }
        };
        let cluster = match cluster.strip_prefix('{').and_then(|name| name.strip_suffix('}')) {
            Some(name) => client.value(&sql::cluster::expand_macro(name)).await?,
            None => cluster,
        };
        let shards = shards(client, &cluster).await?;
        let mut places = Vec::new();
        for (number, replicas) in &shards {
            let on_shard = |error: Error| {
                error.reworded(|text| format!("shard {number} of {cluster}: {text}"))
            };
            let observed = catalog::observe(&replicas[0], &local).await.map_err(on_shard);
            let observed = observed.map_err(|error| match error.kind() {
                ErrorKind::Connection => error.with_hint(format!(
                    "if it is up, give its address as --shard-url {number}=URL"
                )),
                _ => error,
            })?;
            if table.is_some() && observed.is_none() {
                return Err(on_shard(Error::config(format!("it has no table {local}"))));
            }
            if replicas.len() > 1
                && !observed.as_ref().is_some_and(|table| table.engine.is_replicated())
            {
                return Err(on_shard(
                    Error::config(format!(
                        "it has several replicas, and {local} is no replicated table"
                    ))
                    .with_hint("create the tables ON CLUSTER, with a Replicated engine"),
                ));
            }
            places.push(Shard::of(&replicas[0], &local, observed).await?);
        }
        let mut servers: Vec<Client> = shards.into_values().flatten().collect();
        if !servers.iter().any(|own| own.connection().url == client.connection().url) {
            servers.push(client.clone());
        }
        Ok(Self {
            places,
            front: Some(DistributedTable {
                id: id.clone(),
                cluster,
                key,
                exists: table.is_some(),
                servers,
            }),
        })
    }

    /// The table that says what the columns and keys are.
    pub fn table(&self) -> Option<&Table> {
        self.places.first()?.table.as_ref()
    }
}

/// The table whose layout a scope on `table` refers to.
pub(crate) async fn layout_of(client: &Client, table: &Table) -> Result<Table> {
    if table.engine.name != "Distributed" {
        return Ok(table.clone());
    }
    if let Some(local) = catalog::observe(client, &distribution(table)?.1).await? {
        return Ok(local);
    }
    let topology = Topology::of(client, &table.id, &WriteOptions::default()).await?;
    Ok(topology.table().unwrap_or(table).clone())
}

/// The cluster, the shards' table and the sharding key of a `Distributed` table.
fn distribution(table: &Table) -> Result<(String, TableId, Option<String>)> {
    let arguments = &table.engine.arguments;
    let text = |at: usize| arguments.get(at).and_then(|argument| lex::text_literal(argument));
    match (text(0), text(1), text(2)) {
        (Some(cluster), Some(database), Some(name)) if !database.is_empty() => {
            Ok((cluster, TableId::new(&database, &name), arguments.get(3).cloned()))
        }
        _ => Err(Error::config(format!(
            "{} does not name the database and table of its shards",
            table.id
        ))),
    }
}

/// A client for each replica of each shard, the one to write to first.
async fn shards(client: &Client, cluster: &str) -> Result<BTreeMap<u32, Vec<Client>>> {
    let members: Vec<(u32, String, u8)> = client.rows(&sql::cluster::members(cluster)).await?;
    if members.is_empty() {
        return Err(Error::config(format!("the server knows no cluster {cluster}")));
    }
    let connection = client.connection();
    let is_known = |(number, _, is_local): &(u32, String, u8)| {
        *is_local == 1 || connection.shard_urls.contains_key(number)
    };
    let ports = if members.iter().all(is_known) {
        BTreeMap::new()
    } else {
        http_ports(client, cluster).await.unwrap_or_default()
    };
    let mut shards: BTreeMap<u32, Vec<Client>> = BTreeMap::new();
    for (number, host, is_local) in members {
        let replicas = shards.entry(number).or_default();
        replicas.push(match connection.shard_urls.get(&number).filter(|_| replicas.is_empty()) {
            Some(url) => Client::new(connection.at_url(url)?)?,
            None if is_local == 1 => client.clone(),
            None => Client::new(connection.at_host(&host, ports.get(&number).copied())?)?,
        });
    }
    let urls: std::collections::HashSet<_> =
        shards.values().map(|replicas| replicas[0].connection().url()).collect();
    if urls.len() < shards.len() {
        return Err(Error::config(format!(
            "two shards of {cluster} seem to have the same HTTP address"
        ))
        .with_hint("give each its own, as --shard-url NUMBER=URL"));
    }
    Ok(shards)
}

/// `system.clusters` has only native ports. If we reach this server on its own HTTP port, the shards
/// are asked for theirs; else, or if the user may not ask, they are taken to use the same.
async fn http_ports(client: &Client, cluster: &str) -> Option<BTreeMap<u32, u16>> {
    let (url, client) = (&client.connection().url, client.impatient());
    let setting = format!("{}_port", url.scheme());
    let own: u16 = client.value(&sql::cluster::own_port(&setting)).await.ok()?;
    (Some(own) == url.port_or_known_default()).then_some(())?;
    Some(
        client
            .rows::<(u32, u16)>(&sql::cluster::shard_ports(cluster, &setting))
            .await
            .ok()?
            .into_iter()
            .collect(),
    )
}
