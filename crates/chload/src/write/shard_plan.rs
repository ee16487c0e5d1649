//! A write's plan on one shard, and the statements that build its new partitions in the load's own
//! tables. Nothing here does I/O.

use std::sync::Arc;

use super::partitions::Partitions;
use super::staging_step::{CountedCopy, StagingStep};
use crate::coordinate::{LoadTables, Role};
use crate::options::Mode;
use crate::options::scope::Resolved;
use crate::plan::{Request, TablePlan};
use crate::schema::name::TableId;
use crate::schema::table::Table;
use crate::server::snapshot::{self, Counts};
use crate::server::topology::DistributedTable;
use crate::sql::rows::RowCopy;
use crate::sql::{self, Condition, ORDINAL, PartitionDialect, Statement};

/// The methods that take `&mut self` give steps which leave the rows in the other staging table.
#[derive(Clone, Debug)]
pub(super) struct ShardPlan {
    pub request: Arc<Request>,
    pub plan: TablePlan,
    pub tables: LoadTables,
    /// The table that holds the rows: `Stage` or `Spare`.
    pub staging: Role,
    pub creates_database: bool,
    /// Whether the server lets `REPLACE PARTITION` clear a partition.
    pub replaces_from_empty: bool,
    pub dialect: PartitionDialect,
}

impl ShardPlan {
    pub fn staging_table(&self) -> TableId {
        self.tables.get(self.staging)
    }

    /// The table that the input is sent to.
    pub fn entry_table(&self) -> TableId {
        self.tables.get(if self.request.sharding.is_some() { Role::Router } else { Role::Stage })
    }

    /// The table that has the keys of the whole input.
    pub fn keys_table(&self) -> TableId {
        if self.request.sharding.is_some() {
            self.tables.get(Role::Keys)
        } else {
            self.staging_table()
        }
    }

    /// Completes an `insert` of the input's rows.
    pub fn inserting(&self, insert: Statement) -> Statement {
        // A collapsing engine must not merge rows yet. An upsert's duplicates must be there to be
        // found, and a row outside the scope must not take the place of one inside it.
        if matches!(self.request.mode, Mode::Upsert { .. }) || self.stages_rows_outside_scope() {
            return insert.set("optimize_on_insert", "0");
        }
        insert
    }

    /// Whether only the server can tell which rows are in the scope.
    fn stages_rows_outside_scope(&self) -> bool {
        let Some(Resolved::Filter(filter)) = &self.plan.scope else {
            return false;
        };
        filter.test.is_none() || self.plan.mapping(&filter.column).is_none()
    }

    /// Creates the staging table, and before it the database if that is missing.
    pub fn create_staging(&self) -> Vec<StagingStep> {
        let mut steps = Vec::new();
        if self.creates_database {
            steps
                .push(StagingStep::Run(sql::define::create_database(&self.tables.target.database)));
        }
        if self.request.numbers_rows() {
            let table = self.staging_table();
            let create = sql::define::create_numbered(&table, &self.plan, &self.tables.comment());
            steps.push(StagingStep::Create(self.staging, create));
        } else {
            steps.extend(self.create_like_new_target());
        }
        steps
    }

    /// Creates the staging table as a copy of the target's definition, and gives it the new columns.
    fn create_like_new_target(&self) -> Vec<StagingStep> {
        let table = self.staging_table();
        let mut creating =
            sql::define::create_staging(&table, &self.plan, &self.tables.comment()).into_iter();
        let mut steps = Vec::new();
        steps.extend(creating.next().map(|create| StagingStep::Create(self.staging, create)));
        steps.extend(creating.map(StagingStep::Run));
        steps.extend(sql::alter::empty_table(&table, &self.plan).into_iter().map(StagingStep::Run));
        steps
    }

    fn switch_staging(&mut self) -> Vec<StagingStep> {
        self.staging = if self.staging == Role::Stage { Role::Spare } else { Role::Stage };
        self.create_like_new_target()
    }

    /// Creates a table that sends rows to all shards' staging tables, by the target's sharding key.
    pub fn create_router(&self, distributed: &DistributedTable) -> Vec<StagingStep> {
        let staging = self.staging_table();
        let engine = sql::cluster::distributed(
            &distributed.cluster.name,
            &staging,
            distributed.key.as_deref(),
        );
        let router = self.tables.get(Role::Router);
        let create = sql::cluster::create_like(&router, &staging, &engine, &self.tables.comment());
        vec![StagingStep::Create(Role::Router, create)]
    }

    /// Gives a shard the keys of the whole input, since a row on this shard is replaced even if its
    /// successor goes to another.
    pub fn gather_keys(&self) -> Vec<StagingStep> {
        let Some(Resolved::Matching { input, .. }) = &self.plan.scope else {
            return Vec::new();
        };
        if self.request.sharding.is_none() {
            return Vec::new();
        }
        let named = self.plan.table.columns_in(&input.join(", "));
        let mut columns: Vec<_> =
            named.iter().map(|column| (column.name.clone(), column.ty.to_string())).collect();
        if self.request.numbers_rows() {
            columns.push((ORDINAL.to_owned(), "UInt64".to_owned()));
        }
        let keys = self.keys_table();
        let create = sql::cluster::create_keys(
            &keys,
            &columns,
            self.plan.replicates_staging,
            &self.tables.comment(),
        );
        let gather = sql::cluster::gather_keys(&keys, &self.entry_table(), &columns);
        vec![StagingStep::Create(Role::Keys, create), StagingStep::Run(gather)]
    }

