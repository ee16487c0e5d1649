//! Whether an input has been loaded before.

use std::collections::{HashMap, HashSet};

use super::ledger::Ledger;
use super::record::{Receipt, Record};
use super::registry;
use super::tables::Role;
use crate::base::error::{Error, Result};
use crate::schema::name::TableId;
use crate::server::http::Client;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum LoadStatus {
    New,
    /// This load committed an append of the input, and has not finished it.
    Interrupted {
        load: String,
    },
    /// This load has published all of the input.
    Landed {
        load: String,
    },
}

impl LoadStatus {
    /// Looks `receipt` up in the ledger of `target`, which exists.
    pub async fn of(client: &Client, target: &TableId, receipt: &Receipt) -> Result<Self> {
        let Some(first) = receipt.first() else {
            return Ok(Self::New);
        };
        let Some(ledger) = Ledger::find(client, target).await? else {
            return Ok(Self::New);
        };
        // The tables are listed before the ledger is read, since a load writes `Done` before it
        // drops its `_moves` table. In the other order, one that finishes meanwhile shows neither.
        let loads = registry::loads_into(client, target).await?;
        let is_committed =
            |id: &str| loads.iter().any(|load| load.id() == id && load.has(Role::Moves));

        let only_key = if receipt.len() == 1 { Some(key(first)) } else { None };
        let wanted: HashMap<_, _> = receipt.iter().map(|record| (key(record), record)).collect();
        let mut entries = ledger.entries(first.kind(), only_key).await?;
        entries.retain(|entry| wanted.contains_key(key(&entry.record)));
        entries.retain(|entry| entry.is_done || is_committed(&entry.load));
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
        let load = last.load.clone();
        Ok(if last.is_done { Self::Landed { load } } else { Self::Interrupted { load } })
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
