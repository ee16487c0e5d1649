//! Putting the kept partitions of one table back, unless that would lose what was written since.

use std::collections::{BTreeMap, BTreeSet};

use super::grants;
use super::keep::link;
use super::partitions::{BuiltClone, Partitions};
use super::publication::publication;
use super::shard_plan::{ShardPlan, total};
use super::staging_step::{CountedCopy, StagingStep, run_all};
use crate::base::error::{Error, Result, brief};
use crate::base::outcome::Outcome;
use crate::coordinate::kept::Kept;
use crate::coordinate::{Receipt, Role, Workspace};
use crate::plan::{Fit, require_unshadowed};
use crate::publish::{
    Guard, Publication, require_all_visible, require_no_mutation, wait_for_mutations,
};
use crate::schema::table::{Column, Table};
use crate::schema::user_sql;
use crate::server::http::Client;
use crate::server::shard::Shard;
use crate::server::snapshot::{self, Counts, Snapshot};
use crate::server::{catalog, parts, replicas};
use crate::sql::kept::Comparison;
use crate::sql::rows::RowCopy;

pub(super) struct Restoration {
    pub kept: Kept,
    pub shard: ShardPlan,
    pub workspace: Workspace,
}

/// What an undo finds in one table.
pub(super) struct Restorable {
    /// The kept table of the old rows; `None` if the write created its target.
    old: Option<Table>,
    pub partitions: Partitions,
}

impl Restoration {
    /// It is `None` if the table is gone.
    pub async fn new(client: &Client, kept: Kept) -> Result<Option<Self>> {
        let server = Shard::observe(client, &kept.tables.target).await?;
        let Some(table) = &server.table else {
            return Ok(None);
        };
        require_unshadowed(table)?;
        let shard = ShardPlan::for_swap(&server, table, server.client.server().await?)?;
        grants::require(&server.client, &shard, &Receipt::new()).await?;
        let workspace = Workspace::new(&server, shard.tables.clone());
        Ok(Some(Self { kept, shard, workspace }))
    }

    fn table(&self) -> &Table {
        &self.shard.plan.table
    }

    async fn kept_table(&self, role: Role) -> Result<(Table, Counts)> {
        let client = &self.workspace.client;
        let table = catalog::require(client, &self.kept.tables.get(role)).await?;
        if table.engine.is_replicated() {
            replicas::sync(client, &table.id).await?;
        }
        let rows = snapshot::counts(client, &table.id, None).await?;
        Ok((table, rows))
    }

    /// Finds the partitions to put back: those that are as the write left them.
    pub async fn examine(&self, outcome: &mut Outcome) -> Result<Restorable> {
        let client = &self.workspace.client;
        let table = self.table();
        let (new, new_rows) = self.kept_table(Role::KeptAfter).await?;
        let mut old = None;
        let mut old_rows = Counts::new();
        if !self.kept.note.is_new {
            let (table, rows) = self.kept_table(Role::KeptBefore).await?;
            old = Some(table);
            old_rows = rows;
        }
        outcome.warnings.extend(self.judge_columns(old.as_ref())?);

        let ids: BTreeSet<&String> = old_rows.keys().chain(new_rows.keys()).collect();
        let ids: Vec<String> = ids.into_iter().cloned().collect();
        require_all_visible(client, &table.id).await?;
        wait_for_mutations(client, &table.id).await?;
        outcome.warnings.extend(require_no_mutation(client, &table.id).await?);
        let mut before = self.workspace.snapshot(Some(&ids)).await?;
        let affected = self.changed_partitions(&ids, old.as_ref(), &new).await?;

        before.narrow(affected.clone());
        old_rows.retain(|id, _| affected.contains(id));
        outcome.rows_written += total(&old_rows);
        outcome.rows_replaced += total(&before.rows);
        let affected = affected.into_iter().collect();
        Ok(Restorable {
            old,
            partitions: Partitions { affected, before, ..Partitions::added(old_rows) },
        })
    }

    /// Those of `ids` that are as in `new`. It fails if one is neither that nor as in `old`.
    async fn changed_partitions(
        &self,
        ids: &[String],
        old: Option<&Table>,
        new: &Table,
    ) -> Result<Vec<String>> {
        let client = &self.workspace.client;
        let table = self.table();
        let is_comparable = |column: &&Column| {
            let is_kept = new.column(&column.name).is_some()
                && old.is_none_or(|old| self.old_column(old, column).is_some());
            let default = column.computed.as_ref().map_or("", |computed| &computed.expression);
            column.is_stored() && (is_kept || user_sql::volatile_call(default).is_none())
        };
        let comparison = Comparison {
            table,
            columns: table.columns.iter().filter(is_comparable).collect(),
            partitions: ids,
            now: catalog::now(client).await? / 1_000_000,
        };
        let fingerprints = async |source: &Table, renamed: &BTreeMap<String, String>| {
            let rows = client.rows(&comparison.fingerprints(source, renamed)).await?;
            Ok::<BTreeMap<String, String>, Error>(rows.into_iter().collect())
        };
        let same_names = BTreeMap::new();
        let held = fingerprints(table, &same_names).await?;
        let written = fingerprints(new, &same_names).await?;
        let mut found = BTreeMap::new();
        if let Some(old) = old {
            found = fingerprints(old, &self.kept.note.renamed).await?;
        }

        // One that is like both is put back too, since a fingerprint does not show every difference.
        let (changed, mut written_since): (Vec<_>, Vec<_>) =
            ids.iter().cloned().partition(|id| held.get(id) == written.get(id));
        written_since.retain(|id| held.get(id) != found.get(id));
        if written_since.is_empty() {
            return Ok(changed);
        }
        let error = Error::conflict(format!(
            "the partitions {} of {} have changed since {}, and undoing it would lose that",
            brief(written_since),
            self.kept.note.name,
            self.kept.note.change
        ));
        let hint = match old {
            Some(old) => format!(
                "undo any later writes first; the old rows are in {}, for a replace with --query",
                old.id
            ),
            None => "undo any later writes first, or delete the rows".to_owned(),
        };
        Err(error.with_hint(hint))
    }

