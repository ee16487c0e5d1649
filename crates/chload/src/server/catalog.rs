//! Observing tables, databases and the server.

use std::time::{Duration, Instant};

use serde::Deserialize;

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::time;
use crate::convert::Rules;
use crate::schema::name::TableId;
use crate::schema::table::{
    Column, Computed, ComputedKind, Engine, Table, View, expiring_columns_of, extras_of,
};
use crate::schema::types::{ColumnType, Note};
use crate::schema::view::{MaterializedView, named_target};
use crate::server::http::Client;
use crate::sql;

/// A row of [`sql::catalog::table`].
#[derive(Deserialize)]
struct TableRow {
    engine: String,
    partition_key: String,
    sorting_key: String,
    definition: String,
    uuid: String,
    active_parts: u64,
    dependent_databases: Vec<String>,
    dependents: Vec<String>,
    columns: Vec<[String; 5]>,
}

/// The table `id`, or `None` if there is none that the user can see.
pub(crate) async fn observe(client: &Client, id: &TableId) -> Result<Option<Table>> {
    Ok(observe_with_parts(client, id).await?.0)
}

/// The same, and how many active parts the table has.
pub(crate) async fn observe_with_parts(
    client: &Client,
    id: &TableId,
) -> Result<(Option<Table>, u64)> {
    let Some(row) = client.rows::<TableRow>(&sql::catalog::table(id)).await?.pop() else {
        return Ok((None, 0));
    };
    let mut views = Vec::new();
    for (database, name) in row.dependent_databases.iter().zip(&row.dependents) {
        let id = TableId::new(database, name);
        match client.rows::<(String, String)>(&sql::catalog::view(&id)).await?.pop() {
            Some((engine, _)) if engine == "View" => {}
            Some((_, query)) => views.push(View { id, query }),
            None => views.push(View { id, query: String::new() }),
        }
    }
    views.sort_by_key(|view| view.id.to_string());
    let engine = Engine::parse(&row.engine);
    let is_partitioned = row.partition_key != "tuple()";
    let table = Table {
        id: id.clone(),
        keeper: engine.keeper_path(id, &row.uuid),
        engine,
        columns: row.columns.into_iter().map(column).collect(),
        partition_key: if is_partitioned { row.partition_key } else { String::new() },
        sorting_key: row.sorting_key,
        extras: extras_of(&row.definition),
        expiring_columns: expiring_columns_of(&row.definition),
        views,
    };
    Ok((Some(table), row.active_parts))
}

/// The table `id`, which must exist.
pub(crate) async fn require(client: &Client, id: &TableId) -> Result<Table> {
    observe(client, id).await?.ok_or_else(|| no_table(id))
}

pub(crate) fn no_table(id: &TableId) -> Error {
    Error::new(ErrorKind::TableNotFound, format!("there is no table {id} that this user can see"))
}

/// Text that stays with the table `id` when it is renamed; `None` if there is no such table.
pub(crate) async fn identity(client: &Client, id: &TableId) -> Result<Option<String>> {
    Ok(client.column(&sql::catalog::identity(id)).await?.pop())
}

/// The tables that an insert into `table` reaches through materialized views, however many lie
/// between. `None` if the user may not see one of the views, or an engine passes rows on.
pub(crate) async fn tables_fed_by(client: &Client, table: &Table) -> Result<Option<Vec<TableId>>> {
    if table.engine.may_forward() {
        return Ok(None);
    }
    let mut fed: Vec<TableId> = Vec::new();
    let mut views = table.views.clone();
    while let Some(view) = views.pop() {
        let definitions = client.column::<String>(&sql::catalog::definition(&view.id)).await?;
        let Some(definition) = definitions.first() else {
            return Ok(None);
        };
        // Further views may read from the view itself, or from its table.
        for id in [Some(view.id), named_target(definition)].into_iter().flatten() {
            if fed.contains(&id) {
                continue;
            }
            let Some(table) = observe(client, &id).await? else {
                return Ok(None);
            };
            if table.engine.may_forward() {
                return Ok(None);
            }
            views.extend(table.views);
            fed.push(id);
        }
    }
    Ok(Some(fed))
}

