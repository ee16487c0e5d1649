//! `DELETE` and `TRUNCATE`, and clearing the partitions that lie wholly in a delete's scope.
//!
//! A `DELETE` names its rows by a condition, so it is harmless to repeat, and never takes a row
//! outside the scope. Clearing a partition takes whatever it holds, so [`Clear`] counts again first.

use super::action::Action;
use super::failure::{Failure, StepResult};
use super::grant::Grant;
use super::swap::Swap;
use crate::base::error::{Error, ErrorKind, RUN_AGAIN, Retry};
use crate::base::outcome::Outcome;
use crate::coordinate::{LoadTables, Workspace, lease};
use crate::server::http::code;
use crate::server::snapshot;
use crate::sql::{Condition, Statement};

/// One statement that deletes all rows in the scope, in the table itself.
#[derive(Clone, Debug)]
pub(crate) struct DeleteRows {
    pub statement: Statement,
    pub privileges: Vec<&'static str>,
    /// The partitions that it leaves with no rows.
    pub cleared: Vec<String>,
}

impl Action for DeleteRows {
    fn sql(&self, _tables: &LoadTables) -> Vec<Statement> {
        vec![self.statement.clone()]
    }

    fn grants(&self) -> Vec<Grant> {
        self.privileges.iter().map(|privilege| Grant::OnTarget(privilege)).collect()
    }

    fn describe(&self, outcome: &mut Outcome) {
        outcome.partitions_cleared.extend(self.cleared.iter().cloned());
    }

    fn needs_lease_check(&self) -> bool {
        true
    }
}

impl DeleteRows {
    pub(super) async fn run(&self, workspace: &Workspace) -> StepResult {
        let Err(error) = workspace.client.run(&self.statement).await else {
            return Ok(());
        };
        if is_refusal(&error) {
            return Err(error.into());
        }
        let state = format!("some of the rows may have been deleted from {}", workspace.target());
        Err(Failure::after(error, state).in_partitions(self.cleared.clone()).with_hint(RUN_AGAIN))
    }
}

/// Whether the server turned the statement down before it began.
pub(super) fn is_refusal(error: &Error) -> bool {
    let is_unsupported =
        matches!(error.code(), Some(code::NOT_IMPLEMENTED | code::SUPPORT_IS_DISABLED));
    error.retry() == Retry::Never && (is_unsupported || error.kind() == ErrorKind::Access)
}

/// Clears partitions that held only rows in the scope, which is quick and frees their disk at once.
#[derive(Debug)]
pub(crate) struct Clear {
    /// Clears the partitions, and fills none. Its `before` is taken when it runs.
    pub swap: Swap,
    pub in_scope: Condition,
    /// For a partition that has gained a row outside the scope, and still holds rows inside it.
    pub fallback: DeleteRows,
}

impl Action for Clear {
    fn sql(&self, tables: &LoadTables) -> Vec<Statement> {
        self.swap.sql(tables)
    }

    fn grants(&self) -> Vec<Grant> {
        self.swap.grants()
    }

    fn describe(&self, outcome: &mut Outcome) {
        outcome.partitions_cleared.extend(self.swap.cleared.iter().cloned());
    }
}

impl Clear {
    pub(super) async fn run(&self, workspace: &Workspace, outcome: &mut Outcome) -> StepResult {
        let client = &workspace.client;
        let target = workspace.target();
        let ids = Some(self.swap.cleared.as_slice());
        let mut swap = self.swap.clone();
        swap.before = workspace.snapshot(ids).await?;
        // The lease is confirmed before the count, to keep the time from count to swap short.
        lease::confirm(workspace).await?;
        let mut mixed = snapshot::shares(client, target, ids, &self.in_scope).await?;
        mixed.retain(|share| share.meeting < share.rows);
        for share in &mixed {
            swap.cleared.retain(|id| *id != share.id);
            outcome.partitions_cleared.remove(&share.id);
        }
        match swap.run(workspace, outcome).await {
            // Before ClickHouse 25 nothing tells beforehand that the user may not insert.
            Err(failure)
                if !failure.has_changed_target() && failure.cause.kind() == ErrorKind::Access =>
            {
                swap.clears_from_source = false;
                swap.run(workspace, outcome).await?;
            }
            cleared => cleared?,
        }

        if mixed.iter().all(|share| share.meeting == 0) {
            return Ok(());
        }
        let deleting = async {
            lease::confirm(workspace).await?;
            self.fallback.run(workspace).await
        };
        match deleting.await {
            Err(failure) if !failure.has_changed_target() && !swap.cleared.is_empty() => {
                let state = format!("some of the rows have been deleted from {target}");
                Err(failure.and_after(state).with_hint(RUN_AGAIN))
            }
            deleted => deleted,
        }
    }
}
