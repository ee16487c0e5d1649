//! The plan as the executor sees it.

use super::Request;
use crate::lex;
use crate::name::quote;
use crate::options::SchemaEvolution;
use crate::report::SchemaChange;
use crate::scope::Resolved;
use crate::table::{Column, Table};

/// What a write will do.
#[derive(Clone, Debug)]
pub(crate) struct Blueprint {
    /// The table that the decisions rest on; `None` if it is to be created.
    pub before: Option<Table>,
    /// The table as it will be.
    pub table: Table,
    pub changes: Vec<SchemaChange>,
    /// The codecs of columns that are created or added.
    pub codecs: std::collections::BTreeMap<String, String>,
    pub bindings: Vec<Binding>,
    /// The target's rows that give way; `None` for an append.
    pub scope: Option<Resolved>,
    pub route: Route,
    pub replication: Replication,
    pub warnings: Vec<String>,
}

impl Blueprint {
    /// Whether the same encoded rows suit both tables.
    pub fn takes_the_same(&self, other: &Self) -> bool {
        let shape = |binding: &Binding| {
            (binding.input, binding.column.name.clone(), binding.column.ty.clone())
        };
        self.bindings.iter().map(shape).eq(other.bindings.iter().map(shape))
    }

    /// The columns that the input supplies, each paired with itself.
    pub fn supplied(&self) -> Vec<(String, String)> {
        self.bindings
            .iter()
            .map(|binding| (binding.column.name.clone(), binding.column.name.clone()))
            .collect()
    }

    /// The stored columns that rows of `old` bring into the table, each as its new and its old name.
    pub fn carried_from(&self, old: &Table) -> Vec<(String, String)> {
        let renamed = |name: &str| {
            self.changes.iter().find_map(|change| match change {
                SchemaChange::Rename { column, to } if to == name => old.column(column),
                _ => None,
            })
        };
        let stored = self.table.columns.iter().filter(|column| column.is_stored());
        let pair = |column: &Column| {
            let source = old.column(&column.name).or_else(|| renamed(&column.name))?;
            Some((column.name.clone(), source.name.clone()))
        };
        stored.filter_map(pair).collect()
    }

    /// The changes that give a `Distributed` table the columns of the shards' tables. They follow
    /// from the difference, so a run that was interrupted between the two is made good by the next.
    pub fn for_front(&self, front: &Table, request: &Request) -> Self {
        let mut changes = Vec::new();
        let old_name = |name: &String| {
            request.options.renames.iter().find(|(_, new)| *new == name).map(|(old, _)| old)
        };
        for own in self.table.columns.iter().filter(|_| request.options.schema_evolution.alters()) {
            let (column, to) = (own.name.clone(), own.ty.to_string());
            let renamed = old_name(&column).and_then(|old| front.column(old));
            let Some(theirs) = front.column(&column).or(renamed) else {
                let is_supplied = self.bindings.iter().any(|binding| binding.column.name == column);
                changes.extend(is_supplied.then_some(SchemaChange::Add { column, ty: to }));
                continue;
            };
            if theirs.name != column {
                changes
                    .push(SchemaChange::Rename { column: theirs.name.clone(), to: column.clone() });
            }
            if theirs.ty != own.ty {
                changes.push(SchemaChange::Widen {
                    column: column.clone(),
                    from: theirs.ty.to_string(),
                    to,
                });
            }
            match (&own.computed, &theirs.computed) {
                (Some(new), _)
                    if own.computed != theirs.computed
                        && request.options.defaults.contains_key(&column) =>
                {
                    changes
                        .push(SchemaChange::SetDefault { column, default: new.expression.clone() });
                }
                (None, Some(_)) if request.options.no_default.contains(&column) => {
                    changes.push(SchemaChange::RemoveDefault { column })
                }
                _ => {}
            }
        }
        let is_gone = |theirs: &&Column| {
            request.options.schema_evolution == SchemaEvolution::Iceberg
                && theirs.computed.is_none()
                && self.table.column(&theirs.name).is_none()
                && !request.options.renames.contains_key(&theirs.name)
        };
        changes.extend(
            front
                .columns
                .iter()
                .filter(is_gone)
                .map(|theirs| SchemaChange::Drop { column: theirs.name.clone() }),
        );
        Self { changes, ..self.clone() }
    }

    /// The scope as it applies to the table before its columns are renamed or added.
    pub fn scope_before(&self) -> Option<Resolved> {
        let mut scope = self.scope.clone()?;
        let replaced = |sql: &mut String| {
            for change in &self.changes {
                *sql = match change {
                    SchemaChange::Rename { column, to } => {
                        lex::replace_name(sql, to, &quote(column))
                    }
                    SchemaChange::Add { column, ty } => {
                        let default = self.table.column(column).and_then(|c| c.computed.as_ref());
                        let value = default.map_or("NULL", |default| &default.expression);
                        lex::replace_name(sql, column, &format!("CAST({value} AS {ty})"))
                    }
                    _ => continue,
                };
            }
        };
        match &mut scope {
            Resolved::All => {}
            Resolved::Filter(filter) => replaced(&mut filter.sql),
            Resolved::Matching { target, .. } => target.iter_mut().for_each(replaced),
        }
        Some(scope)
    }
}

/// Where a column's values come from.
#[derive(Clone, Debug)]
pub(crate) struct Binding {
    /// The position of the input's column.
    pub input: usize,
    /// For a flattened `Nested` column, the member of the input's structs.
    pub member: Option<String>,
    pub column: Column,
}

/// How the staging table replicates. Parts move only between tables that both do, or both do not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Replication {
    None,
    /// The database gives each table its own Keeper path.
    ByDatabase,
    /// Under a path of its own, also among shards that share a Keeper.
    OwnPath {
        shard: usize,
    },
}

/// How staged rows reach the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    /// `REPLACE PARTITION`, for each affected partition.
    Swap,
    /// `ATTACH PARTITION ALL`.
    Attach,
    /// `MOVE PARTITION`, which uses up its source and so can be resumed.
    Move,
    /// `INSERT … SELECT`, the only way that feeds views, and into engines without partitions.
    Insert,
    /// A whole new table takes the target's name.
    Shadow,
}
