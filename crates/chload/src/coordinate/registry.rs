//! Finding other loads by their tables, and telling the dead from the living.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::tables::{FORMAT, Label, LoadTables, Role};
use crate::base::error::{ErrorKind, Result};
use crate::schema::name::TableId;
use crate::schema::table::Engine;
use crate::server::http::Client;
use crate::server::replicas;
use crate::server::shard::Shard;
use crate::sql;

/// A row of [`sql::catalog::reserved_tables`].
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct ReservedTable {
    pub database: String,
    pub name: String,
    engine: String,
    pub comment: String,
    created_at: i64,
    /// The server's time.
    pub now: i64,
}

impl ReservedTable {
    pub fn id(&self) -> TableId {
        TableId::new(&self.database, &self.name)
    }

    pub fn has_ttl(&self) -> bool {
        Engine::parse(&self.engine).ttl().is_some()
    }

    pub fn is_replicated(&self) -> bool {
        Engine::parse(&self.engine).is_replicated()
    }
}

/// The tables whose names are chload's, in `database` or in all.
pub(crate) async fn reserved_tables(
    client: &Client,
    database: Option<&str>,
) -> Result<Vec<ReservedTable>> {
    client.rows(&sql::catalog::reserved_tables(database)).await
}

/// A load, as its tables show it.
#[derive(Clone, Debug)]
pub(crate) struct RegisteredLoad {
    pub tables: LoadTables,
    /// Whether its tables are of a later format, so that they must be left alone.
    pub is_newer: bool,
    /// Whether its tables are on all replicas, so that its heartbeats may come from another.
    is_replicated: bool,
    /// Each of its tables, with the seconds since it was created.
    ages: BTreeMap<Role, i64>,
}

/// The loads into `target`.
pub(crate) async fn loads_into(client: &Client, target: &TableId) -> Result<Vec<RegisteredLoad>> {
    Ok(listed_loads_into(&reserved_tables(client, Some(&target.database)).await?, target))
}

/// The same, from a `listing` of its database.
pub(super) fn listed_loads_into(
    listing: &[ReservedTable],
    target: &TableId,
) -> Vec<RegisteredLoad> {
    let mut loads = listed_loads(listing);
    loads.retain(|load| load.tables.target == *target);
    loads
}

/// The loads in `database`, or in all databases.
pub(crate) async fn loads(client: &Client, database: Option<&str>) -> Result<Vec<RegisteredLoad>> {
    Ok(listed_loads(&reserved_tables(client, database).await?))
}

fn listed_loads(tables: &[ReservedTable]) -> Vec<RegisteredLoad> {
    let mut loads = BTreeMap::new();
    let mut clones = Vec::new();
    for table in tables {
        let Some((id, role)) = Role::parse(&table.name) else {
            continue;
        };
        let key = (&table.database, id);
        // A clone has the target's comment, so only the load's other tables prove whose it is.
        if role == Role::Clone {
            clones.push(key);
            continue;
        }
        let Ok(label) = serde_json::from_str::<Label>(&table.comment) else {
            continue;
        };
        let load = loads.entry(key).or_insert_with(|| RegisteredLoad {
            tables: LoadTables {
                target: TableId::new(&table.database, &label.table),
                load: id.to_owned(),
            },
            is_newer: label.chload > FORMAT,
            is_replicated: false,
            ages: BTreeMap::new(),
        });
        load.is_replicated |= table.is_replicated();
        // The default database of a local server dates all its tables to 1970.
        let created_at =
            if table.created_at > 0 { table.created_at } else { label.at.unwrap_or(0) };
        load.ages.insert(role, table.now - created_at);
    }
    for key in clones {
        if let Some(load) = loads.get_mut(&key) {
            load.ages.insert(Role::Clone, load.age());
        }
    }
    loads.into_values().collect()
}

/// Seconds without a sign of life after which a load counts as dead.
pub(crate) fn expiry(client: &Client) -> i64 {
    i64::try_from(client.connection().lease_expiry.as_secs()).unwrap_or(i64::MAX)
}

impl RegisteredLoad {
    pub fn id(&self) -> &str {
        &self.tables.load
    }

    pub fn has(&self, role: Role) -> bool {
        self.ages.contains_key(&role)
    }

    /// Seconds since its oldest table was created.
    pub fn age(&self) -> i64 {
        self.ages.values().copied().max().unwrap_or(0)
    }

    fn age_of_newest_table(&self) -> i64 {
        self.ages.values().copied().min().unwrap_or(0)
    }

    /// Fetches its latest heartbeats from the replica that it runs on, and says whether they came.
    pub async fn catch_up(&self, client: &Client) -> Result<bool> {
        if !self.is_replicated || !self.has(Role::Heartbeat) {
            return Ok(true);
        }
        let patience = client.connection().lease_expiry / 3;
        match replicas::sync_within(client, &self.tables.get(Role::Heartbeat), patience).await {
            Err(error) if error.kind() == ErrorKind::TableNotFound => Ok(true),
            caught_up => caught_up,
        }
    }

    /// Seconds since its last sign of life, by the server's clock.
    pub async fn silence(&self, client: &Client) -> Result<i64> {
        let since_creation = self.age_of_newest_table();
        if !self.has(Role::Heartbeat) {
            return Ok(since_creation);
        }
        match client.value::<i64>(&sql::define::silence(&self.tables.get(Role::Heartbeat))).await {
            // It has just cleaned up after itself.
            Err(error) if error.kind() == ErrorKind::TableNotFound => Ok(0),
            since_beat => Ok(since_creation.min(since_beat?)),
        }
    }

    pub async fn is_dead(&self, client: &Client) -> Result<bool> {
        if self.is_newer || self.age_of_newest_table() < expiry(client) {
            return Ok(false);
        }
        if self.silence(client).await? < expiry(client) {
            return Ok(false);
        }
        // Beats that do not come may be on a replica that has died, and a takeover is always safe.
        self.catch_up(client).await?;
        Ok(self.silence(client).await? >= expiry(client))
    }

    /// Its tables, but for the one of a committed append.
    pub fn disposable_tables(&self) -> Vec<TableId> {
        let roles = self.ages.keys().filter(|role| **role != Role::Moves);
        roles.map(|role| self.tables.get(*role)).collect()
    }

    /// Drops its [`Self::disposable_tables`]. If it is only paused, it then has nothing left to
    /// publish from.
    pub async fn retire(&self, client: &Client) -> Result<()> {
        let mut roles: BTreeSet<Role> = self.ages.keys().copied().collect();
        roles.remove(&Role::Moves);
        if self.has(Role::Lease) {
            // This replica may have yet to carry out a statement that reads from the load's tables.
            Shard::observe(client, &self.tables.target).await?.sync().await?;
            if !self.has(Role::Clone) {
                // It may have died while the old table of an exchange was detached.
                let attach = sql::define::attach(&self.tables.get(Role::Clone));
                let _ = client.impatient().run(&attach).await;
            }
            // It may have created these since it was listed.
            roles.extend([Role::Clone, Role::Stage, Role::Spare]);
        }
        for role in roles {
            client.run(&sql::define::drop_table(&self.tables.get(role))).await?;
        }
        Ok(())
    }
}
