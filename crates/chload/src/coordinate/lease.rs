//! Taking turns at a table.
//!
//! A load creates a `_lease` table under its own name, and then lists the tables. If no other load
//! has one for the same target, it holds the lease. Of two that create theirs at once, at least one
//! sees the other. No name is ever reused, so a slow load cannot drop a lease that it did not see.
//!
//! A `Replicated` database has these tables on all its replicas. In any other, a load into a replicated
//! table goes on to take its turn among the replicas, by a claim.

use std::time::Duration;

use super::registry::{self, RegisteredLoad};
use super::tables::Role;
use super::workspace::Workspace;
use crate::base::error::{Error, Result};
use crate::base::monitor::{Monitor, Phase};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);

/// Waits for the lease on the workspace's target, and gives the other loads into that target. The
/// lease is held until the workspace is closed.
pub(crate) async fn take(workspace: &Workspace, monitor: &Monitor) -> Result<Vec<RegisteredLoad>> {
    let client = &workspace.client;
    let mut has_applied = false;
    let mut has_rivals = false;
    let mut pause = FIRST_PAUSE;
    loop {
        if !has_applied && !has_rivals {
            workspace.create(Role::Lease, &workspace.marker_definition(Role::Lease)).await?;
            has_applied = true;
        }
        let listing = registry::reserved_tables(client, Some(&workspace.target().database)).await?;
        let mut others = registry::listed_loads_into(&listing, workspace.target());
        has_applied &= has_lease_table(&others, workspace);
        others.retain(|load| load.id() != workspace.load());
        let rivals: Vec<_> = others.iter().filter(|load| load.has(Role::Lease)).collect();
        has_rivals = !rivals.is_empty();
        if has_applied && !has_rivals {
            workspace.keep_listing(listing);
            workspace.claim_among_replicas(monitor).await?;
            monitor.enter(Phase::Publishing);
            return Ok(others);
        }

        monitor.enter(Phase::Waiting);
        // The least id keeps its table, so that two who see each other do not both step back.
        if has_applied && rivals.iter().any(|rival| rival.id() < workspace.load()) {
            workspace.drop_table(Role::Lease).await?;
            has_applied = false;
        }
        for rival in rivals {
            if rival.is_dead(client).await? {
                let target = workspace.target();
                tracing::info!("taking over {target} from a load that no longer answers");
                rival.retire(client).await?;
            }
        }
        if tokio::time::timeout(pause, monitor.cancelled()).await.is_ok() {
            return Err(Error::cancelled());
        }
        pause = (pause * 3 / 2).min(LONGEST_PAUSE);
    }
}

/// Fails if another process has taken the lease over.
pub(crate) async fn confirm(workspace: &Workspace) -> Result<()> {
    let loads = registry::loads_into(&workspace.client, workspace.target()).await?;
    if has_lease_table(&loads, workspace) { Ok(()) } else { Err(lost()) }
}

/// The error of a load that was taken for dead.
pub(crate) fn lost() -> Error {
    Error::conflict("the load was silent for too long, and another process dropped its tables")
}

/// `error`, or [`lost`] if it says that one of the workspace's own tables is gone.
pub(crate) fn explain(workspace: &Workspace, error: Error) -> Error {
    if error.misses_table(workspace.load()) { lost() } else { error }
}

fn has_lease_table(loads: &[RegisteredLoad], workspace: &Workspace) -> bool {
    loads.iter().any(|load| load.id() == workspace.load() && load.has(Role::Lease))
}
