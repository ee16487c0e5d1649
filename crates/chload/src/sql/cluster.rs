//! Shards and replicas.

use super::define::definition;
use super::statement::Statement;
use crate::schema::name::{TableId, literal, quote, quote_all};
use crate::schema::table::Engine;

/// Each replica's shard number, its shard's weight, its host, and whether it is the server that is
/// asked.
pub(crate) fn members(cluster: &str) -> Statement {
    Statement::new("SELECT shard_num, shard_weight, host_name, is_local FROM system.clusters WHERE cluster = {cluster:String} ORDER BY shard_num, is_local DESC, replica_num")
        .bind("cluster", cluster)
}

pub(crate) fn expand_macro(name: &str) -> Statement {
    Statement::new("SELECT getMacro({name:String})").bind("name", name)
}

/// The port that `setting` names on the server that is asked.
pub(crate) fn own_port(setting: &str) -> Statement {
    Statement::new(format!("SELECT getServerPort({})", literal(setting)))
}

/// The same port on each shard, by its number.
pub(crate) fn shard_ports(cluster: &str, setting: &str) -> Statement {
    let ask = format!("SELECT getServerPort({}) AS port", literal(setting));
    Statement::new(format!("SELECT _shard_num, port FROM cluster({{cluster:String}}, view({ask}))"))
        .bind("cluster", cluster)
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
pub(crate) fn create_keys(id: &TableId, columns: &[(String, String)], comment: &str) -> Statement {
    let columns: Vec<_> =
        columns.iter().map(|(name, ty)| format!("{} {ty}", quote(name))).collect();
    let engine = "MergeTree ORDER BY tuple()";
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

/// Waits until this replica has all parts of `table` that any replica has.
pub(crate) fn sync_replica(table: &TableId) -> Statement {
    Statement::new(format!("SYSTEM SYNC REPLICA {} LIGHTWEIGHT", table.sql()))
}
