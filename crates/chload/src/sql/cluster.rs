//! Shards and replicas.

use std::time::Duration;

use super::define::definition;
use super::statement::Statement;
use crate::schema::keeper::KeeperPath;
use crate::schema::name::{TableId, literal, quote, quote_all};
use crate::schema::table::Engine;

/// Each replica's shard number, its shard's weight, its host and native port, and whether it is the
/// server that is asked.
pub(crate) fn members(cluster: &str) -> Statement {
    Statement::new(
        "SELECT shard_num, shard_weight, host_name, port, is_local FROM system.clusters \
         WHERE cluster = {cluster:String} ORDER BY shard_num, replica_num",
    )
    .bind("cluster", cluster)
}

/// The cluster and the number of the smallest shard that has this server and another.
pub(crate) fn own_replicated_shard() -> Statement {
    Statement::new(
        "SELECT cluster, shard_num FROM system.clusters GROUP BY cluster, shard_num \
         HAVING countIf(is_local) > 0 AND countIf(NOT is_local) > 0 ORDER BY count(), cluster LIMIT 1",
    )
}

pub(crate) fn expand_macro(name: &str) -> Statement {
    Statement::new("SELECT getMacro({name:String})").bind("name", name)
}

/// The native port, and the port that `setting` names, of each server of `cluster` that answers.
pub(crate) fn ports(cluster: &str, setting: &str) -> Statement {
    let ask = format!("SELECT tcpPort() AS native, getServerPort({}) AS port", literal(setting));
    Statement::new(format!(
        "SELECT DISTINCT native, port FROM clusterAllReplicas({{cluster:String}}, view({ask}))"
    ))
    .bind("cluster", cluster)
    .set("skip_unavailable_shards", "1")
}

/// The engine of a table that distributes rows to `local` on the shards of `cluster`.
pub(crate) fn distributed(cluster: &str, local: &TableId, key: Option<&str>) -> Engine {
    let arguments = [cluster, &local.database, &local.table].map(literal);
    Engine {
        name: "Distributed".to_owned(),
        arguments: arguments.into_iter().chain(key.map(str::to_owned)).collect(),
        clauses: String::new(),
        settings: Vec::new(),
    }
}

/// A row's slot among `slots`, as the `Distributed` engine computes it from the sharding `key`: the
/// key's bits as an unsigned number, modulo the sum of the shards' weights.
pub(crate) fn slot(key: &str, slots: usize) -> String {
    format!("reinterpretAsUInt64({key}) % {slots}")
}

/// A table with the columns of `like`, and this engine.
pub(crate) fn create_like(
    id: &TableId,
    like: &TableId,
    engine: &Engine,
    comment: &str,
) -> Statement {
    definition(format!(
        "CREATE TABLE IF NOT EXISTS {} AS {} ENGINE = {} COMMENT {}",
        id.sql(),
        like.sql(),
        engine.sql(),
        literal(comment)
    ))
}

/// A table for the values of `columns` in the whole input.
pub(crate) fn create_keys(
    id: &TableId,
    columns: &[(String, String)],
    is_replicated: bool,
    comment: &str,
) -> Statement {
    let columns: Vec<_> =
        columns.iter().map(|(name, ty)| format!("{} {ty}", quote(name))).collect();
    let kind = if is_replicated { "Replicated" } else { "" };
    let engine = format!("{kind}MergeTree ORDER BY tuple()");
    definition(format!(
        "CREATE TABLE IF NOT EXISTS {} ({}) ENGINE = {engine} COMMENT {}",
        id.sql(),
        columns.join(", "),
        literal(comment)
    ))
}

/// Fills that table from all shards. It is used as a set, so running this twice does no harm.
pub(crate) fn gather_keys(
    id: &TableId,
    router: &TableId,
    columns: &[(String, String)],
) -> Statement {
    let names = quote_all(columns.iter().map(|(name, _)| name));
    Statement::new(format!(
        "INSERT INTO {} ({names}) SELECT DISTINCT {names} FROM {}",
        id.sql(),
        router.sql()
    ))
}

/// Waits for up to `patience` until this replica has all parts of `table` that any replica has.
pub(crate) fn sync_replica(table: &TableId, patience: Duration) -> Statement {
    Statement::new(format!("SYSTEM SYNC REPLICA {} LIGHTWEIGHT", table.sql()))
        .set("receive_timeout", patience.as_secs().max(1).to_string())
}

/// The engine of one of chload's own tables that lives at `keeper`.
pub(super) fn replicated_at(keeper: &KeeperPath) -> String {
    format!("ReplicatedMergeTree({}, {})", literal(&keeper.path), literal(&keeper.replica))
}
