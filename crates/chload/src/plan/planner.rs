//! From a request and a table to a plan.

use super::request::Request;
use super::shape::{ColumnMapping, Problem, TableShape, refuse};
use super::table_plan::TablePlan;
use super::{checks, create, evolve, feed, fit, rollup, route};
use crate::base::error::{Error, ErrorKind, Result};
use crate::convert::{self, Misfit};
use crate::options::Mode;
use crate::options::scope::Resolved;
use crate::schema::name::quote;
use crate::schema::table::{Column, Table};
use crate::schema::types::ColumnType;

/// Plans `request` for the table as it is `before` the write; `None` if there is no table yet.
pub(crate) fn plan_table(request: &Request, before: Option<&Table>) -> Result<TablePlan> {
    checks::check_request(request, before)?;
    let TableShape { table, changes, mappings, mut warnings, mut problems } = match before {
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
    let scope = scope(request, &table, &mappings)?;
    if let (Some(table), Some(scope)) = (before, &scope) {
        warnings.extend(route::superseded_warning(table, scope));
    }
    let feed = feed::plan(request, &table, &mappings)?;
    let day = match &request.mode {
        Mode::Replace(scope) if before.is_some() => {
            scope.day_within_periods(&table, &request.rules)
        }
        _ => None,
    };
    Ok(TablePlan {
        scope,
        day,
        numbers_rows: feed.is_some() || request.keeps_last_duplicate(),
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
    let mut field = request.columns[mapping.input].field.as_ref().clone();
    if let Some(member) = &mapping.member {
        let empty = arrow_array::new_empty_array(field.data_type());
        field = convert::member_of(&empty, member).ok()?.0;
    }
    let misfit = request.converter(mapping).check(&field, ty).err()?;
    let mut hint = None;
    if let Misfit::Family { castable: true } = misfit {
        hint = Some("--cast converts across type families, as long as every value stays exact");
    }
    Some(Problem {
        column: name.clone(),
        what: misfit.explain("", field.data_type(), ty),
        hint: hint.map(str::to_owned),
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
