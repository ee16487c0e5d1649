//! Checks that publishing would not undo another client's work. Other clients know nothing of
//! the lease.

use std::time::{Duration, Instant};

use crate::base::error::{Error, ErrorKind, Result, brief};
use crate::coordinate::Workspace;
use crate::schema::name::TableId;
use crate::schema::table::Table;
use crate::server::catalog;
use crate::server::http::Client;
use crate::server::snapshot::Snapshot;
use crate::sql;

#[derive(Debug)]
pub(crate) enum Guard {
    /// Nobody has inserted into the snapshot's partitions, or deleted from them.
    Unwritten {
        since: Snapshot,
        /// Whether merges alone may lessen the table's rows.
        may_shrink: bool,
        /// What to do if somebody has.
        hint: &'static str,
    },
    /// No mutation or patch has changed the snapshot's partitions or is yet to, and they have lost no
    /// part. Rows that were copied out of the target would escape that.
    Unmutated { since: Snapshot },
    /// The target has the definition and the views that the steps were planned for.
    Unaltered { table: Box<Table> },
}

impl Guard {
    fn snapshot(&self) -> Option<&Snapshot> {
        match self {
            Self::Unwritten { since, .. } | Self::Unmutated { since } => Some(since),
            Self::Unaltered { .. } => None,
        }
    }

    /// Whether it still holds after our own `ALTER`, which changes the definition and mutates parts.
    pub(super) fn outlasts_alter(&self) -> bool {
        matches!(self, Self::Unwritten { .. })
    }

    /// Checks the target's definition, if that is what the guard is about.
    async fn check_definition(&self, workspace: &Workspace) -> Result<()> {
        if let Self::Unaltered { table } = self
            && catalog::observe(&workspace.client, &table.id).await?.as_ref() != Some(table)
        {
            return Err(Error::conflict(
                "another client changed the table's definition or its views meanwhile",
            ));
        }
        Ok(())
    }

    /// Checks the partitions of the guard's snapshot, which `now` covers.
    fn check_partitions(&self, now: &Snapshot) -> Result<()> {
        let refusal = |verb: &str, ids: Vec<String>| {
            let ids = brief(ids);
            Error::conflict(format!(
                "another client {verb} the partitions {ids} meanwhile, and going on would undo that"
            ))
        };
        match self {
            Self::Unwritten { since, may_shrink, hint } => {
                let written = now.written_since(since, *may_shrink);
                if !written.is_empty() {
                    return Err(refusal("wrote to", written).with_hint(*hint));
                }
            }
            Self::Unmutated { since } => {
                let mutated = now.mutated_since(since);
                if !mutated.is_empty() {
                    return Err(refusal("mutated", mutated));
                }
            }
            Self::Unaltered { .. } => {}
        }
        Ok(())
    }
}

/// Checks all `guards`. Those about partitions come last, so that little time passes before the next
/// step. They share one new snapshot, which is given back.
pub(super) async fn check(workspace: &Workspace, guards: &[&Guard]) -> Result<Option<Snapshot>> {
    for guard in guards {
        guard.check_definition(workspace).await?;
    }
    let snapshots: Vec<&Snapshot> = guards.iter().filter_map(|guard| guard.snapshot()).collect();
    if snapshots.is_empty() {
        return Ok(None);
    }
    if guards.iter().any(|guard| matches!(guard, Guard::Unmutated { .. })) {
        // Any warning was given before the rows were copied.
        require_no_mutation(&workspace.client, workspace.target()).await?;
    }
    let now = workspace.snapshot(covered_partitions(&snapshots).as_deref()).await?;
    for guard in guards {
        guard.check_partitions(&now)?;
    }
    Ok(Some(now))
}

/// The partitions that any of `snapshots` covers; `None` for all.
fn covered_partitions(snapshots: &[&Snapshot]) -> Option<Vec<String>> {
    let mut ids = Vec::new();
    for snapshot in snapshots {
        ids.extend_from_slice(snapshot.covers.as_ref()?);
    }
    ids.sort();
    ids.dedup();
    Some(ids)
}

/// Refuses to go on if a row policy hides rows from this user: they would be lost, or left behind.
pub(crate) async fn require_all_visible(client: &Client, table: &TableId) -> Result<()> {
    // An insert or a merge between the two counts makes them differ once; a policy does every time.
    const ATTEMPTS: usize = 10;
    let statement = sql::catalog::stored_and_visible(table);
    let mut hidden = 0;
    for _ in 0..ATTEMPTS {
        let (stored, visible): (Option<u64>, Option<u64>) = client.row(&statement).await?;
        hidden = stored.unwrap_or(0).saturating_sub(visible.unwrap_or(0));
        if hidden == 0 || hidden == rows_of_patches(client, table).await? {
            return Ok(());
        }
    }
    let message = format!(
        "a row policy hides {hidden} of the rows of {table} from this user, and they would be lost or left behind"
    );
    Err(Error::new(ErrorKind::Access, message).with_hint("use a user that sees every row"))
}

/// Some versions count these among the stored rows.
async fn rows_of_patches(client: &Client, table: &TableId) -> Result<u64> {
    if !client.server().await?.release.counts_patches_as_rows() {
        return Ok(0);
    }
    match client.value(&sql::catalog::rows_of_patches(table)).await {
        Err(error) if error.kind() == ErrorKind::Access => Ok(0),
        rows => rows,
    }
}

/// Waits a while for the mutations of `table` to finish, and gives whether there were any.
pub(crate) async fn wait_for_mutations(client: &Client, table: &TableId) -> Result<bool> {
    const PAUSE: Duration = Duration::from_millis(200);
    let deadline = Instant::now() + client.connection().lease_expiry * 2;
    let mut has_waited = false;
    while Instant::now() < deadline
        && pending_mutations(client, table).await?.is_some_and(|pending| !pending.is_empty())
    {
        if !has_waited {
            tracing::info!("waiting for a mutation of {table} to finish");
        }
        has_waited = true;
        tokio::time::sleep(PAUSE).await;
    }
    Ok(has_waited)
}

/// The ids of the unfinished mutations of `table`; `None` if the user may not see them.
async fn pending_mutations(client: &Client, table: &TableId) -> Result<Option<Vec<String>>> {
    match client.column(&sql::catalog::pending_mutations(table)).await {
        Err(error) if error.kind() == ErrorKind::Access => Ok(None),
        pending => pending.map(Some),
    }
}

/// Refuses to copy rows that an unfinished mutation is yet to change, since the copies would escape
/// it. Where the user cannot see mutations, it gives a warning instead.
pub(crate) async fn require_no_mutation(
    client: &Client,
    table: &TableId,
) -> Result<Option<String>> {
    let Some(pending) = pending_mutations(client, table).await? else {
        return Ok(Some(format!(
            "unfinished mutations of {table} were not looked for, which needs SELECT on system.mutations"
        )));
    };
    if pending.is_empty() {
        return Ok(None);
    }
    let pending = pending.join(", ");
    let message = format!(
        "{table} has an unfinished mutation ({pending}), which this write would undo or be held up by"
    );
    Err(Error::conflict(message)
        .with_hint("wait for it, or end it with KILL MUTATION, and run again"))
}