    /// The stored column of `old` that has the values of the target's `column`.
    fn old_column<'a>(&self, old: &'a Table, column: &Column) -> Option<&'a Column> {
        let name = self.kept.note.renamed.get(&column.name).unwrap_or(&column.name);
        old.column(name).filter(|column| column.is_stored())
    }

    /// Says what cannot be brought back, and fails if an old value might not fit its column any more.
    fn judge_columns(&self, old: Option<&Table>) -> Result<Vec<String>> {
        let Some(old) = old else {
            return Ok(vec!["the write created the table, which stays".to_owned()]);
        };
        let mut added = Vec::new();
        let mut lost: Vec<&Column> =
            old.columns.iter().filter(|column| column.is_stored()).collect();
        for column in self.table().columns.iter().filter(|column| column.is_stored()) {
            let Some(earlier) = self.old_column(old, column) else {
                added.push(column);
                continue;
            };
            lost.retain(|other| other.name != earlier.name);
            if Fit::of(&earlier.ty, &column.ty) != Fit::Always {
                let message = format!(
                    "it was {} and is now {}, which may not hold the old values",
                    earlier.ty, column.ty
                );
                return Err(Error::conflict(message).in_column(&column.name).with_hint(format!(
                    "the old rows are in {}, for a replace with --query",
                    old.id
                )));
            }
        }
        let names =
            |columns: &[&Column]| brief(columns.iter().map(|column| format!("`{}`", column.name)));
        let mut warnings = Vec::new();
        if !added.is_empty() {
            warnings.push(format!(
                "the columns {} are newer than the restored rows, which get their defaults",
                names(&added)
            ));
        }
        if !lost.is_empty() {
            warnings.push(format!(
                "the columns {} were dropped and are not brought back; {} has their old values",
                names(&lost),
                old.id
            ));
        }
        Ok(warnings)
    }

    /// The steps that bring the old rows into staging: by links, unless the definition has changed.
    pub fn staging_steps(&self, restorable: &Restorable) -> Vec<StagingStep> {
        let Restorable { old, partitions } = restorable;
        if partitions.affected.is_empty() {
            return Vec::new();
        }
        let mut steps = self.shard.create_staging();
        let Some(old) = old else {
            return steps;
        };
        let table = self.table();
        let staging = self.shard.staging_table();
        let ids = snapshot::ids(&partitions.filled);
        if old.columns == table.columns
            && old.extras == table.extras
            && old.sorting_key == table.sorting_key
        {
            steps.extend(link(&staging, &old.id, &ids));
            return steps;
        }
        let stored = table.columns.iter().filter(|column| column.is_stored());
        let pair = |column: &Column| {
            Some((column.name.clone(), self.old_column(old, column)?.name.clone()))
        };
        let copy = RowCopy {
            from: old.id.sql(),
            engine: &table.engine,
            columns: stored.filter_map(pair).collect(),
            partitions: Some(&ids),
            condition: None,
        };
        steps.push(StagingStep::Copy(CountedCopy {
            statement: copy.to_staging(&staging),
            into: self.shard.staging,
            rows_before: Some(0),
            rows: Some(total(&partitions.filled)),
        }));
        steps
    }

    pub fn publication(&self, partitions: &Partitions) -> Publication {
        if partitions.affected.is_empty() {
            return Publication::default();
        }
        let mut publication =
            publication(&self.shard, partitions, &BuiltClone::default(), &Receipt::new());
        let since: Snapshot = partitions.before.clone();
        publication.guards.push(Guard::Unmutated { since });
        publication.follows_slow_work = true;
        publication
    }

    pub async fn prepare(&self, outcome: &mut Outcome) -> Result<Publication> {
        let mut restorable = self.examine(outcome).await?;
        run_all(self.staging_steps(&restorable), &self.workspace).await?;
        if !restorable.partitions.affected.is_empty() {
            let staging = self.shard.staging_table();
            restorable.partitions.parts =
                parts::with_checksums(&self.workspace.client, &staging).await?;
        }
        Ok(self.publication(&restorable.partitions))
    }
}
