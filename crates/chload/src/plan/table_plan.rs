//! What a write will do to one table.

use std::collections::BTreeMap;

use super::feed::Feed;
use super::request::Request;
use super::route::Route;
use super::shape::ColumnMapping;
use crate::base::report::SchemaChange;
use crate::options::scope::{Filter, Resolved};
use crate::options::{SchemaEvolution, WriteOptions};
use crate::schema::lex;
use crate::schema::name::quote;
use crate::schema::table::{Column, ComputedKind, Replication, Table};

#[derive(Clone, Debug)]
pub(crate) struct TablePlan {
    /// The table that the decisions rest on; `None` if it is to be created.
    pub before: Option<Table>,
    /// The table as it will be.
    pub table: Table,
    pub changes: Vec<SchemaChange>,
    /// The codecs of columns that are created or added.
    pub codecs: BTreeMap<String, String>,
    pub mappings: Vec<ColumnMapping>,
    /// The target's rows that the input replaces; `None` for an append.
    pub scope: Option<Resolved>,
    /// For a scope that takes the input's months or years: the day of a row, as SQL.
    pub day: Option<String>,
    pub feed: Option<Feed>,
    /// Whether the rows are first staged with their positions in the input, to choose among those of
    /// one key.
    pub numbers_rows: bool,
    pub route: Route,
    /// Whether the load's tables are replicated.
    pub replicates_staging: bool,
    pub warnings: Vec<String>,
}

impl TablePlan {
    /// The plan for swapping partitions of `table` for rows that the server makes, as for a view's table
    /// or an undo. It replaces every row of those partitions until it is given another scope.
    pub fn for_swap(table: &Table, replication: Replication) -> Self {
        let mut mappings = Vec::new();
        for (input, column) in table.columns.iter().filter(|column| column.is_stored()).enumerate()
        {
            mappings.push(ColumnMapping::whole(input, column.clone()));
        }
        // Unlike `Resolved::All`, this has other clients' inserts guarded.
        let every_row = Filter { names: Vec::new(), ..Filter::on("", "1".to_owned(), Vec::new()) };
        Self {
            before: Some(table.clone()),
            table: table.clone(),
            changes: Vec::new(),
            codecs: BTreeMap::new(),
            mappings,
            scope: Some(Resolved::Filter(every_row)),
            day: None,
            feed: None,
            numbers_rows: false,
            route: Route::Swap,
            replicates_staging: replication.covers_staging(&table.engine),
            warnings: Vec::new(),
        }
    }

    /// How the input supplies the column `name`, if it does.
    pub fn mapping(&self, name: &str) -> Option<&ColumnMapping> {
        self.mappings.iter().find(|mapping| mapping.column.name == name)
    }

    /// Whether staging must copy the target's whole definition, to be on its `disk(…)`. Naming that
    /// disk's policy instead would keep the server from starting while the staging table exists.
    pub fn copies_own_disk(&self) -> bool {
        let engine = &self.table.engine;
        self.before.is_some() && engine.has_own_disk() && !engine.is_replicated()
    }

    /// What a row of the input must meet to be in the scope.
    pub fn filter(&self) -> Option<&Filter> {
        self.scope.as_ref()?.filter()
    }

    /// The version of a feed, if the table computes it from the input.
    pub fn computed_version(&self) -> Option<&Column> {
        let name = self.feed.as_ref()?.version.as_ref()?;
        if self.mapping(name).is_some() { None } else { self.table.column(name) }
    }

    /// Whether the same encoded rows suit both tables.
    pub fn takes_same_rows_as(&self, other: &Self) -> bool {
        let encoding = |mapping: &ColumnMapping| {
            (
                mapping.input,
                mapping.column.name.clone(),
                mapping.column.ty.clone(),
                mapping.takes_default,
            )
        };
        self.mappings.iter().map(encoding).eq(other.mappings.iter().map(encoding))
            && self.feed == other.feed
    }

    /// Whether rows that were staged under the `earlier` plan can be copied into this one's table
    /// with no value changed, and were filtered by the same scope.
    pub fn takes_rows_staged_for(&self, earlier: &Self) -> bool {
        if self.feed != earlier.feed {
            return false;
        }
        if let Some(now) = self.filter()
            && let Some(then) = earlier.filter()
            && (now.column != then.column || now.params != then.params)
        {
            return false;
        }
        self.mappings.iter().all(|ColumnMapping { column, .. }| {
            earlier.mapping(&column.name).is_some_and(|staged| holds_all(column, &staged.column))
        })
    }

    /// The columns that the input supplies, each paired with itself for a copy.
    pub fn supplied_columns(&self) -> Vec<(String, String)> {
        let names = self.mappings.iter().map(|mapping| &mapping.column.name);
        names.map(|name| (name.clone(), name.clone())).collect()
    }

    /// The columns by which the input's rows are recognised in the target: those that it supplies, and
    /// that keep their values there.
    pub fn recognised_columns(&self) -> Vec<String> {
        let supplied = self.mappings.iter().map(|mapping| &mapping.column);
        let stored = supplied.filter(|column| column.is_stored()).map(|column| column.name.clone());
        stored.filter(|name| !self.table.expiring_columns.contains_key(name)).collect()
    }

