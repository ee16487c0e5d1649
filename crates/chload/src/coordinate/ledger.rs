//! What has landed, kept in the target's database so that no client needs to remember it.

use std::sync::Arc;

use bytes::Bytes;

use super::record::{Intent, Record, RecordKind};
use super::registry;
use super::tables::{FORMAT, Label};
use crate::base::error::{Error, Result};
use crate::schema::name::TableId;
use crate::server::catalog;
use crate::server::http::{Client, Upload};
use crate::sql;

/// A record, as it was read from the ledger.
#[derive(Clone, Debug)]
pub(crate) struct LedgerEntry {
    pub record: Record,
    /// The load that wrote it.
    pub load: String,
    /// Whether that load has also written [`Record::Done`].
    pub is_done: bool,
}

/// The ledger's rows about one table.
pub(crate) struct Ledger<'a> {
    client: &'a Client,
    target: &'a TableId,
    table: TableId,
}

impl<'a> Ledger<'a> {
    /// The ledger, if the database has one.
    pub async fn find(client: &'a Client, target: &'a TableId) -> Result<Option<Self>> {
        let tables = registry::reserved_tables(client, Some(&target.database)).await?;
        let Some(found) = tables.iter().find(|table| table.name == sql::ledger::NAME) else {
            return Ok(None);
        };
        let table = target.sibling(&found.name);
        let label = serde_json::from_str::<Label>(&found.comment);
        if !label.is_ok_and(|label| label.chload <= FORMAT) {
            let message = format!("{table} was not made by this or an earlier version of chload");
            return Err(Error::config(message).with_hint("upgrade chload"));
        }
        Ok(Some(Self { client, target, table }))
    }

    /// The ledger, which is created if need be.
    pub async fn open(client: &'a Client, target: &'a TableId) -> Result<Self> {
        if let Some(ledger) = Self::find(client, target).await? {
            return Ok(ledger);
        }
        let table = target.sibling(sql::ledger::NAME);
        let replicates = catalog::replicates(client, &target.database).await?;
        let engine = if replicates { "ReplicatedMergeTree" } else { "MergeTree" };
        let label = Label { chload: FORMAT, table: String::new(), at: None };
        client.run(&sql::ledger::create(&table, engine, &label.text())).await?;
        Ok(Self { client, target, table })
    }

    /// The entries of `kind` since the target was created, oldest first; with a `key`, only its own.
    pub async fn entries(&self, kind: RecordKind, key: Option<&str>) -> Result<Vec<LedgerEntry>> {
        let statement = sql::ledger::entries(&self.table, self.target, kind.word(), key);
        let rows: Vec<(String, String, String, u8)> = self.client.rows(&statement).await?;
        let mut entries = Vec::new();
        for (key, value, load, is_done) in rows {
            let Some(record) = Record::parse(kind, &key, &value) else {
                let Self { table, target, .. } = self;
                let kind = kind.word();
                let message =
                    format!("the `{kind}` row {key:?} for {target} in {table} is damaged");
                return Err(Error::config(message));
            };
            entries.push(LedgerEntry { record, load, is_done: is_done == 1 });
        }
        Ok(entries)
    }

    /// The intent of `load`, unless that load is done or was for an earlier table of this name.
    pub async fn unfinished_intent(&self, load: &str) -> Result<Option<Intent>> {
        match self.entries(RecordKind::Intent, Some(load)).await?.pop() {
            Some(LedgerEntry { record: Record::Intent(intent), is_done: false, .. }) => {
                Ok(Some(intent))
            }
            _ => Ok(None),
        }
    }

    /// Adds `records` in the name of `load`. They land together, and do no harm if they land twice.
    pub async fn add(&self, load: &str, records: &[Record]) -> Result<()> {
        let mut lines = String::new();
        for record in records {
            let target = &self.target.table;
            let row = [target, record.kind().word(), record.key(load), &record.value(), load];
            lines += &format!("{}\n", serde_json::json!(row));
        }
        let body = Bytes::from(lines);
        let size = body.len();
        let upload: Upload = Arc::new(move || Box::new(std::iter::once(body.clone())));
        self.client.insert(&sql::ledger::insert(&self.table), upload, size).await?;
        Ok(())
    }
}
