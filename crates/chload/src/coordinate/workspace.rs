//! The tables that one load owns on one server.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use super::claims::Claim;
use super::heartbeat::Heartbeat;
use super::registry::ReservedTable;
use super::tables::{LoadTables, Role};
use crate::base::error::{Error, Result, Retry};
use crate::base::monitor::Monitor;
use crate::base::thread::lock;
use crate::schema::name::TableId;
use crate::schema::table::Replication;
use crate::server::http::{Client, Fence};
use crate::server::shard::Shard;
use crate::server::snapshot::Snapshot;
use crate::sql::{self, Statement};

/// Creates a load's tables, keeps its heartbeat going, and drops the tables at the end.
#[derive(Debug)]
pub(crate) struct Workspace {
    /// Its requests stop when the load's claim among the replicas has lapsed.
    pub client: Client,
    /// The target as it was planned for, with a client whose requests do not stop.
    pub shard: Shard,
    pub tables: LoadTables,
    fence: Fence,
    claim: Mutex<Option<Claim>>,
    /// Whether Keeper may have logged a statement that this replica has yet to carry out, from one of
    /// the load's tables. If that table went first, the statement's rows would be lost.
    has_unconfirmed_statement: AtomicBool,
    /// The tables that may exist, and are this load's to drop.
    owned: Mutex<BTreeSet<Role>>,
    /// Runs from the first table's creation until the workspace is closed.
    heartbeat: Mutex<Option<Heartbeat>>,
    /// The tables of chload that the database had when the lease was taken.
    listing: OnceLock<Vec<ReservedTable>>,
}

impl Workspace {
    pub fn new(shard: &Shard, tables: LoadTables) -> Self {
        let fence = Fence::new(shard.client.connection().lease_expiry);
        Self {
            client: shard.client.fenced_by(&fence),
            shard: shard.clone(),
            tables,
            fence,
            claim: Mutex::default(),
            has_unconfirmed_statement: AtomicBool::new(false),
            owned: Mutex::default(),
            heartbeat: Mutex::default(),
            listing: OnceLock::new(),
        }
    }

    pub fn target(&self) -> &TableId {
        &self.tables.target
    }

    pub fn load(&self) -> &str {
        &self.tables.load
    }

    pub fn table(&self, role: Role) -> TableId {
        self.tables.get(role)
    }

    /// The tables of chload that the database had when the lease was taken.
    pub fn listing(&self) -> &[ReservedTable] {
        self.listing.get().map_or(&[], Vec::as_slice)
    }

    pub(super) fn keep_listing(&self, listing: Vec<ReservedTable>) {
        self.listing.get_or_init(|| listing);
    }

    /// Runs the `statement` that creates the table for `role`.
    pub async fn create(&self, role: Role, statement: &Statement) -> Result<()> {
        self.adopt(role);
        lock(&self.heartbeat).get_or_insert_with(|| {
            let role = Role::Heartbeat;
            Heartbeat::start(&self.shard.client, self.table(role), self.marker_definition(role))
        });
        self.client.run(statement).await?;
        Ok(())
    }

    /// The statement that creates the lease, or the table of heartbeats.
    pub(super) fn marker_definition(&self, role: Role) -> Statement {
        let is_replicated = self.shard.replication == Replication::ByDatabase;
        sql::define::create_marker(&self.table(role), &self.tables.comment(), is_replicated)
    }

    /// Waits for the turn among the target's replicas, where the lease table does not reach them.
    pub(super) async fn claim_among_replicas(&self, monitor: &Monitor) -> Result<()> {
        if let Some(keeper) = &self.shard.keeper {
            let client = &self.shard.client;
            let claim = Claim::take(client, &self.tables, keeper, &self.fence, monitor).await?;
            *lock(&self.claim) = Some(claim);
        }
        Ok(())
    }

    /// Runs, at most once, a `statement` that takes partitions into the target.
    pub async fn publish(&self, statement: &Statement) -> Result<()> {
        let had_one =
            self.has_unconfirmed_statement.fetch_or(self.shard.is_replicated(), Ordering::SeqCst);
        let outcome = self.client.run_once(statement).await;
        let is_outcome_known = match &outcome {
            Ok(_) => true,
            Err(error) => error.retry() == Retry::Unsent,
        };
        if is_outcome_known {
            self.has_unconfirmed_statement.store(had_one, Ordering::SeqCst);
        }
        outcome.map(drop)
    }

    /// The partitions `ids` of the target, or all, with everything that any replica has done to them.
    pub async fn snapshot(&self, ids: Option<&[String]>) -> Result<Snapshot> {
        self.shard.sync().await?;
        self.has_unconfirmed_statement.store(false, Ordering::SeqCst);
        Snapshot::take(&self.shard.client, self.target(), ids).await
    }

    pub async fn drop_table(&self, role: Role) -> Result<()> {
        self.client.run(&sql::define::drop_table(&self.table(role))).await?;
        self.disown(role);
        Ok(())
    }

    /// Has the table for `role` dropped at the end, though it got its name by a rename.
    pub fn adopt(&self, role: Role) {
        lock(&self.owned).insert(role);
    }

    /// Keeps a table from being dropped at the end, because it is gone or must outlive the load.
    pub fn disown(&self, role: Role) {
        lock(&self.owned).remove(&role);
    }

    /// Drops the load's tables. If that fails, it gives a warning that says so.
    pub async fn close(&self) -> Option<String> {
        let error = self.drop_all().await.err()?;
        Some(format!(
            "temporary tables were left in {}, for `chload clean` to remove: {}",
            self.target().database,
            error.message()
        ))
    }

    fn drop_all(&self) -> impl Future<Output = Result<()>> + use<> {
        let roles = std::mem::take(&mut *lock(&self.owned));
        let tables: Vec<_> = roles.into_iter().map(|role| self.table(role)).collect();
        let heartbeat = lock(&self.heartbeat).take();
        let claim = lock(&self.claim).take();
        let has_unconfirmed_statement =
            self.has_unconfirmed_statement.swap(false, Ordering::SeqCst);
        let client = self.shard.client.impatient();
        let is_replicated = self.shard.replication != Replication::None;
        async move {
            if has_unconfirmed_statement {
                return Err(Error::conflict("the replica may still need them"));
            }
            if let Some(claim) = claim {
                claim.release().await;
            }
            let is_at_once =
                !is_replicated && client.server().await?.release.drops_several_tables();
            for some in tables.chunks(if is_at_once { usize::MAX } else { 1 }) {
                client.run(&sql::define::drop_tables(some)).await?;
            }
            if let Some(heartbeat) = heartbeat {
                heartbeat.stop(&client).await?;
            }
            Ok(())
        }
    }
}

/// A write whose future is dropped still cleans up, for as long as the runtime lives.
impl Drop for Workspace {
    fn drop(&mut self) {
        let is_open = lock(&self.heartbeat).is_some();
        if is_open && let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(self.drop_all());
        }
    }
}
