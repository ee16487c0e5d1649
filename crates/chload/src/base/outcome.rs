//! What a write or a delete does, gathered as it goes. Both reports and plans are filled from it.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use super::dry_run::Plan;
use super::error::{Error, Result, brief, counted, printable};
use super::report::{LoadedFile, Refresh, Report, SchemaChange};

/// The fields mean what those of a [`Report`] do. The shards of a table add to one outcome.
#[derive(Clone, Debug, Default)]
pub(crate) struct Outcome {
    pub id: String,
    pub table: String,
    pub mode: &'static str,
    pub inputs: Vec<LoadedFile>,
    pub rows_written: u64,
    pub rows_replaced: u64,
    /// For an upsert with a `max_shrink`, all rows of the table beforehand.
    pub rows_held: Option<u64>,
    /// In percent.
    pub max_shrink: Option<f64>,
    /// For the changes of a Delta table with a unique key, how many more rows it has after them.
    pub growth: Option<i64>,
    pub rows_outside: u64,
    pub rows_rejected: u64,
    pub values_rounded: u64,
    pub values_defaulted: u64,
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
    pub followers: Vec<FollowingTable>,
    pub kept_until: Option<String>,
    pub undoes: Option<String>,
}

/// A view's table that changes with the target.
#[derive(Clone, Debug, Default)]
pub(crate) struct FollowingTable {
    pub views: Vec<String>,
    /// What its slice is cut by, or else all that there is to say of the slice.
    pub sliced_by: String,
    pub slice: BTreeSet<String>,
    pub outcome: Outcome,
}

impl FollowingTable {
    fn into_refresh(self) -> Refresh {
        let report = self.outcome.into_report(Duration::ZERO);
        let mut slice = self.sliced_by;
        if !self.slice.is_empty() {
            slice += &format!(" in {}", brief(&self.slice));
        }
        Refresh {
            table: report.table,
            views: self.views,
            slice,
            rows_written: report.rows_written,
            rows_replaced: report.rows_replaced,
            partitions_replaced: report.partitions_replaced,
            partitions_cleared: report.partitions_cleared,
        }
    }
}

impl Outcome {
    pub fn new(table: impl ToString, mode: &'static str) -> Self {
        Self { table: table.to_string(), mode, ..Self::default() }
    }

    /// The follower that reports call `table`. It is added if it is new.
    pub fn follower(&mut self, table: &str) -> &mut FollowingTable {
        let known = self.followers.iter().position(|follower| follower.outcome.table == table);
        let position = known.unwrap_or_else(|| {
            let outcome = Self::new(table, "replace");
            self.followers.push(FollowingTable { outcome, ..FollowingTable::default() });
            self.followers.len() - 1
        });
        &mut self.followers[position]
    }

    /// Fails if the write leaves fewer rows than it may, or than its commits say.
    pub fn check_row_counts(&self) -> Result<()> {
        self.check_growth()?;
        self.check_max_shrink()
    }

    /// Two rows with one key become one, and a later delete of either would take it.
    fn check_growth(&self) -> Result<()> {
        let inserted = self.rows_written.saturating_sub(self.rows_updated);
        let lacking =
            self.growth.map_or(0, |growth| growth + self.rows_deleted as i64 - inserted as i64);
        if lacking <= 0 {
            return Ok(());
        }
        Err(Error::data(format!("the commits insert {} whose key is already there", counted(lacking as u64, "row")))
        .with_hint("the key must be unique at every commit; with duplicates = \"last\", the last change to a key wins"))
    }

    fn check_max_shrink(&self) -> Result<()> {
        let Some(limit) = self.max_shrink else {
            return Ok(());
        };
        let before = self.rows_held.unwrap_or(self.rows_replaced);
        let lost = self.rows_replaced.saturating_sub(self.rows_written);
        if lost as f64 * 100.0 <= before as f64 * limit {
            return Ok(());
        }
        let what = if self.rows_held.is_some() { "table" } else { "scope" };
        Err(Error::data(format!(
            "the {what} would go from {} to {}, which is {:.1}% fewer, and --max-shrink is {limit}%",
            counted(before, "row"),
            before.saturating_sub(lost),
            lost as f64 * 100.0 / before as f64
        ))
        .with_hint("check that the input is whole; if it is, raise --max-shrink"))
    }

    pub fn into_report(self, elapsed: Duration) -> Report {
        // A partition that one shard clears and another fills counts as replaced.
        let cleared = self.partitions_cleared.difference(&self.partitions_replaced);
        let partitions_cleared = cleared.cloned().collect();
        let mut warnings = self.warnings;
        for FollowingTable { outcome, .. } in &self.followers {
            let table = &outcome.table;
            warnings.extend(outcome.warnings.iter().map(|warning| format!("{table}: {warning}")));
        }
        let mut warnings: Vec<String> = warnings.iter().map(|warning| printable(warning)).collect();
        let mut seen = HashSet::new();
        warnings.retain(|warning| seen.insert(warning.clone()));
        let mut report = Report {
            id: self.id,
            inputs: self.inputs,
            rows_replaced: self.rows_replaced,
            atomic: self.atomic && self.followers.is_empty(),
            views: self.followers.into_iter().map(FollowingTable::into_refresh).collect(),
            kept_until: self.kept_until,
            undoes: self.undoes,
            table: self.table,
            mode: self.mode.to_owned(),
            rows_written: if self.is_published { self.rows_written } else { 0 },
            rows_outside: self.rows_outside,
            rows_rejected: self.rows_rejected,
            values_rounded: self.values_rounded,
            values_defaulted: self.values_defaulted,
            rows_deleted: self.rows_deleted,
            partitions_appended: self.partitions_appended.into_iter().collect(),
            partitions_replaced: self.partitions_replaced.into_iter().collect(),
            partitions_cleared,
            created: self.created,
            schema_changes: self.schema_changes,
            warnings,
            skipped: !self.is_published,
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
            rows_replaced: report.rows_replaced,
            views: report.views,
            kept_until: report.kept_until,
            undoes: report.undoes,
            rows_outside: report.rows_outside,
            rows_rejected: report.rows_rejected,
            values_rounded: report.values_rounded,
            values_defaulted: report.values_defaulted,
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
