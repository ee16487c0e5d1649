//! `REPLACE PARTITION`, which publishes a replace or an upsert.
//!
//! It is atomic for each partition, and harmless to repeat as long as nobody else has written. After
//! a lost reply, the target's parts say which partitions are done and which are as they were, and the
//! latter are sent again. A partition that is neither is sent again only if that can repair a swap
//! which a crash of the server has torn, or if all rows are replaced anyway.

use std::collections::BTreeSet;
use std::time::Instant;

use super::action::Action;
use super::failure::{Failure, StepResult};
use super::grant::Grant;
use crate::base::error::{Error, RUN_AGAIN, Result, Retry, brief};
use crate::base::outcome::Outcome;
use crate::coordinate::{LoadTables, Role, Workspace, lease};
use crate::server::catalog;
use crate::server::snapshot::{Counts, Snapshot};
use crate::sql::{self, PartitionDialect, Statement};

/// How often the server may acknowledge a swap whose rows the target then does not show.
const ACKNOWLEDGED_ROUNDS: usize = 3;

#[derive(Clone, Debug)]
pub(crate) struct Swap {
    /// The load's table that has the new contents.
    pub source: Role,
    /// What `source` holds for each partition that gets new contents.
    pub filled: Counts,
    /// The partitions that are left with no rows.
    pub cleared: Vec<String>,
    /// Whether those are replaced from `source` too. Otherwise they take a `DROP PARTITION`, which
    /// still runs after the lease is lost.
    pub clears_from_source: bool,
    /// The stored columns that the input supplies, by which its rows are recognised.
    pub columns: Vec<String>,
    /// Whether all rows of the target are replaced. Rows that another client adds before the
    /// swap are then removed too.
    pub replaces_all: bool,
    /// The target's partitions, as they were.
    pub before: Snapshot,
    /// Whether merges alone may lessen the table's rows.
    pub may_shrink: bool,
    pub dialect: PartitionDialect,
}

/// How far a swap has come.
struct SwapProgress {
    /// The partitions that are not known to be in place.
    pending: Vec<String>,
    may_have_changed_target: bool,
}

impl Action for Swap {
    fn sql(&self, tables: &LoadTables) -> Vec<Statement> {
        self.statements(tables, &self.ids())
    }

    fn grants(&self) -> Vec<Grant> {
        vec![Grant::OnTarget("ALTER DELETE")]
    }

    fn describe(&self, outcome: &mut Outcome) {
        outcome.is_published = true;
        outcome.atomic = self.ids().len() <= 1;
        outcome.partitions_replaced.extend(self.filled.keys().cloned());
        outcome.partitions_cleared.extend(self.cleared.iter().cloned());
    }

    fn needs_lease_check(&self) -> bool {
        self.drops_partitions()
    }
}

impl Swap {
    fn ids(&self) -> Vec<String> {
        self.filled.keys().chain(&self.cleared).cloned().collect()
    }

    /// Looks at the target again after time has passed. A swap of all rows then also clears the
    /// partitions that are new.
    pub(super) async fn catch_up(&mut self, workspace: &Workspace) -> Result<()> {
        let ids = self.before.covers.as_deref();
        self.before = workspace.snapshot(ids).await?;
        if self.replaces_all {
            self.cleared = self.before.rows.keys().cloned().collect();
            self.cleared.retain(|id| !self.filled.contains_key(id));
        }
        Ok(())
    }

    fn drops_partitions(&self) -> bool {
        !self.clears_from_source && !self.cleared.is_empty()
    }

    fn statements(&self, tables: &LoadTables, ids: &[String]) -> Vec<Statement> {
        let is_replaced = |id: &String| self.clears_from_source || self.filled.contains_key(id);
        let (replaced, dropped): (Vec<_>, Vec<_>) = ids.iter().cloned().partition(is_replaced);
        let mut statements = sql::partitions::replace(
            &tables.target,
            &tables.get(self.source),
            &replaced,
            self.dialect,
        );
        statements.extend(sql::partitions::drop(&tables.target, &dropped, self.dialect));
        statements
    }

    pub(super) async fn run(&self, workspace: &Workspace) -> StepResult {
        let mut progress = SwapProgress { pending: self.ids(), may_have_changed_target: false };
        let total = progress.pending.len();
        let Err(error) = self.swap_pending(workspace, &mut progress).await else {
            return Ok(());
        };
        if !progress.may_have_changed_target {
            return Err(error.into());
        }
        let state = format!(
            "{} of {total} partitions of {} are known to be published; these may not be: {}",
            total - progress.pending.len(),
            workspace.target(),
            brief(&progress.pending)
        );
        Err(Failure::after(error, state).in_partitions(progress.pending).with_hint(RUN_AGAIN))
    }

    /// Sends the pending partitions and looks at the target, until none is pending.
    async fn swap_pending(&self, workspace: &Workspace, progress: &mut SwapProgress) -> Result<()> {
        let started = Instant::now();
        let mut delays = workspace.client.delays();
        let mut acknowledged_rounds = 0;
        while !progress.pending.is_empty() {
            let failure = self.send_and_verify(workspace, progress).await?;
            if progress.pending.is_empty() {
                break;
            }
            match failure {
                Some(error) if error.retry() == Retry::Uncertain => {
                    tokio::time::sleep(delays.next().ok_or(error)?).await;
                }
                Some(error) => return Err(error),
                None => acknowledged_rounds += 1,
            }
            if acknowledged_rounds == ACKNOWLEDGED_ROUNDS {
                return Err(Error::conflict("the table does not hold what was swapped in"));
            }
            if !self.replaces_all {
                self.check_before_resending(workspace, progress, started).await?;
            }
        }
        Ok(())
    }

