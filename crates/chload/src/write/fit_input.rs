//! What the table and the options decide about an input, before the write is planned.

use std::sync::Arc;

use crate::base::error::Result;
use crate::convert::Rules;
use crate::input::{Input, Pruning, Room, Unpruned, own_column, type_of};
use crate::options::scope::Scope;
use crate::options::{MatchNames, Mode, Outside, SchemaEvolution, WriteOptions};
use crate::plan::csv_columns;
use crate::schema::name::loosely;
use crate::schema::table::{Column, Table};
use crate::schema::types::ColumnType;

/// `input` with the columns that `table` and the `options` give it.
pub(super) fn fitted(
    mut input: Input,
    table: Option<&Table>,
    options: &WriteOptions,
) -> Result<Input> {
    input.spread_names(&|name| match table.and_then(|table| table.column(name)) {
        Some(column) => csv_columns(name, &column.ty),
        None => vec![name.to_owned()],
    });
    if fills_table(input.nameless_columns(), table, options) {
        input.forget_folders();
    }
    input.fit(options, &|name| room(name, table, options))
}

/// Whether the `nameless` fields of an input without a header are all the columns that `table` needs.
fn fills_table(nameless: usize, table: Option<&Table>, options: &WriteOptions) -> bool {
    let given = nameless + options.set.len() + options.file_column.iter().count();
    let needed = |table: &Table| {
        table.columns.iter().filter(|column| column.is_stored() && column.is_insertable()).count()
    };
    nameless > 0 && table.is_some_and(|table| needed(table) + options.ignore.len() == given)
}

fn room(name: &str, table: Option<&Table>, options: &WriteOptions) -> Room {
    let Some(table) = table else {
        return Room::New;
    };
    let name = options.renames.get(name).map_or(name, String::as_str);
    let is_its_column = |column: &&Column| {
        let is_member = column.name.strip_prefix(name).is_some_and(|rest| rest.starts_with('.'));
        let is_like =
            options.match_names == MatchNames::Loose && loosely(&column.name) == loosely(name);
        column.name == name || is_member || is_like
    };
    match table.columns.iter().find(is_its_column) {
        Some(column) if column.is_insertable() => Room::Column,
        None if options.schema_evolution.alters() => Room::New,
        _ => Room::None,
    }
}

/// The scope by which the folders of an input may be pruned. Under `--outside error`, rows outside it must
/// be found, and `iceberg` would drop a column that only the other folders have.
pub(super) fn pruning_scope<'a>(mode: &'a Mode, options: &WriteOptions) -> Option<&'a Scope> {
    match mode {
        Mode::Replace(scope)
            if scope.has_bounds()
                && options.outside == Outside::Skip
                && options.schema_evolution != SchemaEvolution::Iceberg =>
        {
            Some(scope)
        }
        _ => None,
    }
}

/// How `scope` prunes folders, if their values would go into its column as they are.
pub(super) fn pruning(
    scope: &Scope,
    table: Option<&Table>,
    options: &WriteOptions,
    rules: &Rules,
) -> Option<Pruning> {
    let partitioned_by = options.partition_by.as_ref().map(|by| by.column());
    let name = scope.column_name(table).or(partitioned_by)?.to_owned();
    let renamed = options.renames.iter().find(|(_, new)| **new == name);
    let in_input = renamed.map_or(&name, |(old, _)| old).clone();
    let is_overridden = options.set.contains_key(&name)
        || options.ignore.contains(&in_input)
        || options.file_column.as_ref() == Some(&name)
        || options.renames.contains_key(&name);
    if is_overridden || options.epoch.contains_key(&name) || options.round.contains(&name) {
        return None;
    }

    let existing = match table {
        Some(table) => Some(table.column(&name).filter(|column| column.is_insertable())?.clone()),
        None => None,
    };
    let declared = options.types.get(&name).map(|ty| ColumnType::parse(ty));
    let is_inferred = existing.is_none() && declared.is_none();
    let decides = {
        let (column, table, options) = (in_input.clone(), table.cloned(), options.clone());
        move |files: &Unpruned<'_>| {
            let has_own = own_column(files.columns, &column, &options).is_some()
                || fills_table(files.nameless, table.as_ref(), &options);
            let has_other_type = is_inferred && !files.folder_type.as_ref().is_some_and(is_certain);
            !has_own && !has_other_type
        }
    };
    let scope = scope.clone();
    let table = table.cloned();
    let rules = rules.clone();
    let excludes = move |value: &str| {
        if let Some(column) = &existing {
            return scope.excludes(value, column, table.as_ref(), &rules);
        }

        let ty = declared.clone().unwrap_or_else(|| type_of([value].into_iter()));
        is_certain(&ty)
            && scope.excludes(
                value,
                &Column { name: name.clone(), ty, computed: None, note: None },
                None,
                &rules,
            )
    };
    Some(Pruning { column: in_input, excludes: Arc::new(excludes), decides: Arc::new(decides) })
}

/// Whether a scope on a new column of `ty` can be applied before the table is planned. Text and timestamps
/// depend on its partition key.
fn is_certain(ty: &ColumnType) -> bool {
    ty.is_date() || matches!(ty.base(), ColumnType::Int { .. })
}
