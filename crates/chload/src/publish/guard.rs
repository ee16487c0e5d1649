//! Checks that publishing would not undo another client's work. Other clients know nothing of
//! the lease.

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
    },
    /// No mutation has changed the snapshot's partitions, or is yet to. Rows that were copied out of
    /// the target would escape it.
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

    /// `now` covers the partitions of the guard's snapshot.
    async fn check(&self, workspace: &Workspace, now: &Snapshot) -> Result<()> {
        match self {
            Self::Unwritten { since, may_shrink } => {
                let written = now.written_since(since, *may_shrink);
                if !written.is_empty() {
                    return Err(Error::conflict(format!(
                        "another client wrote to the partitions {} meanwhile, and going on would undo that",
                        brief(written)
                    )));
                }
            }
            Self::Unmutated { since } => {
                if now.is_mutated_since(since) {
                    return Err(Error::conflict(
                        "another client mutated the table meanwhile, and going on would undo that",
                    ));
                }
            }
            Self::Unaltered { table } => {
                if catalog::observe(&workspace.client, &table.id).await?.as_ref() != Some(table) {
                    return Err(Error::conflict(
                        "another client changed the table's definition or its views meanwhile",
                    ));
                }
            }
        }
        Ok(())
    }
}

/// Checks all `guards`. Those about partitions come last, and share one new snapshot, so that
/// little time passes between it and the next step.
pub(super) async fn check<'a>(
    workspace: &Workspace,
    guards: impl Iterator<Item = &'a Guard>,
) -> Result<()> {
    let (of_partitions, others): (Vec<&Guard>, Vec<&Guard>) =
        guards.partition(|guard| guard.snapshot().is_some());
    for guard in others {
        guard.check(workspace, &Snapshot::default()).await?;
    }
    if of_partitions.is_empty() {
        return Ok(());
    }
    if of_partitions.iter().any(|guard| matches!(guard, Guard::Unmutated { .. })) {
        // Any warning was given before the rows were copied.
        require_no_mutation(&workspace.client, workspace.target()).await?;
    }
    let ids = covered_partitions(&of_partitions);
    let now = workspace.snapshot(ids.as_deref()).await?;
    for guard in of_partitions {
        guard.check(workspace, &now).await?;
    }
    Ok(())
}

/// The partitions that any of `guards` is about; `None` for all.
fn covered_partitions(guards: &[&Guard]) -> Option<Vec<String>> {
    let mut ids = Vec::new();
    for snapshot in guards.iter().filter_map(|guard| guard.snapshot()) {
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
        if hidden == 0 {
            return Ok(());
        }
    }
    let message = format!(
        "a row policy hides {hidden} of the rows of {table} from this user, and they would be lost or left behind"
    );
    Err(Error::new(ErrorKind::Access, message).with_hint("use a user that sees every row"))
}

/// Refuses to copy rows that an unfinished mutation is yet to change, since the copies would escape
/// it. Where the user cannot see mutations, it gives a warning instead.
pub(crate) async fn require_no_mutation(
    client: &Client,
    table: &TableId,
) -> Result<Option<String>> {
    let pending = match client.column::<String>(&sql::catalog::pending_mutations(table)).await {
        Err(error) if error.kind() == ErrorKind::Access => {
            return Ok(Some(format!(
                "rows were copied without checking for unfinished mutations of {table}, which needs SELECT on system.mutations"
            )));
        }
        pending => pending?,
    };
    if pending.is_empty() {
        return Ok(None);
    }
    let pending = pending.join(", ");
    let message =
        format!("{table} has an unfinished mutation ({pending}), whose effect would be lost");
    Err(Error::conflict(message)
        .with_hint("wait for it, or end it with KILL MUTATION, and run again"))
}
