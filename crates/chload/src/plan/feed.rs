//! An upsert whose input is a feed of changes: with versions, with deletes, or with only some columns.

use super::request::Request;
use super::shape::ColumnMapping;
use crate::base::error::{Error, Result};
use crate::options::Mode;
use crate::schema::table::{Column, Table};
use crate::schema::types::ColumnType;

/// What a change does depends on the table's rows, so the changes are judged under the lease.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Feed {
    pub key: Vec<String>,
    pub version: Option<String>,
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
    // A version that the table computes, such as `now()`, is always the highest.
    let mut version = of_engine.next().filter(|name| supplied(name).is_some());
    if let Some(name) = &options.version_column {
        check_version(name, supplied(name), table)?;
        version = Some(name.clone());
    }
    let mark = options.delete_when.as_ref();
    let delete_mark = mark.and_then(|mark| request.names().position(|name| name == mark.column));
    if options.partial && table.engine.collapses() && !table.engine.is_replacing() {
        return Err(Error::config(format!(
            "--partial needs one row for each key, and {} combines several",
            table.engine.name
        )));
    }
    if version.is_none() && delete_mark.is_none() && !options.partial {
        return Ok(None);
    }
    let tombstone = of_engine.next();
    Ok(Some(Feed {
        key: key.clone(),
        version,
        delete_mark,
        is_partial: options.partial,
        tombstone,
    }))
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
