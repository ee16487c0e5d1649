//! What has landed, kept in the target's database so that no client needs to remember it.

use std::sync::Arc;

use bytes::Bytes;

use super::workspace::{FORMAT, Label};
use crate::base::error::{Error, Result};
use crate::schema::name::TableId;
use crate::server::catalog;
use crate::server::http::Client;
use crate::sql;

/// What a write enters in the ledger: names for its input, each with a fingerprint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Receipt {
    /// What the names are: `load` for a load id, `file` or `version` for a subscriber.
    pub kind: &'static str,
    pub entries: Vec<(String, String)>,
}

/// One row of the ledger.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub key: String,
    pub value: String,
    pub load: String,
    /// Until its load is done, an entry is only an intention.
    pub done: bool,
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
        let listing = sql::catalog::reserved_tables(Some(&target.database));
        let tables: Vec<(String, String, String, i64, i64)> = client.rows(&listing).await?;
        let Some((_, name, comment, ..)) =
            tables.iter().find(|(_, name, ..)| name == sql::ledger::NAME)
        else {
            return Ok(None);
        };
        let table = target.sibling(name);
        match serde_json::from_str::<Label>(comment) {
            Ok(label) if label.chload <= FORMAT => Ok(Some(Self { client, target, table })),
            _ => Err(Error::config(format!(
                "{table} was not made by this or an earlier version of chload"
            ))
            .with_hint("upgrade chload")),
        }
    }

    /// The ledger, which is created if need be.
    pub async fn open(client: &'a Client, target: &'a TableId) -> Result<Self> {
        if let Some(ledger) = Self::find(client, target).await? {
            return Ok(ledger);
        }
        let table = target.sibling(sql::ledger::NAME);
        let replicates = catalog::replicates(client, &target.database).await?;
        let engine = if replicates { "ReplicatedMergeTree" } else { "MergeTree" };
        client.run(&sql::ledger::create(&table, engine, &Label::text("", None))).await?;
        Ok(Self { client, target, table })
    }

    /// The entries of `kind`, or of those only `keys`, oldest first.
    pub async fn entries(&self, kind: &str, keys: Option<&[&str]>) -> Result<Vec<Entry>> {
        let statement = sql::ledger::entries(&self.table, self.target, kind, keys);
        let rows: Vec<(String, String, String, u8)> = self.client.rows(&statement).await?;
        let entry = |(key, value, load, done)| Entry { key, value, load, done: done == 1 };
        Ok(rows.into_iter().map(entry).collect())
    }

    /// Adds rows of a kind, a key and a value, all in one part.
    pub async fn add(&self, load: &str, rows: &[[&str; 3]]) -> Result<()> {
        let line = |[kind, key, value]: &[&str; 3]| {
            serde_json::json!([self.target.table, kind, key, value, load]).to_string() + "\n"
        };
        let body = Bytes::from(rows.iter().map(line).collect::<String>());
        let size = body.len();
        let upload = Arc::new(move || Box::new([body.clone()].into_iter()) as Box<_>);
        self.client.insert(&sql::ledger::insert(&self.table), upload, size).await.map(drop)
    }

    /// Makes the entries of `load` count.
    pub async fn mark_done(&self, load: &str) -> Result<()> {
        self.add(load, &[["done", load, ""]]).await
    }

    /// Voids what was entered for an earlier table of the same name.
    pub async fn mark_created(&self, load: &str) -> Result<()> {
        self.add(load, &[["created", "", ""]]).await
    }
}

impl Receipt {
    pub(super) fn rows(&self) -> Vec<[&str; 3]> {
        self.entries.iter().map(|(key, value)| [self.kind, key, value]).collect()
    }
}
