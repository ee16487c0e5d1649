//! Finding the table's column for an input column that has another name, or none.

use std::collections::{BTreeMap, HashSet};

use super::request::Request;
use super::spread::csv_columns;
use crate::base::error::{Error, ErrorKind, Result, brief, counted};
use crate::options::MatchNames;
use crate::schema::name::loosely;
use crate::schema::table::Table;

/// The names in `table` of input columns, as `--no-header` and `--match-names` find them. The first
/// `nameless` columns have no names of their own.
pub(crate) fn match_names(
    request: &Request,
    table: &Table,
    nameless: usize,
) -> Result<BTreeMap<String, String>> {
    let own_names = request.columns.iter().map(|column| column.field.name().clone());
    let numbered: Vec<String> = own_names.clone().take(nameless).collect();
    let is_renamed = numbered.iter().any(|name| request.options.renames.contains_key(name));
    let in_table = numbered.iter().filter(|name| table.column(name).is_some()).count();
    if !is_renamed && in_table < nameless {
        match in_table_order(request, table, nameless) {
            Ok(names) => return Ok(own_names.zip(names).collect()),
            Err(error) if in_table == 0 => return Err(error),
            Err(_) => {}
        }
    }
    let mut matched = BTreeMap::new();
    if request.options.match_names == MatchNames::Exact {
        return Ok(matched);
    }
    let mut taken: HashSet<&str> = request.names().collect();
    for name in own_names {
        if table.column(&name).is_some() || request.options.renames.contains_key(&name) {
            continue;
        }
        let loose = loosely(&name);
        let near: Vec<&str> = table
            .columns
            .iter()
            .map(|column| &*column.name)
            .filter(|known| loosely(known) == loose)
            .collect();
        match near[..] {
            [] => {}
            [only] if taken.insert(only) => {
                matched.insert(name, only.to_owned());
            }
            _ => {
                let near = brief(near.iter().map(|known| format!("`{known}`")));
                return Err(Error::new(
                    ErrorKind::Schema,
                    format!("it is like {near} in the table, and the names do not pair off"),
                )
                .in_column(&name)
                .with_hint("--rename names its column, and --ignore leaves it out"));
            }
        }
    }
    Ok(matched)
}

/// The columns that an `INSERT` without names fills, but for those that the caller has added to the input.
fn in_table_order(request: &Request, table: &Table, nameless: usize) -> Result<Vec<String>> {
    let added: Vec<&str> = request.names().skip(nameless).collect();
    let ordinary =
        table.columns.iter().filter(|column| column.is_stored() && column.is_insertable());
    let columns: Vec<_> =
        ordinary.filter(|column| !added.contains(&column.name.as_str())).collect();
    let names: Vec<String> = columns.iter().map(|column| column.name.clone()).collect();
    if names.len() == nameless {
        return Ok(names);
    }
    let spread: Vec<String> =
        columns.iter().flat_map(|column| csv_columns(&column.name, &column.ty)).collect();
    if spread.len() == nameless {
        return Ok(spread);
    }
    let message = format!(
        "without a header, the columns go by the table's order; the input has {}, and the table has {}: {}",
        counted(nameless as u64, "column"),
        names.len(),
        brief(names.iter().map(|name| format!("`{name}`")))
    );
    Err(Error::new(ErrorKind::Schema, message)
        .with_hint("--rename c1=NAME names a column, and --ignore c1 leaves one out"))
}
