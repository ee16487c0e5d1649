//! Finding other loads by their tables, and clearing away those that died.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::lease;
use super::workspace::{FORMAT, Label, Role, Workspace};
use crate::base::error::{ErrorKind, Result};
use crate::base::monitor::Monitor;
use crate::schema::name::{TableId, random_id};
use crate::server::catalog;
use crate::server::http::Client;
use crate::server::topology::Shard;
use crate::sql;

/// Seconds without a heartbeat after which a load counts as dead.
const EXPIRY: i64 = 15;

/// A load, as its tables show it.
#[derive(Clone, Debug)]
pub(super) struct Load {
    pub id: String,
    pub target: TableId,
    /// Each with its age in seconds, in the order in which to drop them.
    tables: BTreeMap<Role, i64>,
    /// Whether its tables are of a later format, so that they must be left alone.
    is_newer: bool,
}

/// The loads in `database`, or in all databases.
pub(super) async fn loads(client: &Client, database: Option<&str>) -> Result<Vec<Load>> {
    let rows: Vec<(String, String, String, i64, i64)> =
        client.rows(&sql::catalog::reserved_tables(database)).await?;
    let mut loads: BTreeMap<(&str, &str), Load> = BTreeMap::new();
    let mut clones = Vec::new();
    for (database, name, comment, made, now) in &rows {
        match (Role::parse(name), serde_json::from_str::<Label>(comment)) {
            // A clone has the target's comment, and is vouched for by the load's other tables.
            (Some((id, Role::Clone)), _) => clones.push((database.as_str(), id)),
            (Some((id, role)), Ok(label)) => {
                let load = loads.entry((database, id)).or_insert_with(|| Load {
                    id: id.to_owned(),
                    target: TableId::new(database, &label.table),
                    tables: BTreeMap::new(),
                    is_newer: label.chload > FORMAT,
                });
                // The default database of a local server dates all its tables to 1970.
                let made = if *made > 0 { *made } else { label.at.unwrap_or(0) };
                load.tables.insert(role, now - made);
            }
            _ => {}
        }
    }
    for key in clones {
        if let Some(load) = loads.get_mut(&key) {
            let age = load.tables.values().copied().max().unwrap_or(0);
            load.tables.insert(Role::Clone, age);
        }
    }
    Ok(loads.into_values().collect())
}

impl Load {
    pub fn has(&self, role: Role) -> bool {
        self.tables.contains_key(&role)
    }

    pub fn table(&self, role: Role) -> TableId {
        role.table(&self.target.database, &self.id)
    }

    /// Seconds since its last sign of life, by the server's clock.
    async fn silence(&self, client: &Client) -> Result<i64> {
        let created = self.tables.values().copied().min().unwrap_or(0);
        if !self.has(Role::Pulse) {
            return Ok(created);
        }
        match client.value::<i64>(&sql::define::silence(&self.table(Role::Pulse))).await {
            // It has just cleaned up after itself.
            Err(error) if error.kind() == ErrorKind::TableNotFound => Ok(0),
            beat => Ok(created.min(beat?)),
        }
    }

    pub async fn is_dead(&self, client: &Client) -> Result<bool> {
        let is_young = self.tables.values().any(|age| *age < EXPIRY);
        Ok(!self.is_newer && !is_young && self.silence(client).await? >= EXPIRY)
    }

    /// Drops its tables, but for one whose rows are promised to the target. If it is only paused, it
    /// is then left with nothing to publish from.
    pub async fn retire(&self, client: &Client) -> Result<Vec<TableId>> {
        if self.has(Role::Lease) && !self.has(Role::Clone) {
            // It may have died while the old table of an exchange was detached.
            let _ = client.impatient().run(&sql::define::attach(&self.table(Role::Clone))).await;
        }
        // It may have made these since it was looked at.
        let sources =
            [Role::Clone, Role::Stage, Role::Spare].into_iter().filter(|_| self.has(Role::Lease));
        let mut roles: Vec<Role> = self.tables.keys().copied().chain(sources).collect();
        roles.sort_unstable();
        roles.dedup();
        let mut dropped = Vec::new();
        for role in roles.into_iter().filter(|role| *role != Role::Moves) {
            client.run(&sql::define::drop_table(&self.table(role))).await?;
            dropped.extend(self.has(role).then(|| self.table(role)));
        }
        Ok(dropped)
    }
}

/// What [`crate::Destination::clean`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Cleaned {
    /// The temporary tables and staged objects that were removed.
    pub removed: Vec<String>,
    /// The tables whose interrupted appends were finished.
    pub finished: Vec<String>,
    /// How many loads were left alone, because they are alive or too recent.
    pub spared: u64,
}

/// Clears away the dead loads that began at least `older_than` ago.
pub(crate) async fn clean(
    client: &Client,
    database: Option<&str>,
    older_than: Duration,
    dry_run: bool,
) -> Result<Cleaned> {
    let mut cleaned = Cleaned::default();
    let mut failure = None;
    for load in dead_loads(client, database, older_than, &mut cleaned.spared).await? {
        let removed = match dry_run {
            true => load
                .tables
                .keys()
                .filter(|role| **role != Role::Moves)
                .map(|role| load.table(*role))
                .collect(),
            false => load.retire(client).await?,
        };
        cleaned.removed.extend(removed.iter().map(TableId::to_string));
        if load.has(Role::Moves) {
            let finished =
                if dry_run { Ok(()) } else { finish_appends(client, &load.target).await };
            match finished {
                Ok(()) => cleaned.finished.push(load.target.to_string()),
                Err(error) => failure = Some(error),
            }
        }
    }
    failure.map_or(Ok(cleaned), Err)
}

/// Watches each load until it gives a sign of life or has been silent for too long. Age alone
/// cannot tell a slow load from a dead one.
async fn dead_loads(
    client: &Client,
    database: Option<&str>,
    older_than: Duration,
    spared: &mut u64,
) -> Result<Vec<Load>> {
    let mut dead = Vec::new();
    let mut watched: Option<BTreeMap<String, i64>> = None;
    while watched.as_ref().is_none_or(|watched| !watched.is_empty()) {
        let mut undecided = BTreeMap::new();
        for load in loads(client, database).await? {
            let before =
                watched.as_ref().map_or(Some(i64::MIN), |watched| watched.get(&load.id).copied());
            let Some(before) = before else { continue };
            let age = load.tables.values().copied().max().unwrap_or(0);
            let silence = load.silence(client).await?;
            if load.is_newer || silence < before || (age.max(0) as u64) < older_than.as_secs() {
                *spared += 1;
            } else if silence >= EXPIRY {
                dead.push(load);
            } else {
                undecided.insert(load.id, silence);
            }
        }
        if !undecided.is_empty() {
            if watched.is_none() {
                tracing::info!("waiting up to {EXPIRY} s to tell live loads from dead ones");
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        watched = Some(undecided);
    }
    Ok(dead)
}

/// Finishes the interrupted appends to `target`, which taking its lease does.
pub(crate) async fn finish_appends(client: &Client, target: &TableId) -> Result<()> {
    let all = loads(client, Some(&target.database)).await?;
    if !all.iter().any(|load| load.target == *target && load.has(Role::Moves)) {
        return Ok(());
    }
    let place = Shard::of(client, target, catalog::observe(client, target).await?).await?;
    let work = Workspace::at(&place, &random_id()?);
    let taken = lease::take(&work, &Monitor::new()).await;
    work.close().await;
    taken?.pop().map_or(Ok(()), |(_, error)| Err(error))
}
