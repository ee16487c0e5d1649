//! What has landed, kept in the target's database so that no client needs to remember it.

use std::sync::Arc;

use bytes::Bytes;

use super::record::{Commit, Intent, Record, RecordKind};
use super::registry::{self, ReservedTable};
use super::shared::SharedTable;
use super::tables::{FIRST_FORMAT, FORMAT, Label, Role};
use super::workspace::Workspace;
use crate::base::error::{Error, Result};
use crate::schema::name::TableId;
use crate::schema::table::Replication;
use crate::server::http::{Client, Upload};
use crate::server::replicas;
use crate::server::shard::Shard;
use crate::sql;
use crate::sql::ledger::LedgerTables;

/// A record, as it was read from the ledger.
#[derive(Clone, Debug)]
pub(crate) struct LedgerEntry {
    pub record: Record,
    /// The load that wrote it.
    pub load: String,
    /// Whether that load has also written [`Record::Done`].
    pub is_done: bool,
}

/// The loads that have set out to change a replicated target, and have not said how it ended.
#[derive(Debug, Default)]
pub(crate) struct OpenEnds {
    pub creations: Vec<String>,
    pub commits: Vec<(String, Commit)>,
}

/// The ledger's rows about one table. They are in the ledger of its database or, if it has a
/// [`Shard::keeper`], in one of its own. Rows that the former has about such a table count too.
pub(crate) struct Ledger<'a> {
    shard: &'a Shard,
    tables: LedgerTables,
    /// The one of `tables` that has other replicas.
    replicated: Option<TableId>,
}

impl<'a> Ledger<'a> {
    /// The ledger, if this server has one. Only after [`Self::join`] is it that of all replicas.
    pub async fn find(shard: &'a Shard) -> Result<Option<Self>> {
        let ledger = Self::observe(shard).await?;
        let LedgerTables { of_database, of_target } = &ledger.tables;
        Ok(if of_database.is_some() || of_target.is_some() { Some(ledger) } else { None })
    }

    async fn observe(shard: &'a Shard) -> Result<Self> {
        Self::among(shard, &Self::listing(shard).await?)
    }

    async fn listing(shard: &Shard) -> Result<Vec<ReservedTable>> {
        registry::reserved_tables(&shard.client, Some(&shard.id.database)).await
    }

    fn among(shard: &'a Shard, listing: &[ReservedTable]) -> Result<Self> {
        let mut ledger = Self { shard, tables: LedgerTables::default(), replicated: None };
        let own = Self::table_for(shard);
        for found in listing {
            let table = shard.id.sibling(&found.name);
            if found.name == sql::ledger::NAME {
                ledger.tables.of_database = Some(table.clone());
            } else if table == own {
                ledger.tables.of_target = Some(table.clone());
            } else {
                continue;
            }
            let label = serde_json::from_str::<Label>(&found.comment);
            if !label.is_ok_and(|label| label.chload <= FORMAT) {
                let message =
                    format!("{table} was not made by this or an earlier version of chload");
                return Err(Error::config(message).with_hint("upgrade chload"));
            }
            if found.is_replicated() {
                ledger.replicated = Some(table);
            }
        }
        Ok(ledger)
    }

    /// The table that takes the records about `shard`.
    pub(super) fn table_for(shard: &Shard) -> TableId {
        match &shard.keeper {
            Some(keeper) => SharedTable::ledger(&shard.id, keeper).id,
            None => shard.id.sibling(sql::ledger::NAME),
        }
    }

    /// The ledger, which is created if need be.
    pub async fn open(shard: &'a Shard) -> Result<Self> {
        Self::open_among(shard, &Self::listing(shard).await?).await
    }

    /// The same, given the `listing` of chload's tables in its database.
    pub(super) async fn open_among(shard: &'a Shard, listing: &[ReservedTable]) -> Result<Self> {
        let ledger = Self::among(shard, listing)?;
        if shard.keeper.is_some() {
            // Parts that are on one replica alone could not be read while that one is down.
            if ledger.tables.of_target.is_none() {
                Self::create_on_other_replicas(shard).await?;
            }
            return ledger.with_own_table().await;
        }
        if ledger.tables.of_database.is_some() {
            return Ok(ledger);
        }
        let replicates = shard.replication == Replication::ByDatabase;
        let engine = if replicates { "ReplicatedMergeTree" } else { "MergeTree" };
        let table = Self::table_for(shard);
        let label = Label { chload: FIRST_FORMAT, table: String::new(), at: None };
        shard.client.run(&sql::ledger::create(&table, engine, &label.text())).await?;
        let replicated = if replicates { Some(table.clone()) } else { None };
        let tables = LedgerTables { of_database: Some(table), of_target: None };
        Ok(Self { shard, tables, replicated })
    }

    /// Makes sure that this replica has the ledger that the target's other replicas may have.
    pub async fn join(shard: &Shard) -> Result<()> {
        if shard.keeper.is_some() {
            Ledger::open(shard).await?;
        }
        Ok(())
    }

    /// Has each replicated table that this server's ledgers know join its own, in `database` or all.
    pub async fn share_all(client: &Client, database: Option<&str>) -> Result<()> {
        for found in registry::reserved_tables(client, database).await? {
            if found.name != sql::ledger::NAME || found.is_replicated() {
                continue;
            }
            let ledger = TableId::new(&found.database, &found.name);
            for target in client.column::<String>(&sql::ledger::targets(&ledger)).await? {
                Ledger::join(&Shard::observe(client, &ledger.sibling(&target)).await?).await?;
            }
        }
        Ok(())
    }

