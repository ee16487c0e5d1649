//! A write's plan on one shard, and the statements that build its new partitions in the load's own
//! tables. Nothing here does I/O.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::keep::{Keepable, Survivors};
use super::partitions::Partitions;
use super::staging_step::{CountedCopy, StagingStep};
use crate::base::error::Result;
use crate::convert::Rules;
use crate::coordinate::{LoadTables, Role};
use crate::options::scope::{Resolved, Scope};
use crate::options::{Mode, WriteOptions};
use crate::plan::{Request, Route, TablePlan};
use crate::schema::name::TableId;
use crate::schema::table::Table;
use crate::server::http::Server;
use crate::server::shard::Shard;
use crate::server::snapshot::{self, Counts};
use crate::server::topology::DistributedTable;
use crate::sql::feed::{FeedSql, WrittenRows};
use crate::sql::rows::RowCopy;
use crate::sql::views::ChangedRows;
use crate::sql::{self, Condition, DELETES, ORDINAL, PartitionDialect, Statement};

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
    /// For rows that the server makes, as in [`TablePlan::for_swap`].
    pub fn for_swap(shard: &Shard, table: &Table, server: &Server) -> Result<Self> {
        let request = Request {
            target: shard.id.clone(),
            mode: Mode::Replace(Scope::all()),
            options: WriteOptions::default(),
            rules: Rules {
                cast: false,
                zone: None,
                server_zone: server.zone,
                calendar: server.calendar,
                now: chrono::Utc::now(),
            },
            release: server.release,
            columns: Vec::new(),
            query: None,
            commits: None,
            pulled: Vec::new(),
            is_derived: true,
            matched_names: Default::default(),
            exactly_once: false,
            replication: shard.replication,
            sharding: None,
        };
        Ok(Self {
            request: Arc::new(request),
            plan: TablePlan::for_swap(table, shard.replication),
            tables: LoadTables::new(&shard.id)?,
            staging: Role::Stage,
            creates_database: false,
            replaces_from_empty: server.allows(sql::partitions::REPLACE_FROM_EMPTY),
            dialect: PartitionDialect::of(&table.engine, server.release),
        })
    }

    /// What the write does to the target's rows, if `added` has the new ones and `keys` their keys.
    pub fn changed_rows(&self, added: String, keys: &str) -> Option<ChangedRows> {
        let scope = self.plan.scope_before()?;
        let mut rows = ChangedRows::none(self.plan.before.as_ref()?);
        rows.columns.retain(|name| self.plan.table.column(name).is_some());
        rows.removed = Condition::against(&scope, keys);
        rows.removed_by = scope.only_column();
        rows.added = Some(added);
        Some(rows)
    }

    /// What an undo needs of the write, once staging is complete. An append has none.
    pub fn keepable(&self, partitions: &Partitions) -> Option<Keepable> {
        let plan = &self.plan;
        let mut keepable = Keepable {
            before: plan.before.clone(),
            affected: partitions.affected.iter().cloned().collect(),
            model: Table { id: self.staging_table(), ..plan.table.clone() },
            staged: partitions.filled.clone(),
            survivors: None,
            renamed: BTreeMap::new(),
        };
        let is_by_keys = matches!(plan.scope.as_ref()?, Resolved::Matching { .. });
        let Some(before) = &plan.before else {
            return Some(keepable);
        };
        let columns = plan.columns_carried_from(before);
        keepable.renamed = columns.iter().filter(|(new, old)| new != old).cloned().collect();
        if plan.route == Route::InPlace {
            keepable.staged = partitions.staged.clone();
            // A replicated table refuses a mutation that reads another.
            let must_copy = !plan.changes.is_empty() || (is_by_keys && plan.replicates_staging);
            keepable.survivors = self.in_scope().map(|removed| Survivors {
                partitions: snapshot::ids(&partitions.carried),
                removed,
                copied_columns: if must_copy { Some(columns) } else { None },
            });
        }
        Some(keepable)
    }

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

    /// The table or subquery that has the values by which a scope finds the target's rows.
    pub fn scope_values(&self) -> String {
        match FeedSql::of(&self.plan) {
            Some(feed) => feed.replaced_keys(&self.tables.get(Role::Verdicts).sql()),
            None => self.keys_table().sql(),
        }
    }

    /// The target's rows that the write replaces; `None` for all, and in an append.
    pub fn in_scope(&self) -> Option<Condition> {
        Condition::against(&self.plan.scope_before()?, &self.scope_values())
    }

    /// Completes an `insert` of the input's rows.
    pub fn inserting(&self, insert: Statement) -> Statement {
        // A collapsing engine must not merge rows yet. An upsert's duplicates must be there to be
        // found, and a row outside the scope must not take the place of one inside it. On a disk of
        // its own, only the count shows a block that has landed twice. Assertions are about the input.
        if matches!(self.request.mode, Mode::Upsert { .. })
            || self.stages_rows_outside_scope()
            || self.plan.copies_own_disk()
            || !self.request.options.asserts.is_empty()
        {
            return insert.set("optimize_on_insert", "0");
        }
        insert
    }

    /// Whether only the server can tell which rows are in the scope.
    fn stages_rows_outside_scope(&self) -> bool {
        let Some(filter) = self.plan.filter() else {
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
        if self.plan.numbers_rows {
            let table = self.staging_table();
            let create = sql::define::create_numbered(&table, &self.plan, &self.tables.comment());
            steps.push(StagingStep::Create(self.staging, create));
        } else {
            steps.extend(self.create_like_new_target(self.staging));
        }
        steps
    }

    /// Creates the table for `role` as a copy of the target's definition, and gives it the new columns.
    pub fn create_like_new_target(&self, role: Role) -> Vec<StagingStep> {
        let table = self.tables.get(role);
        let mut creating =
            sql::define::create_staging(&table, &self.plan, &self.tables.comment()).into_iter();
        let mut steps = Vec::new();
        steps.extend(creating.next().map(|create| StagingStep::Create(role, create)));
        steps.extend(creating.map(StagingStep::Run));
        steps.extend(sql::alter::empty_table(&table, &self.plan).into_iter().map(StagingStep::Run));
        steps
    }

    fn switch_staging(&mut self) -> Vec<StagingStep> {
        self.staging = if self.staging == Role::Stage { Role::Spare } else { Role::Stage };
        self.create_like_new_target(self.staging)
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
        let Some(Resolved::Matching { input, within, .. }) = &self.plan.scope else {
            return Vec::new();
        };
        if self.request.sharding.is_none() {
            return Vec::new();
        }
        let feed = FeedSql::of(&self.plan);
        let mut values = feed.map_or(input.clone(), FeedSql::marked_columns);
        values.extend(within.iter().map(|filter| filter.sql.clone()));
        let named = self.plan.table.columns_in(&values.join(", "));
        let mut columns: Vec<_> =
            named.iter().map(|column| (column.name.clone(), column.ty.to_string())).collect();
        if self.plan.numbers_rows {
            columns.push((ORDINAL.to_owned(), "UInt64".to_owned()));
        }
        if feed.is_some() {
            columns.push((DELETES.to_owned(), "UInt8".to_owned()));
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
    /// input: being the last of its key, or lying in the scope. A feed's rows are chosen later.
    pub fn filter(&self, keys: &str) -> Option<Condition> {
        match &self.plan.scope {
            _ if self.plan.feed.is_some() => None,
            _ if self.plan.numbers_rows => {
                Some(Condition::last_of_each_key(keys, self.request.mode.key()))
            }
            scope => Condition::for_input(scope.as_ref()?),
        }
    }

    /// Leaves out the staged rows that fail [`Self::filter`]. Of `rows` rows, `kept` pass it.
    pub fn filter_staged(&mut self, rows: u64, kept: u64) -> Vec<StagingStep> {
        let Some(filter) = self.filter(&self.keys_table().sql()) else {
            return Vec::new();
        };
        let table = self.plan.table.clone();
        if self.plan.numbers_rows {
            // A numbered table is not like the target, so even without duplicates it must be left.
            return self.restage(&table, self.plan.supplied_columns(), Some(&filter), kept);
        }
        if kept == rows {
            return Vec::new();
        }
        self.restage(&table, self.plan.columns_carried_from(&table), Some(&filter), kept)
    }

    /// Takes `plan` in place of the one under which `rows` rows were staged, and reshapes those.
    pub fn replace_plan(&mut self, plan: TablePlan, rows: u64) -> Vec<StagingStep> {
        let earlier = std::mem::replace(&mut self.plan, plan);
        if self.plan.feed.is_some() {
            // Its rows are yet to be copied out of their numbered table.
            return Vec::new();
        }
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
        let from = self.staging_table().sql();
        let copy = RowCopy { from, engine: &table.engine, columns, partitions: None, condition };
        let mut steps = self.switch_staging();
        steps.push(self.copy(&copy, Some(0), Some(rows)));
        steps.push(StagingStep::Drop(old));
        steps
    }

    /// Judges each key of a feed against the target, into the table of verdicts.
    pub fn judge(&self) -> Vec<StagingStep> {
        let Some(feed) = FeedSql::of(&self.plan) else {
            return Vec::new();
        };
        let verdicts = self.tables.get(Role::Verdicts);
        let create = sql::cluster::create_keys(
            &verdicts,
            &feed.verdict_columns(),
            self.plan.replicates_staging,
            &self.tables.comment(),
        );
        let all_keys = self.request.sharding.as_ref().map(|_| self.keys_table().sql());
        let judging = feed.judge(&self.staging_table().sql(), all_keys.as_deref());
        let statement = feed.record_verdicts(&verdicts, &judging);
        let record =
            CountedCopy { statement, into: Role::Verdicts, rows_before: Some(0), rows: None };
        vec![StagingStep::Create(Role::Verdicts, create), StagingStep::Copy(record)]
    }

    /// Stages what the verdicts say is to be written: so many `rows`, of which some are `completed` with
    /// the target's values.
    pub fn apply_verdicts(&mut self, rows: u64, completed: u64) -> Vec<StagingStep> {
        let plan = self.plan.clone();
        let Some(feed) = FeedSql::of(&plan) else {
            return Vec::new();
        };
        let numbered = self.staging;
        let changes = self.staging_table().sql();
        let verdicts = self.tables.get(Role::Verdicts).sql();
        let mut steps = self.switch_staging();
        let mut copy = |WrittenRows { sql, columns }, rows_before, rows| {
            let copy = RowCopy {
                from: sql,
                engine: &plan.table.engine,
                columns: columns.into_iter().map(|name| (name.clone(), name)).collect(),
                partitions: None,
                condition: None,
            };
            steps.push(self.copy(&copy, Some(rows_before), Some(rows)));
        };
        let whole = rows - completed;
        copy(feed.whole_rows(&changes, &verdicts), 0, whole);
        if let Some(completed_rows) = feed.completed_rows(&changes, &verdicts) {
            copy(completed_rows, whole, completed);
        }
        steps.push(StagingStep::Drop(numbered));
        steps
    }

    /// Completes the staged partitions with copies of the target's rows that lie outside the scope.
    pub fn carry(&mut self, partitions: &Partitions) -> Vec<StagingStep> {
        let copied = partitions.copied();
        let Some(target) = self.plan.before.clone().filter(|_| !copied.is_empty()) else {
            return Vec::new();
        };
        let outside = self.in_scope().map(|inside| inside.negated());
        let ids = snapshot::ids(&copied);
        let old_rows = RowCopy {
            from: target.id.sql(),
            engine: &target.engine,
            columns: self.plan.columns_carried_from(&target),
            partitions: Some(&ids),
            condition: outside.as_ref(),
        };
        let staged = total(&partitions.staged);
        // Merges may thin such a table out between the count and the copy.
        let carried = if target.engine.shrinks() { None } else { Some(total(&copied)) };
        if !target.engine.collapses() {
            return vec![self.copy(&old_rows, Some(staged), carried)];
        }

        // Among rows with one key the later wins, so a new staging table gets the old rows first.
        let new_rows = RowCopy {
            from: self.staging_table().sql(),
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

    /// Creates the table that a write in place names in its deletes.
    pub fn create_latch(&self) -> Vec<StagingStep> {
        let latch = self.tables.get(Role::Latch);
        let comment = self.tables.comment();
        let create = sql::define::create_marker(&latch, &comment, self.plan.replicates_staging);
        vec![StagingStep::Create(Role::Latch, create)]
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
