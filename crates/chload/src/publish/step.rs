//! The ways to change a target.

use super::action::Action;
use super::attach::Attach;
use super::commit::CommittedAppend;
use super::define::{Alter, Create, DefineDistributed};
use super::delete::{Clear, DeleteRows};
use super::exchange::Exchange;
use super::failure::StepResult;
use super::in_place::InPlace;
use super::insert::Insert;
use super::moves::Move;
use super::record::{RecordAttempt, RecordCreation, RecordReceipt, RecordUndo};
use super::swap::Swap;
use crate::base::outcome::Outcome;
use crate::coordinate::Workspace;

#[derive(Debug)]
pub(crate) enum Step {
    RecordCreation(RecordCreation),
    Create(Create),
    Alter(Alter),
    Swap(Swap),
    InPlace(InPlace),
    Attach(Attach),
    Move(Move),
    CommittedAppend(CommittedAppend),
    Insert(Insert),
    Exchange(Exchange),
    DeleteRows(DeleteRows),
    Clear(Clear),
    RecordAttempt(RecordAttempt),
    RecordReceipt(RecordReceipt),
    RecordUndo(RecordUndo),
    DefineDistributed(DefineDistributed),
}

impl Step {
    pub(super) fn action(&self) -> &dyn Action {
        match self {
            Self::RecordCreation(step) => step,
            Self::Create(step) => step,
            Self::Alter(step) => step,
            Self::Swap(step) => step,
            Self::InPlace(step) => step,
            Self::Attach(step) => step,
            Self::Move(step) => step,
            Self::CommittedAppend(step) => step,
            Self::Insert(step) => step,
            Self::Exchange(step) => step,
            Self::DeleteRows(step) => step,
            Self::Clear(step) => step,
            Self::RecordAttempt(step) => step,
            Self::RecordReceipt(step) => step,
            Self::RecordUndo(step) => step,
            Self::DefineDistributed(step) => step,
        }
    }

    /// Runs the step. It adds to `outcome` only what could not be known beforehand.
    pub(super) async fn run(&self, workspace: &Workspace, outcome: &mut Outcome) -> StepResult {
        match self {
            Self::RecordCreation(step) => step.run(workspace).await,
            Self::Create(step) => step.run(workspace).await,
            Self::Alter(step) => step.run(workspace).await,
            Self::Swap(step) => step.run(workspace, outcome).await,
            Self::InPlace(step) => step.run(workspace, outcome).await,
            Self::Attach(step) => step.run(workspace, outcome).await,
            Self::Move(step) => step.run(workspace).await,
            Self::CommittedAppend(step) => step.run(workspace, outcome).await,
            Self::Insert(step) => step.run(workspace).await,
            Self::Exchange(step) => step.run(workspace, outcome).await,
            Self::DeleteRows(step) => step.run(workspace).await,
            Self::Clear(step) => step.run(workspace, outcome).await,
            Self::RecordAttempt(step) => step.run(workspace).await,
            Self::RecordReceipt(step) => step.run(workspace, outcome).await,
            Self::RecordUndo(step) => step.run(workspace).await,
            Self::DefineDistributed(step) => step.run().await,
        }
    }

    /// The target's state once this step is done, for the message if a later step fails. `None` if
    /// the step leaves the target as it was.
    pub(super) fn state_after(&self, workspace: &Workspace) -> Option<String> {
        let target = workspace.target();
        match self {
            Self::RecordCreation(_)
            | Self::RecordAttempt(_)
            | Self::RecordReceipt(_)
            | Self::RecordUndo(_) => None,
            Self::Create(_) | Self::Alter(_) => {
                Some(format!("{target} has its new definition, but none of the new rows"))
            }
            Self::DeleteRows(_) | Self::Clear(_) => {
                Some(format!("rows have been deleted from {target}"))
            }
            Self::Swap(_)
            | Self::InPlace(_)
            | Self::Attach(_)
            | Self::Move(_)
            | Self::CommittedAppend(_)
            | Self::Insert(_)
            | Self::Exchange(_)
            | Self::DefineDistributed(_) => Some(format!("{target} is published")),
        }
    }
}
