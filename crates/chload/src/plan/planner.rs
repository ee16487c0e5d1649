//! From a request and a table to a plan.

use std::sync::Arc;

use arrow_array::{ArrayRef, StringViewArray};

use super::feed::Feed;
use super::pull::WITHOUT_PULL;
use super::request::Request;
use super::shape::{ColumnMapping, Problem, Supply, TableShape, refuse};
use super::table_plan::TablePlan;
use super::{checks, create, evolve, feed, fit, rollup, route};
use crate::base::error::{Error, ErrorKind, Result};
use crate::convert::{self, Allowances, Converter, EpochUnit, Misfit, Nulls, ValueContext};
use crate::options::Mode;
use crate::options::scope::Resolved;
use crate::schema::name::quote;
use crate::schema::table::{Column, Table};
use crate::schema::types::{ColumnType, Nested};

/// Plans `request` for the table as it is `before` the write; `None` if there is no table yet.
pub(crate) fn plan_table(request: &Request, before: Option<&Table>) -> Result<TablePlan> {
    checks::check_request(request, before)?;
    let TableShape { table, changes, mut mappings, mut warnings, mut problems } = match before {
        Some(table) => evolve::shape(request, table)?,
        None => create::shape(request)?,
    };
    problems.extend(mappings.iter().filter_map(|mapping| type_problem(request, mapping)));
    refuse(&problems, &request.target)?;
    if mappings.is_empty() {
        let message = format!("no column of the input is a column of {}", request.target);
        return Err(Error::new(ErrorKind::Schema, message));
    }

    if let Some(table) = before
        && !request.is_plain_append()
    {
        route::require_unshadowed(table)?;
    }
    let route = route::choose(request, &table, before.is_none())?;
    warnings.extend(route::warning(request, &table));
    if !request.mode.is_append() {
        warnings.extend(rollup::check_views(&table, request.options.views, request.mode.name())?);
    }
    let feed = feed::plan(request, &table, &mappings)?;
    for mapping in &mut mappings {
        mapping.takes_default = takes_default(request, feed.as_ref(), mapping);
    }
    let numbers_rows = feed.is_some() || request.keeps_last_duplicate();
    let defaulted = mappings.iter().filter(|mapping| mapping.takes_default);
    let problems: Vec<_> = defaulted
        .filter_map(|mapping| {
            default_problem(request, &table, &mappings, &mapping.column, numbers_rows)
        })
        .chain(mappings.iter().filter_map(|mapping| pull_problem(request, mapping)))
        .collect();
    refuse(&problems, &request.target)?;
    warnings.extend(unused_optional_columns(request, &mappings));
    let mut scope = scope(request, &table, &mappings)?;
    if let Some(Resolved::Filter(filter)) = &mut scope
        && mappings
            .iter()
            .any(|mapping| mapping.takes_default && mapping.column.name == filter.column)
    {
        // Only the server knows the default.
        filter.test = None;
    }
    if let (Some(table), Some(scope)) = (before, &scope) {
        warnings.extend(route::superseded_warning(table, scope));
    }
    let day = match &request.mode {
        Mode::Replace(scope) if before.is_some() => {
            scope.day_within_periods(&table, &request.rules)
        }
        _ => None,
    };
    Ok(TablePlan {
        scope,
        day,
        numbers_rows,
        feed,
        codecs: request.options.codecs.clone(),
        replicates_staging: request.replication.covers_staging(&table.engine),
        before: before.cloned(),
        table,
        changes,
        mappings,
        route,
        warnings,
    })
}

/// Whether some rows may need the `DEFAULT` expression of a column. A key or a version never has it.
fn takes_default(request: &Request, feed: Option<&Feed>, mapping: &ColumnMapping) -> bool {
    let column = &mapping.column;
    let input = &request.columns[mapping.input];
    let identifies_change = request.mode.key().contains(&column.name)
        || feed.is_some_and(|feed| feed.version_sources.contains(&column.name));
    let defaults_nulls =
        request.options.null_as_default && !column.ty.is_nullable() && input.nulls != Nulls::Absent;
    let has_gaps = (input.is_sparse && !request.is_partial()) || defaults_nulls;
    has_gaps
        && column.has_default()
        && !identifies_change
        && !matches!(mapping.supply, Supply::Elements(_))
}

/// Why the `DEFAULT` of `column` would be computed from another value than its row ends up with.
fn default_problem(
    request: &Request,
    table: &Table,
    mappings: &[ColumnMapping],
    column: &Column,
    numbers_rows: bool,
) -> Option<Problem> {
    let is_supplied = |name: &str| mappings.iter().any(|mapping| mapping.column.name == name);
    let is_volatile = |source: &Column| {
        source.is_volatile()
            || table.default_sources(source, &is_supplied).iter().any(|inner| inner.is_volatile())
    };
    table.default_sources(column, &is_supplied).into_iter().find_map(|source| {
        let why = if request.is_partial() && source.is_stored() && source.is_insertable() {
            "keeps its value under --partial"
        } else if (numbers_rows || request.is_partial())
            && is_volatile(source)
            && source.is_stored()
        {
            "would be computed again, to another value"
        } else {
            return None;
        };
        Some(Problem {
            column: column.name.clone(),
            what: format!(
                "some rows need its DEFAULT, which reads `{}`, and that {why}",
                source.name
            ),
            hint: Some(format!("give `{}` a value in every row", column.name)),
        })
    })
}

