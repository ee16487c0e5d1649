//! The planning rule of a delete: from what it finds in a table to the steps that remove it. Nothing
//! here does I/O.

use std::collections::BTreeMap;

use super::keep::{Keepable, Survivors};
use super::staging_step::StagingStep;
use crate::base::outcome::Outcome;
use crate::base::release::Release;
use crate::coordinate::{LoadTables, Role};
use crate::publish::{Clear, DeleteRows, Publication, Step, Swap};
use crate::schema::table::Table;
use crate::server::shard::Shard;
use crate::server::snapshot::{Counts, Snapshot};
use crate::sql::views::ChangedRows;
use crate::sql::{self, Condition, PartitionDialect};

/// What a delete finds in one table.
pub(super) struct Deletion {
    pub table: Table,
    pub release: Release,
    /// `None` is all rows.
    pub in_scope: Option<Condition>,
    /// The column whose value alone says whether a row is in the scope, if there is one.
    pub only_column: Option<String>,
    pub rows: u64,
    /// The partitions that hold only rows in the scope.
    pub whole: Vec<String>,
    /// The partitions that hold rows both inside and outside the scope.
    pub partial: Vec<String>,
    /// Whether `whole` is cleared by a swap with an empty table. A process that takes the lease over
    /// drops that table, and so stops the swap; it could not stop a `DROP PARTITION`.
    pub clears_from_source: bool,
    pub warnings: Vec<String>,
}

/// What it takes to delete some rows of `table`, or of a new one.
pub(super) fn privileges(table: Option<&Table>, release: Release) -> Vec<&'static str> {
    let mut privileges = vec!["ALTER DELETE"];
    if release.deletes_by_update() && table.is_none_or(sql::rows::deletes_lightly) {
        privileges.push("ALTER UPDATE(_row_exists)");
    }
    privileges
}

impl Deletion {
    pub fn describe(&self, outcome: &mut Outcome) {
        outcome.rows_deleted += self.rows;
        outcome.warnings.extend(self.warnings.clone());
    }

    pub fn changed_rows(&self) -> ChangedRows {
        ChangedRows {
            removed: self.in_scope.clone(),
            removed_by: self.only_column.clone(),
            ..ChangedRows::none(&self.table)
        }
    }

    pub fn keepable(&self) -> Keepable {
        let survivors = self.in_scope.clone().map(|removed| Survivors {
            partitions: self.partial.clone(),
            removed,
            copied_columns: None,
        });
        Keepable {
            before: Some(self.table.clone()),
            affected: [&self.whole[..], &self.partial].concat(),
            model: self.table.clone(),
            staged: Counts::new(),
            survivors,
            renamed: BTreeMap::new(),
        }
    }

    pub fn create_empty_source(&self, shard: &Shard, tables: &LoadTables) -> Vec<StagingStep> {
        if !self.clears_from_source {
            return Vec::new();
        }
        let is_replicated = shard.replication.covers_staging(&self.table.engine);
        let source = tables.get(Role::Stage);
        let create = sql::define::create_empty_source(
            &source,
            &self.table,
            is_replicated,
            &tables.comment(),
        );
        vec![StagingStep::Create(Role::Stage, create)]
    }

    pub fn publication(&self) -> Publication {
        let mut publication =
            Publication { partitions: self.whole.clone(), ..Publication::default() };
        let Some(in_scope) = &self.in_scope else {
            let statement = sql::define::truncate(&self.table.id);
            let truncate =
                DeleteRows { statement, privileges: vec!["TRUNCATE"], cleared: self.whole.clone() };
            publication.steps.push(Step::DeleteRows(truncate));
            return publication;
        };
        let statement = sql::rows::delete(&self.table, in_scope);
        let privileges = privileges(Some(&self.table), self.release);
        let delete = DeleteRows { statement, privileges, cleared: Vec::new() };
        // The statement that a server may refuse goes first, while nothing has changed.
        if !self.partial.is_empty() {
            publication.steps.push(Step::DeleteRows(delete.clone()));
        }
        if !self.whole.is_empty() {
            let swap = Swap {
                source: Role::Stage,
                filled: Counts::new(),
                parts: Vec::new(),
                first: Vec::new(),
                carries_rows: false,
                cleared: self.whole.clone(),
                clears_from_source: self.clears_from_source,
                columns: Vec::new(),
                replaces_all: false,
                before: Snapshot::default(),
                engine: self.table.engine.clone(),
                dialect: PartitionDialect::of(&self.table.engine, self.release),
            };
            publication.steps.push(Step::Clear(Clear {
                swap,
                in_scope: in_scope.clone(),
                fallback: delete,
            }));
        }
        publication
    }
}
