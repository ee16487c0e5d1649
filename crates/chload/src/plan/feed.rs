//! An upsert whose input is a feed of changes: with versions, with deletes, or with only some columns.

use super::request::Request;
use super::shape::ColumnMapping;
use crate::base::error::{Error, Result};
use crate::options::{Mode, SchemaEvolution};
use crate::schema::table::{Column, Table};
use crate::schema::types::ColumnType;

/// What a change does depends on the table's rows, so the changes are judged under the lease.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Feed {
    pub key: Vec<String>,
    pub version: Option<String>,
    /// The input's columns that make the version: itself, or those that the table computes it from.
    pub version_sources: Vec<String>,
    /// The columns that the input lacks and that cannot be null, so that it may hold only deletes.
    pub lacking: Vec<String>,
    /// The position of the input's column that marks deletes.
    pub delete_mark: Option<usize>,
    pub is_partial: bool,
    /// The column by which the engine marks a row as deleted.
    pub tombstone: Option<String>,
}

/// The feed that `request` applies to `table`; `None` if it is no upsert, or a plain one.
pub(super) fn plan(
    request: &Request,
    table: &Table,
    mappings: &[ColumnMapping],
) -> Result<Option<Feed>> {
    let Mode::Upsert { key, .. } = &request.mode else {
        return Ok(None);
    };
    let options = &request.options;
    let supplied = |name: &str| {
        let mut columns = mappings.iter().map(|mapping| &mapping.column);
        columns.find(|column| column.name == name && column.is_stored())
    };
    let mut of_engine = table.engine.version_columns().into_iter();
    let mut version = None;
    let mut version_sources = Vec::new();

    if let Some(name) = of_engine.next()
        && request.commits.is_none()
    {
        version_sources = sources(&name, table, |name| supplied(name).is_some());
        if !version_sources.is_empty() {
            version = Some(name);
        }
    }
    if let Some(name) = &options.version_column {
        check_version(name, supplied(name), table)?;
        version = Some(name.clone());
        version_sources = vec![name.clone()];
    }
    let mark = options.delete_when.as_ref();
    let delete_mark = mark.and_then(|mark| request.names().position(|name| name == mark.column));
    let reads_old_rows = options.partial || version.is_some();
    if reads_old_rows && table.engine.collapses() && !table.engine.is_replacing() {
        return Err(Error::config(format!(
            "--partial and --version-column need one row for each key, and {} combines several",
            table.engine.name
        )));
    }
    if version.is_none() && delete_mark.is_none() && !options.partial {
        return Ok(None);
    }
    let tombstone = of_engine.next();
    let mut lacking = Vec::new();
    if delete_mark.is_some() && !options.partial {
        for column in table.columns.iter().filter(|column| supplied(&column.name).is_none()) {
            let may_be_null = (column.ty.is_nullable() || options.null_as_default)
                && options.schema_evolution != SchemaEvolution::None;
            if column.computed.is_none() && !may_be_null {
                lacking.push(column.name.clone());
            }
        }
    }
    Ok(Some(Feed {
        key: key.clone(),
        version,
        version_sources,
        lacking,
        delete_mark,
        is_partial: options.partial,
        tombstone,
    }))
}

/// The supplied columns from which `name` follows. A version such as `now()` has none, and is always the
/// highest.
fn sources(name: &str, table: &Table, is_supplied: impl Fn(&str) -> bool) -> Vec<String> {
    if is_supplied(name) {
        return vec![name.to_owned()];
    }
    let computed = table.column(name).and_then(|column| column.computed.as_ref());
    let columns = table.columns_in(computed.map_or("", |computed| &computed.expression));
    let names: Vec<String> = columns.iter().map(|column| column.name.clone()).collect();
    if names.iter().all(|name| is_supplied(name)) { names } else { Vec::new() }
}

fn check_version(name: &str, column: Option<&Column>, table: &Table) -> Result<()> {
    use ColumnType::{Decimal, Float32, Float64, Int};
    let Some(Column { ty, .. }) = column else {
        let message = format!("--version-column names `{name}`, which {} does not store", table.id);
        return Err(Error::config(message));
    };
    let is_number = matches!(ty.base(), Int { .. } | Decimal { .. } | Float32 | Float64);
    if is_number || ty.is_date() || ty.timestamp().is_some() {
        return Ok(());
    }
    Err(Error::config(format!(
        "--version-column names `{name}`, which is {ty}; a version must be a number, a date or a time"
    )))
}