    /// Creates the target's own ledger, and gives it the rows of this server's other one.
    async fn with_own_table(mut self) -> Result<Self> {
        let Shard { client, id, keeper: Some(keeper), .. } = self.shard else {
            return Ok(self);
        };
        let own = SharedTable::ledger(id, keeper);
        if self.tables.of_target.is_none() {
            own.create(client, &sql::ledger::create_at(&own.id, &own.keeper, &own.comment)).await?;
        }
        if let Some(local) = &self.tables.of_database {
            client.run(&sql::ledger::copy(local, &own.id, id)).await?;
        }
        self.tables.of_target = Some(own.id.clone());
        self.replicated = Some(own.id);
        Ok(self)
    }

    async fn create_on_other_replicas(shard: &Shard) -> Result<()> {
        for client in replicas::others(&shard.client).await? {
            let replica = Shard::observe(&client, &shard.id).await?;
            if replica.keeper.is_some() {
                Ledger::observe(&replica).await?.with_own_table().await?;
            }
        }
        Ok(())
    }

    /// The entries of `kind` since the target was created, oldest first; with a `key`, only its own.
    pub async fn entries(&self, kind: RecordKind, key: Option<&str>) -> Result<Vec<LedgerEntry>> {
        let Shard { client, id: target, .. } = self.shard;
        if let Some(table) = &self.replicated {
            replicas::sync(client, table).await?;
        }
        let statement = sql::ledger::entries(&self.tables, target, kind.word(), key);
        let rows: Vec<(String, String, String, u8)> = client.rows(&statement).await?;
        let mut entries = Vec::new();
        for (key, value, load, is_done) in rows {
            let Some(record) = Record::parse(kind, &key, &value) else {
                let table = Self::table_for(self.shard);
                let kind = kind.word();
                let message =
                    format!("the `{kind}` row {key:?} for {target} in {table} is damaged");
                return Err(Error::config(message));
            };
            entries.push(LedgerEntry { record, load, is_done: is_done == 1 });
        }
        Ok(entries)
    }

    /// Every write asks for these, so a replica that has died with the only copy of a row is not
    /// waited for long.
    pub async fn open_ends(&self) -> Result<OpenEnds> {
        let Shard { client, id: target, .. } = self.shard;
        if let Some(table) = &self.replicated {
            replicas::sync_within(client, table, client.connection().lease_expiry / 3).await?;
        }
        let rows: Vec<(String, String, String)> =
            client.rows(&sql::ledger::open_ends(&self.tables, target)).await?;
        let mut open = OpenEnds::default();
        for (kind, value, load) in rows {
            if kind == RecordKind::Creating.word() {
                open.creations.push(load);
            } else if let Some(Record::Commit(commit)) =
                Record::parse(RecordKind::Commit, "", &value)
            {
                open.commits.push((load, commit));
            }
        }
        Ok(open)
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

    /// The commit of `load`, unless that load is done, is void, or was for an earlier table.
    pub async fn unfinished_commit(&self, load: &str) -> Result<Option<Commit>> {
        match self.entries(RecordKind::Commit, Some(load)).await?.pop() {
            Some(LedgerEntry { record: Record::Commit(commit), is_done: false, .. }) => {
                Ok(Some(commit))
            }
            _ => Ok(None),
        }
    }

    /// The statement by which a person makes `load` void, in the ledger of `shard`.
    pub fn voiding(shard: &Shard, load: &str) -> String {
        let row = [&shard.id.table, RecordKind::Void.word(), load, "", load];
        sql::ledger::insert_by_hand(&Self::table_for(shard), row)
    }

    /// The statement by which a person says, in the name of `load`, that the target is a new table.
    pub fn renewing(shard: &Shard, load: &str) -> String {
        let row = [&shard.id.table, RecordKind::Created.word(), "", "", load];
        sql::ledger::insert_by_hand(&Self::table_for(shard), row)
    }

    /// Whether any load has landed since the target was last known to be created.
    pub async fn has_landed_loads(&self) -> Result<bool> {
        let query = sql::ledger::landed_loads(&self.tables, &self.shard.id);
        Ok(self.shard.client.value::<u64>(&query).await? > 0)
    }

    /// Adds `Created` or `Creating`. Either voids all records before it, so it must not land late.
    pub async fn add_creation(&self, workspace: &Workspace, record: &Record) -> Result<()> {
        let row = [&self.shard.id.table, record.kind().word(), workspace.load()];
        let lease = workspace.table(Role::Lease);
        let insert = sql::ledger::insert_under_lease(&Self::table_for(self.shard), &lease, row);
        workspace.client.run(&insert).await?;
        Ok(())
    }

    /// Adds `records` in the name of `load`. They land together, and do no harm if they land twice.
    pub async fn add(&self, load: &str, records: &[Record]) -> Result<()> {
        self.add_through(&self.shard.client, load, records).await
    }

    /// The same through a workspace's `client`, for records that may be added only under its lease.
    pub async fn add_through(&self, client: &Client, load: &str, records: &[Record]) -> Result<()> {
        let mut lines = String::new();
        for record in records {
            let target = &self.shard.id.table;
            let row = [target, record.kind().word(), record.key(load), &record.value(), load];
            lines += &format!("{}\n", serde_json::json!(row));
        }
        let body = Bytes::from(lines);
        let size = body.len();
        let upload: Upload = Arc::new(move || Box::new(std::iter::once(body.clone())));
        let insert = sql::ledger::insert(&Self::table_for(self.shard));
        client.insert(&insert, upload, size).await?;
        Ok(())
    }
}
