//! Replace and upsert, which are one algorithm: find the affected partitions, carry over their rows
//! that are out of scope, and swap each partition in.

use std::collections::BTreeSet;

use super::lease;
use super::retry;
use super::site::Site;
use crate::base::error::{Error, ErrorKind, RUN_AGAIN, Result, Retry, brief};
use crate::schema::name::TableId;
use crate::server::http::Client;
use crate::server::snapshot::{self, Counts, Snapshot};
use crate::sql::rows::Condition;
use crate::sql::{self, Statement};

/// The partitions of a replace, ready to be swapped in.
#[derive(Debug, Default)]
pub(super) struct Swap {
    /// What staging holds for each partition that gets new contents.
    pub filled: Counts,
    /// The partitions that are left with no rows.
    pub cleared: Vec<String>,
    /// The affected partitions of the target, as they were.
    pub before: Snapshot,
}

impl Swap {
    pub fn affects(&self, id: &String) -> bool {
        self.filled.contains_key(id) || self.cleared.contains(id)
    }

    pub fn ids(&self) -> Vec<String> {
        self.filled.keys().chain(&self.cleared).cloned().collect()
    }
}

impl Site {
    /// Completes staging with the rows that must survive. `keys` is the table of the whole input's
    /// keys. The target is only read.
    pub(super) async fn prepare_swap(
        &mut self,
        keys: &TableId,
        warnings: &mut Vec<String>,
    ) -> Result<Swap> {
        let mut swap = Swap { filled: self.staged.clone(), ..Swap::default() };
        let (Some(table), Some(scope)) = (&self.blueprint.before, self.blueprint.scope_before())
        else {
            return Ok(swap);
        };
        let (client, target, staging) = (&self.client().clone(), &table.id, self.staging_table());
        let Some(inside) = Condition::against(&scope, &keys.sql()) else {
            let (visible, before) = tokio::join!(
                snapshot::require_all_visible(client, target),
                Snapshot::take(client, target, None)
            );
            swap.before = visible.and(before)?;
            swap.cleared = swap
                .before
                .rows
                .keys()
                .filter(|id| !self.staged.contains_key(*id))
                .cloned()
                .collect();
            return Ok(swap);
        };

        // The target is always asked, since a key that clamps puts 1931 into the partition of 1970.
        let holding = sql::partitions::holding(target, &inside);
        let ((), hit) = tokio::try_join!(
            snapshot::require_all_visible(client, target),
            client.column::<String>(&holding)
        )?;
        let affected: BTreeSet<String> =
            hit.into_iter().chain(self.staged.keys().cloned()).collect();
        let affected: Vec<String> = affected.into_iter().collect();
        swap.before = Snapshot::take(client, target, Some(&affected)).await?;
        let outside = inside.negated();
        let shares = snapshot::shares(client, target, Some(&affected), &outside).await?.into_iter();
        let kept: Counts = shares
            .filter(|share| share.meeting > 0)
            .map(|share| (share.id, share.meeting))
            .collect();

        if !kept.is_empty() {
            warnings.extend(snapshot::require_no_mutation(client, target).await?);
            let (columns, ids) = (self.blueprint.columns_carried_from(table), snapshot::ids(&kept));
            let carry = |into: &TableId| {
                sql::rows::copy_where(into, (target, table), &columns, Some(&ids), Some(&outside))
            };
            // Merges may thin out such a table between the count and the copy.
            let expected = Some(kept.values().sum()).filter(|_| !table.engine.shrinks());
            let staged = self.staged.values().sum();
            if table.engine.collapses() {
                // Among rows with one key the later wins, so the old ones must come first.
                self.staging = self.create_next().await?;
                let (both, like) = (self.staging_table(), &self.blueprint.table);
                retry::copy(client, &carry(&both), &both, 0, expected).await?;
                let input = sql::rows::copy_where(
                    &both,
                    (&staging, like),
                    &self.blueprint.columns_carried_from(like),
                    None,
                    None,
                );
                let carried = client.value(&sql::rows::count(&both)).await?;
                retry::copy(client, &input, &both, carried, Some(staged)).await?;
            } else {
                retry::copy(client, &carry(&staging), &staging, staged, expected).await?;
            }
            swap.filled = snapshot::counts(client, &self.staging_table(), None).await?;
            if let Some(id) = swap.filled.keys().find(|id| affected.binary_search(id).is_err()) {
                let message = format!(
                    "rows of {target} now fall into the partition {id}, which is not the one they are stored in"
                );
                return Err(Error::new(ErrorKind::Server, message)
                    .with_hint("has the server's time zone changed?"));
            }
            self.require_copies_current(&swap.before, Some(&affected)).await?;
        }
        swap.cleared = affected.into_iter().filter(|id| !swap.filled.contains_key(id)).collect();
        Ok(swap)
    }