/// The materialized views that the user can see, in all databases.
pub(crate) async fn materialized_views(client: &Client) -> Result<Vec<MaterializedView>> {
    let rows: Vec<[String; 5]> = client.rows(&sql::catalog::materialized_views()).await?;
    let view = |[database, name, uuid, definition, query]: [String; 5]| {
        MaterializedView::new(TableId::new(&database, &name), &uuid, &definition, query)
    };
    Ok(rows.into_iter().map(view).collect())
}

/// The server's time, in microseconds.
pub(crate) async fn now(client: &Client) -> Result<i64> {
    client.value(&sql::catalog::now()).await
}

/// Whether `table` would pass over a repeated insert even after a swap has removed its rows. A
/// replicated table forgets such an insert, and any table does after a `DROP PARTITION`.
pub(crate) async fn remembers_swapped_inserts(client: &Client, table: &Table) -> Result<bool> {
    if table.engine.is_replicated() {
        return Ok(false);
    }
    // A user who may not see the server's defaults gets ClickHouse's own, which is 0.
    let window =
        table_setting(client, &table.engine, "non_replicated_deduplication_window").await?;
    Ok(window.is_some_and(|window| window != 0))
}

/// The number that the setting `name` has in a table with this `engine`. It is `None` if that is the
/// server's default, and the user may not see those.
pub(crate) async fn table_setting(
    client: &Client,
    engine: &Engine,
    name: &str,
) -> Result<Option<u64>> {
    if let Some(value) = engine.setting(name) {
        return Ok(value.trim_matches('\'').parse().ok());
    }
    let query = sql::catalog::default_table_setting(name, engine.is_replicated());
    match client.column::<String>(&query).await {
        Err(error) if error.kind() == ErrorKind::Access => Ok(None),
        values => Ok(values?.pop().and_then(|value| value.parse().ok())),
    }
}

/// Whether the server has started again after `since`.
pub(crate) async fn has_restarted(client: &Client, since: Instant) -> Result<bool> {
    let uptime: u64 = client.value(&sql::catalog::uptime()).await?;
    Ok(Duration::from_secs(uptime) < since.elapsed())
}

fn column([name, ty, kind, expression, comment]: [String; 5]) -> Column {
    let kind = match &*kind {
        "DEFAULT" => Some(ComputedKind::Default),
        "MATERIALIZED" => Some(ComputedKind::Materialized),
        "ALIAS" => Some(ComputedKind::Alias),
        "EPHEMERAL" => Some(ComputedKind::Ephemeral),
        _ => None,
    };
    Column {
        name,
        ty: ColumnType::parse(&ty),
        computed: kind.map(|kind| Computed { kind, expression }),
        note: Note::in_comment(&comment),
    }
}

/// The engine of `database`, if it exists.
pub(crate) async fn database_engine(client: &Client, database: &str) -> Result<Option<String>> {
    Ok(client.column(&sql::catalog::database_engine(database)).await?.pop())
}

/// Creates `database` only if it is missing, since the user may lack the grant for that.
pub(crate) async fn ensure_database(client: &Client, database: &str) -> Result<()> {
    if database_engine(client, database).await?.is_none() {
        client.run(&sql::define::create_database(database)).await?;
    }
    Ok(())
}

/// Whether `database` copies every new table to all replicas.
pub(crate) async fn replicates(client: &Client, database: &str) -> Result<bool> {
    Ok(matches!(database_engine(client, database).await?.as_deref(), Some("Replicated" | "Shared")))
}

/// The rules for converting values for this server. `zone` is that of times which have none.
pub(crate) async fn rules(client: &Client, zone: Option<&str>, cast: bool) -> Result<Rules> {
    let zone = zone.map(time::zone).transpose()?;
    let server = client.server().await?;
    Ok(Rules {
        cast,
        zone,
        server_zone: server.zone,
        calendar: server.calendar,
        now: chrono::Utc::now(),
    })
}
