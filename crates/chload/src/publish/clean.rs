//! Clearing away the loads that died.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Serialize;

use super::recover;
use crate::base::error::{Error, Result};
use crate::coordinate::registry::{self, RegisteredLoad};
use crate::coordinate::{Ledger, Role, kept, unused_claims};
use crate::schema::name::TableId;
use crate::server::http::Client;
use crate::server::replicas;
use crate::sql;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// What [`crate::Destination::clean`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Cleaned {
    /// The temporary tables, expired old rows and staged objects that were removed.
    pub removed: Vec<String>,
    /// The tables whose interrupted appends were finished.
    pub finished: Vec<String>,
    /// How many loads were left alone, because they are alive or too recent.
    pub spared: u64,
}

/// Drops the tables of the dead loads that began at least `older_than` ago, and finishes their
/// committed appends, on every server that the client's address leads to. An append that cannot be
/// finished is an error once all others are done.
pub(crate) async fn clean(
    client: &Client,
    database: Option<&str>,
    older_than: Duration,
    dry_run: bool,
) -> Result<Cleaned> {
    let mut cleaning = Cleaning { database, dry_run, ..Cleaning::default() };
    for server in replicas::each_server(client).await? {
        for load in find_dead(&server, database, older_than, &mut cleaning.spared).await? {
            cleaning.clear_away(&server, &load).await?;
        }
        cleaning.tend_replicated_targets(&server).await?;
        cleaning.drop_expired(&server).await?;
    }
    match cleaning.failure {
        Some(error) => Err(error),
        None => Ok(Cleaned { spared: cleaning.spared.len() as u64, ..cleaning.cleaned }),
    }
}

#[derive(Default)]
struct Cleaning<'a> {
    database: Option<&'a str>,
    dry_run: bool,
    cleaned: Cleaned,
    /// The ids of the loads that are left alone. Several servers may list the same one.
    spared: BTreeSet<String>,
    failure: Option<Error>,
}

impl Cleaning<'_> {
    async fn clear_away(&mut self, client: &Client, load: &RegisteredLoad) -> Result<()> {
        if !self.dry_run {
            load.retire(client).await?;
        }
        self.note_removed(load.disposable_tables());
        if !load.has(Role::Moves) {
            return Ok(());
        }
        let target = &load.tables.target;
        if !self.dry_run
            && let Err(error) = recover::finish_appends(client, target).await
        {
            self.failure = Some(error);
        } else {
            self.cleaned.finished.push(target.to_string());
        }
        Ok(())
    }

    /// Drops the claims to tables that are gone, and passes on to other replicas the records that
    /// only this server has.
    async fn tend_replicated_targets(&mut self, client: &Client) -> Result<()> {
        if !client.server().await?.may_have_replicas {
            return Ok(());
        }
        let unused = unused_claims(client, self.database).await?;
        if !self.dry_run {
            for table in &unused {
                client.run(&sql::define::drop_table(table)).await?;
            }
            Ledger::share_all(client, self.database).await?;
        }
        self.note_removed(unused);
        Ok(())
    }

    async fn drop_expired(&mut self, client: &Client) -> Result<()> {
        let expired = kept::expired(&registry::reserved_tables(client, self.database).await?);
        if !self.dry_run {
            for table in &expired {
                client.run(&sql::define::drop_table(table)).await?;
            }
        }
        self.note_removed(expired);
        Ok(())
    }

    fn note_removed(&mut self, tables: Vec<TableId>) {
        for name in tables.iter().map(TableId::to_string) {
            if !self.cleaned.removed.contains(&name) {
                self.cleaned.removed.push(name);
            }
        }
    }
}

/// Gives the dead loads, and adds the others to `spared`. Age cannot tell a slow load from a dead one,
/// so each is watched until its heartbeat comes or has been missing for too long.
async fn find_dead(
    client: &Client,
    database: Option<&str>,
    older_than: Duration,
    spared: &mut BTreeSet<String>,
) -> Result<Vec<RegisteredLoad>> {
    let expiry = registry::expiry(client);
    let mut dead = Vec::new();
    let mut loads = registry::loads(client, database).await?;
    // The seconds of silence of each undecided load, at the last look.
    let mut last_silence = BTreeMap::new();
    loop {
        let mut undecided = BTreeMap::new();
        for load in loads {
            let is_unheard = !load.catch_up(client).await?;
            let silence = load.silence(client).await?;
            let has_beaten = last_silence.get(load.id()).is_some_and(|last| silence < *last);
            let is_recent = (load.age().max(0) as u64) < older_than.as_secs();
            if load.is_newer || has_beaten || is_recent || is_unheard {
                spared.insert(load.id().to_owned());
            } else if silence >= expiry {
                dead.push(load);
            } else {
                undecided.insert(load.id().to_owned(), silence);
            }
        }
        if undecided.is_empty() {
            return Ok(dead);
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
