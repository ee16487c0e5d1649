//! Clearing away the loads that died.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::recover;
use crate::base::error::Result;
use crate::coordinate::Role;
use crate::coordinate::registry::{self, RegisteredLoad};
use crate::schema::name::TableId;
use crate::server::http::Client;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// What [`crate::Destination::clean`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Cleaned {
    /// The temporary tables and staged objects that were removed.
    pub removed: Vec<String>,
    /// The tables whose interrupted appends were finished.
    pub finished: Vec<String>,
    /// How many loads were left alone, because they are alive or too recent.
    pub spared: u64,
}

/// Drops the tables of the dead loads that began at least `older_than` ago, and finishes their
/// committed appends. An append that cannot be finished is an error once all others are done.
pub(crate) async fn clean(
    client: &Client,
    database: Option<&str>,
    older_than: Duration,
    dry_run: bool,
) -> Result<Cleaned> {
    let (dead, spared) = find_dead(client, database, older_than).await?;
    let mut cleaned = Cleaned { spared, ..Cleaned::default() };
    let mut failure = None;
    for load in dead {
        if !dry_run {
            load.retire(client).await?;
        }
        cleaned.removed.extend(load.disposable_tables().iter().map(TableId::to_string));
        if !load.has(Role::Moves) {
            continue;
        }
        let target = &load.tables.target;
        if !dry_run && let Err(error) = recover::finish_appends(client, target).await {
            failure = Some(error);
            continue;
        }
        cleaned.finished.push(target.to_string());
    }
    match failure {
        Some(error) => Err(error),
        None => Ok(cleaned),
    }
}

/// Gives the dead loads, and the count of the others. Age cannot tell a slow load from a dead one,
/// so each is watched until its heartbeat comes or has been missing for too long.
async fn find_dead(
    client: &Client,
    database: Option<&str>,
    older_than: Duration,
) -> Result<(Vec<RegisteredLoad>, u64)> {
    let expiry = registry::expiry(client);
    let mut dead = Vec::new();
    let mut spared = 0;
    let mut loads = registry::loads(client, database).await?;
    // The seconds of silence of each undecided load, at the last look.
    let mut last_silence = BTreeMap::new();
    loop {
        let mut undecided = BTreeMap::new();
        for load in loads {
            let silence = load.silence(client).await?;
            let has_beaten = last_silence.get(load.id()).is_some_and(|last| silence < *last);
            let is_recent = (load.age().max(0) as u64) < older_than.as_secs();
            if load.is_newer || has_beaten || is_recent {
                spared += 1;
            } else if silence >= expiry {
                dead.push(load);
            } else {
                undecided.insert(load.id().to_owned(), silence);
            }
        }
        if undecided.is_empty() {
            return Ok((dead, spared));
        }
        if last_silence.is_empty() {
            tracing::info!("waiting up to {expiry} s to tell live loads from dead ones");
        }
        tokio::time::sleep(POLL_INTERVAL).await;
        loads = registry::loads(client, database).await?;
        loads.retain(|load| undecided.contains_key(load.id()));
        last_silence = undecided;
    }
}
