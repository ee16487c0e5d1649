//! `REPLACE PARTITION`, which publishes a replace or an upsert.
//!
//! It is atomic for each partition, and harmless to repeat as long as nobody else has written. After
//! a lost reply, the target's parts say which partitions are done and which are as they were, and the
//! latter are sent again. A partition that is neither is sent again only if that can repair a swap
//! which a crash of the server has torn, or if all rows are replaced anyway.
//!
//! A swap also takes out what others have written since the last look. An [`Audit`] finds that out.

use std::collections::BTreeSet;
use std::time::Instant;

use super::action::Action;
use super::audit::{Audit, Findings};
use super::failure::{Failure, StepResult};
use super::grant::Grant;
use crate::base::error::{Error, RUN_AGAIN, Result, Retry, brief};
use crate::base::outcome::Outcome;
use crate::coordinate::{LoadTables, Role, Workspace, lease};
use crate::schema::table::Engine;
use crate::server::catalog;
use crate::server::parts::DataPart;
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
    /// The parts that hold those rows.
    pub parts: Vec<DataPart>,
    /// The partitions that must be swapped before the others, in their order.
    pub first: Vec<String>,
    /// Whether some of the rows were carried from the target.
    pub carries_rows: bool,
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
    pub engine: Engine,
    pub dialect: PartitionDialect,
}

/// How far a swap has come.
#[derive(Default)]
struct SwapProgress {
    /// The partitions that are not known to be in place.
    pending: Vec<String>,
    may_have_changed_target: bool,
    /// Whether a statement got no reply, so that a proxy may yet deliver it.
    was_unanswered: bool,
    findings: Findings,
}

impl Action for Swap {
    fn sql(&self, tables: &LoadTables) -> Vec<Statement> {
        let mut statements = self.statements(tables, &self.ids());
        if self.dialect.purges && !statements.is_empty() {
            statements.push(sql::partitions::purge(&tables.target));
        }
        statements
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
        let first = self.first.iter().filter(|id| self.filled.contains_key(*id));
        let rest = self.filled.keys().filter(|id| !self.first.contains(id));
        first.chain(rest).chain(&self.cleared).cloned().collect()
    }