    /// What a staged row must meet to be published, where `keys` is the SQL for the rows of the whole
    /// input: being the last of its key, or lying in the scope.
    pub fn filter(&self, keys: &str) -> Option<Condition> {
        match &self.plan.scope {
            _ if self.request.numbers_rows() => {
                Some(Condition::last_of_each_key(keys, self.request.mode.key()))
            }
            Some(scope @ Resolved::Filter(_)) => Condition::of(scope),
            _ => None,
        }
    }

    /// Leaves out the staged rows that fail [`Self::filter`]. Of `rows` rows, `kept` pass it.
    pub fn filter_staged(&mut self, rows: u64, kept: u64) -> Vec<StagingStep> {
        let filter = self.filter(&self.keys_table().sql());
        let table = self.plan.table.clone();
        if self.request.numbers_rows() {
            // A numbered table is not like the target, so even without duplicates it must be left.
            return self.restage(&table, self.plan.supplied_columns(), filter.as_ref(), kept);
        }
        if kept == rows {
            return Vec::new();
        }
        self.restage(&table, self.plan.columns_carried_from(&table), filter.as_ref(), kept)
    }

    /// Takes `plan` in place of the one under which `rows` rows were staged, and reshapes those.
    pub fn replace_plan(&mut self, plan: TablePlan, rows: u64) -> Vec<StagingStep> {
        let earlier = std::mem::replace(&mut self.plan, plan);
        self.restage(&earlier.table, self.plan.supplied_columns(), None, rows)
    }

    /// Copies `rows` rows from the staging table, which is like `table`, into the other one.
    fn restage(
        &mut self,
        table: &Table,
        columns: Vec<(String, String)>,
        condition: Option<&Condition>,
        rows: u64,
    ) -> Vec<StagingStep> {
        let old = self.staging;
        let from = &self.staging_table();
        let copy = RowCopy { from, engine: &table.engine, columns, partitions: None, condition };
        let mut steps = self.switch_staging();
        steps.push(self.copy(&copy, Some(0), Some(rows)));
        steps.push(StagingStep::Drop(old));
        steps
    }

    /// Completes the staged partitions with the target's rows that lie outside the scope.
    pub fn carry(&mut self, partitions: &Partitions) -> Vec<StagingStep> {
        let (Some(target), Some(scope)) = (self.plan.before.clone(), self.plan.scope_before())
        else {
            return Vec::new();
        };
        if partitions.carried.is_empty() {
            return Vec::new();
        }
        let outside =
            Condition::against(&scope, &self.keys_table().sql()).map(|inside| inside.negated());
        let ids = snapshot::ids(&partitions.carried);
        let old_rows = RowCopy {
            from: &target.id,
            engine: &target.engine,
            columns: self.plan.columns_carried_from(&target),
            partitions: Some(&ids),
            condition: outside.as_ref(),
        };
        let staged = total(&partitions.staged);
        // Merges may thin such a table out between the count and the copy.
        let carried = if target.engine.shrinks() { None } else { Some(total(&partitions.carried)) };
        if !target.engine.collapses() {
            return vec![self.copy(&old_rows, Some(staged), carried)];
        }

        // Among rows with one key the later wins, so a new staging table gets the old rows first.
        let new_rows = RowCopy {
            from: &self.staging_table(),
            engine: &target.engine,
            columns: self.plan.columns_carried_from(&self.plan.table),
            partitions: None,
            condition: None,
        };
        let mut steps = self.switch_staging();
        steps.push(self.copy(&old_rows, Some(0), carried));
        steps.push(self.copy(&new_rows, None, Some(staged)));
        steps
    }

    fn copy(&self, copy: &RowCopy<'_>, rows_before: Option<u64>, rows: Option<u64>) -> StagingStep {
        let statement = copy.to_staging(&self.staging_table());
        StagingStep::Copy(CountedCopy { statement, into: self.staging, rows_before, rows })
    }

    /// Builds the table that is to take the target's name, from the target's `linked` partitions and
    /// the `filled` ones of the staging table.
    pub fn build_clone(&self, linked: &Counts, filled: &Counts) -> Vec<StagingStep> {
        let clone = self.tables.get(Role::Clone);
        // Parts are shared, not copied, and unlike `CLONE AS` this is harmless to repeat.
        let link = |source: &TableId, partitions: &Counts| {
            let ids = snapshot::ids(partitions);
            if self.plan.table.engine.is_replicated() {
                // The exchange must not show a replica's readers a table that is still being fetched.
                return sql::partitions::replace_on_active_replicas(&clone, source, &ids);
            }
            sql::partitions::replace(&clone, source, &ids, PartitionDialect::PLAIN)
        };
        let mut statements = link(&self.tables.target, linked);
        statements.extend(sql::alter::filled_table(&clone, &self.plan));
        statements.extend(link(&self.staging_table(), filled));

        let mut steps =
            vec![StagingStep::Create(Role::Clone, sql::define::create_target(&clone, &self.plan))];
        steps.extend(statements.into_iter().map(StagingStep::Run));
        steps
    }
}

pub(super) fn total(counts: &Counts) -> u64 {
    counts.values().sum()
}
