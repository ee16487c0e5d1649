//! `ATTACH PARTITION`, which publishes an append.
//!
//! It is atomic for each partition, or for all where the server can attach them at once. Repeating it
//! may double the rows, so after a lost reply [`Search`] must show that it will not.

use std::collections::BTreeSet;

use super::action::Action;
use super::arrival::{Arrival, Search};
use super::failure::{Failure, StepResult, USE_LOAD_ID};
use super::surplus;
use crate::base::error::{Error, ErrorKind, Result, Retry, brief};
use crate::base::outcome::Outcome;
use crate::coordinate::{LoadTables, Role, Workspace};
use crate::schema::name::TableId;
use crate::schema::table::Engine;
use crate::server::snapshot::{self, Counts, Mark, Snapshot};
use crate::sql::{self, PartitionDialect, Statement};

#[derive(Clone, Debug)]
pub(crate) struct Attach {
    /// The load's table that has the rows.
    pub source: Role,
    /// The partitions to attach.
    pub staged: Counts,
    /// The target as it was: those partitions, or all of a replicated table.
    pub before: Mark,
    /// The stored columns that the input supplies, by which its rows are recognised.
    pub columns: Vec<String>,
    pub engine: Engine,
    pub dialect: PartitionDialect,
}

/// How far the attaching has come.
#[derive(Default)]
pub(super) struct AttachProgress {
    /// The partitions that are not known to have landed.
    pub pending: Vec<String>,
    /// Those of them that may have.
    doubtful: BTreeSet<String>,
    /// Whether looking again would not clear up that doubt.
    pub is_undecidable: bool,
    /// Whether a statement got no reply, so that a proxy may yet deliver it.
    was_unanswered: bool,
}

impl Action for Attach {
    fn sql(&self, tables: &LoadTables) -> Vec<Statement> {
        let ids = snapshot::ids(&self.staged);
        sql::partitions::attach(&tables.target, &tables.get(self.source), &ids, self.dialect)
    }

    fn describe(&self, outcome: &mut Outcome) {
        outcome.is_published = true;
        outcome.atomic = self.dialect.attaches_at_once() || self.staged.len() <= 1;
        outcome.partitions_appended.extend(self.staged.keys().cloned());
    }
}

impl Attach {
    pub(super) async fn run(&self, workspace: &Workspace, outcome: &mut Outcome) -> StepResult {
        let source = workspace.table(self.source);
        let mut progress = self.unsent();
        let Err(error) = self.attach_pending(workspace, &source, &mut progress).await else {
            // A replicated table passes over a late repeat.
            let may_come_late = progress.was_unanswered && !self.engine.is_replicated();
            return self.count_afterwards(workspace, may_come_late, outcome).await;
        };
        let AttachProgress { pending, doubtful, .. } = progress;
        let target = workspace.target();
        let mut failure = Failure::from(error);
        if !doubtful.is_empty() {
            let ids = brief(&doubtful);
            failure = failure.and_after(format!(
                "it is unknown whether the rows reached the partitions {ids} of {target}"
            ));
        }
        let mut landed = snapshot::ids(&self.staged);
        landed.retain(|id| !pending.contains(id));
        if !landed.is_empty() {
            let ids = brief(&landed);
            failure = failure.and_after(format!(
                "only the partitions {ids} of {target} are known to have their rows"
            ));
        }
        Err(failure.in_partitions(pending).with_hint(USE_LOAD_ID))
    }

    pub(super) fn unsent(&self) -> AttachProgress {
        AttachProgress { pending: snapshot::ids(&self.staged), ..AttachProgress::default() }
    }

    /// The progress of an append that another process began.
    pub(super) fn in_doubt(&self) -> AttachProgress {
        AttachProgress { doubtful: self.staged.keys().cloned().collect(), ..self.unsent() }
    }

