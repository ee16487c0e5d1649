//! Taking turns at a table.
//!
//! A load announces itself with a table of its own name, and then looks: if no other load has one
//! for the same target, it holds the lease. Of two that announce at once, at least one sees the
//! other. Since no name is ever reused, a slow load cannot drop a lease that is not the one it saw.

use std::time::Duration;

use super::once;
use super::sweep::{self, Load};
use super::workspace::{Role, Workspace};
use crate::base::error::{Error, Result};
use crate::base::monitor::{Monitor, Phase};

/// Waits for the lease on the workspace's target, and then finishes any interrupted appends to it.
/// Returns those that cannot be finished, each as its load and the reason.
pub(super) async fn take(work: &Workspace, monitor: &Monitor) -> Result<Vec<(String, Error)>> {
    let announce = work.marker(Role::Lease);
    let mut announced = false;
    let mut rivals: Vec<Load> = Vec::new();
    let mut pause = Duration::from_millis(10);
    loop {
        if !announced && rivals.is_empty() {
            work.create(Role::Lease, &announce).await?;
            announced = true;
        }
        let (own, others): (Vec<_>, Vec<_>) =
            on_target(work).await?.partition(|load| load.id == work.load);
        announced &= own.iter().any(|load| load.has(Role::Lease));
        rivals = others.iter().filter(|load| load.has(Role::Lease)).cloned().collect();
        if announced && rivals.is_empty() {
            monitor.enter(Phase::Publishing);
            return finish_interrupted(work, &others).await;
        }
        monitor.enter(Phase::Waiting);
        // The least id stays in line, so that two who see each other do not both step back.
        if announced && rivals.iter().any(|rival| rival.id < work.load) {
            work.discard(Role::Lease).await?;
            announced = false;
        }
        for rival in &rivals {
            if rival.is_dead(&work.client).await? {
                tracing::info!("taking over {} from a load that no longer answers", work.target);
                rival.retire(&work.client).await?;
            }
        }
        if tokio::time::timeout(pause, monitor.cancelled()).await.is_ok() {
            return Err(Error::cancelled());
        }
        pause = (pause * 3 / 2).min(Duration::from_millis(400));
    }
}

/// Checks that the lease is still held, before a statement that dropping a source cannot stop.
pub(super) async fn confirm(work: &Workspace) -> Result<()> {
    let held = on_target(work).await?.any(|load| load.id == work.load && load.has(Role::Lease));
    held.then_some(()).ok_or_else(lost)
}

pub(super) fn lost() -> Error {
    Error::conflict("the load was silent for too long, and another process cleared it away")
}

async fn on_target(work: &Workspace) -> Result<impl Iterator<Item = Load>> {
    let loads = sweep::loads(&work.client, Some(&work.target.database)).await?;
    Ok(loads.into_iter().filter(|load| load.target == work.target))
}

async fn finish_interrupted(work: &Workspace, others: &[Load]) -> Result<Vec<(String, Error)>> {
    let mut stuck = Vec::new();
    for load in others.iter().filter(|load| load.has(Role::Moves)) {
        if let Err(error) = once::resume(&work.client, &work.target, &load.id).await {
            stuck.push((load.id.clone(), error));
        }
    }
    Ok(stuck)
}
