//! Giving a cluster's other servers their part of a `Distributed` table, and keeping its definition
//! in step with that of its shards.

use super::shard_plan::ShardPlan;
use crate::base::error::{Error, ErrorKind, Result, counted};
use crate::plan::Request;
use crate::publish::{DefineDistributed, Step};
use crate::server::catalog;
use crate::server::http::Client;
use crate::server::topology::DistributedTable;
use crate::sql::{self, Statement};

/// Refuses what cannot be promised across shards.
pub(super) fn check(table: &DistributedTable, request: &Request) -> Result<()> {
    let id = &table.id;
    if request.options.atomic && !request.mode.is_append() {
        return Err(Error::config(format!(
            "--atomic cannot exchange {id} on all its shards at once"
        )));
    }
    if request.exactly_once && table.has_volatile_key() {
        let key = table.key.as_deref().unwrap_or_default();
        let message = format!(
            "an append to {id} cannot land exactly once: its sharding key, {key}, would send the rows of a rerun to other shards"
        );
        return Err(Error::config(message)
            .with_hint("shard by a function of the row, or use a replace or an upsert"));
    }
    Ok(())
}

/// The steps that follow the rows of `shard`, whose table is on the server of `client`.
pub(super) async fn steps(
    table: &DistributedTable,
    shard: &ShardPlan,
    client: &Client,
    warnings: &mut Vec<String>,
) -> Result<Vec<Step>> {
    let is_last = shard.request.shard_index() + 1 == table.cluster.shards().len();
    let mut servers = Vec::new();
    if !table.exists {
        servers.extend(other_replicas(table, shard, client).await?);
    }
    let new_replicas = servers.iter().map(|(replica, _)| replica.clone()).collect();
    if is_last && (!table.exists || shard.request.options.schema_evolution.alters()) {
        for server in all_servers(table, warnings).await? {
            let statements = definition(&server, table, shard).await?;
            servers.push((server, statements));
        }
    }
    if servers.is_empty() {
        return Ok(Vec::new());
    }
    Ok(vec![Step::DefineDistributed(DefineDistributed {
        table: table.id.clone(),
        servers,
        local: shard.tables.target.clone(),
        new_replicas,
        is_repeatable: shard.request.is_repeatable(),
    })])
}

/// The statements that create the table of `shard` on each of its other replicas.
async fn other_replicas(
    table: &DistributedTable,
    shard: &ShardPlan,
    client: &Client,
) -> Result<Vec<(Client, Vec<Statement>)>> {
    let member = table.cluster.shards()[shard.request.shard_index()];
    if member.replicas == 1 {
        return Ok(Vec::new());
    }
    let mut others = table.cluster.replicas(member.number).await?;
    others.retain(|other| other.identity() != client.identity());
    if others.len() + 1 < member.replicas {
        let message = format!(
            "{} cannot be created, because a replica of shard {} was not reached",
            table.id, member.number
        );
        return Err(Error::new(ErrorKind::Connection, message)
            .with_hint("run again when it is up, or create the tables ON CLUSTER yourself"));
    }

    let id = &shard.tables.target;
    let create = match shard.plan.before {
        None => sql::define::create_target(id, &shard.plan),
        // An earlier run has come this far.
        Some(_) => {
            let original: String = client.value(&sql::catalog::definition(id)).await?;
            sql::define::create_replica(&original)
        }
    };
    let mut servers = Vec::new();
    for other in others {
        let mut statements = create_database(&other, &id.database).await?;
        statements.push(create.clone());
        servers.push((other, statements));
    }
    Ok(servers)
}

/// Every server that may have a table of this name, and can be reached. The user's own is the last,
/// since a rerun takes a table that is there for finished.
async fn all_servers(table: &DistributedTable, warnings: &mut Vec<String>) -> Result<Vec<Client>> {
    let cluster = &table.cluster;
    let mut servers = Vec::new();
    for member in cluster.shards() {
        let replicas = cluster.replicas(member.number).await?;
        if replicas.len() < member.replicas {
            let missed = counted((member.replicas - replicas.len()) as u64, "replica");
            warnings.push(format!(
                "{} may lack new columns on {missed} of shard {}, which was not reached; the next write with this policy adds them",
                table.id, member.number
            ));
        }
        servers.extend(replicas);
    }
    servers.retain(|server| server.identity() != cluster.entry.identity());
    servers.push(cluster.entry.clone());
    Ok(servers)
}

/// The statements that create `table` on one server, or alter it as `shard` is altered.
async fn definition(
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
    let mut statements = create_database(client, &id.database).await?;
    let mut plan = shard.plan.clone();
    plan.before = None;
    plan.table.engine =
        sql::cluster::distributed(&table.cluster.name, &shard.tables.target, table.key.as_deref());
    statements.push(sql::define::create_target(id, &plan));
    Ok(statements)
}

/// The statement only if the database is missing, since the user may lack the grant for it.
async fn create_database(client: &Client, database: &str) -> Result<Vec<Statement>> {
    Ok(match catalog::database_engine(client, database).await? {
        Some(_) => Vec::new(),
        None => vec![sql::define::create_database(database)],
    })
}
