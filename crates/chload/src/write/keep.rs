//! Keeping the partitions of a change for an undo, before it is published.
//!
//! They are kept twice, by hard links: as they are, and as the change will leave them. An undo compares
//! the target with the latter, so it needs no record of how far the change came, or of what followed.

use std::collections::BTreeMap;
use std::time::Duration;

use super::staging_step::{CountedCopy, StagingStep, run_all};
use crate::base::error::{Error, Result};
use crate::base::time::{DAY, rfc3339};
use crate::coordinate::kept::KeptNote;
use crate::coordinate::{LoadTables, Role, Workspace};
use crate::schema::name::TableId;
use crate::schema::table::Table;
use crate::server::snapshot::{self, Counts};
use crate::sql::ledger::HISTORY_DAYS;
use crate::sql::rows::RowCopy;
use crate::sql::{self, Condition, PartitionDialect};

/// A change whose publication is prepared.
pub(super) struct Keepable {
    pub before: Option<Table>,
    pub affected: Vec<String>,
    /// A table with the target's new definition: staging, or else the target.
    pub model: Table,
    /// The rows that staging brings.
    pub staged: Counts,
    /// For a change in the table itself, the rows that stay there.
    pub survivors: Option<Survivors>,
    /// The old names of renamed columns, by their new ones.
    pub renamed: BTreeMap<String, String>,
}

pub(super) struct Survivors {
    pub partitions: Vec<String>,
    pub removed: Condition,
    /// Set if they must be copied and cannot be linked: each column's new name and its old one.
    pub copied_columns: Option<Vec<(String, String)>>,
}

/// Refuses what cannot be kept, before any work is done.
pub(super) fn check(duration: Option<Duration>, table: Option<&Table>) -> Result<()> {
    let Some(duration) = duration else {
        return Ok(());
    };
    // Past that, the history no longer says which write was the last, or was undone.
    if duration.as_secs() > u64::from(HISTORY_DAYS) * DAY.unsigned_abs() {
        return Err(Error::config(format!("--keep-old is at most {HISTORY_DAYS} days")));
    }
    match table {
        Some(table) if table.engine.has_own_disk() => Err(Error::config(format!(
            "--keep-old cannot link the parts of {}, which has a disk(…) of its own",
            table.id
        ))),
        _ => Ok(()),
    }
}

/// For a plan: until when rows would be kept.
pub(super) fn end_from_now(duration: Duration) -> String {
    rfc3339(chrono::Utc::now().timestamp().saturating_add_unsigned(duration.as_secs()))
}

impl Keepable {
    pub async fn keep(&self, workspace: &Workspace, note: KeptNote) -> Result<()> {
        let note =
            KeptNote { is_new: self.before.is_none(), renamed: self.renamed.clone(), ..note };
        let is_replicated = workspace.shard.replication.covers_staging(&self.model.engine);
        let comment = note.comment(workspace.target());
        run_all(self.steps(&workspace.tables, is_replicated, &comment), workspace).await
    }

    fn steps(&self, tables: &LoadTables, is_replicated: bool, comment: &str) -> Vec<StagingStep> {
        let create = |role, like: &Table| {
            let statement =
                sql::define::create_empty_source(&tables.get(role), like, is_replicated, comment);
            StagingStep::Create(role, statement)
        };
        let mut steps = Vec::new();
        if let Some(table) = &self.before {
            steps.push(create(Role::Before, table));
            steps.extend(link(&tables.get(Role::Before), &table.id, &self.affected));
            steps.push(StagingStep::Rename(Role::Before, Role::KeptBefore));
        }

        let after = tables.get(Role::After);
        steps.push(create(Role::After, &self.model));
        let mut unmixed = self.staged.clone();
        if let Some(survivors) = &self.survivors {
            steps.extend(self.keep_survivors(survivors, tables));
            for id in &survivors.partitions {
                if let Some(rows) = unmixed.remove(id) {
                    let statement = sql::partitions::attach_one(&after, &self.model.id, id);
                    let copy = CountedCopy {
                        statement,
                        into: Role::After,
                        rows_before: None,
                        rows: Some(rows),
                    };
                    steps.push(StagingStep::Copy(copy));
                }
            }
        }
        steps.extend(link(&after, &self.model.id, &snapshot::ids(&unmixed)));
        steps.push(StagingStep::Rename(Role::After, Role::KeptAfter));
        steps
    }

    /// They are taken from what was kept, since other clients may have written to the target meanwhile.
    fn keep_survivors(&self, survivors: &Survivors, tables: &LoadTables) -> Vec<StagingStep> {
        let Survivors { partitions, removed, copied_columns } = survivors;
        if partitions.is_empty() {
            return Vec::new();
        }
        let before = tables.get(Role::KeptBefore);
        let after = tables.get(Role::After);
        let Some(columns) = copied_columns else {
            let mut steps = link(&after, &before, partitions);
            let table = Table { id: after, ..self.model.clone() };
            steps.push(StagingStep::Run(sql::rows::delete(&table, removed)));
            return steps;
        };
        let copy = RowCopy {
            from: before.sql(),
            engine: &self.model.engine,
            columns: columns.clone(),
            partitions: Some(partitions),
            condition: Some(&removed.negated()),
        };
        let statement = copy.to_staging(&after);
        vec![StagingStep::Copy(CountedCopy {
            statement,
            into: Role::After,
            rows_before: Some(0),
            rows: None,
        })]
    }
}

pub(super) fn link(into: &TableId, from: &TableId, ids: &[String]) -> Vec<StagingStep> {
    let linking = sql::partitions::replace(into, from, ids, PartitionDialect::PLAIN);
    linking.into_iter().map(StagingStep::Run).collect()
}