    /// The stored columns that rows of `old` bring into the table, each as its new and its old name.
    pub fn columns_carried_from(&self, old: &Table) -> Vec<(String, String)> {
        let renamed = |name: &str| {
            self.changes.iter().find_map(|change| match change {
                SchemaChange::Rename { column, to } if to == name => old.column(column),
                _ => None,
            })
        };
        let mut pairs = Vec::new();
        for column in self.table.columns.iter().filter(|column| column.is_stored()) {
            if let Some(source) = old.column(&column.name).or_else(|| renamed(&column.name)) {
                pairs.push((column.name.clone(), source.name.clone()));
            }
        }
        pairs
    }

    /// The columns whose values a partial change keeps, each as its new and its old name.
    pub fn kept_columns(&self) -> Vec<(String, String)> {
        let Some(old) = &self.before else {
            return Vec::new();
        };
        let mut columns = self.columns_carried_from(old);
        columns.retain(|(name, _)| !self.follows_from_input(name));
        columns
    }

    /// Whether the input supplies the column `name`, or the table always computes it from one that does.
    fn follows_from_input(&self, name: &str) -> bool {
        if self.mapping(name).is_some() {
            return true;
        }
        let Some(computed) = self.table.column(name).and_then(|column| column.computed.as_ref())
        else {
            return false;
        };
        let mut sources = self.table.columns_in(&computed.expression);
        sources.retain(|source| source.name != name);
        computed.kind != ComputedKind::Default
            && sources.iter().any(|source| self.follows_from_input(&source.name))
    }

    /// The scope as it applies to the table before its columns are renamed or added.
    pub fn scope_before(&self) -> Option<Resolved> {
        let mut scope = self.scope.clone()?;
        match &mut scope {
            Resolved::All => {}
            Resolved::Filter(filter) => filter.sql = self.in_old_columns(&filter.sql),
            Resolved::Matching { target, .. } => {
                // Its filter also applies to the input, and so must mean the same in both.
                for expression in target {
                    *expression = self.in_old_columns(expression);
                }
            }
        }
        Some(scope)
    }

    /// `expression` with the old name of each renamed column, and the default of each added one.
    pub fn in_old_columns(&self, expression: &str) -> String {
        let mut sql = expression.to_owned();
        for change in &self.changes {
            match change {
                SchemaChange::Rename { column, to } => {
                    sql = lex::replace_name(&sql, to, &quote(column));
                }
                SchemaChange::Add { column, ty } => {
                    let default = self.table.column(column).and_then(|c| c.computed.as_ref());
                    let value = default.map_or("NULL", |default| &default.expression);
                    sql = lex::replace_name(&sql, column, &format!("CAST({value} AS {ty})"));
                }
                _ => {}
            }
        }
        sql
    }

    /// The plan that gives a `Distributed` table the columns of the shards' tables. It follows from
    /// their difference, so the next run completes one that stopped between the shards and it.
    pub fn for_distributed(&self, distributed: &Table, request: &Request) -> Self {
        let options = &request.options;
        let mut changes = Vec::new();
        if !options.schema_evolution.alters() {
            return Self { changes, ..self.clone() };
        }
        for wanted in &self.table.columns {
            let renamed = request.old_name(&wanted.name).and_then(|old| distributed.column(old));
            if let Some(current) = distributed.column(&wanted.name).or(renamed) {
                changes.extend(differences(current, wanted, options));
            } else if self.mapping(&wanted.name).is_some() {
                let ty = wanted.ty.to_string();
                changes.push(SchemaChange::Add { column: wanted.name.clone(), ty });
            }
        }
        for current in &distributed.columns {
            let is_gone = current.computed.is_none()
                && self.table.column(&current.name).is_none()
                && !options.renames.contains_key(&current.name);
            if is_gone && options.schema_evolution == SchemaEvolution::Iceberg {
                changes.push(SchemaChange::Drop { column: current.name.clone() });
            }
        }
        Self { changes, ..self.clone() }
    }
}

/// Whether `column` holds every value of the `staged` one, with the same meaning.
fn holds_all(column: &Column, staged: &Column) -> bool {
    let from = staged.ty.base();
    let to = column.ty.base();
    let fits = from.plain() == to.plain() || from.widens_to(to);
    let keeps_nulls = column.ty.is_nullable() || !staged.ty.is_nullable();
    fits && keeps_nulls && staged.note == column.note && staged.is_stored()
}

/// The changes that turn the `current` column of a `Distributed` table into the `wanted` one.
fn differences(current: &Column, wanted: &Column, options: &WriteOptions) -> Vec<SchemaChange> {
    let column = wanted.name.clone();
    let mut changes = Vec::new();
    if current.name != column {
        changes.push(SchemaChange::Rename { column: current.name.clone(), to: column.clone() });
    }
    if current.ty != wanted.ty {
        changes.push(SchemaChange::Widen {
            column: column.clone(),
            from: current.ty.to_string(),
            to: wanted.ty.to_string(),
        });
    }
    if current.computed == wanted.computed {
        return changes;
    }
    match &wanted.computed {
        Some(new) if options.defaults.contains_key(&column) => {
            changes.push(SchemaChange::SetDefault { column, default: new.expression.clone() });
        }
        None if options.no_default.contains(&column) => {
            changes.push(SchemaChange::RemoveDefault { column });
        }
        _ => {}
    }
    changes
}
