//! Deciding what a write will do, from the table as observed, the input's columns and the options.
//! Nothing here does I/O.

mod blueprint;
mod create;
mod evolve;
mod public;

use std::collections::HashSet;

pub(crate) use blueprint::{Binding, Blueprint, Replication, Route};
pub use public::Plan;

use crate::conform::{Converter, InputColumn, Misfit, Nulls, Rules};
use crate::error::{Error, ErrorKind, Result, brief};
use crate::lex;
use crate::name::{TableId, quote};
use crate::options::{Mode, Nullability, WriteOptions};
use crate::report::SchemaChange;
use crate::scope::Resolved;
use crate::table::{Column, Table, unknown_column};
use crate::types::ColumnType;

/// Everything about a write that does not depend on the table's state.
#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub target: TableId,
    pub mode: Mode,
    pub options: WriteOptions,
    pub rules: Rules,
    pub columns: Vec<InputColumn>,
    /// Whether the ledger is to vouch that the input lands once.
    pub once: bool,
    /// Whether the target's database copies every table to all replicas.
    pub database_replicates: bool,
    /// Set if the target is a shard of a `Distributed` table: the sharding key, which may be empty.
    pub sharding: Option<String>,
    /// The position of the target among the shards.
    pub shard: usize,
}

impl Request {
    /// The name of an input column in the table.
    fn name_of<'a>(&'a self, column: &'a InputColumn) -> &'a str {
        self.options.renames.get(column.field.name()).unwrap_or(column.field.name())
    }

    fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.columns.iter().map(|column| self.name_of(column))
    }

    /// The column of `table` that an input column goes into.
    fn column_for<'a>(&self, input: &InputColumn, table: &'a Table) -> Option<&'a Column> {
        let name = self.name_of(input);
        let old_name = self.options.renames.iter().find(|(_, new)| *new == name);
        table.column(name).or_else(|| table.column(old_name?.0))
    }

    /// For each input column, the type that it is declared to have, or has in `table`.
    pub fn targets(&self, table: Option<&Table>) -> Vec<Option<ColumnType>> {
        let target = |input| {
            let declared = self.declared(self.name_of(input)).ok().flatten();
            declared.or_else(|| Some(self.column_for(input, table?)?.ty.clone()))
        };
        self.columns.iter().map(target).collect()
    }

    /// Whether the plan depends on something that only reading all rows can tell. `provisional`
    /// columns are tried as they are, unless a column is to be made for one.
    pub fn needs_survey(&self, table: Option<&Table>, provisional: bool) -> bool {
        let Some(table) = table else {
            let by_data = self.options.nullability() == Nullability::Data;
            let is_unknown = |column: &InputColumn| column.nulls == Nulls::Unknown;
            return provisional || (by_data && self.columns.iter().any(is_unknown));
        };
        let may_change = |input: &InputColumn| match self.column_for(input, table) {
            None => provisional,
            Some(own) => {
                let may_relax = own.ty.nullable().is_some_and(|ty| ty != own.ty);
                !provisional && may_relax && matches!(input.nulls, Nulls::Unknown | Nulls::Unstated)
            }
        };
        self.options.schema_evolution.alters() && self.columns.iter().any(may_change)
    }

    pub fn converter<'a>(&'a self, binding: &Binding) -> Converter<'a> {
        Converter {
            rules: &self.rules,
            cells: self.columns[binding.input].cells.as_ref(),
            note: binding.column.note,
        }
    }

    pub fn plan(&self, before: Option<&Table>) -> Result<Blueprint> {
        self.check_options(before)?;
        let mut shape = match before {
            Some(table) => evolve::shape(self, table)?,
            None => create::shape(self)?,
        };
        let drift: Vec<_> = shape.bindings.iter().filter_map(|b| self.drift(b)).collect();
        shape.problems.extend(drift);
        refuse(&shape.problems, &self.target)?;
        let Shape { table, changes, bindings, mut warnings, .. } = shape;
        if bindings.is_empty() {
            let message = format!("no column of the input is a column of {}", self.target);
            return Err(Error::new(ErrorKind::Schema, message));
        }
        let route = self.route(before.is_none(), &table, &mut warnings)?;
        Ok(Blueprint {
            scope: self.scope(&table, &bindings)?,
            codecs: self.options.codecs.clone(),
            replication: match &*table.engine.name {
                _ if !table.engine.is_replicated() => Replication::None,
                name if self.database_replicates || name.starts_with("Shared") => {
                    Replication::ByDatabase
                }
                _ if route == Route::Move => Replication::OwnPath { shard: self.shard },
                _ => Replication::None,
            },
            before: before.cloned(),
            table,
            changes,
            bindings,
            route,
            warnings,
        })
    }

    fn check_options(&self, table: Option<&Table>) -> Result<()> {
        let options = &self.options;
        if self.target.table.starts_with(crate::name::RESERVED) {
            return Err(Error::config(format!(
                "names that start with {} are reserved",
                crate::name::RESERVED
            )));
        }
        let mut seen = HashSet::new();
        if let Some(twice) = self.names().find(|name| !seen.insert(*name)) {
            return Err(Error::config(format!(
                "--rename gives the input two columns named `{twice}`"
            )));
        }
        let own = table.iter().flat_map(|table| &table.columns).map(|column| column.name.as_str());
        let known = self.names().chain(own);
        let require = |name: &str, option: &str| match known.clone().any(|known| known == name) {
            true => Ok(()),
            false => Err(unknown_column(name, option, "the input or the table", known.clone())),
        };
        for (old, new) in &options.renames {
            require(new, "--rename").or_else(|_| require(old, "--rename"))?;
            if options.renames.contains_key(new) {
                return Err(Error::config(format!(
                    "--rename has `{new}` as both an old and a new name"
                )));
            }
        }
        options.types.keys().try_for_each(|name| require(name, "--type"))?;
        options.codecs.keys().try_for_each(|name| require(name, "--codec"))?;
        options.defaults.keys().try_for_each(|name| require(name, "--default"))?;
        options.no_default.iter().try_for_each(|name| require(name, "--no-default"))?;
        if let Some(name) =
            options.no_default.iter().find(|name| options.defaults.contains_key(*name))
        {
            return Err(Error::config(format!("`{name}` has both --default and --no-default")));
        }
        options.codecs.values().try_for_each(|codec| fragment(codec, "--codec").map(drop))?;
        match &self.mode {
            Mode::AppendOnce(id) if id.is_empty() => Err(Error::config("the load id is empty")),
            Mode::Upsert { key, .. } if key.is_empty() => {
                Err(Error::config("an upsert needs --key"))
            }
            _ => self.mode.key().iter().try_for_each(|name| {
                match self.names().any(|own| own == name) {
                    true => Ok(()),
                    false => Err(unknown_column(name, "--key", "the input", self.names())),
                }
            }),
        }
    }

    /// The type that `--type` gives the column `name`.
    fn declared(&self, name: &str) -> Result<Option<ColumnType>> {
        match self.options.types.get(name).map(|text| ColumnType::parse(text)) {
            Some(ty) if !ty.is_writable() => Err(Error::config(format!(
                "--type gives `{name}` the type {ty}, which is not one that chload writes"
            ))
            .with_hint("spell it as ClickHouse prints it, such as Int64, Decimal(10, 2) or Nullable(String)")),
            declared => Ok(declared),
        }
    }

    /// Why the input's type cannot go into a column, whatever its values.
    fn drift(&self, binding: &Binding) -> Option<Problem> {
        let Column { name, ty, .. } = &binding.column;
        let mut field = self.columns[binding.input].field.as_ref().clone();
        if let Some(member) = &binding.member {
            let empty = arrow_array::new_empty_array(field.data_type());
            field = crate::conform::member_of(&empty, member).ok()?.0;
        }
        let misfit = self.converter(binding).check(&field, ty).err()?;
        let hint = "--cast converts across type families, as long as every value stays exact";
        Some(Problem {
            column: name.clone(),
            what: misfit.explain("", field.data_type(), ty),
            hint: (misfit == Misfit::Family { castable: true }).then(|| hint.to_owned()),
        })
    }

    fn scope(&self, table: &Table, bindings: &[Binding]) -> Result<Option<Resolved>> {
        let rules = &self.rules;
        Ok(match &self.mode {
            Mode::Append | Mode::AppendOnce(_) => None,
            Mode::Replace(scope) => Some(scope.resolve(table, rules)?),
            Mode::Upsert { key, .. } => {
                let is_stored = |name: &str| {
                    bindings.iter().any(|b| b.column.name == name && b.column.is_stored())
                };
                if let Some(name) = key.iter().find(|name| !is_stored(name)) {
                    return Err(Error::config(format!(
                        "--key names `{name}`, which {} does not store",
                        self.target
                    )));
                }
                Some(Resolved::matching(key.iter().map(|name| quote(name)).collect()))
            }
        })
    }

    fn route(&self, creates: bool, table: &Table, warnings: &mut Vec<String>) -> Result<Route> {
        let (id, engine) = (&table.id, &table.engine);
        let views = brief(table.views.iter().map(|view| &view.id));
        let is_append = self.mode.is_append();
        if engine.name.ends_with("View") || (!engine.is_merge_tree() && !is_append) {
            let mode = self.mode.name();
            return Err(Error::config(format!(
                "cannot {mode} in {id}, whose engine is {}",
                engine.name
            ))
            .with_hint("name a table of the MergeTree family"));
        }
        if !is_append && !views.is_empty() {
            warnings.push(format!(
                "a {} bypasses the materialized views {views}, which keep their rows",
                self.mode.name()
            ));
        }
        Ok(if creates && engine.is_merge_tree() && !engine.is_replicated() && !self.once {
            Route::Shadow
        } else if !is_append && self.options.atomic && !creates {
            if engine.is_replicated() {
                return Err(Error::config(format!(
                    "--atomic cannot exchange {id}: its other replicas would keep the old table"
                )));
            }
            Route::Shadow
        } else if !is_append {
            Route::Swap
        } else if !engine.is_merge_tree() {
            warnings.push(format!(
                "the append is not atomic, because the engine of {id} is {}",
                engine.name
            ));
            Route::Insert
        } else if !views.is_empty() {
            warnings.push(format!(
                "the append is not atomic, because it must feed the materialized views {views}"
            ));
            Route::Insert
        } else if self.once || engine.is_replicated() {
            // A replicated table would skip attached parts that equal some it has seen before.
            Route::Move
        } else {
            Route::Attach
        })
    }
}