/// Why the server cannot fill the column of `mapping` from some file of `request`.
fn pull_problem(request: &Request, mapping: &ColumnMapping) -> Option<Problem> {
    if request.pulled.is_empty() {
        return None;
    }
    let input = &request.columns[mapping.input];
    let to = mapping.column.ty.plain();
    let has_uuid =
        input.new_type(Nested::Native).is_some_and(|own| own.any(&|ty| *ty == ColumnType::Uuid));
    let why = if mapping.supply != Supply::Whole {
        "the table spreads the file's column over several, or joins several in one".to_owned()
    } else if has_uuid && !request.release.reads_parquet_uuids() {
        "this version of ClickHouse does not read Parquet's UUIDs".to_owned()
    } else if mapping.takes_default || (input.is_sparse && request.is_partial()) {
        "only some files have it".to_owned()
    } else {
        request.pulled.iter().find_map(|schema| schema.reading(input, &to, &request.rules).err())?
    };
    Some(Problem {
        column: mapping.column.name.clone(),
        what: format!("it cannot be pulled: {why}"),
        hint: Some(WITHOUT_PULL.to_owned()),
    })
}

fn unused_optional_columns(request: &Request, mappings: &[ColumnMapping]) -> Vec<String> {
    let mut warnings = Vec::new();
    for (position, input) in request.columns.iter().enumerate() {
        if input.is_optional && !mappings.iter().any(|mapping| mapping.input == position) {
            let name = input.field.name();
            warnings.push(format!(
                "the pandas index `{name}` is no column of the table, and is left out"
            ));
        }
    }
    warnings
}

/// Why the input's type cannot go into a column, whatever its values.
fn type_problem(request: &Request, mapping: &ColumnMapping) -> Option<Problem> {
    let Column { name, ty, .. } = &mapping.column;
    // On 24.5 the name stands for another type, which would take the rows and keep no value.
    if !request.release.has_json() && ty.any(&|ty| matches!(ty, ColumnType::Json(_))) {
        return Some(Problem {
            column: name.clone(),
            what: "chload writes the type JSON only to ClickHouse 25.3 or later".to_owned(),
            hint: Some("keep the documents as text in a String column".to_owned()),
        });
    }
    if let Some(result) = &request.columns[mapping.input].result_type {
        return fit::problem(name, result, ty, request.options.cast);
    }
    let input = &request.columns[mapping.input];
    if let Some(obstacle) = &input.obstacle {
        let hint = format!(
            "convert it before the file is written, or leave it out with --ignore '{}'",
            input.field.name()
        );
        return Some(Problem { column: name.clone(), what: obstacle.clone(), hint: Some(hint) });
    }
    let converter = request.converter(mapping.input, &mapping.column);
    let holds_times = ty.any(&|ty| ty.is_date() || ty.timestamp().is_some());
    if converter.0.allowances.epoch.is_some() && !holds_times {
        return Some(Problem {
            column: name.clone(),
            what: format!("--epoch names it, but it is {ty}"),
            hint: None,
        });
    }
    let field = match &mapping.supply {
        Supply::Whole => input.field.as_ref().clone(),
        Supply::Member { name, .. } if input.cells.is_none() => {
            convert::member_of(&arrow_array::new_empty_array(input.field.data_type()), name).ok()?.0
        }
        // Their values are checked one by one.
        Supply::Member { .. } | Supply::Elements(_) => return None,
    };

    let ty = &request.converted_type(mapping);
    if let Some(value) = request.options.set.get(field.name()) {
        let cell: ArrayRef = Arc::new(StringViewArray::from_iter_values([value]));
        let why = converter.convert(&field, &cell, ty).err()?.explain(
            &format!("{value:?}"),
            field.data_type(),
            ty,
        );
        return Some(Problem {
            column: name.clone(),
            what: format!("--set names it, but {why}"),
            hint: None,
        });
    }
    let misfit = converter.check(&field, ty).err()?;
    let allowances = Allowances { epoch: Some(EpochUnit::Seconds), ..converter.0.allowances };
    let hint = if misfit == (Misfit::Family { castable: true }) {
        Some("--cast converts across type families, as long as every value stays exact".to_owned())
    } else if holds_times
        && Converter(ValueContext { allowances, ..converter.0 }).check(&field, ty).is_ok()
    {
        Some(format!("--epoch '{name}=UNIT' reads numbers as times since 1970, in s, ms, us or ns"))
    } else {
        None
    };
    Some(Problem {
        column: name.clone(),
        what: misfit.explain("", field.data_type(), &mapping.column.ty),
        hint,
    })
}

/// The rows of `table` that the write replaces; `None` for an append.
fn scope(request: &Request, table: &Table, mappings: &[ColumnMapping]) -> Result<Option<Resolved>> {
    match &request.mode {
        Mode::Append | Mode::AppendOnce(_) => Ok(None),
        Mode::Replace(scope) => {
            scope.require_stable()?;
            scope.resolve(table, &request.rules).map(Some)
        }
        Mode::Upsert { key, .. } => {
            for name in key {
                let mapping = mappings.iter().find(|mapping| mapping.column.name == *name);
                if !mapping.is_some_and(|mapping| mapping.column.is_stored()) {
                    let target = &request.target;
                    let message = format!("--key names `{name}`, which {target} does not store");
                    return Err(Error::config(message));
                }
            }
            Ok(Some(Resolved::matching(key.iter().map(|name| quote(name)).collect())))
        }
    }
}