    /// Refuses to go on if another client has written to the partitions `ids` since `before`.
    pub(super) async fn require_untouched(
        &self,
        before: &Snapshot,
        ids: Option<&[String]>,
    ) -> Result<Snapshot> {
        let now = Snapshot::take(self.client(), &self.work.target, ids).await?;
        match &now.written_since(before, &self.blueprint.table)[..] {
            [] => Ok(now),
            ids => Err(Error::conflict(format!(
                "another client wrote to the partitions {} meanwhile, and going on would undo that",
                brief(ids)
            ))),
        }
    }

    /// Like [`Site::require_untouched`], and also for mutations, which copied rows would escape.
    pub(super) async fn require_copies_current(
        &self,
        before: &Snapshot,
        ids: Option<&[String]>,
    ) -> Result<()> {
        snapshot::require_no_mutation(self.client(), &self.work.target).await?;
        match self.require_untouched(before, ids).await?.last_version() > before.last_version() {
            true => Err(Error::conflict(
                "another client mutated the table meanwhile, and going on would undo that",
            )),
            false => Ok(()),
        }
    }

    /// Swaps the partitions in, and verifies them. After any failure the table is looked at, and only
    /// what is not yet in place is sent again; that also repairs a swap torn by a server's crash.
    pub(super) async fn commit_swap(&self, swap: &Swap) -> Result<()> {
        const ROUNDS_WITHOUT_ERROR: usize = 3;
        let (client, target, all) = (self.client(), &self.work.target, swap.ids());
        let mut pending = all.clone();
        let mut delays = client.delays();
        let mut rounds = 0;
        // Whether the target may have changed.
        let mut touched = false;
        let failure = loop {
            if pending.is_empty() {
                return Ok(());
            }
            let (mut failure, mut sent) = (None, false);
            for statement in
                statements(client, target, &self.staging_table(), swap, &pending).await?
            {
                failure = client.run_once(&statement).await.err();
                sent |= failure.as_ref().is_none_or(|error| error.retry() != Retry::Unsent);
                if failure.is_some() {
                    break;
                }
            }
            let seen = match &failure {
                Some(error) if matches!(error.retry(), Retry::Lost | Retry::Unsent) => {
                    Err(error.clone())
                }
                _ => Snapshot::take(client, target, Some(&pending)).await,
            };
            let now = match seen {
                Ok(now) => now,
                Err(error) => {
                    touched |= sent;
                    break failure.unwrap_or(error);
                }
            };
            touched |= pending.iter().any(|id| now.last_block(id) != swap.before.last_block(id));
            // Once the lease is lost, new parts may be its next holder's.
            if failure.is_some()
                && let Err(error) = lease::confirm(&self.work).await
            {
                break error;
            }
            pending.retain(|id| !self.is_swapped(id, swap, &now, failure.is_none()));
            rounds += usize::from(failure.is_none());
            match failure {
                _ if pending.is_empty() => {}
                Some(error) => match delays.next().filter(|_| error.retry() == Retry::Uncertain) {
                    Some(delay) => tokio::time::sleep(delay).await,
                    None => break error,
                },
                None if rounds < ROUNDS_WITHOUT_ERROR => {}
                None => break Error::conflict("the table does not hold what was swapped in"),
            }
        };
        if !touched {
            return Err(failure);
        }
        let state = format!(
            "{} of {} partitions of {target} are known to be published; these may not be: {}",
            all.len() - pending.len(),
            all.len(),
            brief(&pending)
        );
        Err(failure.partial(state, pending).with_hint(RUN_AGAIN))
    }

    /// Whether no old part is left in a partition, and all new rows are there.
    fn is_swapped(&self, id: &str, swap: &Swap, now: &Snapshot, acknowledged: bool) -> bool {
        let old = swap.before.last_block(id);
        let enough = now.rows(id) >= swap.filled.get(id).copied().unwrap_or(0);
        now.parts(id).iter().all(|part| part.first_block > old)
            && (enough || (acknowledged && self.blueprint.table.engine.shrinks()))
    }
}

/// The statements that give the partitions `ids` of `table` their contents in `staging`.
pub(super) async fn statements(
    client: &Client,
    table: &TableId,
    staging: &TableId,
    swap: &Swap,
    ids: &[String],
) -> Result<Vec<Statement>> {
    if client.server().await?.accepts(sql::partitions::CLEARS) {
        return Ok(sql::partitions::replace(table, staging, ids));
    }
    let (filled, cleared): (Vec<_>, Vec<_>) =
        ids.iter().cloned().partition(|id| swap.filled.contains_key(id));
    Ok([sql::partitions::replace(table, staging, &filled), sql::partitions::drop(table, &cleared)]
        .concat())
}
