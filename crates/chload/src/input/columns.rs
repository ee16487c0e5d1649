//! The columns of an input: their limits, and how those of several files are joined.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, FieldRef, Schema};

use super::chunk::OMITTED;
use crate::base::error::{Error, Result, brief};
use crate::convert::{InputColumn, Nulls};
use crate::schema::types::{ColumnType, MAX_DEPTH, Nested, Note, depth};

/// The most columns of an input.
pub(super) const MAX_COLUMNS: usize = 5000;

/// The columns of Arrow data, whose nulls only a survey can find.
pub(super) fn of_schema(schema: &Schema) -> Vec<InputColumn> {
    let column = |field: &FieldRef| InputColumn {
        is_sparse: schema.index_of(&format!("{OMITTED}{}", field.name())).is_ok(),
        ..InputColumn::typed(field, Nulls::Unknown)
    };
    schema.fields().iter().filter(|field| !field.name().starts_with(OMITTED)).map(column).collect()
}

/// Refuses columns that no table could have.
pub(super) fn check(columns: &[InputColumn]) -> Result<()> {
    let count = columns.len();
    if !(1..=MAX_COLUMNS).contains(&count) {
        return Err(Error::input(format!(
            "the input has {count} columns; it may have 1 to {MAX_COLUMNS}"
        )));
    }
    let mut names = HashSet::new();
    for InputColumn { field, .. } in columns {
        let problem = if field.name().is_empty() {
            "the column has no name".to_owned()
        } else if !names.insert(field.name()) {
            "the input has two columns of this name".to_owned()
        } else if depth(field.data_type()) > MAX_DEPTH {
            format!("its values nest deeper than the limit of {MAX_DEPTH} levels")
        } else {
            continue;
        };
        return Err(Error::input(problem).in_column(field.name()));
    }
    Ok(())
}

/// Merges the columns of a `later` file into the `known` ones, which `first_file` gave. They must
/// be the same columns, in any order.
pub(super) fn merge(
    known: &mut [InputColumn],
    later: Vec<InputColumn>,
    first_file: &str,
) -> Result<()> {
    let disagree = |how: String| {
        Error::input(format!("its columns disagree with those of {first_file}: {how}"))
            .with_hint("load files with different columns one after another")
    };
    let known_names = quoted_names(known);
    let later_names = quoted_names(&later);
    if known_names != later_names {
        let mut unmatched: Vec<_> = known_names.symmetric_difference(&later_names).collect();
        unmatched.sort();
        return Err(disagree(format!("only one of them has {}", brief(unmatched))));
    }
    for (position, column) in later.into_iter().enumerate() {
        let name = column.field.name();
        let Some(merged) = find(known, name, position) else {
            continue;
        };
        let known_type = merged.field.data_type();
        let later_type = column.field.data_type();
        if !known_type.is_null() && !later_type.is_null() && !hold_same_values(merged, &column) {
            return Err(disagree(format!("`{name}` is {later_type} here and {known_type} there")));
        }
        let nullable = merged.field.is_nullable() || column.field.is_nullable();
        let field = if known_type.is_null() { &column.field } else { &merged.field };
        merged.field = Arc::new(Field::clone(field).with_nullable(nullable));
        merged.nulls = merged.nulls.max(column.nulls);
        merged.obstacle = merged.obstacle.take().or(column.obstacle);
    }
    Ok(())
}

fn quoted_names(columns: &[InputColumn]) -> HashSet<String> {
    columns.iter().map(|column| format!("`{}`", column.field.name())).collect()
}

/// The column called `name`. Files mostly agree on the order, so `likely` is tried first.
fn find<'a>(
    columns: &'a mut [InputColumn],
    name: &str,
    likely: usize,
) -> Option<&'a mut InputColumn> {
    if columns.get(likely).is_some_and(|column| column.field.name() == name) {
        return columns.get_mut(likely);
    }
    columns.iter_mut().find(|column| column.field.name() == name)
}

/// Whether two columns hold the same kind of values, however those are laid out in memory.
fn hold_same_values(a: &InputColumn, b: &InputColumn) -> bool {
    fn without_wrappers(ty: &ColumnType) -> ColumnType {
        ty.base().map_inner(without_wrappers)
    }
    let base_type =
        |column: &InputColumn| column.new_type(Nested::Native).map(|ty| without_wrappers(&ty));
    let note = |column: &InputColumn| Note::of(&column.field, Nested::Native);
    let is_instant =
        |column: &InputColumn| matches!(column.field.data_type(), DataType::Timestamp(_, Some(_)));
    if a.field.data_type() == b.field.data_type() {
        return true;
    }
    base_type(a) == base_type(b) && note(a) == note(b) && is_instant(a) == is_instant(b)
}

/// `batch` with its columns in the order of `names`, and then any that say what is [`OMITTED`].
pub(super) fn in_order(batch: RecordBatch, names: &[String]) -> Result<RecordBatch> {
    let schema = batch.schema();
    if schema.fields().iter().map(|field| field.name()).eq(names) {
        return Ok(batch);
    }
    let fields = schema.fields();
    let marks: Vec<_> = (0..fields.len())
        .filter(|position| fields[*position].name().starts_with(OMITTED))
        .collect();
    if fields.len() != names.len() + marks.len() {
        return Err(undeclared_columns());
    }
    let order: Result<Vec<_>, _> = names.iter().map(|name| schema.index_of(name)).collect();
    order
        .and_then(|order| batch.project(&[order, marks].concat()))
        .map_err(|_| undeclared_columns())
}

pub(super) fn undeclared_columns() -> Error {
    Error::input("a batch has other columns than its stream declares")
}
