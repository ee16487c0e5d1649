//! The tables that one load keeps on one server, and the heartbeat that says it is alive.

use std::sync::Mutex;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::thread::lock;
use crate::schema::name::{RESERVED, TableId};
use crate::server::http::Client;
use crate::server::topology::Shard;
use crate::sql::{self, Statement};

/// The version of the names and comments of a load's tables, and of the ledger.
pub(super) const FORMAT: u32 = 1;

const HEARTBEAT: Duration = Duration::from_secs(2);

/// What one of a load's tables is for. A load's tables are dropped in this order: first those
/// that it could still publish from, and its lease only when those are gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    /// A `Distributed` table that deals rows to the shards' staging tables.
    Route,
    /// The table that is to take the target's place, and after the exchange the old target.
    Clone,
    Stage,
    /// A second staging table, for when the server must sift the first.
    Spare,
    /// The keys of the whole input, on a shard that holds only some of its rows.
    Match,
    /// A staging table whose rows are promised to the target. It is finished, never just dropped.
    Moves,
    Lease,
    Pulse,
}

const ROLES: [(Role, &str); 8] = [
    (Role::Route, "route"),
    (Role::Clone, "clone"),
    (Role::Stage, "stage"),
    (Role::Spare, "spare"),
    (Role::Match, "match"),
    (Role::Moves, "moves"),
    (Role::Lease, "lease"),
    (Role::Pulse, "pulse"),
];

impl Role {
    /// `_chload_`, the load's 16 digits, and the role: one length, whatever the target is called.
    pub(super) fn table(self, database: &str, load: &str) -> TableId {
        let word = ROLES.iter().find(|(role, _)| *role == self).map_or("", |(_, word)| word);
        TableId::new(database, &format!("{RESERVED}{load}_{word}"))
    }

    /// The load and role in a table's name.
    pub(super) fn parse(name: &str) -> Option<(&str, Self)> {
        let (load, word) = name.strip_prefix(RESERVED)?.split_once('_')?;
        let (role, _) = ROLES.iter().find(|(_, own)| *own == word)?;
        (load.len() == 16 && load.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .then_some((load, *role))
    }
}

/// The comment by which a table is known to be ours.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Label {
    pub chload: u32,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub table: String,
    /// When the table was made, by the client's clock, for databases that do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<i64>,
}

impl Label {
    pub fn text(table: &str, at: Option<i64>) -> String {
        let label = Self { chload: FORMAT, table: table.to_owned(), at };
        serde_json::to_string(&label).unwrap_or_default()
    }
}

#[derive(Debug)]
pub(crate) struct Workspace {
    pub client: Client,
    pub target: TableId,
    pub load: String,
    /// Whether the database copies every table to all replicas.
    replicates: bool,
    /// The tables that may exist, and are this load's to drop.
    owned: Mutex<Vec<Role>>,
    stop: CancellationToken,
    /// Ends by saying whether it made its table.
    heartbeat: Mutex<Option<JoinHandle<bool>>>,
}

impl Workspace {
    pub fn new(client: Client, target: TableId, load: &str) -> Self {
        Self {
            client,
            target,
            load: load.to_owned(),
            replicates: false,
            owned: Mutex::default(),
            stop: CancellationToken::new(),
            heartbeat: Mutex::default(),
        }
    }

    /// A workspace beside the table of `place`.
    pub fn at(place: &Shard, load: &str) -> Self {
        let mut work = Self::new(place.client.clone(), place.id.clone(), load);
        work.replicates = place.replication == crate::schema::table::Replication::ByDatabase;
        work
    }

    /// The statement that creates the lease, or the table of heartbeats.
    pub fn marker(&self, role: Role) -> Statement {
        sql::define::create_marker(&self.table(role), &self.comment(), self.replicates)
    }

    pub fn table(&self, role: Role) -> TableId {
        role.table(&self.target.database, &self.load)
    }

    pub fn comment(&self) -> String {
        Label::text(&self.target.table, Some(chrono::Utc::now().timestamp()))
    }

    /// Runs the `statement` that creates the table for `role`.
    pub async fn create(&self, role: Role, statement: &Statement) -> Result<()> {
        self.adopt(role);
        lock(&self.heartbeat).get_or_insert_with(|| {
            let (client, table) =
                (self.client.on_any_replica().impatient(), self.table(Role::Pulse));
            tokio::spawn(beat(client, table, self.marker(Role::Pulse), self.stop.clone()))
        });
        self.client.run(statement).await.map(drop)
    }

    pub async fn discard(&self, role: Role) -> Result<()> {
        self.client.run(&sql::define::drop_table(&self.table(role))).await?;
        self.forget(role);
        Ok(())
    }

    /// Takes on the dropping of a table that got its name otherwise than by [`Workspace::create`].
    pub fn adopt(&self, role: Role) {
        lock(&self.owned).push(role);
    }

    /// Gives up a table that is gone, or that must outlive the load.
    pub fn forget(&self, role: Role) {
        lock(&self.owned).retain(|own| *own != role);
    }

    /// Drops the load's tables. If that fails, it gives a warning that says so.
    pub async fn close(&self) -> Option<String> {
        let error = self.cleanup().await.err()?;
        let warning = format!(
            "temporary tables were left in {}, for `chload clean` to remove: {}",
            self.target.database,
            error.message()
        );
        Some(warning)
    }

    fn cleanup(&self) -> impl Future<Output = Result<(), Error>> + use<> {
        let mut roles = std::mem::take(&mut *lock(&self.owned));
        roles.sort_unstable();
        roles.dedup();
        let tables: Vec<_> = roles.into_iter().map(|role| self.table(role)).collect();
        let (client, pulse) = (self.client.impatient(), self.table(Role::Pulse));
        let (stop, heartbeat) = (self.stop.clone().drop_guard(), lock(&self.heartbeat).take());
        async move {
            for table in &tables {
                client.run(&sql::define::drop_table(table)).await?;
            }
            drop(stop);
            if let Some(heartbeat) = heartbeat
                && heartbeat.await.unwrap_or(true)
            {
                client.run(&sql::define::drop_table(&pulse)).await?;
            }
            Ok(())
        }
    }
}

/// A write whose future is dropped still cleans up, for as long as the runtime lives.
impl Drop for Workspace {
    fn drop(&mut self) {
        let is_open = lock(&self.heartbeat).is_some();
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) if is_open => drop(runtime.spawn(self.cleanup())),
            _ => self.stop.cancel(),
        }
    }
}

/// Inserts the time until told to stop. A table's creation counts as its first beat, so a short load
/// never makes this one.
async fn beat(client: Client, table: TableId, create: Statement, stop: CancellationToken) -> bool {
    let (mut tried, mut exists) = (false, false);
    while stop.run_until_cancelled(tokio::time::sleep(HEARTBEAT)).await.is_some() {
        let statement = match exists {
            true => sql::define::heartbeat(&table),
            false => create.clone(),
        };
        tried = true;
        let outcome = tokio::time::timeout(3 * HEARTBEAT, client.run(&statement)).await;
        exists = match outcome {
            Ok(Err(error)) if error.kind() == ErrorKind::TableNotFound => false,
            outcome => exists || matches!(outcome, Ok(Ok(_))),
        };
    }
    tried
}
