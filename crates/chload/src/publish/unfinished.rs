//! What loads on other replicas have left open in a replicated target's ledger. A write deals with it
//! first, since its own change would hide how far they came.

use crate::base::error::{Error, Result};
use crate::coordinate::{Commit, Ledger, Record, Workspace};
use crate::server::{catalog, replicas};

/// Closes what can be closed, and gives the loads whose appends have begun to land, or may have. Those
/// that are `stuck` have their rows on this replica, and may only be paused.
pub(super) async fn review(workspace: &Workspace, stuck: &[&str]) -> Result<Vec<String>> {
    let shard = &workspace.shard;
    let may_have_any = shard.keeper.is_some() || (shard.is_replicated() && !stuck.is_empty());
    if !may_have_any || catalog::observe(&shard.client, &shard.id).await?.is_none() {
        return Ok(Vec::new());
    }
    let ledger = Ledger::open(shard).await?;
    let open = ledger.open_ends().await?;
    if !open.creations.is_empty() {
        close_creations(workspace, &ledger, open.creations).await?;
        return Box::pin(review(workspace, stuck)).await;
    }

    let mut begun = Vec::new();
    // An append by insert is never finished from what the table shows.
    for (load, commit) in open.commits.into_iter().filter(|(_, commit)| !commit.by_insert) {
        if stuck.contains(&load.as_str()) || may_have_begun(workspace, &commit).await? {
            begun.push(load);
        } else {
            tracing::info!("taking back an append to {} that died before any row landed", shard.id);
            let void = [Record::Void { load }];
            ledger.add_through(&workspace.client, workspace.load(), &void).await?;
        }
    }
    Ok(begun)
}

async fn may_have_begun(workspace: &Workspace, commit: &Commit) -> Result<bool> {
    let Commit { staged, pending, before, .. } = commit;
    let now = workspace.snapshot(Some(pending)).await?.mark(pending);
    Ok(pending.len() < staged.len() || pending.iter().any(|id| now.block(id) != before.block(id)))
}

/// Says what became of the table that these `loads` set out to create, and gives whether it is new.
/// Otherwise it is one more replica of an older table, whose records still count.
pub(super) async fn close_creations(
    workspace: &Workspace,
    ledger: &Ledger<'_>,
    loads: Vec<String>,
) -> Result<bool> {
    let is_empty = workspace.snapshot(None).await?.rows.is_empty();
    let mut replica_count = None;
    if !is_empty {
        replica_count = replicas::count(&workspace.client, workspace.target()).await?;
    }
    if is_empty || replica_count == Some(1) {
        ledger.add_creation(workspace, &Record::Created).await?;
        return Ok(true);
    }
    // Given time, a new table gets replicas and other clients' rows too.
    let has_just_joined = replica_count.is_some() && loads == [workspace.load()];
    if !has_just_joined && ledger.has_landed_loads().await? {
        return Err(unknown_age(workspace, &loads));
    }
    let records: Vec<_> = loads.into_iter().map(|load| Record::Void { load }).collect();
    ledger.add_through(&workspace.client, workspace.load(), &records).await?;
    Ok(false)
}

fn unknown_age(workspace: &Workspace, loads: &[String]) -> Error {
    let shard = &workspace.shard;
    let voiding: Vec<_> = loads.iter().map(|load| Ledger::voiding(shard, load)).collect();
    Error::conflict(format!(
        "it cannot be told whether {} was made anew or is a new replica, and so whether its earlier load ids count",
        shard.id
    ))
    .with_hint(format!(
        "if it is a new replica, run: {}; if it was made anew, run: {}",
        voiding.join("; "),
        Ledger::renewing(shard, workspace.load())
    ))
}

/// The refusal of a write while the append of `load` is unfinished.
pub(super) fn in_the_way(workspace: &Workspace, load: &str) -> Error {
    let target = workspace.target();
    let voiding = Ledger::voiding(&workspace.shard, load);
    Error::conflict(format!(
        "an earlier append to {target} is unfinished, and cannot be finished from this replica"
    ))
    .with_hint(format!(
        "run that append again, or `chload clean` on its replica; to give it up instead, remove its rows and run: {voiding}"
    ))
}
