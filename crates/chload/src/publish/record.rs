//! Entering in the ledger what a publication does. An append that lands once writes its own
//! records, in [`super::moves`] or [`super::commit`].

use super::action::Action;
use super::failure::{Failure, StepResult};
use crate::base::error::Result;
use crate::base::outcome::Outcome;
use crate::coordinate::{Ledger, LoadTables, Receipt, Record, Workspace};
use crate::sql::Statement;

/// Voids the ledger's records about an earlier table of the target's name.
#[derive(Debug)]
pub(crate) struct RecordCreation {
    /// Whether the table may turn out to be one more replica of an old one.
    pub may_join_replicas: bool,
}

impl Action for RecordCreation {
    fn sql(&self, _tables: &LoadTables) -> Vec<Statement> {
        Vec::new()
    }
}

impl RecordCreation {
    pub(super) async fn run(&self, workspace: &Workspace) -> StepResult {
        Ledger::join(&workspace.shard).await?;
        if let Some(ledger) = Ledger::find(&workspace.shard).await? {
            let record = if self.may_join_replicas { Record::Creating } else { Record::Created };
            ledger.add_creation(workspace, &record).await?;
        }
        Ok(())
    }
}

/// Records the input of a replace or an upsert that is published. Such a write is safe to repeat,
/// so a failure here is only a warning.
#[derive(Debug)]
pub(crate) struct RecordReceipt {
    pub receipt: Receipt,
}

impl Action for RecordReceipt {
    fn sql(&self, _tables: &LoadTables) -> Vec<Statement> {
        Vec::new()
    }
}

impl RecordReceipt {
    pub(super) async fn run(&self, workspace: &Workspace, outcome: &mut Outcome) -> StepResult {
        if let Err(error) = self.add(workspace).await {
            let cause = error.message();
            let warning =
                format!("the ledger does not have this load, so it may run again: {cause}");
            outcome.warnings.push(warning);
        }
        Ok(())
    }

    async fn add(&self, workspace: &Workspace) -> Result<()> {
        let mut records = self.receipt.clone();
        records.push(Record::Done);
        let ledger = Ledger::open(&workspace.shard).await?;
        ledger.add(workspace.load(), &records).await
    }
}

/// Records the input of an upsert that is about to be published. It does not count as landed.
#[derive(Debug)]
pub(crate) struct RecordAttempt {
    pub receipt: Receipt,
}

impl Action for RecordAttempt {
    fn sql(&self, _tables: &LoadTables) -> Vec<Statement> {
        Vec::new()
    }
}

impl RecordAttempt {
    pub(super) async fn run(&self, workspace: &Workspace) -> StepResult {
        let ledger = Ledger::open(&workspace.shard).await?;
        Ok(ledger.add(workspace.load(), &self.receipt).await?)
    }
}

/// Records that the change `id` is taken back, so that the next undo goes further.
#[derive(Debug)]
pub(crate) struct RecordUndo {
    pub id: String,
}

impl Action for RecordUndo {
    fn sql(&self, _tables: &LoadTables) -> Vec<Statement> {
        Vec::new()
    }

    fn describe(&self, outcome: &mut Outcome) {
        outcome.is_published = true;
    }
}

impl RecordUndo {
    pub(super) async fn run(&self, workspace: &Workspace) -> StepResult {
        let adding = async {
            let ledger = Ledger::open(&workspace.shard).await?;
            ledger.add(workspace.load(), &[Record::Undone { id: self.id.clone() }]).await
        };
        adding.await.map_err(|error| {
            let target = workspace.target();
            let state = format!("{target} is restored, but the ledger may not say so");
            Failure::after(error, state)
                .with_hint(format!("run the undo again, with --load {}", self.id))
        })
    }
}