/// A table, and how the input's columns go into it.
struct Shape {
    table: Table,
    changes: Vec<SchemaChange>,
    bindings: Vec<Binding>,
    warnings: Vec<String>,
    problems: Vec<Problem>,
}

/// One reason why the input does not suit the table.
struct Problem {
    column: String,
    what: String,
    hint: Option<String>,
}

/// One problem refuses the whole write, and the error lists them all.
fn refuse(problems: &[Problem], table: &TableId) -> Result<()> {
    const LISTED: usize = 50;
    let error = match problems {
        [] => return Ok(()),
        [only] => Error::new(ErrorKind::Schema, &only.what).in_column(&only.column),
        _ => {
            let mut message =
                format!("the input does not suit {table} in {} ways:", problems.len());
            for Problem { column, what, .. } in problems.iter().take(LISTED) {
                message += &format!("\n    `{column}`: {what}");
            }
            if problems.len() > LISTED {
                message += &format!("\n    and {} more", problems.len() - LISTED);
            }
            Error::new(ErrorKind::Schema, message)
        }
    };
    let mut seen = HashSet::new();
    let hints = problems.iter().filter_map(|problem| problem.hint.as_deref());
    let hints: Vec<_> = hints.filter(|hint| seen.insert(*hint)).take(5).collect();
    Err(if hints.is_empty() { error } else { error.with_hint(hints.join("; ")) })
}

/// The user's own SQL for `option`, once it is sure to stay in its place.
pub(crate) fn fragment<'a>(sql: &'a str, option: &str) -> Result<&'a str> {
    match lex::is_fragment(sql) {
        true => Ok(sql.trim()),
        false => {
            Err(Error::config(format!("{option} has {sql:?}, which is not one SQL expression"))
                .with_hint("close every quote and bracket, and leave out `;` and comments"))
        }
    }
}

#[cfg(test)]
mod tests;
