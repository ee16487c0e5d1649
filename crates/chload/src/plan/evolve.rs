//! How an input goes into a table that exists, and how far the table changes for it.

use std::collections::{HashMap, HashSet};

use super::request::Request;
use super::shape::{ColumnMapping, Problem, Supply, TableShape};
use super::{create, spread};
use crate::base::error::{Error, Result};
use crate::base::report::SchemaChange;
use crate::convert::{InputColumn, Nulls};
use crate::options::{Mode, SchemaEvolution as Policy};
use crate::schema::lex;
use crate::schema::name::loosely;
use crate::schema::table::{Column, Computed, ComputedKind, Table, Use};
use crate::schema::types::ColumnType;

const USE_ADD: &str = "--schema-evolution add alters the table to suit the input";

pub(super) fn shape(request: &Request, table: &Table) -> Result<TableShape> {
    if let Some(by) = &request.options.partition_by
        && !by.describes(table)
    {
        let actual = match &*table.partition_key {
            "" => "is not partitioned".to_owned(),
            key => format!("is partitioned by {key}"),
        };
        return Err(Error::config(format!("--partition-by is {by}, but {} {actual}", table.id))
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

/// An input column and the table's column of the same name, by their positions.
struct Match {
    input: usize,
    supply: Supply,
    position: usize,
}

impl Evolution<'_> {
    fn run(&mut self) -> Result<()> {
        let request = self.request;
        for (old, new) in &request.options.renames {
            self.rename(old, new);
        }
        let names = self.shape.table.columns.iter().map(|column| column.name.clone());
        let positions: HashMap<String, usize> = names.zip(0..).collect();

        let mut matches = Vec::new();
        let mut new = Vec::new();
        for (input, column) in request.columns.iter().enumerate() {
            if let Some(position) = positions.get(request.name_of(column)) {
                matches.push(Match { input, supply: Supply::Whole, position: *position });
            } else if let Some(members) = spread::nested_columns(request, column, &self.shape.table)
            {
                matches.extend(members.into_iter().map(|(position, supply)| Match {
                    input,
                    supply,
                    position,
                }));
            } else if !request.is_delete_mark(column) && !column.is_optional {
                new.push(input);
            }
        }
        let supplied: HashSet<usize> = matches.iter().map(|found| found.position).collect();
        let mut missing: Vec<usize> =
            (0..positions.len()).filter(|position| !supplied.contains(position)).collect();
        matches.extend(self.gather_tuples(&mut new, &mut missing));
        self.refuse_near_names(&mut new, &mut missing);

        for position in 0..positions.len() {
            self.apply_default(position);
        }
        for found in matches {
            self.map_supplied(found)?;
        }
        for input in new {
            self.add_new(input)?;
        }
        // Dropping goes last, since it moves the columns.
        let mut dropped = HashSet::new();
        for position in missing {
            dropped.extend(self.fill_or_drop_missing(position));
        }
        self.shape.table.columns.retain(|column| !dropped.contains(&column.name));
        Ok(())
    }

    fn problem(&mut self, column: &str, what: impl Into<String>, hint: Option<&str>) {
        self.shape.problems.push(Problem {
            column: column.to_owned(),
            what: what.into(),
            hint: hint.map(str::to_owned),
        });
    }

    /// Whether the column `name` may be changed. If a use of it `blocks` that, it is a problem.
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
        let Some(position) = table.columns.iter().position(|column| column.name == old) else {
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
        self.shape.table.columns[position].name = new.to_owned();
        let uses = self.uses.remove(old).unwrap_or_default();
        self.uses.insert(new.to_owned(), uses);
        self.shape
            .changes
            .push(SchemaChange::Rename { column: old.to_owned(), to: new.to_owned() });
    }

    /// Takes the tuples whose elements are among the input's `new` columns out of the `missing` ones.
    fn gather_tuples(&self, new: &mut Vec<usize>, missing: &mut Vec<usize>) -> Vec<Match> {
        let request = self.request;
        let inputs: HashMap<_, _> =
            new.iter().map(|input| (request.name_of(&request.columns[*input]), *input)).collect();
        let mut matches = Vec::new();
        for position in std::mem::take(missing) {
            let column = &self.shape.table.columns[position];
            let names = spread::csv_columns(&column.name, &column.ty);
            match names
                .iter()
                .map(|name| inputs.get(name.as_str()).copied())
                .collect::<Option<Vec<_>>>()
            {
                Some(elements) if request.query.is_none() => {
                    new.retain(|input| !elements.contains(input));
                    matches.push(Match {
                        input: elements[0],
                        supply: Supply::Elements(elements),
                        position,
                    });
                }
                _ => missing.push(position),
            }
        }
        matches
    }

    /// Names that differ only in case or spacing are nearly always one column, misspelt. Each such
    /// pair is taken out of the input's `new` columns and the table's `missing` ones, as a problem.
    fn refuse_near_names(&mut self, new: &mut Vec<usize>, missing: &mut Vec<usize>) {
        let columns = &self.shape.table.columns;
        let by_bare: HashMap<_, _> =
            missing.iter().map(|position| (loosely(&columns[*position].name), *position)).collect();
        for input in std::mem::take(new) {
            let name = self.request.name_of(&self.request.columns[input]);
            let Some(near) = by_bare.get(&loosely(name)) else {
                new.push(input);
                continue;
            };
            missing.retain(|position| position != near);
            let in_table = self.shape.table.columns[*near].name.clone();
            let what = format!("the table has `{in_table}`, which differs only in case or spacing");
            let hint = format!("--rename '{name}={in_table}' loads the one into the other");
            let hint = if self.request.query.is_none() && self.shape.problems.is_empty() {
                format!("{hint}, and --match-names loose does so for all such names")
            } else {
                hint
            };
            self.problem(name, what, Some(&hint));
        }
    }

    /// Maps an input column to the table's, which is widened or made nullable if need be.
    fn map_supplied(&mut self, found: Match) -> Result<()> {
        let Match { input: input_position, supply, position } = found;
        let request = self.request;
        let input = &request.columns[input_position];
        let Column { name, ty, .. } = self.shape.table.columns[position].clone();
        if !self.shape.table.columns[position].is_insertable() {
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
        if self.policy.alters() && supply == Supply::Whole && !is_fixed {
            if let Some(wider) = wider
                && self.may("widened", &name, blocks_retyping)
            {
                self.retype(position, ty.with_base(wider), |column, from, to| {
                    SchemaChange::Widen { column, from, to }
                });
            }
            let is_declared_nullable = declared.is_some_and(|ty| ty.is_nullable());
            if (is_declared_nullable || self.gets_nulls(input, position)) && !self.is_key(&name) {
                self.make_nullable(position);
            }
        }
        let column = self.shape.table.columns[position].clone();
        self.shape
            .mappings
            .push(ColumnMapping { supply, ..ColumnMapping::whole(input_position, column) });
        Ok(())
    }

    /// Whether `input` is known to have nulls for the column at `position`, for which no default stands in.
    fn gets_nulls(&self, input: &InputColumn, position: usize) -> bool {
        let has_default = self.shape.table.columns[position].has_default();
        let has_gaps = input.is_sparse && input.nulls != Nulls::Unknown && !has_default;
        (input.nulls == Nulls::Present || has_gaps) && !self.request.options.null_as_default
    }

    fn make_nullable(&mut self, position: usize) {
        let Column { name, ty, .. } = self.shape.table.columns[position].clone();
        let Some(nullable) = ty.nullable().filter(|nullable| *nullable != ty) else {
            return;
        };
        let recomputed = self.recomputed();
        if self.may("made nullable", &name, |u| blocks_retyping(u) || recomputed.contains(u)) {
            self.retype(position, nullable, |column, from, to| SchemaChange::MakeNullable {
                column,
                from,
                to,
            });
        }
    }

    /// The `MATERIALIZED` columns, as uses. Some changes rewrite a column so that old rows keep their
    /// values, and the server then computes anew those that depend on it, perhaps to other values.
    fn recomputed(&self) -> Vec<Use> {
        let columns = self.shape.table.columns.iter();
        let materialized =
            columns.filter(|column| column.kind() == Some(ComputedKind::Materialized));
        materialized.map(|column| Use::Column(column.name.clone())).collect()
    }

    fn retype(
        &mut self,
        position: usize,
        ty: ColumnType,
        change: fn(String, String, String) -> SchemaChange,
    ) {
        let column = &mut self.shape.table.columns[position];
        self.shape.changes.push(change(column.name.clone(), column.ty.to_string(), ty.to_string()));
        column.ty = ty;
    }

    /// Deals with an input column that the table lacks.
    fn add_new(&mut self, input_position: usize) -> Result<()> {
        let input = &self.request.columns[input_position];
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
                    let ty = column.ty.to_string();
                    self.shape.changes.push(SchemaChange::Add { column: column.name.clone(), ty });
                    self.shape.table.columns.push(column.clone());
                    self.shape.mappings.push(ColumnMapping::whole(input_position, column));
                }
                Err(problem) => self.shape.problems.push(problem),
            },
        }
        Ok(())
    }

    /// Deals with a column that the input lacks, and gives its name if it is dropped.
    fn fill_or_drop_missing(&mut self, position: usize) -> Option<String> {
        let Column { name, ty, computed, .. } = self.shape.table.columns[position].clone();
        match self.policy {
            _ if computed.is_some() || self.request.is_partial() => {}
            // The input may hold only deletes, which need no other column: see `Feed::lacking`.
            _ if self.request.marks_deletes() => {}

            Policy::Iceberg => {
                if self.may("dropped", &name, |_| true) {
                    self.shape.changes.push(SchemaChange::Drop { column: name.clone() });
                    return Some(name);
                }
            }
            Policy::None => {
                let hint = if ty.is_nullable() {
                    "--schema-evolution tolerate or add fills missing columns with null"
                } else {
                    self.hint_for_missing(&ty)
                };
                self.problem(&name, "the input lacks it", Some(hint));
            }
            _ if ty.is_nullable() || self.request.options.null_as_default => {}
            Policy::Add if ty.nullable().is_some() => self.make_nullable(position),
            _ => {
                let hint = self.hint_for_missing(&ty);
                self.problem(
                    &name,
                    format!("the input lacks it, and {ty} holds no null"),
                    Some(hint),
                );
            }
        }
        None
    }

    /// The ways past a column that the input lacks, and that is not nullable.
    fn hint_for_missing(&self, ty: &ColumnType) -> &'static str {
        if matches!(self.request.mode, Mode::Upsert { .. }) && !self.request.options.in_place {
            "--partial lets missing columns keep their values, and --schema-evolution tolerate with --null-as-default gives them their default"
        } else if ty.nullable().is_some() {
            "--schema-evolution add fills missing columns with null, and tolerate with --null-as-default gives them their default"
        } else {
            "--schema-evolution tolerate with --null-as-default gives missing columns their default"
        }
    }

    /// Gives a column the default that `--default` or `--no-default` declares, if the policy allows.
    fn apply_default(&mut self, position: usize) {
        let Column { name, computed, .. } = self.shape.table.columns[position].clone();
        let options = &self.request.options;
        let declared = options.defaults.get(&name);
        let differs = match (&computed, declared) {
            (Some(current), Some(declared)) => {
                current.kind != ComputedKind::Default
                    || !lex::same_expression(&current.expression, declared)
            }
            (None, Some(_)) => true,
            (current, None) => current.is_some() && options.no_default.contains(&name),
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
            self.shape.table.columns[position].computed = declared.map(|expression| Computed {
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

/// The server refuses to retype a column of a key, a TTL or a projection. Under a view it would
/// agree, and the view's own table would then wrap wide values and fail on nulls.
fn blocks_retyping(usage: &Use) -> bool {
    matches!(usage, Use::Key | Use::Ttl | Use::Projection(_) | Use::View(_))
}
