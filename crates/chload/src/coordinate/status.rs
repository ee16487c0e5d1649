//! Whether an input has been loaded before.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::ledger::Ledger;
use super::record::{Commit, Receipt, Record};
use super::registry;
use super::tables::Role;
use crate::base::error::{Error, Result};
use crate::server::shard::Shard;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum LoadStatus {
    New,
    /// This load committed an append of the input, and has not finished it.
    UnfinishedMove {
        load: String,
    },
    /// These loads committed an append of the input to a replicated table, perhaps on another
    /// replica, and have not finished it. The `commit` is that of the last.
    UnfinishedAttach {
        loads: Vec<String>,
        commit: Box<Commit>,
    },
    /// This load has published all of the input.
    Landed {
        load: String,
    },
}

impl LoadStatus {
    /// Looks `receipt` up in the ledger of `shard`, whose table exists.
    pub async fn of(shard: &Shard, receipt: &Receipt) -> Result<Self> {
        let Some(first) = receipt.first() else {
            return Ok(Self::New);
        };
        let Some(ledger) = Ledger::find(shard).await? else {
            return Ok(Self::New);
        };
        // The tables are listed before the ledger is read, since a load writes `Done` before it
        // drops its `_moves` table. In the other order, one that finishes meanwhile shows neither.
        let loads = registry::loads_into(&shard.client, &shard.id).await?;
        let has_moves =
            |id: &str| loads.iter().any(|load| load.id() == id && load.has(Role::Moves));

        let only_key = if receipt.len() == 1 { Some(key(first)) } else { None };
        let wanted: HashMap<_, _> = receipt.iter().map(|record| (key(record), record)).collect();
        let mut entries = ledger.entries(first.kind(), only_key).await?;
        entries.retain(|entry| wanted.contains_key(key(&entry.record)));
        let mut commits = BTreeMap::new();
        if shard.is_replicated() && entries.iter().any(|entry| !entry.is_done) {
            commits.extend(ledger.open_ends().await?.commits);
            commits.retain(|load, _| entries.iter().any(|entry| entry.load == *load));
        }
        entries.retain(|entry| {
            entry.is_done || commits.contains_key(&entry.load) || has_moves(&entry.load)
        });
        let Some(last) = entries.last() else {
            return Ok(Self::New);
        };

        let mut found = HashSet::new();
        for record in entries.iter().map(|entry| &entry.record) {
            if wanted.get(key(record)) != Some(&record) {
                return Err(other_input(record));
            }
            found.insert(key(record));
        }
        if found.len() < wanted.len() {
            return Err(Error::conflict("another process has loaded a part of this input"));
        }

        // A load that was paused may have committed after another had finished.
        let done = entries.iter().filter(|entry| entry.is_done);
        let landed: HashSet<_> = done.clone().map(|entry| key(&entry.record)).collect();
        let Some(open) = entries.iter().rfind(|entry| !landed.contains(key(&entry.record))) else {
            return Ok(Self::Landed {
                load: done.clone().next_back().unwrap_or(last).load.clone(),
            });
        };
        let Some(commit) = commits.remove(&open.load) else {
            return Ok(Self::UnfinishedMove { load: open.load.clone() });
        };
        let loads = commits.into_keys().chain([open.load.clone()]).collect();
        Ok(Self::UnfinishedAttach { loads, commit: Box::new(commit) })
    }
}

/// The key of a receipt's record, which does not depend on the load that wrote it.
fn key(record: &Record) -> &str {
    record.key("")
}

/// The error for a record that has the receipt's key, and stands for other input.
fn other_input(record: &Record) -> Error {
    if let Record::Load { id, .. } = record {
        return Error::config(format!("the load id {id:?} was already used for other input"))
            .with_hint("give each input its own id");
    }
    Error::conflict(format!("another process has loaded another version of {}", key(record)))
}