    /// Fails if a pending partition has changed since the swap was `started`. The guards were checked
    /// before that, and waiting for a lost reply can take minutes.
    async fn check_before_resending(
        &self,
        workspace: &Workspace,
        progress: &mut SwapProgress,
        started: Instant,
    ) -> Result<()> {
        let client = &workspace.client;
        let (now, mut changed) = loop {
            let pending = progress.pending.clone();
            let now = workspace.snapshot(Some(&pending)).await;
            // The statement whose reply was lost may have run after all.
            let now = now.inspect_err(|_| progress.may_have_changed_target = true)?;
            let mut changed = pending.clone();
            changed.retain(|id| now.has_changed(id, &self.before, self.may_shrink));
            if changed.is_empty() {
                return Ok(());
            }
            progress.may_have_changed_target = true;
            lease::confirm(workspace).await?;
            self.note_swapped(workspace, progress, &now, false).await?;
            if progress.pending.is_empty() {
                return Ok(());
            }
            // Finding swapped partitions takes time, so the others are then looked at again.
            if progress.pending == pending {
                break (now, changed);
            }
        };
        // Keeper has a replicated table finish a swap after a crash.
        if !workspace.shard.is_replicated() && catalog::has_restarted(client, started).await? {
            // A torn swap explains any change but a new part in a partition that is to be cleared.
            changed
                .retain(|id| !self.filled.contains_key(id) && now.has_new_part(id, &self.before));
        }
        if changed.is_empty() {
            return Ok(());
        }
        Err(Error::conflict(format!(
            "the partitions {} changed while the swap was unconfirmed, and sending it again could undo another client's work",
            brief(changed)
        )))
    }

    /// One round. It fails if the target's state is unknown afterwards, and else gives the error of
    /// any statement that failed.
    async fn send_and_verify(
        &self,
        workspace: &Workspace,
        progress: &mut SwapProgress,
    ) -> Result<Option<Error>> {
        let client = &workspace.shard.client;
        let mut failure = None;
        let mut reached_server = false;
        for statement in self.statements(&workspace.tables, &progress.pending) {
            failure = workspace.publish(&statement).await.err();
            reached_server |= failure.as_ref().is_none_or(|error| error.retry() != Retry::Unsent);
            if failure.is_some() {
                break;
            }
        }

        let observed = match &failure {
            Some(error) if matches!(error.retry(), Retry::Lost | Retry::Unsent) => {
                Err(error.clone())
            }
            // Keeper may have logged the statement though its reply was lost.
            Some(_) => workspace.snapshot(Some(&progress.pending)).await,
            None => Snapshot::take(client, workspace.target(), Some(&progress.pending)).await,
        };
        let now = match observed {
            Ok(now) => now,
            Err(error) => {
                progress.may_have_changed_target |= reached_server;
                return Err(failure.unwrap_or(error));
            }
        };
        let has_other_parts = |id: &String| now.last_block(id) != self.before.last_block(id);
        progress.may_have_changed_target |= progress.pending.iter().any(has_other_parts);
        // Without the lease, new parts may be its next holder's, and a `DROP PARTITION` may have
        // taken that holder's rows.
        if failure.is_some() || self.drops_partitions() {
            lease::confirm(workspace).await?;
        }
        self.note_swapped(workspace, progress, &now, failure.is_none()).await?;
        Ok(failure)
    }

    /// Takes the partitions that are in place `now` off the pending ones.
    async fn note_swapped(
        &self,
        workspace: &Workspace,
        progress: &mut SwapProgress,
        now: &Snapshot,
        was_acknowledged: bool,
    ) -> Result<()> {
        let mut swapped: BTreeSet<String> = progress.pending.iter().cloned().collect();
        swapped.retain(|id| self.is_swapped(id, now, was_acknowledged));
        // A partition that has lost its old parts was swapped, or emptied by a client that would have
        // removed the swapped rows too. But if it had none, or loses rows by itself, its new parts
        // may be just another client's insert.
        let mut unproven = Vec::new();
        for id in self.filled.keys().filter(|id| !was_acknowledged && swapped.contains(*id)) {
            if self.may_shrink || self.before.parts(id).is_empty() {
                unproven.push(id.clone());
            }
        }
        let found = self.staged_rows_found(workspace, &unproven).await?;
        for id in &unproven {
            if found.get(id) != self.filled.get(id) {
                swapped.remove(id);
            }
        }
        progress.pending.retain(|id| !swapped.contains(id));
        Ok(())
    }

    /// How many of the staged rows of the partitions `ids` are in the target. A swap of all rows does
    /// not search, since it can always be sent again.
    async fn staged_rows_found(&self, workspace: &Workspace, ids: &[String]) -> Result<Counts> {
        if ids.is_empty() || self.replaces_all {
            return Ok(Counts::new());
        }
        let source = workspace.table(self.source);
        let query = sql::rows::found_by_partition(workspace.target(), ids, &source, &self.columns);
        Ok(workspace.client.rows(&query).await?.into_iter().collect())
    }

    /// Whether no old part is left in a partition, and all new rows are there.
    fn is_swapped(&self, id: &str, now: &Snapshot, was_acknowledged: bool) -> bool {
        let has_all_rows = now.rows(id) >= self.filled.get(id).copied().unwrap_or(0);
        !self.has_old_part(id, now) && (has_all_rows || (was_acknowledged && self.may_shrink))
    }

    fn has_old_part(&self, id: &str, now: &Snapshot) -> bool {
        now.parts(id).iter().any(|part| part.first_block <= self.before.last_block(id))
    }
}