    fn search<'a>(&'a self, workspace: &'a Workspace, source: &'a TableId) -> Search<'a> {
        let Self { staged, before, columns, engine, .. } = self;
        Search { workspace, source, staged, before, columns, engine }
    }

    /// Attaches the pending partitions from `source`, each exactly once.
    pub(super) async fn attach_pending(
        &self,
        workspace: &Workspace,
        source: &TableId,
        progress: &mut AttachProgress,
    ) -> Result<()> {
        let mut delays = workspace.client.delays();
        let mut last_failure: Option<Error> = None;
        loop {
            if !progress.doubtful.is_empty() {
                self.clear_doubts(workspace, source, progress).await?;
            }
            if let Some(error) = last_failure.take()
                && !progress.pending.is_empty()
            {
                if error.retry() != Retry::Uncertain || progress.is_undecidable {
                    return Err(error);
                }
                tokio::time::sleep(delays.next().ok_or(error)?).await;
                // Time has passed, in which the target may have forgotten the parts.
                continue;
            }
            if progress.is_undecidable {
                return Err(Error::conflict("other clients have changed the table since"));
            }
            match self.send(workspace, source, progress).await {
                Ok(()) => return Ok(()),
                Err(error) if matches!(error.retry(), Retry::Lost | Retry::Unsent) => {
                    return Err(error);
                }
                Err(error) => last_failure = Some(error),
            }
        }
    }

    async fn send(
        &self,
        workspace: &Workspace,
        source: &TableId,
        progress: &mut AttachProgress,
    ) -> Result<()> {
        let pending = progress.pending.clone();
        for ids in pending.chunks(self.dialect.attached_together()) {
            for statement in sql::partitions::attach(workspace.target(), source, ids, self.dialect)
            {
                if let Err(error) = workspace.publish(&statement).await {
                    progress.was_unanswered |= error.retry() == Retry::Uncertain;
                    // The commands before one that is refused have run.
                    let is_refused_whole =
                        error.retry() == Retry::Never && self.dialect.attaches_at_once();
                    if error.retry() != Retry::Unsent && !is_refused_whole {
                        progress.doubtful.extend(ids.iter().cloned());
                    }
                    return Err(error);
                }
            }
            progress.pending.retain(|id| !ids.contains(id));
            progress.doubtful.retain(|id| !ids.contains(id));
        }
        Ok(())
    }

    /// Looks for the doubtful partitions in the target. Those that stay doubtful are safe to send
    /// again, unless the progress has become undecidable.
    async fn clear_doubts(
        &self,
        workspace: &Workspace,
        source: &TableId,
        progress: &mut AttachProgress,
    ) -> Result<()> {
        let search = self.search(workspace, source);
        let doubtful: Vec<String> = progress.doubtful.iter().cloned().collect();
        let now = search.look(&doubtful).await?;
        let remembers = search.remembers(&now).await?;
        let together = if self.dialect.attaches_at_once() { doubtful.len() } else { 1 };
        for ids in doubtful.chunks(together) {
            match search.arrival(ids, &now, remembers).await? {
                Arrival::Absent => progress.doubtful.retain(|id| !ids.contains(id)),
                Arrival::Landed => {
                    progress.doubtful.retain(|id| !ids.contains(id));
                    progress.pending.retain(|id| !ids.contains(id));
                }
                Arrival::Repeatable => {}
                Arrival::Unknown => progress.is_undecidable = true,
            }
        }
        Ok(())
    }

    /// Checks that the target has got the confirmed rows once.
    pub(super) async fn count_afterwards(
        &self,
        workspace: &Workspace,
        may_come_late: bool,
        outcome: &mut Outcome,
    ) -> StepResult {
        if self.staged.is_empty() {
            return Ok(());
        }
        let source = workspace.table(self.source);
        let search = self.search(workspace, &source);
        let client = workspace.shard.client.impatient();
        let ids = snapshot::ids(&self.staged);
        let now = match Snapshot::take(&client, workspace.target(), Some(&ids)).await {
            Ok(now) => now,
            Err(error) if may_come_late => return Err(surplus::unchecked(&search, error)),
            Err(error) => {
                let cause = error.message();
                outcome.warnings.push(format!(
                    "the rows were confirmed, but could not be counted afterwards: {cause}"
                ));
                return Ok(());
            }
        };
        surplus::require_none(&search, &now).await?;
        if may_come_late {
            surplus::stop_late_copy(&search, self.source, &now).await?;
        }
        self.check_shortfall(&search, &now, outcome)
    }

    /// The server has confirmed the rows, so a shortfall is another client's doing and only gives a
    /// warning. But where nothing explains it, a replicated table has passed over some parts.
    fn check_shortfall(
        &self,
        search: &Search<'_>,
        now: &Snapshot,
        outcome: &mut Outcome,
    ) -> StepResult {
        let mut short = snapshot::ids(&self.staged);
        short.retain(|id| search.is_short(id, &now.rows));
        if short.is_empty() || self.engine.shrinks() {
            return Ok(());
        }
        let target = search.workspace.target();
        let message = format!("{target} holds fewer rows than the write should leave");
        short.retain(|id| {
            let was_cleared = self.before.rows(id) > 0 && !search.is_unswapped(id, now);
            !was_cleared && !search.is_mutated(id, now)
        });
        if self.engine.is_replicated() && !short.is_empty() {
            let state = format!("the partitions {} may lack some of the rows", brief(&short));
            return Err(Failure::after(Error::new(ErrorKind::Server, message), state)
                .in_partitions(short)
                .with_hint("see what they hold before running it again"));
        }
        outcome.warnings.push(format!("{message}; has another client deleted some?"));
        Ok(())
    }
}
