//! One table's part in a run of a subscriber: a write, or nothing.

use crate::base::dry_run::Plan;
use crate::base::error::{Error, Result};
use crate::base::report::Report;
use crate::destination::Destination;
use crate::write::Write;

pub(super) struct TableRun {
    /// The table and the mode, as a report names them.
    pub table: String,
    pub mode: String,
    /// `None` skips the table.
    pub write: Option<Write>,
    /// What the report gets besides the warnings of the write.
    pub warnings: Vec<String>,
    /// Whether there are new files that this run does not take.
    pub leaves_more: bool,
}

impl TableRun {
    pub async fn dry_run(self, destination: &Destination) -> Result<Plan> {
        let Self { table, mode, write, warnings, .. } = self;
        let mut plan = match write {
            Some(write) => destination.prepare(write).await?.dry_run().await?,
            None => Plan { table, mode, skipped: true, dry_run: true, ..Plan::default() },
        };
        plan.warnings.extend(warnings);
        Ok(plan)
    }
}

/// Makes the writes of all `runs` together, and gives a report for each run, skipped or not.
pub(super) async fn execute_all(
    mut runs: Vec<TableRun>,
    destination: &Destination,
) -> Result<Vec<Report>> {
    let skipped: Vec<_> = runs.iter().map(|run| run.write.is_none()).collect();
    let writes: Vec<_> = runs.iter_mut().filter_map(|run| run.write.take()).collect();
    let mut written = destination.write_all(writes).await?.into_iter();
    let mut reports = Vec::new();
    for (TableRun { table, mode, warnings, .. }, is_skipped) in runs.into_iter().zip(skipped) {
        let mut report = if is_skipped {
            Report { table, mode, skipped: true, ..Report::default() }
        } else {
            written.next().ok_or_else(|| Error::internal("a write has no report"))?
        };
        report.warnings.extend(warnings);
        reports.push(report);
    }
    Ok(reports)
}
