//! Columns that stand in the names of folders, as in `day=2026-03-01/`.

use std::collections::HashMap;
use std::sync::Arc;

use percent_encoding::percent_decode_str;

use crate::base::error::{Error, Result};
use crate::base::time::{Moment, iso_day};
use crate::convert::{Inferred, InputColumn, Nulls, NumberExtent};
use crate::options::{MatchNames, WriteOptions};
use crate::schema::name::loosely;
use crate::schema::types::ColumnType;

/// How Hive names the folder of nulls.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The column and the value that the name of a `folder` gives, if it gives any.
pub(super) fn parse(folder: &str) -> Option<(String, Option<String>)> {
    let (name, value) = folder.split_once('=').filter(|(name, _)| !name.is_empty())?;
    let unescaped =
        |text: &str| percent_decode_str(text).decode_utf8().map_or(text.to_owned(), Into::into);
    Some((unescaped(name), if value == NULL { None } else { Some(unescaped(value)) }))
}

/// The names of the folders above the file at `path`.
pub(super) fn above(path: &str) -> impl Iterator<Item = &str> {
    let mut names = Vec::new();
    for name in path.split(std::path::is_separator) {
        match name {
            "" | "." => {}
            ".." => _ = names.pop(),
            _ => names.push(name),
        }
    }
    names.pop();
    names.into_iter()
}

/// Whether the folders above two files give some column two values.
pub(super) fn disagree(path: &str, other: &str) -> bool {
    let given: HashMap<_, _> = above(path).filter_map(parse).collect();
    above(other)
        .filter_map(parse)
        .any(|(name, value)| given.get(&name).is_some_and(|first| *first != value))
}

/// The type of a new column for these `values`. Numbers with a leading zero are codes, as in CSV.
pub(crate) fn type_of<'a>(values: impl Iterator<Item = &'a str> + Clone) -> ColumnType {
    let all = |test: fn(&str) -> bool| values.clone().next().is_some() && values.clone().all(test);
    if all(|value| value.parse::<i64>().is_ok_and(|number| number.to_string() == value)) {
        ColumnType::int(64)
    } else if all(|value| iso_day(value.as_bytes()).is_some()) {
        ColumnType::Date32
    } else if all(|value| value.contains(':') && Moment::parse_value(value.as_bytes()).is_some()) {
        ColumnType::DateTime64 { digits: 6, zone: Some("UTC".to_owned()) }
    } else if all(|value| matches!(value, "true" | "false")) {
        ColumnType::Bool
    } else {
        ColumnType::String
    }
}

#[derive(Clone, Debug)]
pub(super) struct FolderColumn {
    pub name: String,
    /// Its value for each file that has one, by the file's name.
    pub values: HashMap<Arc<str>, String>,
    pub has_nulls: bool,
}

impl FolderColumn {
    pub fn new_type(&self) -> ColumnType {
        type_of(self.values.values().map(String::as_str))
    }

    pub fn column(&self) -> InputColumn {
        let ty = self.new_type();
        InputColumn {
            nulls: if self.has_nulls { Nulls::Present } else { Nulls::Absent },
            inferred: Some(Inferred { ty, extent: NumberExtent::default() }),
            ..InputColumn::of_cells(&self.name)
        }
    }
}

/// The columns in the folders above `files`. Each comes as its name, and the part of that which counts.
pub(super) fn columns_of(files: &[(Arc<str>, String)]) -> Result<Vec<FolderColumn>> {
    let mut columns: Vec<FolderColumn> = Vec::new();
    for (file, path) in files {
        for (name, value) in above(path).filter_map(parse) {
            let position =
                columns.iter().position(|column| column.name == name).unwrap_or(columns.len());
            if position == columns.len() {
                columns.push(FolderColumn { name, values: HashMap::new(), has_nulls: false });
            }
            let column = &mut columns[position];
            if let Some(value) = value
                && column
                    .values
                    .insert(file.clone(), value.clone())
                    .is_some_and(|outer| outer != value)
            {
                return Err(Error::input("two folders above the file give it different values")
                    .in_file(file)
                    .in_column(&column.name));
            }
        }
    }
    for column in &mut columns {
        column.has_nulls = files.iter().any(|(file, _)| !column.values.contains_key(file));
    }
    Ok(columns)
}

/// The one of the files' `columns` that would go into the same column of a table as the folders called `name=…`.
pub(crate) fn own_column<'a>(
    columns: &'a [InputColumn],
    name: &str,
    options: &WriteOptions,
) -> Option<&'a InputColumn> {
    let in_table = |name: &str| {
        let name = options.renames.get(name).map_or(name, String::as_str);
        if options.match_names == MatchNames::Loose { loosely(name) } else { name.to_owned() }
    };
    let wanted = in_table(name);
    columns.iter().find(|column| in_table(column.field.name()) == wanted)
}

/// Tells the folders that hold no row of a scope.
#[derive(Clone)]
pub(crate) struct Pruning {
    /// The input's name for the scope's column.
    pub column: String,
    pub excludes: Arc<dyn Fn(&str) -> bool + Send + Sync>,
    /// Whether the folders decide the scope of the input that is left. A column of the files would go first.
    pub decides: Arc<dyn Fn(&Unpruned<'_>) -> bool + Send + Sync>,
}

/// What is known of the files that pruning has left.
pub(crate) struct Unpruned<'a> {
    pub columns: &'a [InputColumn],
    /// How many of those have no names, since the files have no header.
    pub nameless: usize,
    /// The type of a new column for the values of their folders.
    pub folder_type: Option<ColumnType>,
}

impl Pruning {
    /// Whether the name of `folder` gives the scope's column.
    pub(super) fn judges(&self, folder: &str) -> bool {
        parse(folder).is_some_and(|(name, _)| name == self.column)
    }

    /// A null is left to the load, since it may take a default.
    pub(super) fn skips(&self, folder: &str) -> bool {
        matches!(parse(folder), Some((name, Some(value))) if name == self.column && (self.excludes)(&value))
    }
}
