//! Publishing several tables, each on all its shards, as one transaction.
//!
//! All leases are taken, all shards are prepared, and only then is the first one changed. So a
//! refusal anywhere leaves every table as it was. ClickHouse cannot change two tables at once, so a
//! failure after that point leaves the earlier ones published, and the error names them.
//!
//! A change to a table that an earlier change writes to cannot be prepared until that one is
//! published. It starts a new round, and the rule above holds within each round.

use std::ops::Range;

use super::failure::{Failure, StepResult};
use super::publication::Publication;
use super::recover::Recovery;
use crate::base::error::{Error, Result, brief};
use crate::base::monitor::Monitor;
use crate::base::outcome::Outcome;
use crate::coordinate::{Workspace, lease};
use crate::schema::name::TableId;

/// One table on one server, in a transaction.
pub(crate) trait Participant: Send + Sync {
    fn workspace(&self) -> &Workspace;

    /// Looks at the target as it is under the lease, and builds all that its publication needs. The
    /// target is only read.
    fn prepare(
        &mut self,
        recovery: &Recovery,
        outcome: &mut Outcome,
    ) -> impl Future<Output = Result<Publication, Failure>> + Send;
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
}

/// A shard's position in a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    table: usize,
    shard: usize,
}

/// Publishes `changes` in order, and drops their loads' tables whether or not that succeeds.
pub(crate) async fn commit<P: Participant>(changes: &mut [TableChange<P>]) -> Result<()> {
    let mut transaction =
        Transaction { changes, current: Position { table: 0, shard: 0 }, done: Vec::new() };
    for round in rounds(transaction.changes) {
        if let Err(failure) = transaction.commit_round(round.clone()).await {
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
        targets.extend(self.shards.iter().map(|shard| shard.workspace().target()));
        targets
    }

    fn writes_to_table_of(&self, other: &Self) -> bool {
        let Some(feeds) = &self.feeds else {
            return true;
        };
        let written = self.targets();
        other.targets().iter().any(|target| written.contains(target) || feeds.contains(target))
    }

    /// Drops the load's tables, and gives warnings about any that are left.
    async fn close(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for shard in &self.shards {
            warnings.extend(shard.workspace().close().await);
        }
        warnings
    }

    /// Drops the load's tables where there will be no report, and so logs its warnings.
    pub async fn abandon(&self) {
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
        for (position, recovery) in self.take_leases(tables.clone()).await? {
            publications.push((position, self.prepare(position, &recovery).await?));
        }
        // Preparing the later shards took time, so the guards are checked again before any change.
        // The last shard has just been prepared, and the first is checked when it is run.
        let has_several = publications.len() > 1;
        let last = publications.len().saturating_sub(1);
        for (position, publication) in publications[..last].iter_mut().skip(1) {
            publication.check_guards(self.turn_to(*position)).await?;
        }
        for table in tables.clone() {
            if !self.changes[table].shards.is_empty() && self.changes[table].monitor.is_cancelled()
            {
                self.current = Position { table, shard: 0 };
                return Err(Error::cancelled().into());
            }
        }

        for (position, publication) in &mut publications {
            self.current = *position;
            let change = &mut self.changes[position.table];
            let workspace = change.shards[position.shard].workspace();
            publication.run(workspace, has_several, &mut change.outcome).await?;
            change.outcome.atomic &= change.shards.len() == 1;
            if !publication.steps.is_empty() {
                self.done.push(*position);
            }
        }
        Ok(())
    }

    /// Takes the lease of every shard of `tables`, and finishes the appends that it finds interrupted.
    /// The leases are taken in the order of the targets' names, so two transactions never wait for
    /// each other. The result is in the order of `tables`.
    async fn take_leases(&mut self, tables: Range<usize>) -> Result<Vec<(Position, Recovery)>> {
        let mut claims = Vec::new();
        for table in tables {
            for (shard, participant) in self.changes[table].shards.iter().enumerate() {
                let TableId { database, table: name } = participant.workspace().target().clone();
                claims.push((database, name, Position { table, shard }));
            }
        }
        claims.sort();

        let mut leased = Vec::new();
        for (_, _, position) in claims {
            let monitor = self.changes[position.table].monitor.clone();
            let workspace = self.turn_to(position);
            let other_loads = lease::take(workspace, &monitor).await?;
            leased.push((position, Recovery::run(workspace, &other_loads).await?));
        }
        leased.sort_by_key(|(position, _)| *position);
        Ok(leased)
    }

    async fn prepare(
        &mut self,
        position: Position,
        recovery: &Recovery,
    ) -> StepResult<Publication> {
        self.current = position;
        let change = &mut self.changes[position.table];
        let participant = &mut change.shards[position.shard];
        let mut publication = participant.prepare(recovery, &mut change.outcome).await?;
        if publication.follows_slow_work {
            publication.check_guards(participant.workspace()).await?;
        }
        Ok(publication)
    }

    /// Makes `position` the current shard, and gives its workspace.
    fn turn_to(&mut self, position: Position) -> &Workspace {
        self.current = position;
        self.changes[position.table].shards[position.shard].workspace()
    }

    /// Completes the current shard's `failure` with what was published before it.
    fn explain(&self, mut failure: Failure) -> Error {
        let failed = &self.changes[self.current.table];
        let workspace = failed.shards[self.current.shard].workspace();
        failure.cause = lease::explain(workspace, failure.cause).writing(&failed.table);

        let shards_done = self.done.iter().filter(|done| done.table == self.current.table).count();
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
