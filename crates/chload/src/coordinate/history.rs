//! The ledger's records of what was done to a table, and by whom.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::ledger::Ledger;
use super::record::{Record, RecordKind};
use super::registry::{self, ReservedTable};
use crate::base::error::{ErrorKind, Result};
use crate::base::history::HistoryEntry;
use crate::base::time::rfc3339;
use crate::server::http::Client;
use crate::server::replicas;
use crate::server::shard::Shard;
use crate::sql;

/// The version of [`StoredEntry`].
const ENTRY_FORMAT: u32 = 1;

/// The value of a `history` row. The entry's time is that of the row.
#[derive(Serialize, Deserialize)]
struct StoredEntry {
    chload: u32,
    entry: HistoryEntry,
}

/// The rows of one or more ledgers.
#[derive(Debug, Default)]
pub(crate) struct History {
    /// By their ids, each with its time in microseconds.
    pub entries: BTreeMap<String, (i64, HistoryEntry)>,
    /// The ids of the changes that were taken back, whether or not they have an entry.
    pub undone: BTreeSet<String>,
}

/// Whether `listing` has the ledger of `shard`, with all that a history needs.
pub(crate) fn has_ledger(shard: &Shard, listing: &[ReservedTable]) -> bool {
    let ledger = Ledger::table_for(shard);
    listing.iter().any(|table| table.id() == ledger && table.has_ttl())
}

/// Adds `entry` to the ledger of `shard`, whose database has the tables of this `listing`.
pub(crate) async fn record(
    shard: &Shard,
    listing: &[ReservedTable],
    entry: &HistoryEntry,
) -> Result<()> {
    let stored = StoredEntry { chload: ENTRY_FORMAT, entry: entry.clone() };
    let record = Record::History {
        id: entry.id.clone(),
        entry: serde_json::to_string(&stored).unwrap_or_default(),
    };
    Ledger::open_among(shard, listing).await?.add(&entry.id, &[record]).await?;

    let ledger = Ledger::table_for(shard);
    if listing.iter().any(|table| table.id() == ledger && !table.has_ttl())
        && let Err(error) = shard.client.run(&sql::ledger::add_expiry(&ledger)).await
    {
        tracing::debug!("the history in {ledger} will not expire: {}", error.message());
    }
    Ok(())
}

impl History {
    /// That of one table.
    pub async fn of_table(shard: &Shard) -> Result<Self> {
        let mut history = Self::default();
        // A user who may only read gets what this replica has.
        allow_denial(Ledger::join(shard).await)?;
        let ledger = Ledger::table_for(shard);
        // A table's own ledger is one for all its names.
        let target = if shard.keeper.is_some() { None } else { Some(shard.id.table.as_str()) };
        for table in registry::reserved_tables(&shard.client, Some(&shard.id.database)).await? {
            if table.id() == ledger {
                history.read(&shard.client, &table, target).await?;
            }
        }
        Ok(history)
    }

    /// That of all tables whose ledgers are on the servers behind an address, in `database` or in all.
    pub async fn of_all(client: &Client, database: Option<&str>) -> Result<Self> {
        let mut history = Self::default();
        for server in replicas::each_server(client).await? {
            for table in registry::reserved_tables(&server, database).await? {
                if table.name.starts_with(sql::ledger::NAME) && !table.name.ends_with("_claims") {
                    allow_denial(history.read(&server, &table, None).await)?;
                }
            }
        }
        Ok(history)
    }

    async fn read(
        &mut self,
        client: &Client,
        ledger: &ReservedTable,
        target: Option<&str>,
    ) -> Result<()> {
        if ledger.is_replicated() {
            allow_denial(replicas::sync(client, &ledger.id()).await)?;
        }
        let rows: Vec<(String, String, String, i64)> =
            client.rows(&sql::ledger::history(&ledger.id(), target)).await?;
        for (kind, id, value, at) in rows {
            if kind == RecordKind::Undone.word() {
                self.undone.insert(id);
            } else if let Ok(StoredEntry { entry, .. }) = serde_json::from_str(&value) {
                let time = rfc3339(at.div_euclid(1_000_000));
                self.entries.insert(id, (at, HistoryEntry { time, ..entry }));
            }
        }
        Ok(())
    }

    pub fn newest_first(self) -> Vec<HistoryEntry> {
        let mut entries: Vec<_> = self.entries.into_values().collect();
        entries.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
        let marked = |(_, entry): (_, HistoryEntry)| HistoryEntry {
            undone: self.undone.contains(&entry.id),
            ..entry
        };
        entries.into_iter().map(marked).collect()
    }
}

fn allow_denial(result: Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() == ErrorKind::Access => Ok(()),
        other => other,
    }
}
