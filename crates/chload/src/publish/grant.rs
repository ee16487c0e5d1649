//! Grants, and asking the server which of them the user lacks.

use crate::base::error::{Error, ErrorKind, Result};
use crate::coordinate::{LoadTables, Role};
use crate::schema::name::{RESERVED, TableId, quote};
use crate::server::http::{Client, code};
use crate::sql;

/// A privilege, and what it is needed on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Grant {
    OnTarget(&'static str),
    OnLoadTables(&'static str),
    CreateDatabase,
    Engine(String),
    /// `SELECT` on the table of this name in `system`.
    System(&'static str),
}

impl Grant {
    /// The grant as `CHECK GRANT` takes it.
    fn sql(&self, target: &TableId) -> String {
        match self {
            Self::OnTarget(privilege) => format!("{privilege} ON {}", target.sql()),
            Self::OnLoadTables(privilege) => {
                let example = LoadTables::for_dry_run(target).get(Role::Stage);
                format!("{privilege} ON {}", example.sql())
            }
            Self::CreateDatabase => format!("CREATE DATABASE ON {}.*", quote(&target.database)),
            Self::System(table) => format!("SELECT ON system.{table}"),
            Self::Engine(engine) => format!("TABLE ENGINE ON {engine}"),
        }
    }
}

/// Fails with a `GRANT` statement for all of `grants` that the user lacks.
pub(crate) async fn require(client: &Client, target: &TableId, grants: &[Grant]) -> Result<()> {
    let Some(statement) = missing(client, target, grants).await? else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::Access, "the user lacks grants that this write needs")
        .with_hint(format!("as an administrator, run: {statement}")))
}

/// The narrowest `GRANT` statement for those of `grants` that the user lacks.
pub(crate) async fn missing(
    client: &Client,
    target: &TableId,
    grants: &[Grant],
) -> Result<Option<String>> {
    if has_all(client, target, grants).await? {
        return Ok(None);
    }
    let mut on_target = Vec::new();
    let mut on_load_tables = Vec::new();
    let mut others = Vec::new();
    for grant in grants {
        let (list, item) = match grant {
            Grant::OnTarget(privilege) => (&mut on_target, (*privilege).to_owned()),
            Grant::OnLoadTables(privilege) => (&mut on_load_tables, (*privilege).to_owned()),
            Grant::CreateDatabase | Grant::Engine(_) | Grant::System(_) => {
                (&mut others, grant.sql(target))
            }
        };
        if !list.contains(&item) && !has_all(client, target, std::slice::from_ref(grant)).await? {
            list.push(item);
        }
    }
    // Every server that can check grants also has grants on a prefix.
    let load_tables = format!("{}.{RESERVED}*", quote(&target.database));
    let mut clauses = Vec::new();
    for (privileges, tables) in [(on_target, target.sql()), (on_load_tables, load_tables)] {
        if !privileges.is_empty() {
            clauses.push(format!("{} ON {tables}", privileges.join(", ")));
        }
    }
    clauses.extend(others);
    Ok(Some(format!("GRANT {} TO {}", clauses.join(", "), quote(&client.connection().user))))
}

/// A server without `CHECK GRANT` is taken to allow everything.
pub(crate) async fn has_all(client: &Client, target: &TableId, grants: &[Grant]) -> Result<bool> {
    Ok(ask(client, target, grants).await?.unwrap_or(true))
}

/// Whether the server has `CHECK GRANT`.
pub(crate) async fn can_be_checked(client: &Client, target: &TableId) -> Result<bool> {
    Ok(ask(client, target, &[Grant::OnTarget("SELECT")]).await?.is_some())
}

async fn ask(client: &Client, target: &TableId, grants: &[Grant]) -> Result<Option<bool>> {
    if grants.is_empty() {
        return Ok(Some(true));
    }
    let grants: Vec<String> = grants.iter().map(|grant| grant.sql(target)).collect();
    match client.value::<u8>(&sql::catalog::check_grants(&grants)).await {
        Err(error) if error.code() == Some(code::SYNTAX_ERROR) => Ok(None),
        granted => Ok(Some(granted? == 1)),
    }
}
