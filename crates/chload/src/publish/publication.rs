//! A change to one table on one server, as a value.

use std::collections::BTreeSet;

use super::failure::{Failure, StepResult};
use super::grant::Grant;
use super::guard::{self, Guard};
use super::step::Step;
use super::swap::Swap;
use crate::base::error::{RUN_AGAIN, Result};
use crate::base::outcome::Outcome;
use crate::coordinate::{LoadTables, Role, Workspace, lease};
use crate::sql::Statement;

/// With no steps, there is nothing to publish.
#[derive(Debug, Default)]
pub(crate) struct Publication {
    /// What must still be true of the target when the steps begin.
    pub guards: Vec<Guard>,
    pub steps: Vec<Step>,
    /// Whether slow work has passed since the guards' snapshots, such as a carry or the building of a
    /// table, or the snapshots are those of a replica.
    pub follows_slow_work: bool,
    /// The partitions that get rows, for the error if the change stops half-way.
    pub partitions: Vec<String>,
}

impl Publication {
    /// The statements that [`Self::run`] sends if nothing fails. It also updates `owned`, the tables
    /// that the load is left to drop.
    pub fn sql(&self, tables: &LoadTables, owned: &mut BTreeSet<Role>) -> Vec<Statement> {
        let mut statements = Vec::new();
        for step in &self.steps {
            statements.extend(step.action().sql(tables));
            step.action().follow_renames(owned);
        }
        statements
    }

    pub fn grants(&self) -> Vec<Grant> {
        self.steps.iter().flat_map(|step| step.action().grants()).collect()
    }

    /// Adds what the steps do to a report or a plan.
    pub fn describe(&self, outcome: &mut Outcome) {
        for step in &self.steps {
            step.action().describe(outcome);
        }
    }

    pub(super) async fn check_guards(&mut self, workspace: &Workspace) -> Result<()> {
        self.check(workspace, |_| true).await
    }

    /// Checks the guards that are `wanted`. A swap goes on from what they have seen.
    async fn check(&mut self, workspace: &Workspace, wanted: fn(&Guard) -> bool) -> Result<()> {
        let guards: Vec<&Guard> = self.guards.iter().filter(|guard| wanted(guard)).collect();
        if let Some(now) = guard::check(workspace, &guards).await?
            && let Some(swap) = self.swap()
        {
            swap.before = now;
        }
        Ok(())
    }

    /// Runs the steps. If `is_stale`, time has passed since the publication was prepared.
    pub(super) async fn run(
        &mut self,
        workspace: &Workspace,
        is_stale: bool,
        outcome: &mut Outcome,
    ) -> StepResult {
        if is_stale {
            self.catch_up(workspace).await?;
            self.check_guards(workspace).await?;
        }
        let mut state = None;
        for index in 0..self.steps.len() {
            let step = &self.steps[index];
            if let Err(mut failure) = self.run_step(step, workspace, outcome).await {
                if matches!(step, Step::Create(_) | Step::Alter(_)) {
                    failure = failure.in_partitions(self.partitions.clone());
                }
                return Err(self.stopped(failure, state));
            }
            state = step.state_after(workspace).or(state);
            if matches!(step, Step::Alter(_))
                && let Err(error) = self.check_after_alter(workspace).await
            {
                return Err(self.stopped(error.into(), state));
            }
        }
        Ok(())
    }

    /// Rewriting columns can take long enough for others to insert.
    async fn check_after_alter(&mut self, workspace: &Workspace) -> Result<()> {
        self.catch_up(workspace).await?;
        self.check(workspace, Guard::outlasts_alter).await
    }

    /// A swap of all rows has no guard on its partitions, so it looks at them again by itself.
    async fn catch_up(&mut self, workspace: &Workspace) -> Result<()> {
        match self.swap() {
            Some(swap) if swap.replaces_all => swap.catch_up(workspace).await,
            _ => Ok(()),
        }
    }

    /// The step that swaps partitions of a target that exists.
    fn swap(&mut self) -> Option<&mut Swap> {
        for step in &mut self.steps {
            match step {
                Step::Create(_) => break,
                Step::Swap(swap) => return Some(swap),
                _ => {}
            }
        }
        None
    }

    async fn run_step(
        &self,
        step: &Step,
        workspace: &Workspace,
        outcome: &mut Outcome,
    ) -> StepResult {
        if step.action().needs_lease_check() {
            lease::confirm(workspace).await?;
        }
        step.action().describe(outcome);
        step.run(workspace, outcome).await
    }

    /// Completes `failure` with the `state` that the steps before it have left.
    fn stopped(&self, failure: Failure, state: Option<String>) -> Failure {
        match state {
            Some(state) if !failure.has_changed_target() => {
                failure.and_after(state).in_partitions(self.partitions.clone()).with_hint(RUN_AGAIN)
            }
            _ => failure,
        }
    }
}
