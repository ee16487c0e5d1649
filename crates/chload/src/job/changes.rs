//! For `changes`: which commits of a Delta table have landed in a table, and which are next.
//!
//! The ledger knows each load as one file, named for its first commit and marked with its last. So it
//! lands together with its rows, and two loads that start at the same commit conflict.

use super::landed::{Landed, NewFiles, RESUMED};
use crate::base::error::{Error, Result};
use crate::base::thread::on_thread;
use crate::coordinate::Record;
use crate::input::{Dataset, DeltaRows, DeltaTable};
use crate::options::{DeleteWhen, Duplicates, Mode, WriteOptions};
use crate::server::topology::Topology;

/// The commits of one load. From 0, it takes the rows that the table has at the last.
#[derive(Clone, Copy)]
struct Commits {
    first: u64,
    last: u64,
}

/// The next load of `table`. For an upsert of changes, `mode` and `options` are made to apply them.
pub(super) async fn next_load(
    table: &DeltaTable,
    topology: &Topology,
    mode: &mut Mode,
    options: &mut WriteOptions,
    dry_run: bool,
) -> Result<NewFiles> {
    let landed = Landed::read(topology, dry_run).await?;
    let Some(Commits { first, last }) = next_commits(table, &landed, mode)? else {
        return Ok(NewFiles::default());
    };
    let mut rows = DeltaRows::All;
    if first > 0 {
        rows = DeltaRows::NewRows { first };
        if let Mode::Upsert { duplicates, .. } = mode {
            rows = DeltaRows::Changes { first };
            *duplicates = Duplicates::Last;
            options.delete_when = Some(DeleteWhen::of_commits());
        }
    }
    let record = Record::File {
        name: Record::name_of_commits(&table.key, first),
        shards: topology.shards.len(),
        mark: format!("{last} {}", table.id()),
    };
    let leaves_more = last < table.commit();
    let table = table.clone();
    let dataset = on_thread(move || {
        let mut table = table.at(last)?;
        table.rows = rows;
        Dataset::of_table(table)
    });
    let warnings = if leaves_more { vec![RESUMED.to_owned()] } else { Vec::new() };
    Ok(NewFiles { dataset: dataset.await?, receipt: vec![record], warnings, leaves_more })
}

/// `None` if all commits have landed. A load that may have landed in part is repeated as it was.
fn next_commits(table: &DeltaTable, landed: &Landed, mode: &Mode) -> Result<Option<Commits>> {
    let mut first = 0;
    while let Some(load) = landed.files.get(&Record::name_of_commits(&table.key, first)) {
        let last = last_commit(&load.mark, table)
            .filter(|last| *last >= first)
            .ok_or_else(|| other_table(table))?;
        if load.shards_missing > 0 {
            return Ok(Some(Commits { first, last }));
        }
        first = last + 1;
    }
    // A later commit's rows would not show which of that upsert's keys have been deleted since.
    if first == 0
        && !mode.is_append()
        && let Some(mark) = landed.attempted.get(&Record::name_of_commits(&table.key, 0))
    {
        let last = last_commit(mark, table).ok_or_else(|| other_table(table))?;
        return Ok(Some(Commits { first, last }));
    }
    let last = table.commit();
    Ok(if first <= last { Some(Commits { first, last }) } else { None })
}

/// The last commit of the load with this `mark`, if `table` has that commit.
fn last_commit(mark: &str, table: &DeltaTable) -> Option<u64> {
    let (last, id) = mark.split_once(' ')?;
    let last = last.parse().ok()?;
    if id == table.id() && last <= table.commit() { Some(last) } else { None }
}

fn other_table(table: &DeltaTable) -> Error {
    Error::input(
        "it does not continue the commits that were loaded: it has been created anew, or is older",
    )
    .in_file(table.name())
    .with_hint("to start over, drop the ClickHouse table or load into another")
}
