//! Questions about the server and its tables. Only [`pending_mutations`] and
//! [`default_table_setting`] need grants of their own.

use super::statement::{Statement, WIDE};
use crate::schema::name::{RESERVED, TableId, literals};

fn about(table: &TableId, text: &str) -> Statement {
    Statement::new(text).bind("database", &table.database).bind("table", &table.table)
}

/// The version, the time zone, whether dates reach back to the year 1, whether the server uses a
/// Keeper, and all settings with their constraints.
pub(crate) fn greeting() -> Statement {
    let text = "SELECT version(), serverTimezone(), toString(toDate32OrZero('0001-01-01')) = '0001-01-01', \
        zookeeperSessionUptime() > 0 OR (SELECT count() FROM system.databases WHERE engine = 'Replicated') > 0, \
        (SELECT groupArray([name, value, toString(readonly), ifNull(min, ''), ifNull(max, '')]) FROM system.settings)";
    Statement::verbatim(text, "JSONCompactEachRow")
}

/// Text that differs from one server to the next and outlasts a restart, and the version.
pub(crate) fn identify_server() -> Statement {
    let text = "SELECT concat(hostName(), ':', toString(tcpPort()), ' ', toString(serverUUID())), version()";
    Statement::verbatim(text, "JSONCompactEachRow")
}

pub(crate) fn version() -> Statement {
    Statement::verbatim("SELECT version()", "TSV")
}

/// A query that costs nothing.
pub(crate) fn nothing() -> Statement {
    Statement::new("SELECT 1")
}

/// A query that costs little but the sending of `size` bytes.
pub(crate) fn link_probe(size: usize) -> Statement {
    Statement::new(format!("SELECT 1 -- this times the link{}", " ".repeat(size)))
}

pub(crate) fn table(id: &TableId) -> Statement {
    about(
        id,
        "SELECT if(engine_full = '', engine, engine_full), partition_key, sorting_key, create_table_query, \
         toString(uuid), ifNull(active_parts, 0), dependencies_database, dependencies_table, \
         (SELECT groupArray([name, type, default_kind, default_expression, comment]) FROM \
         (SELECT * FROM system.columns WHERE database = {database:String} AND table = {table:String} ORDER BY position)) \
         FROM system.tables WHERE database = {database:String} AND name = {table:String}",
    )
    .with(WIDE)
}

/// A view's engine and query.
pub(crate) fn view(id: &TableId) -> Statement {
    about(
        id,
        "SELECT engine, as_select FROM system.tables WHERE database = {database:String} AND name = {table:String}",
    )
}

/// The database, the name, the UUID, the definition and the query of each materialized view.
pub(crate) fn materialized_views() -> Statement {
    Statement::new(
        "SELECT database, name, toString(uuid), create_table_query, as_select FROM system.tables \
         WHERE engine = 'MaterializedView' ORDER BY database, name",
    )
}

pub(crate) fn now() -> Statement {
    Statement::new("SELECT toUnixTimestamp64Micro(now64(6))")
}

/// The statement that created a table or a view.
pub(crate) fn definition(id: &TableId) -> Statement {
    about(
        id,
        "SELECT create_table_query FROM system.tables WHERE database = {database:String} AND name = {table:String}",
    )
}

/// Text that stays with a table when it is renamed. Some databases give every table the UUID zero.
pub(crate) fn identity(id: &TableId) -> Statement {
    about(
        id,
        "SELECT concat(toString(uuid), toString(data_paths)) FROM system.tables \
         WHERE database = {database:String} AND name = {table:String}",
    )
}

pub(crate) fn database_engine(database: &str) -> Statement {
    Statement::new("SELECT engine FROM system.databases WHERE name = {database:String}")
        .bind("database", database)
}

pub(crate) fn databases() -> Statement {
    Statement::new(
        "SELECT name FROM system.databases WHERE lower(name) NOT IN ('system', 'information_schema') ORDER BY name",
    )
}

/// chload's own tables, each with its engine, its comment, when it was made, and the time now.
pub(crate) fn reserved_tables(database: Option<&str>) -> Statement {
    let within = if database.is_some() { "database = {database:String} AND " } else { "" };
    Statement::new(format!(
        "SELECT database, name, if(engine_full = '', engine, engine_full), comment, toInt64(metadata_modification_time), toInt64(now()) FROM system.tables \
         WHERE {within}startsWith(name, '{RESERVED}')"
    ))
    .bind("database", database.unwrap_or_default())
}

/// The rows that the table stores, and those that the user can see. A row policy sets them apart.
pub(crate) fn stored_and_visible(id: &TableId) -> Statement {
    let text = format!(
        "SELECT (SELECT total_rows FROM system.tables WHERE database = {{database:String}} AND name = {{table:String}}), \
         (SELECT count() FROM {})",
        id.sql()
    );
    about(id, &text).with(&[("apply_deleted_mask", "0"), ("final", "0")])
}

pub(crate) fn pending_mutations(id: &TableId) -> Statement {
    about(
        id,
        "SELECT mutation_id FROM system.mutations WHERE database = {database:String} AND table = {table:String} AND NOT is_done",
    )
}

pub(crate) fn rows_of_patches(id: &TableId) -> Statement {
    about(
        id,
        "SELECT sum(rows) FROM system.parts WHERE database = {database:String} AND table = {table:String} AND active AND startsWith(name, 'patch-')",
    )
}

pub(crate) fn replica_count(id: &TableId) -> Statement {
    about(
        id,
        "SELECT total_replicas FROM system.replicas WHERE database = {database:String} AND table = {table:String}",
    )
}

/// Text that differs from one server to the next, for the names of folders in a bucket.
pub(crate) fn server_identity() -> Statement {
    Statement::new("SELECT concat(hostName(), toString(serverUUID()))")
}

/// The value of the `MergeTree` setting `name` for a table that does not set it.
pub(crate) fn default_table_setting(name: &str, is_replicated: bool) -> Statement {
    let kind = if is_replicated { "replicated_" } else { "" };
    Statement::new(format!(
        "SELECT value FROM system.{kind}merge_tree_settings WHERE name = {{name:String}}"
    ))
    .bind("name", name)
}

/// The whole seconds since the server started.
pub(crate) fn uptime() -> Statement {
    Statement::new("SELECT uptime()")
}

/// When the server started, to within a second.
pub(crate) fn boot_time() -> Statement {
    Statement::new("SELECT toInt64(now()) - uptime()")
}

/// Each expression as the server would print it in a definition, behind `SELECT `.
pub(crate) fn normalised<'a>(expressions: impl IntoIterator<Item = &'a String>) -> Statement {
    let params = [("expressions".to_owned(), format!("[{}]", literals(expressions)))];
    Statement::new(
        "SELECT formatQuerySingleLine(concat('SELECT ', arrayJoin({expressions:Array(String)})))",
    )
    .bind_all(&params)
}

/// Whether the user has all of `grants`, each written as `PRIVILEGE ON object`.
pub(crate) fn check_grants(grants: &[String]) -> Statement {
    Statement::new(format!("CHECK GRANT {}", grants.join(", ")))
}
