//! Telling other processes that a load is alive, by inserting the time into a table of its own.

use std::time::Duration;

use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::base::error::{ErrorKind, Result};
use crate::schema::name::TableId;
use crate::server::http::Client;
use crate::sql::{self, Statement};

/// The longest wait for one beat.
pub(super) const TIMEOUT: Duration = Duration::from_secs(6);

/// The pause between beats: two seconds, for the usual expiry of fifteen.
pub(super) fn interval(client: &Client) -> Duration {
    client.connection().lease_expiry * 2 / 15
}

/// Beats until it is stopped or dropped.
#[derive(Debug)]
pub(super) struct Heartbeat {
    table: TableId,
    running: DropGuard,
    /// Ends by saying whether the table may exist.
    task: JoinHandle<bool>,
}

impl Heartbeat {
    /// Starts beating into `table`, which `create` makes at the first beat. The creation of a load's
    /// other tables is a sign of life too, so a short load never has this one.
    pub fn start(client: &Client, table: TableId, create: Statement) -> Self {
        let client = client.impatient();
        let stop = CancellationToken::new();
        let task = tokio::spawn(beat(client, table.clone(), create, stop.clone()));
        Self { table, running: stop.drop_guard(), task }
    }

    /// Stops beating, and drops the table.
    pub async fn stop(self, client: &Client) -> Result<()> {
        drop(self.running);
        if self.task.await.unwrap_or(true) {
            client.run(&sql::define::drop_table(&self.table)).await?;
        }
        Ok(())
    }
}

async fn beat(client: Client, table: TableId, create: Statement, stop: CancellationToken) -> bool {
    let interval = interval(&client);
    let insert = sql::define::heartbeat(&table);
    let mut may_exist = false;
    let mut exists = false;
    while stop.run_until_cancelled(tokio::time::sleep(interval)).await.is_some() {
        may_exist = true;
        let statement = if exists { &insert } else { &create };
        match tokio::time::timeout(TIMEOUT, client.run(statement)).await {
            Ok(Ok(_)) => exists = true,
            Ok(Err(error)) if error.kind() == ErrorKind::TableNotFound => exists = false,
            _ => {}
        }
    }
    may_exist
}
