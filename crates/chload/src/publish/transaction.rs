//! Publishing several tables, each on all its shards, as one transaction.
//!
//! All leases are taken, all shards are prepared, and only then is the first one changed. So a
//! refusal anywhere leaves every table as it was. ClickHouse cannot change two tables at once, so a
//! failure after that point leaves the earlier ones published, and the error names them.
//!
//! A table's followers are published before it, the last first. Which of their rows must change follows
//! from what differs in the table, so a rerun finds those rows again for as long as any is left to do.
//!
//! A change to a table that an earlier change writes to cannot be prepared until that one is
//! published. It starts a new round, and the rule above holds within each round.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::failure::{Failure, StepResult};
use super::publication::Publication;
use super::recover::Recovery;
use crate::base::error::{Error, Result, brief};
use crate::base::monitor::Monitor;
use crate::base::outcome::Outcome;
use crate::coordinate::{Role, Workspace, lease};
use crate::schema::name::TableId;

/// One table on one server, in a transaction.
pub(crate) trait Participant: Send + Sync {
    fn workspace(&self) -> &Workspace;

    /// The tables of views that change with it, each with its name in reports, and after those that it
    /// is filled from.
    fn followers(&self) -> Vec<(&str, &Workspace)>;

    /// Looks at the tables as they are under their leases, and builds all that their publications need.
    /// The tables are only read. The recoveries and the result are in the order of the members.
    fn prepare(
        &mut self,
        recoveries: &[Recovery],
        outcome: &mut Outcome,
    ) -> impl Future<Output = Result<Vec<Publication>, Failure>> + Send;

    /// The workspace of the target, and then those of its followers.
    fn members(&self) -> Vec<&Workspace> {
        let followers = self.followers().into_iter().map(|(_, workspace)| workspace);
        [self.workspace()].into_iter().chain(followers).collect()
    }
}

/// A write or a delete, on all shards of its table.
pub(crate) struct TableChange<P> {
    /// The table as the caller named it.
    pub table: TableId,
    /// Empty if the input has landed before.
    pub shards: Vec<P>,
    pub monitor: Monitor,
    pub outcome: Outcome,
    /// Whether making the change twice leaves the table as making it once does.
    pub is_repeatable: bool,
    /// The other tables that it writes to through views; `None` if they are not known.
    pub feeds: Option<Vec<TableId>>,
    /// Whether the transaction has changed one of its tables, or may have.
    pub has_changed: bool,
}

/// The position of a shard's target, or of one of its followers, in a transaction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    table: usize,
    shard: usize,
    member: usize,
}

/// Publishes `changes` in order, and drops their loads' tables whether or not that succeeds.
pub(crate) async fn commit<P: Participant>(changes: &mut [TableChange<P>]) -> Result<()> {
    let mut transaction = Transaction { changes, current: Position::default(), done: Vec::new() };
    for round in rounds(transaction.changes) {
        if let Err(failure) = transaction.commit_round(round.clone()).await {
            transaction.changes[transaction.current.table].has_changed |=
                failure.has_changed_target();
            let error = transaction.explain(failure);
            for change in transaction.changes {
                change.abandon().await;
            }
            return Err(error);
        }
        // Closing gives up the leases, which a later round may need.
        for change in &mut transaction.changes[round] {
            let warnings = change.close().await;
            change.outcome.warnings.extend(warnings);
        }
    }
    Ok(())
}

/// Cuts `changes` where one cannot be prepared until an earlier one is published.
fn rounds<P: Participant>(changes: &[TableChange<P>]) -> Vec<Range<usize>> {
    let mut rounds = Vec::new();
    let mut start = 0;
    for (index, change) in changes.iter().enumerate() {
        if changes[start..index].iter().any(|earlier| earlier.writes_to_table_of(change)) {
            rounds.push(start..index);
            start = index;
        }
    }
    rounds.push(start..changes.len());
    rounds
}

impl<P: Participant> TableChange<P> {
    fn targets(&self) -> Vec<&TableId> {
        let mut targets = vec![&self.table];
        targets.extend(self.shards.iter().flat_map(P::members).map(Workspace::target));
        targets
    }

    fn writes_to_table_of(&self, other: &Self) -> bool {
        let Some(feeds) = &self.feeds else {
            return true;
        };
        let written = self.targets();
        other.targets().iter().any(|target| written.contains(target) || feeds.contains(target))
    }

    /// Drops the load's tables, and gives warnings about any that are left. Old rows stay only if there
    /// is something to undo.
    async fn close(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for workspace in self.shards.iter().flat_map(P::members) {
            if self.has_changed {
                workspace.disown(Role::KeptBefore);
                workspace.disown(Role::KeptAfter);
            }
            warnings.extend(workspace.close().await);
        }
        warnings
    }

    /// Drops the load's tables where there will be no report, and so logs its warnings.
    async fn abandon(&self) {
        for warning in self.close().await {
            tracing::warn!("warning: {warning}");
        }
    }
}

struct Transaction<'a, P> {
    changes: &'a mut [TableChange<P>],
    /// The shard that is being worked on, to which a failure belongs.
    current: Position,
    /// The shards that this transaction has changed.
    done: Vec<Position>,
}

