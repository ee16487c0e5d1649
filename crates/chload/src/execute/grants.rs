//! Finding all missing grants before a write begins, not one at a time as it fails.

use super::workspace::Role;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::report::SchemaChange;
use crate::plan::{Request, Route, TablePlan};
use crate::schema::name::{TableId, quote};
use crate::schema::table::{Engine, Table};
use crate::server::catalog;
use crate::server::http::{Client, code};
use crate::server::topology::{Shard, Topology};
use crate::sql;

/// A privilege, and what it is needed on.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Need {
    /// On the target and on the load's own tables.
    Everywhere(&'static str),
    Target(&'static str),
    Temporary(&'static str),
    Database,
    Engine(String),
}

/// What every write needs for a table like `table`, which may be yet to be created.
async fn basic_needs(basics: Basics<'_>) -> Result<Vec<Need>> {
    let Basics { client, target, table, exists, is_shard } = basics;
    let mut needs = vec![
        Need::Everywhere("SELECT"),
        Need::Everywhere("INSERT"),
        Need::Temporary("CREATE TABLE"),
        Need::Temporary("DROP TABLE"),
        Need::Engine("MergeTree".to_owned()),
    ];
    let engine = table.map(|table| &table.engine).filter(|engine| engine.is_merge_tree());
    needs.extend(engine.map(|engine| Need::Engine(engine.variant().to_owned())));
    needs.extend(is_shard.then(|| Need::Engine("Distributed".to_owned())));
    if !exists {
        needs.extend(creation_needs(client, target).await?);
    } else if engine.is_some_and(Engine::is_replicated) {
        needs.push(Need::Target("SYSTEM SYNC REPLICA"));
    }
    Ok(needs)
}

struct Basics<'a> {
    client: &'a Client,
    target: &'a TableId,
    table: Option<&'a Table>,
    exists: bool,
    is_shard: bool,
}

/// The `GRANT` statement for what appends, replaces, upserts and deletes lack, without changes to
/// the schema. On a cluster it is that of the first shard which lacks any.
pub(crate) async fn grants_for_any_write(topology: &Topology) -> Result<Option<String>> {
    for Shard { client, id: target, table, .. } in &topology.places {
        let (table, is_shard) = (table.as_ref(), topology.front.is_some());
        let exists = table.is_some();
        let mut needs = basic_needs(Basics { client, target, table, exists, is_shard }).await?;
        needs.extend([Need::Everywhere("ALTER DELETE"), Need::Target("TRUNCATE")]);
        if let Some(grant) = missing_grants(client, target, &needs).await? {
            return Ok(Some(grant));
        }
    }
    Ok(None)
}

async fn creation_needs(client: &Client, target: &TableId) -> Result<Vec<Need>> {
    let has_database = catalog::database_engine(client, &target.database).await?.is_some();
    Ok([Need::Target("CREATE TABLE")]
        .into_iter()
        .chain((!has_database).then_some(Need::Database))
        .collect())
}

/// Fails with all the grants that this write lacks.
pub(crate) async fn require_grants(
    client: &Client,
    request: &Request,
    blueprint: &TablePlan,
) -> Result<()> {
    let (target, table) = (&request.target, Some(&blueprint.table));
    let (exists, is_shard) = (blueprint.before.is_some(), request.sharding.is_some());
    let mut needs = basic_needs(Basics { client, target, table, exists, is_shard }).await?;
    needs.extend(match blueprint.route {
        Route::Swap => vec![Need::Target("ALTER DELETE")],
        Route::Exchange if exists => vec![
            Need::Everywhere("ALTER DELETE"),
            Need::Target("CREATE TABLE"),
            Need::Target("DROP TABLE"),
        ],
        Route::Exchange | Route::Move => vec![Need::Temporary("ALTER DELETE")],
        Route::Attach | Route::Insert => Vec::new(),
    });
    for change in &blueprint.changes {
        let (privilege, rewrites) = match change {
            SchemaChange::Add { column, .. } => {
                ("ALTER ADD COLUMN", request.options.defaults.contains_key(column))
            }
            SchemaChange::Drop { .. } => ("ALTER DROP COLUMN", false),
            SchemaChange::Rename { .. } => ("ALTER RENAME COLUMN", false),
            SchemaChange::Widen { .. } => ("ALTER MODIFY COLUMN", false),
            SchemaChange::MakeNullable { .. } => ("ALTER MODIFY COLUMN", true),
            SchemaChange::SetDefault { .. } | SchemaChange::RemoveDefault { .. } => {
                ("ALTER MODIFY COLUMN", true)
            }
        };
        needs.push(Need::Everywhere(privilege));
        needs.extend(rewrites.then_some(Need::Everywhere("ALTER UPDATE")));
    }
    match missing_grants(client, &request.target, &needs).await? {
        Some(grant) => {
            Err(Error::new(ErrorKind::Access, "the user lacks grants that this write needs")
                .with_hint(format!("as an administrator, run: {grant}")))
        }
        None => Ok(()),
    }
}

/// The `GRANT` statement for those of `needs` that the user lacks. A server without `CHECK GRANT`
/// is taken to lack none.
async fn missing_grants(
    client: &Client,
    target: &TableId,
    needs: &[Need],
) -> Result<Option<String>> {
    let temporary = Role::Stage.table(&target.database, "0123456789abcdef").sql();
    let questions = |need: &Need| match need {
        Need::Everywhere(privilege) => {
            vec![format!("{privilege} ON {}", target.sql()), format!("{privilege} ON {temporary}")]
        }
        Need::Target(privilege) => vec![format!("{privilege} ON {}", target.sql())],
        Need::Temporary(privilege) => vec![format!("{privilege} ON {temporary}")],
        Need::Database => vec![format!("CREATE DATABASE ON {}.*", quote(&target.database))],
        Need::Engine(engine) => vec![format!("TABLE ENGINE ON {engine}")],
    };
    let has = |grants: Vec<String>| async move {
        match client.value::<u8>(&sql::catalog::check_grants(&grants)).await {
            Err(error) if error.code() == Some(code::SYNTAX_ERROR) => Ok(true),
            answer => answer.map(|granted| granted == 1),
        }
    };
    if has(needs.iter().flat_map(questions).collect()).await? {
        return Ok(None);
    }
    let (mut privileges, mut clauses) = (Vec::new(), Vec::new());
    for need in needs {
        let (list, item) = match need {
            Need::Everywhere(privilege) | Need::Target(privilege) | Need::Temporary(privilege) => {
                (&mut privileges, (*privilege).to_owned())
            }
            Need::Database => (&mut privileges, "CREATE DATABASE".to_owned()),
            Need::Engine(engine) => (&mut clauses, format!("TABLE ENGINE ON {engine}")),
        };
        if !list.contains(&item) && !has(questions(need)).await? {
            list.push(item);
        }
    }
    if !privileges.is_empty() {
        clauses.insert(0, format!("{} ON {}.*", privileges.join(", "), quote(&target.database)));
    }
    Ok(Some(format!("GRANT {} TO {}", clauses.join(", "), quote(&client.connection().user))))
}
