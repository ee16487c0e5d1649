//! The tables that one load owns on one server.

use std::collections::BTreeSet;
use std::sync::Mutex;

use super::heartbeat::Heartbeat;
use super::tables::{LoadTables, Role};
use crate::base::error::Result;
use crate::base::thread::lock;
use crate::schema::name::TableId;
use crate::schema::table::Replication;
use crate::server::http::Client;
use crate::server::topology::Shard;
use crate::sql::{self, Statement};

/// Creates a load's tables, keeps its heartbeat going, and drops the tables at the end.
#[derive(Debug)]
pub(crate) struct Workspace {
    pub client: Client,
    pub tables: LoadTables,
    replication: Replication,
    /// The tables that may exist, and are this load's to drop.
    owned: Mutex<BTreeSet<Role>>,
    /// Runs from the first table's creation until the workspace is closed.
    heartbeat: Mutex<Option<Heartbeat>>,
}

impl Workspace {
    pub fn new(shard: &Shard, tables: LoadTables) -> Self {
        Self {
            client: shard.client.clone(),
            tables,
            replication: shard.replication,
            owned: Mutex::default(),
            heartbeat: Mutex::default(),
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

    /// Runs the `statement` that creates the table for `role`.
    pub async fn create(&self, role: Role, statement: &Statement) -> Result<()> {
        self.adopt(role);
        lock(&self.heartbeat).get_or_insert_with(|| {
            let role = Role::Heartbeat;
            Heartbeat::start(&self.client, self.table(role), self.marker_definition(role))
        });
        self.client.run(statement).await?;
        Ok(())
    }

    /// The statement that creates the lease, or the table of heartbeats.
    pub(super) fn marker_definition(&self, role: Role) -> Statement {
        let is_replicated = self.replication == Replication::ByDatabase;
        sql::define::create_marker(&self.table(role), &self.tables.comment(), is_replicated)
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
        let client = self.client.impatient();
        async move {
            for table in &tables {
                client.run(&sql::define::drop_table(table)).await?;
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
