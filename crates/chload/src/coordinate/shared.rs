//! The names and Keeper paths of the tables that a replicated target has of its own. They are a
//! stored format.
//!
//! Each lives at the target's Keeper path with a suffix, and under the target's replica name. So it
//! has the same replicas, and each of them can create it when it is first needed.

use super::registry;
use super::tables::{FORMAT, Label};
use crate::base::error::Result;
use crate::schema::keeper::KeeperPath;
use crate::schema::name::TableId;
use crate::server::catalog;
use crate::server::http::{Client, code};
use crate::sql::{self, Statement};

const CLAIMS: &str = "_claims";

pub(super) struct SharedTable {
    pub id: TableId,
    pub keeper: KeeperPath,
    pub comment: String,
}

impl SharedTable {
    pub fn ledger(target: &TableId, keeper: &KeeperPath) -> Self {
        Self::new(target, keeper, "")
    }

    pub fn claims(target: &TableId, keeper: &KeeperPath) -> Self {
        Self::new(target, keeper, CLAIMS)
    }

    /// Runs the `statement` that creates this table if it is missing.
    pub async fn create(&self, client: &Client, statement: &Statement) -> Result<()> {
        match client.run(statement).await {
            Err(error) if error.code() == Some(code::REPLICA_ALREADY_EXISTS) => {
                let TableId { database, table } = &self.id;
                Err(error.with_hint(format!(
                    "if the target was moved from another database, also move {table} from there to {database}; \
                     if this server was rebuilt, remove that replica with SYSTEM DROP REPLICA … FROM ZKPATH"
                )))
            }
            created => created.map(drop),
        }
    }

    fn new(target: &TableId, keeper: &KeeperPath, suffix: &str) -> Self {
        let KeeperPath { path, replica } = keeper;
        let hash = twox_hash::XxHash3_128::oneshot(format!("{path}\n{replica}").as_bytes()) as u64;
        let name = sql::ledger::NAME;
        Self {
            id: target.sibling(&format!("{name}_{hash:016x}{suffix}")),
            keeper: keeper.sibling(&format!("{name}{suffix}")),
            comment: Label { chload: FORMAT, table: target.table.clone(), at: None }.text(),
        }
    }
}

/// The tables of claims whose targets are gone, in `database` or in all.
pub(crate) async fn unused_claims(client: &Client, database: Option<&str>) -> Result<Vec<TableId>> {
    let mut unused = Vec::new();
    for table in registry::reserved_tables(client, database).await? {
        if !table.name.starts_with(sql::ledger::NAME) || !table.name.ends_with(CLAIMS) {
            continue;
        }
        let label = serde_json::from_str::<Label>(&table.comment).ok();
        let Some(label) = label.filter(|label| label.chload <= FORMAT) else {
            continue;
        };
        // A renamed target keeps its claims, so any load in the database may be using them.
        let target = TableId::new(&table.database, &label.table);
        if catalog::observe(client, &target).await?.is_none()
            && registry::loads(client, Some(&table.database)).await?.is_empty()
        {
            unused.push(target.sibling(&table.name));
        }
    }
    Ok(unused)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tables_have_their_names_and_paths_of_format_2() {
        let keeper = KeeperPath { path: "/ch/{shard}/t".into(), replica: "{replica}".into() };
        let target = TableId::new("db", "t");
        let described =
            |table: SharedTable| format!("{} {} {}", table.id, table.keeper.path, table.comment);
        insta::assert_snapshot!(described(SharedTable::ledger(&target, &keeper)), @r#"db._chload_ledger_7eea45b204eeb955 /ch/{shard}/t_chload_ledger {"chload":2,"table":"t"}"#);
        insta::assert_snapshot!(described(SharedTable::claims(&target, &keeper)), @r#"db._chload_ledger_7eea45b204eeb955_claims /ch/{shard}/t_chload_ledger_claims {"chload":2,"table":"t"}"#);
    }
}