impl<P: Participant> Transaction<'_, P> {
    async fn commit_round(&mut self, tables: Range<usize>) -> StepResult {
        let mut publications = Vec::new();
        for (position, recoveries) in self.take_leases(tables.clone()).await? {
            let prepared = self.prepare(position, &recoveries).await?;
            for (member, publication) in prepared.into_iter().enumerate().rev() {
                publications.push((Position { member, ..position }, publication));
            }
        }
        // Preparing the later shards took time, so the guards are checked again before any change.
        // The last shard has just been prepared, and the first is checked when it is run.
        let has_several = publications.len() > 1;
        let last = publications.len().saturating_sub(1);
        for (position, publication) in publications[..last].iter_mut().skip(1) {
            publication.check_guards(self.turn_to(*position)).await?;
        }
        for table in tables.clone() {
            let change = &self.changes[table];
            if change.shards.is_empty() {
                continue;
            }
            self.current = Position { table, ..Position::default() };
            change.outcome.check_row_counts()?;
            if change.monitor.is_cancelled() {
                return Err(Error::cancelled().into());
            }
        }

        for (position, publication) in &mut publications {
            self.current = *position;
            let change = &mut self.changes[position.table];
            let shard = &change.shards[position.shard];
            let (workspace, outcome) = match position.member {
                0 => (shard.workspace(), &mut change.outcome),
                _ if publication.steps.is_empty() => continue,
                member => {
                    let (name, workspace) = shard.followers()[member - 1];
                    (workspace, &mut change.outcome.follower(name).outcome)
                }
            };
            publication.run(workspace, has_several, outcome).await?;
            change.outcome.atomic &= change.shards.len() == 1;
            if !publication.steps.is_empty() {
                self.done.push(*position);
            }
            change.has_changed |= change.outcome.is_published || !publication.steps.is_empty();
        }
        Ok(())
    }

    /// Takes the lease of every shard of `tables`, and finishes the appends that it finds interrupted.
    /// The leases are taken in the order of the targets' names, so two transactions never wait for
    /// each other. The result is in the order of `tables`.
    async fn take_leases(
        &mut self,
        tables: Range<usize>,
    ) -> Result<BTreeMap<Position, Vec<Recovery>>> {
        let mut claims = Vec::new();
        for table in tables {
            for (shard, participant) in self.changes[table].shards.iter().enumerate() {
                for (member, workspace) in participant.members().into_iter().enumerate() {
                    let TableId { database, table: name } = workspace.target().clone();
                    claims.push((database, name, Position { table, shard, member }));
                }
            }
        }
        claims.sort();

        let mut leased = BTreeMap::new();
        for (_, _, position) in claims {
            let monitor = self.changes[position.table].monitor.clone();
            let workspace = self.turn_to(position);
            let other_loads = lease::take(workspace, &monitor).await?;
            leased.insert(position, Recovery::run(workspace, &other_loads).await?);
        }
        let mut by_shard: BTreeMap<Position, Vec<Recovery>> = BTreeMap::new();
        for (position, recovery) in leased {
            by_shard.entry(Position { member: 0, ..position }).or_default().push(recovery);
        }
        Ok(by_shard)
    }

    async fn prepare(
        &mut self,
        position: Position,
        recoveries: &[Recovery],
    ) -> StepResult<Vec<Publication>> {
        self.current = position;
        let change = &mut self.changes[position.table];
        let participant = &mut change.shards[position.shard];
        let mut publications = participant.prepare(recoveries, &mut change.outcome).await?;
        if let Some(of_target) = publications.first_mut()
            && of_target.follows_slow_work
        {
            of_target.check_guards(participant.workspace()).await?;
        }
        Ok(publications)
    }

    /// Makes `position` the current one, and gives its workspace.
    fn turn_to(&mut self, position: Position) -> &Workspace {
        self.current = position;
        self.changes[position.table].shards[position.shard].members()[position.member]
    }

    /// Completes the current shard's `failure` with what was published before it.
    fn explain(&self, mut failure: Failure) -> Error {
        let failed = &self.changes[self.current.table];
        let shard = &failed.shards[self.current.shard];
        let workspace = shard.members()[self.current.member];
        failure.cause = lease::explain(workspace, failure.cause).writing(&failed.table);
        if let Some(follower) = self.current.member.checked_sub(1) {
            let (name, _) = shard.followers()[follower];
            failure.cause = failure.cause.reworded(|cause| format!("{name}: {cause}"));
        }

        let done = self.done.iter().filter(|done| done.table == self.current.table);
        let followers = done.clone().filter(|done| done.member > 0);
        let names: BTreeSet<&str> = followers
            .map(|done| failed.shards[done.shard].followers()[done.member - 1].0)
            .collect();
        if !names.is_empty() {
            let state = format!("these tables of views are already published: {}", brief(names));
            failure = failure.and_after(state).with_rerun_hint(true);
        }
        let shards_done = done.filter(|done| done.member == 0).count();
        if shards_done > 0 {
            let state = format!("{shards_done} of {} shards are published", failed.shards.len());
            failure = failure.and_after(state).with_rerun_hint(failed.is_repeatable);
        }

        let mut published = Vec::new();
        let mut would_double = Vec::new();
        for change in &self.changes[..self.current.table] {
            if change.outcome.is_published {
                published.push(&change.table);
                if !change.is_repeatable {
                    would_double.push(&change.table);
                }
            }
        }
        if !published.is_empty() {
            let state = format!("published before {} failed: {}", failed.table, brief(published));
            failure = failure.and_after(state);
        }
        if !would_double.is_empty() {
            failure = failure.with_hint(format!(
                "load only the rest: running all again would append to {} a second time",
                brief(would_double)
            ));
        }
        failure.into_error()
    }
}
