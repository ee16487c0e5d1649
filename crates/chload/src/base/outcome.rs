//! What a write or a delete does, gathered as it goes. Both reports and plans are filled from it.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use super::dry_run::Plan;
use super::report::{Report, SchemaChange};

/// The fields mean what those of a [`Report`] do. The shards of a table add to one outcome.
#[derive(Clone, Debug, Default)]
pub(crate) struct Outcome {
    pub table: String,
    pub mode: &'static str,
    pub rows_written: u64,
    pub rows_outside: u64,
    pub rows_rejected: u64,
    pub rows_deleted: u64,
    pub rows_updated: u64,
    /// The input's rows that were staged. Of an upsert, those that neither write nor delete are stale.
    pub rows_staged: u64,
    pub partitions_appended: BTreeSet<String>,
    pub partitions_replaced: BTreeSet<String>,
    pub partitions_cleared: BTreeSet<String>,
    pub created: bool,
    pub schema_changes: Vec<SchemaChange>,
    pub warnings: Vec<String>,
    /// Whether any shard had something to publish. If none had, the write counts as skipped.
    pub is_published: bool,
    pub atomic: bool,
    pub in_place: bool,
}

impl Outcome {
    pub fn new(table: impl ToString, mode: &'static str) -> Self {
        Self { table: table.to_string(), mode, ..Self::default() }
    }

    pub fn into_report(self, elapsed: Duration) -> Report {
        // A partition that one shard clears and another fills counts as replaced.
        let cleared = self.partitions_cleared.difference(&self.partitions_replaced);
        let partitions_cleared = cleared.cloned().collect();
        let mut warnings = self.warnings;
        let mut seen = HashSet::new();
        warnings.retain(|warning| seen.insert(warning.clone()));
        let mut report = Report {
            table: self.table,
            mode: self.mode.to_owned(),
            rows_written: if self.is_published { self.rows_written } else { 0 },
            rows_outside: self.rows_outside,
            rows_rejected: self.rows_rejected,
            rows_deleted: self.rows_deleted,
            partitions_appended: self.partitions_appended.into_iter().collect(),
            partitions_replaced: self.partitions_replaced.into_iter().collect(),
            partitions_cleared,
            created: self.created,
            schema_changes: self.schema_changes,
            warnings,
            skipped: !self.is_published,
            atomic: self.atomic,
            in_place: self.in_place,
            seconds: elapsed.as_secs_f64(),
            ..Report::default()
        };
        if self.mode == "upsert" && self.is_published {
            // A key that lies on two shards has been counted on both.
            report.rows_updated = self.rows_updated.min(self.rows_written);
            report.rows_inserted = self.rows_written - report.rows_updated;
            report.rows_stale =
                self.rows_staged.saturating_sub(self.rows_written + self.rows_deleted);
        }
        report
    }

    /// The plan of a dry run, without what only a plan has: its scope, its input and its SQL.
    pub fn into_plan(self) -> Plan {
        let report = self.into_report(Duration::ZERO);
        Plan {
            table: report.table,
            mode: report.mode,
            scope: None,
            input: Vec::new(),
            created: report.created,
            schema_changes: report.schema_changes,
            dry_run: true,
            rows_written: report.rows_written,
            rows_outside: report.rows_outside,
            rows_rejected: report.rows_rejected,
            rows_deleted: report.rows_deleted,
            rows_inserted: report.rows_inserted,
            rows_updated: report.rows_updated,
            rows_stale: report.rows_stale,
            in_place: report.in_place,
            partitions_appended: report.partitions_appended,
            partitions_replaced: report.partitions_replaced,
            partitions_cleared: report.partitions_cleared,
            warnings: report.warnings,
            skipped: report.skipped,
            sql: Vec::new(),
        }
    }
}
