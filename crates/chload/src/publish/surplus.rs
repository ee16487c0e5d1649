//! Finding out whether rows that were added once have arrived twice, because a proxy repeated the
//! request or delivered one late.

use super::arrival::Search;
use super::failure::{Failure, StepResult};
use crate::base::error::{Error, ErrorKind, Result, brief};
use crate::coordinate::Role;
use crate::server::snapshot::Snapshot;
use crate::sql;

/// Fails if the target holds a partition's staged rows twice `now`.
pub(super) async fn require_none(search: &Search<'_>, now: &Snapshot) -> StepResult {
    let mut doubled = Vec::new();
    for id in search.staged.keys() {
        if is_doubled(search, id, now).await.map_err(|error| unchecked(search, error))? {
            doubled.push(id.clone());
        }
    }
    if doubled.is_empty() { Ok(()) } else { Err(failure(search, doubled)) }
}

/// Other clients' inserts also make a surplus, so the new parts are searched for the rows.
async fn is_doubled(search: &Search<'_>, id: &str, now: &Snapshot) -> Result<bool> {
    let Search { workspace, source, before, columns, engine, .. } = search;
    let twice = 2 * search.rows(id);
    let gained = if engine.shrinks() {
        let new_parts = now.parts(id).iter().filter(|part| part.last_block > before.block(id));
        new_parts.map(|part| part.rows).sum()
    } else {
        now.rows(id).saturating_sub(before.rows(id))
    };
    if gained < twice {
        return Ok(false);
    }
    let query = sql::rows::copies_after(workspace.target(), before.block(id), source, id, columns);
    Ok(workspace.client.value::<u64>(&query).await? >= twice)
}

/// Drops the `source` table, which stops a statement that a proxy still holds. It fails if one may have
/// been delivered since the target was `checked`.
pub(super) async fn stop_late_copy(
    search: &Search<'_>,
    source: Role,
    checked: &Snapshot,
) -> StepResult {
    let workspace = search.workspace;
    let looking = async {
        workspace.drop_table(source).await?;
        workspace.snapshot(checked.covers.as_deref()).await
    };
    let now = looking.await.map_err(|error| unchecked(search, error))?;
    let mut grown = Vec::new();
    for (id, staged) in search.staged {
        // A snapshot's parts and rows come from two queries, so this goes by the one that was checked.
        let has_grown = if search.engine.shrinks() {
            now.has_new_part(id, checked)
        } else {
            now.rows(id) >= checked.rows(id) + staged
        };
        if has_grown {
            grown.push(id.clone());
        }
    }
    if grown.is_empty() { Ok(()) } else { Err(failure(search, grown)) }
}

pub(super) fn unchecked(search: &Search<'_>, cause: Error) -> Failure {
    let target = search.workspace.target();
    let state = format!("{target} has the rows, but it is unknown whether it got them only once");
    Failure::after(cause, state).with_hint("see what it holds before running it again")
}

fn failure(search: &Search<'_>, ids: Vec<String>) -> Failure {
    let target = search.workspace.target();
    let cause = Error::new(ErrorKind::Server, "a request seems to have been delivered twice");
    let state = format!("the partitions {} of {target} may hold the rows twice", brief(&ids));
    Failure::after(cause, state)
        .in_partitions(ids)
        .with_hint("see what they hold, and keep proxies from repeating POST requests")
}
