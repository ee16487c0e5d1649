//! Publishing an append. No statement for it is both atomic and safe to repeat, so after a lost
//! reply the tables are looked at before anything is sent again.

use super::retry;
use super::site::{Site, USE_LOAD_ID};
use crate::base::error::{Error, ErrorKind, Result, Retry, brief};
use crate::schema::name::TableId;
use crate::schema::table::Table;
use crate::server::http::Client;
use crate::server::snapshot::{self, Snapshot};
use crate::sql;

impl Site {
    /// Attaches all staged parts at once.
    pub(super) async fn commit_attach(
        &self,
        before: &Snapshot,
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        let (client, target, ids) = (self.client(), &self.work.target, snapshot::ids(&self.staged));
        let statement = sql::partitions::attach_all(target, &self.staging_table());
        let unknown = |error: Error| {
            let state = format!(
                "it is unknown whether the rows reached the partitions {} of {target}",
                brief(&ids)
            );
            error.partial(state, ids.clone()).with_hint(USE_LOAD_ID)
        };
        retry::exactly_once(client, &statement, || self.has_landed(before), unknown).await?;
        // The rows have landed, so a shortfall is someone else's doing.
        let is_short = |now: &snapshot::Counts| {
            self.staged
                .iter()
                .any(|(id, rows)| now.get(id).copied().unwrap_or(0) < before.rows(id) + rows)
        };
        match snapshot::counts(&client.impatient(), target, Some(&ids)).await {
            Ok(now) if self.blueprint.table.engine.shrinks() || !is_short(&now) => {}
            Ok(_) => warnings.push(format!("{target} holds fewer rows than the append should leave; has another client deleted some?")),
            Err(error) => warnings.push(format!("the append was confirmed, but could not be counted afterwards: {}", error.message())),
        }
        Ok(())
    }

    /// Whether the staged rows are in the target, if that can be told.
    async fn has_landed(&self, before: &Snapshot) -> Result<Option<bool>> {
        let (client, target, ids) = (self.client(), &self.work.target, snapshot::ids(&self.staged));
        // Rows that a policy hides would look as if they had not landed.
        snapshot::require_all_visible(client, target).await?;
        let now = Snapshot::take(client, target, Some(&ids)).await?;
        let engine = &self.blueprint.table.engine;
        if ids.iter().all(|id| now.last_block(id) <= before.last_block(id)) {
            return Ok(Some(false));
        }
        // Something has entered, but it may be another client's insert: look for the rows themselves.
        let stored = self.blueprint.mappings.iter().filter(|mapping| mapping.column.is_stored());
        let columns: Vec<&str> = stored.map(|mapping| mapping.column.name.as_str()).collect();
        let found = |only_new: bool| {
            let entered = |id: &String| {
                let old = before.last_block(id);
                now.parts(id).iter().filter(move |part| {
                    old < if only_new { part.first_block } else { part.last_block }
                })
            };
            let parts: Vec<String> =
                ids.iter().flat_map(entered).map(|part| part.name.clone()).collect();
            let statement = sql::rows::found_in(target, &parts, &self.staging_table(), &columns);
            async move { client.value::<u64>(&statement).await }
        };
        let all: u64 = self.staged.values().sum();
        let adds_up = self.staged.iter().all(|(id, rows)| now.rows(id) == before.rows(id) + rows);
        let is_enough = self.staged.iter().all(|(id, rows)| now.rows(id) >= before.rows(id) + rows);
        Ok(match found(false).await? {
            0 if !engine.shrinks() => Some(false),
            seen if seen < all => None,
            _ if adds_up || ((is_enough || engine.shrinks()) && found(true).await? == all) => {
                Some(true)
            }
            _ => None,
        })
    }
}

/// Inserts the rows of `staging` into `table`, so that its views see them. It is sent once: an
/// interrupted one may have fed some views and not others.
pub(super) async fn feed(client: &Client, table: &Table, staging: &TableId) -> Result<()> {
    client.run_once(&sql::rows::feed(table, staging)).await.map(drop).map_err(|error| {
        if error.retry() == Retry::Unsent || error.misses_table(&staging.table) {
            return error;
        }
        let state = format!("some or all of the rows may have reached {} and its views", table.id);
        error.partial(state, Vec::new()).with_hint("see what they hold before running it again")
    })
}

/// Moves all partitions from `source` to `target`, until the source is empty. A move uses up
/// its source, so repeating it is harmless, unless a crash of the server has torn one; `check` is
/// asked about that, with the partitions that are left, before each round.
pub(super) async fn move_all<F>(
    client: &Client,
    target: &TableId,
    source: &TableId,
    check: impl Fn(Vec<String>) -> F,
    finish_hint: &str,
) -> Result<()>
where
    F: Future<Output = Result<()>>,
{
    let mut delays = client.delays();
    let mut left = Vec::new();
    let moved = async {
        loop {
            left = snapshot::ids(&snapshot::counts(client, source, None).await?);
            if left.is_empty() {
                return Ok(());
            }
            check(left.clone()).await?;
            for statement in sql::partitions::move_to(target, source, &left) {
                match client.run_once(&statement).await {
                    Ok(_) => {}
                    Err(error) if error.retry() != Retry::Uncertain => return Err(error),
                    Err(error) => {
                        tokio::time::sleep(delays.next().ok_or(error)?).await;
                        break;
                    }
                }
            }
        }
    };
    let outcome: Result<()> = moved.await;
    outcome.map_err(|error| match error.kind() {
        ErrorKind::PartialWrite => error,
        _ => error
            .partial(
                format!(
                    "the append to {target} is unfinished; these partitions may be missing: {}",
                    brief(&left)
                ),
                left,
            )
            .with_hint(finish_hint),
    })
}
