//! How an input goes into a table that exists, and how far the table changes for it.

use std::collections::{HashMap, HashSet};

use arrow_schema::DataType;

use super::create;
use super::request::Request;
use super::shape::{ColumnMapping, Problem, TableShape};
use crate::base::error::{Error, Result};
use crate::base::report::SchemaChange;
use crate::convert::{InputColumn, Nulls};
use crate::options::SchemaEvolution as Policy;
use crate::schema::lex;
use crate::schema::table::{Column, Computed, ComputedKind, Table, Use};
use crate::schema::types::{ColumnType, list_item};

const USE_ADD: &str = "--schema-evolution add alters the table to suit the input";

pub(super) fn shape(request: &Request, table: &Table) -> Result<TableShape> {
    if let Some(by) = &request.options.partition_by
        && !by.describes(table)
    {
        let own = match &*table.partition_key {
            "" => "is not partitioned".to_owned(),
            key => format!("is partitioned by {key}"),
        };
        return Err(Error::config(format!("--partition-by is {by}, but {} {own}", table.id))
            .with_hint("leave the option out to keep the table's key"));
    }
    let mut uses: HashMap<String, Vec<Use>> = HashMap::new();
    for (name, usage) in table.uses() {
        uses.entry(name).or_default().push(usage);
    }
    for name in request.sharding_key().iter().flat_map(|key| lex::identifiers(key)) {
        uses.entry(name).or_default().push(Use::Key);
    }
    let mut evolution = Evolution {
        request,
        policy: request.options.schema_evolution,
        uses,
        shape: TableShape {
            table: table.clone(),
            changes: Vec::new(),
            mappings: Vec::new(),
            warnings: Vec::new(),
            problems: Vec::new(),
        },
    };
    evolution.run()?;
    Ok(evolution.shape)
}

struct Evolution<'a> {
    request: &'a Request,
    policy: Policy,
    uses: HashMap<String, Vec<Use>>,
    shape: TableShape,
}

