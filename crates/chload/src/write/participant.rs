//! A write or a delete on one shard, with the views that follow it and the old rows that it keeps.

use std::time::Duration;

use super::keep::Keepable;
use super::rollup::Rollup;
use super::staged_shard::StagedShard;
use crate::base::error::Result;
use crate::base::monitor::Monitor;
use crate::base::outcome::Outcome;
use crate::base::time::rfc3339;
use crate::coordinate::Workspace;
use crate::coordinate::kept::KeptNote;
use crate::publish::recover::Recovery;
use crate::publish::transaction::Participant;
use crate::publish::{Failure, Publication};
use crate::server::catalog;
use crate::sql::views::ChangedRows;

/// A change to one target, which is prepared in two halves. Its views are computed in between.
pub(super) trait TargetChange: Send + Sync {
    fn workspace(&self) -> &Workspace;

    /// Looks at the target under its lease, and gives what the change does to its rows, if it removes any.
    fn observe(
        &mut self,
        recovery: &Recovery,
        outcome: &mut Outcome,
    ) -> impl Future<Output = Result<Option<ChangedRows>, Failure>> + Send;

    /// Builds all that the publication needs, and gives what an undo would need, if it removes rows.
    fn complete(
        &mut self,
        outcome: &mut Outcome,
    ) -> impl Future<Output = Result<(Publication, Option<Keepable>)>> + Send;
}

impl TargetChange for StagedShard {
    fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    async fn observe(
        &mut self,
        recovery: &Recovery,
        outcome: &mut Outcome,
    ) -> Result<Option<ChangedRows>, Failure> {
        self.observe_target(recovery, outcome).await?;
        Ok(self.changed_rows())
    }

    async fn complete(&mut self, outcome: &mut Outcome) -> Result<(Publication, Option<Keepable>)> {
        let publication = self.build_publication(outcome).await?;
        Ok((publication, self.keepable()))
    }
}

pub(super) struct ShardChange<T> {
    pub target: T,
    pub rollups: Vec<Rollup>,
    pub keep_old: Option<Duration>,
    pub monitor: Monitor,
}

impl<T: TargetChange> Participant for ShardChange<T> {
    fn workspace(&self) -> &Workspace {
        self.target.workspace()
    }

    fn followers(&self) -> Vec<(&str, &Workspace)> {
        self.rollups.iter().map(|rollup| (rollup.name.as_str(), &rollup.staged.workspace)).collect()
    }

    async fn prepare(
        &mut self,
        recoveries: &[Recovery],
        outcome: &mut Outcome,
    ) -> Result<Vec<Publication>, Failure> {
        let mut changes = Vec::from_iter(self.target.observe(&recoveries[0], outcome).await?);
        for (rollup, recovery) in self.rollups.iter_mut().zip(&recoveries[1..]) {
            let staging = Box::pin(rollup.stage(&changes, recovery, outcome));
            let rows = self.monitor.unless_cancelled(staging).await?;
            changes.extend(rows);
        }

        let mut prepared = vec![self.target.complete(outcome).await?];
        for rollup in &mut self.rollups {
            let mut of_rollup = (Publication::default(), None);
            if changes.iter().any(|rows| rows.table == rollup.plan.table.id) {
                let outcome = &mut outcome.follower(&rollup.name).outcome;
                of_rollup = Box::pin(rollup.staged.complete(outcome)).await?;
            }
            prepared.push(of_rollup);
        }
        let (mut publications, keepables): (Vec<_>, Vec<_>) = prepared.into_iter().unzip();
        if let Some(duration) = self.keep_old
            && keepables[0].is_some()
        {
            Box::pin(self.keep(&keepables, duration, outcome)).await?;
        }
        publications[0].follows_slow_work |= self.keep_old.is_some() || !self.rollups.is_empty();
        Ok(publications)
    }
}

impl<T: TargetChange> ShardChange<T> {
    /// `keepables` are in the order of the members.
    async fn keep(
        &self,
        keepables: &[Option<Keepable>],
        duration: Duration,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let at = catalog::now(&self.workspace().client).await?;
        let until = at / 1_000_000 + duration.as_secs_f64().ceil() as i64;
        let members =
            [(outcome.table.as_str(), self.workspace())].into_iter().chain(self.followers());
        let members: Vec<_> = members.zip(keepables).enumerate().collect();
        // The target is the last, so an undo that finds it finds all.
        for (position, ((name, workspace), keepable)) in members.into_iter().rev() {
            let note = KeptNote {
                change: outcome.id.clone(),
                at,
                until,
                position,
                tables: keepables.iter().flatten().count(),
                name: name.to_owned(),
                is_new: false,
                renamed: Default::default(),
            };
            if let Some(keepable) = keepable {
                keepable.keep(workspace, note).await?;
            }
        }
        outcome.kept_until.get_or_insert(rfc3339(until));
        Ok(())
    }
}