    /// For a swap of all rows: looks at the target again, to clear the partitions that are new too.
    pub(super) async fn catch_up(&mut self, workspace: &Workspace) -> Result<()> {
        self.before = workspace.snapshot(None).await?;
        self.cleared = self.before.rows.keys().cloned().collect();
        self.cleared.retain(|id| !self.filled.contains_key(id));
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

    pub(super) async fn run(&self, workspace: &Workspace, outcome: &mut Outcome) -> StepResult {
        let mut progress = SwapProgress { pending: self.ids(), ..SwapProgress::default() };
        let total = progress.pending.len();
        let Err(error) = self.swap_pending(workspace, &mut progress).await else {
            return self.conclude(workspace, progress, outcome).await;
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
        let mut failure = Failure::after(error, state);
        if !progress.findings.lost.is_empty() {
            failure = failure.and_after(loss(&progress.findings));
        }
        Err(failure.in_partitions(progress.pending).with_hint(RUN_AGAIN))
    }

    /// Reports what the swap has taken from other clients, once all partitions are in place.
    async fn conclude(
        &self,
        workspace: &Workspace,
        mut progress: SwapProgress,
        outcome: &mut Outcome,
    ) -> StepResult {
        let state = format!("{} is published", workspace.target());
        if progress.was_unanswered && !self.replaces_all {
            let late = self.audit_late_swap(workspace).await;
            let late = late.map_err(|error| Failure::after(error, &state).with_hint(RUN_AGAIN))?;
            progress.findings.lost.extend(late.lost);
        }
        let findings = progress.findings;
        if !findings.lost.is_empty() {
            return Err(Failure::after(Error::conflict(loss(&findings)), state)
                .in_partitions(findings.lost.into_iter().collect())
                .with_hint("have that client write them again; in a replace or an upsert, --in-place never takes out other clients' rows"));
        }
        if !findings.doubtful.is_empty() {
            let missing = if self.before.sees_outdated {
                "the replaced parts, which the server has removed"
            } else {
                "SELECT on system.parts"
            };
            outcome.warnings.push(format!(
                "if another client wrote to the partitions {} just before they were swapped, its rows are lost; ruling that out needs {missing}",
                brief(&findings.doubtful)
            ));
        }
        Ok(())
    }

    /// Drops the source, which stops a statement that a proxy still holds, and looks for one that it
    /// has delivered meanwhile.
    async fn audit_late_swap(&self, workspace: &Workspace) -> Result<Findings> {
        workspace.shard.sync().await?;
        workspace.drop_table(self.source).await?;
        let ids = self.ids();
        let now = workspace.snapshot(Some(&ids)).await?;
        let mut findings = Findings::default();
        self.audit(&now, true).examine(&ids.into_iter().collect(), &mut findings);
        Ok(findings)
    }

    fn audit<'a>(&'a self, after: &'a Snapshot, may_be_repeated: bool) -> Audit<'a> {
        Audit {
            before: &self.before,
            after,
            staged: &self.parts,
            engine: &self.engine,
            carries_rows: self.carries_rows,
            keeps_outdated: !self.dialect.purges && !self.engine.is_replicated(),
            may_be_repeated,
        }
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
            changed.retain(|id| now.has_changed(id, &self.before, self.engine.shrinks()));
            if changed.is_empty() {
                return Ok(());
            }
            progress.may_have_changed_target = true;
            lease::confirm(workspace).await?;
            let swapped = self.note_swapped(workspace, progress, &now, false).await?;
            self.audit(&now, true).examine(&swapped, &mut progress.findings);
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
        let mut failure = None;
        let mut reached_server = false;
        for statement in self.statements(&workspace.tables, &progress.pending) {
            failure = workspace.publish(&statement).await.err();
            reached_server |= failure.as_ref().is_none_or(|error| error.retry() != Retry::Unsent);
            if failure.is_some() {
                break;
            }
        }

        progress.was_unanswered |=
            failure.as_ref().is_some_and(|error| error.retry() == Retry::Uncertain);

        let observed = match &failure {
            Some(error) if matches!(error.retry(), Retry::Lost | Retry::Unsent) => {
                Err(error.clone())
            }
            _ => self.look(workspace, &progress.pending, failure.is_none()).await,
        };
        let (unpurged, now) = match observed {
            Ok(snapshots) => snapshots,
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
        let swapped = self.note_swapped(workspace, progress, &now, failure.is_none()).await?;
        if !self.replaces_all {
            let audit = self.audit(unpurged.as_ref().unwrap_or(&now), progress.was_unanswered);
            audit.examine(&swapped, &mut progress.findings);
        }
        Ok(failure)
    }

    /// The partitions `ids` after a round. Where replaced parts must be purged, that is done first, and
    /// the audit gets a snapshot of its own that still has them.
    async fn look(
        &self,
        workspace: &Workspace,
        ids: &[String],
        was_acknowledged: bool,
    ) -> Result<(Option<Snapshot>, Snapshot)> {
        let client = &workspace.shard.client;
        let target = workspace.target();
        let mut unpurged = None;
        if self.dialect.purges {
            if !self.replaces_all {
                unpurged = Some(Snapshot::take(client, target, Some(ids)).await?);
            }
            client.run(&sql::partitions::purge(target)).await?;
        }
        let now = if was_acknowledged {
            Snapshot::take(client, target, Some(ids)).await?
        } else {
            // Keeper may have logged the statement though its reply was lost.
            workspace.snapshot(Some(ids)).await?
        };
        Ok((unpurged, now))
    }

    /// Takes the partitions that are in place `now` off the pending ones, and gives them.
    async fn note_swapped(
        &self,
        workspace: &Workspace,
        progress: &mut SwapProgress,
        now: &Snapshot,
        was_acknowledged: bool,
    ) -> Result<BTreeSet<String>> {
        let mut swapped: BTreeSet<String> = progress.pending.iter().cloned().collect();
        swapped.retain(|id| self.is_swapped(id, now, was_acknowledged));
        // A partition that has lost its old parts was swapped, or emptied by a client that would have
        // removed the swapped rows too. But if it had none, or loses rows by itself, its new parts
        // may be just another client's insert.
        let mut unproven = Vec::new();
        for id in self.filled.keys().filter(|id| !was_acknowledged && swapped.contains(*id)) {
            if self.engine.shrinks() || self.before.parts(id).is_empty() {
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
        Ok(swapped)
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
        !self.has_old_part(id, now) && (has_all_rows || (was_acknowledged && self.engine.shrinks()))
    }

    fn has_old_part(&self, id: &str, now: &Snapshot) -> bool {
        now.parts(id).iter().any(|part| part.first_block <= self.before.last_block(id))
    }
}

fn loss(findings: &Findings) -> String {
    format!(
        "another client wrote to the partitions {} just before they were swapped, and what it wrote is lost",
        brief(&findings.lost)
    )
}