impl Evolution<'_> {
    fn run(&mut self) -> Result<()> {
        let request = self.request;
        for (old, new) in &request.options.renames {
            self.rename(old, new);
        }
        let names = self.shape.table.columns.iter().map(|column| column.name.clone());
        let positions: HashMap<String, usize> = names.zip(0..).collect();

        // Each as the input's position, a member of its structs, and the table's position.
        let mut pairs = Vec::new();
        let mut new = Vec::new();
        for (at, input) in request.columns.iter().enumerate() {
            match positions.get(request.name_of(input)) {
                Some(own) => pairs.push((at, None, *own)),
                None => match self.flattened(input, &positions) {
                    Some(members) => {
                        pairs.extend(members.into_iter().map(|(m, own)| (at, Some(m), own)))
                    }
                    None => new.push(at),
                },
            }
        }
        let supplied: HashSet<usize> = pairs.iter().map(|(_, _, own)| *own).collect();
        let mut missing: Vec<usize> =
            (0..positions.len()).filter(|own| !supplied.contains(own)).collect();
        self.set_near_names_apart(&mut new, &mut missing);

        for own in 0..positions.len() {
            self.default(own);
        }
        for (at, member, own) in pairs {
            self.supplied(at, member, own)?;
        }
        for at in new {
            self.added(at)?;
        }
        // Dropping goes last, since it moves the columns.
        let dropped: HashSet<usize> =
            missing.into_iter().filter(|own| self.missing(*own)).collect();
        let mut position = 0..;
        self.shape
            .table
            .columns
            .retain(|_| position.next().is_some_and(|at| !dropped.contains(&at)));
        Ok(())
    }

    fn problem(&mut self, column: &str, what: impl Into<String>, hint: Option<&str>) {
        self.shape.problems.push(Problem {
            column: column.to_owned(),
            what: what.into(),
            hint: hint.map(str::to_owned),
        });
    }

    /// Whether nothing that `blocks` depends on the column; if something does, that is a problem.
    fn may(&mut self, change: &str, name: &str, blocks: impl Fn(&Use) -> bool) -> bool {
        let Some(usage) = self.uses.get(name).and_then(|uses| uses.iter().find(|u| blocks(u)))
        else {
            return true;
        };
        let what = format!("it cannot be {change}, because {usage} depends on it");
        self.problem(name, what, None);
        false
    }

    fn is_key(&self, name: &str) -> bool {
        self.request.mode.key().iter().any(|key| key == name)
            || self.uses.get(name).is_some_and(|uses| uses.contains(&Use::Key))
    }

    /// The input's column `old` is already known as `new`; the table's follows if the policy allows.
    fn rename(&mut self, old: &str, new: &str) {
        let table = &self.shape.table;
        let Some(own) = table.columns.iter().position(|column| column.name == old) else {
            return;
        };
        if table.column(new).is_some() {
            if !self.request.columns.iter().any(|input| input.field.name() == old) {
                self.problem(
                    old,
                    format!("it cannot be renamed, because the table also has `{new}`"),
                    None,
                );
            }
            return;
        }
        if !self.policy.alters() {
            let what = format!(
                "renaming it to `{new}` would alter the table, which the policy `{}` never does",
                self.policy
            );
            self.problem(old, what, Some(USE_ADD));
        } else {
            self.may("renamed", old, |u| matches!(u, Use::Key | Use::Projection(_) | Use::View(_)));
        }
        // Even when refused, the rest is judged under the new name, so it is reported once.
        self.shape.table.columns[own].name = new.to_owned();
        let uses = self.uses.remove(old).unwrap_or_default();
        self.uses.insert(new.to_owned(), uses);
        let (column, to) = (old.to_owned(), new.to_owned());
        self.shape.changes.push(SchemaChange::Rename { column, to });
    }

    /// The server stores `n Nested(a, b)` as the columns `n.a` and `n.b`. If `input` is a list of
    /// structs that such columns take whole, these are its members and their columns.
    fn flattened(
        &self,
        input: &InputColumn,
        positions: &HashMap<String, usize>,
    ) -> Option<Vec<(String, usize)>> {
        let DataType::Struct(members) = list_item(input.field.data_type())?.data_type() else {
            return None;
        };
        let name = self.request.name_of(input);
        let column = |member: &arrow_schema::FieldRef| {
            Some((member.name().clone(), *positions.get(&format!("{name}.{}", member.name()))?))
        };
        members.iter().map(column).collect::<Option<Vec<_>>>().filter(|found| !found.is_empty())
    }

    /// Names that differ only in case or spacing are nearly always one column, misspelt.
    fn set_near_names_apart(&mut self, new: &mut Vec<usize>, missing: &mut Vec<usize>) {
        let bare =
            |name: &str| name.to_lowercase().replace(|c: char| c.is_whitespace() || c == '_', "");
        let columns = &self.shape.table.columns;
        let by_bare: HashMap<_, _> =
            missing.iter().map(|own| (bare(&columns[*own].name), *own)).collect();
        new.retain(|at| {
            let name = self.request.name_of(&self.request.columns[*at]);
            let Some(near) = by_bare.get(&bare(name)) else {
                return true;
            };
            missing.retain(|own| own != near);
            let own = self.shape.table.columns[*near].name.clone();
            let hint = format!("--rename '{name}={own}' loads the one into the other");
            self.problem(
                name,
                format!("the table has `{own}`, which differs only in case or spacing"),
                Some(&hint),
            );
            false
        });
    }

    fn supplied(&mut self, at: usize, member: Option<String>, own: usize) -> Result<()> {
        let (request, input) = (self.request, &self.request.columns[at]);
        let Column { name, ty, .. } = self.shape.table.columns[own].clone();
        if !self.shape.table.columns[own].is_insertable() {
            match self.policy {
                Policy::Tolerate => self
                    .shape
                    .warnings
                    .push(format!("`{name}` is computed by the table, so the input's is left out")),
                _ => self.problem(
                    &name,
                    "the table computes it, so the input cannot supply it",
                    Some("--schema-evolution tolerate leaves it out"),
                ),
            }
            return Ok(());
        }
        let declared = request.declared(&name)?;
        let wider = match &declared {
            Some(declared) if declared.base().plain() == ty.base().plain() => None,
            Some(declared) if ty.base().widens_to(declared.base()) => Some(declared.base().clone()),
            Some(declared) => {
                let what = format!(
                    "--type declares {declared}, but it is {ty}, and a column is only ever widened"
                );
                self.problem(&name, what, None);
                return Ok(());
            }
            None => input.widens(ty.base()),
        };
        // Values that a key column cannot hold fail the load, which says where they are.
        let is_fixed = self.uses.get(&name).is_some_and(|uses| uses.contains(&Use::Key))
            || matches!(ty, ColumnType::SimpleAggregate { .. });
        if self.policy.alters() && member.is_none() && !is_fixed {
            if let Some(wider) = wider
                && self.may("widened", &name, blocks_retyping)
            {
                self.retype(own, ty.with_base(wider), |column, from, to| SchemaChange::Widen {
                    column,
                    from,
                    to,
                });
            }
            let has_nulls =
                input.nulls == Nulls::Present || declared.is_some_and(|ty| ty.is_nullable());
            if has_nulls && !self.is_key(&name) {
                self.relax(own);
            }
        }
        let column = self.shape.table.columns[own].clone();
        self.shape.mappings.push(ColumnMapping { input: at, member, column });
        Ok(())
    }

    fn relax(&mut self, own: usize) {
        let Column { name, ty, .. } = self.shape.table.columns[own].clone();
        let Some(nullable) = ty.nullable().filter(|nullable| *nullable != ty) else {
            return;
        };
        let recomputed = self.recomputed();
        if self.may("made nullable", &name, |u| blocks_retyping(u) || recomputed.contains(u)) {
            self.retype(own, nullable, |column, from, to| SchemaChange::MakeNullable {
                column,
                from,
                to,
            });
        }
    }

    /// Old rows are made to keep their values by rewriting a column. That would compute these anew
    /// if they depend on it, and perhaps otherwise.
    fn recomputed(&self) -> Vec<Use> {
        let columns = self.shape.table.columns.iter();
        let materialized = columns.filter(|own| own.kind() == Some(ComputedKind::Materialized));
        materialized.map(|column| Use::Column(column.name.clone())).collect()
    }

    fn retype(
        &mut self,
        own: usize,
        ty: ColumnType,
        change: fn(String, String, String) -> SchemaChange,
    ) {
        let column = &mut self.shape.table.columns[own];
        self.shape.changes.push(change(column.name.clone(), column.ty.to_string(), ty.to_string()));
        column.ty = ty;
    }

    fn added(&mut self, at: usize) -> Result<()> {
        let input = &self.request.columns[at];
        let name = self.request.name_of(input);
        match self.policy {
            Policy::None => {
                let hint = "--schema-evolution add adds new columns, and tolerate leaves them out";
                self.problem(name, "the table has no such column", Some(hint));
            }
            Policy::Tolerate => self
                .shape
                .warnings
                .push(format!("`{name}` is not a column of the table, and is left out")),
            _ => match create::new_column(self.request, input, !self.is_key(name))? {
                Ok(mut column) => {
                    // Old rows have no value for it, and a zero would pass for one.
                    if column.computed.is_none() {
                        column.ty = column.ty.nullable().unwrap_or(column.ty);
                    }
                    let (name, ty) = (column.name.clone(), column.ty.to_string());
                    self.shape.changes.push(SchemaChange::Add { column: name, ty });
                    self.shape.table.columns.push(column.clone());
                    self.shape.mappings.push(ColumnMapping { input: at, member: None, column });
                }
                Err(problem) => self.shape.problems.push(problem),
            },
        }
        Ok(())
    }

    /// Deals with a column that the input lacks, and says whether it is dropped.
    fn missing(&mut self, own: usize) -> bool {
        let Column { name, ty, computed, .. } = self.shape.table.columns[own].clone();
        match self.policy {
            _ if computed.is_some() => {}
            // No input could supply it, so it must not stand in the way of those for the rest.
            _ if !ty.is_writable() => {}
            Policy::Iceberg => {
                let dropped = self.may("dropped", &name, |_| true);
                self.shape.changes.extend(dropped.then_some(SchemaChange::Drop { column: name }));
                return dropped;
            }
            Policy::None => {
                let hint = "--schema-evolution tolerate or add fills missing columns with null";
                self.problem(&name, "the input lacks it", Some(hint));
            }
            _ if ty.is_nullable() => {}
            Policy::Add if ty.nullable().is_some() => self.relax(own),
            _ => {
                let hint = ty.nullable().map(|_| USE_ADD);
                self.problem(&name, format!("the input lacks it, and {ty} holds no null"), hint);
            }
        }
        false
    }

    fn default(&mut self, own: usize) {
        let Column { name, computed, .. } = self.shape.table.columns[own].clone();
        let options = &self.request.options;
        let declared = options.defaults.get(&name);
        let differs = match (&computed, declared) {
            (Some(own), Some(declared)) => {
                own.kind != ComputedKind::Default
                    || !lex::same_expression(&own.expression, declared)
            }
            (None, Some(_)) => true,
            (own, None) => own.is_some() && options.no_default.contains(&name),
        };
        if !differs {
            return;
        }
        let recomputed = self.recomputed();
        if self.policy == Policy::Tolerate {
            self.shape
                .warnings
                .push(format!("`{name}` keeps the table's default, not the declared one"));
        } else if self.policy == Policy::None {
            self.problem(&name, "its default in the table is not the declared one", Some(USE_ADD));
        } else if computed.is_some_and(|computed| computed.kind != ComputedKind::Default) {
            self.problem(&name, "the table computes it, so it has no default to change", None);
        } else if self
            .may("given another default", &name, |u| *u == Use::Key || recomputed.contains(u))
        {
            self.shape.table.columns[own].computed = declared.map(|expression| Computed {
                kind: ComputedKind::Default,
                expression: expression.clone(),
            });
            self.shape.changes.push(match declared.cloned() {
                Some(default) => SchemaChange::SetDefault { column: name, default },
                None => SchemaChange::RemoveDefault { column: name },
            });
        }
    }
}

/// The server refuses the first three. Under a view it would agree, and the view's own table would
/// then wrap wide values and fail on nulls.
fn blocks_retyping(usage: &Use) -> bool {
    matches!(usage, Use::Key | Use::Ttl | Use::Projection(_) | Use::View(_))
}
