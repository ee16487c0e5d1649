//! The columns of an input: their limits, and how those of several files are joined.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, RecordBatch, new_null_array};
use arrow_schema::{DataType, Field, FieldRef, Schema};

use super::chunk::OMITTED;
use crate::base::error::{Error, Result, brief};
use crate::convert::{InputColumn, Nulls};
use crate::schema::name::loosely;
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

/// Makes `known`, which `first_file` began, the union of itself and the columns of a `later` file. If that
/// file both lacks a column and has a new one, the error for that is given, not raised.
pub(super) fn merge(
    known: &mut Vec<InputColumn>,
    later: Vec<InputColumn>,
    first_file: &str,
) -> Result<Option<Error>> {
    let disagree = |how: String| {
        Error::input(format!("its columns disagree with those of {first_file}: {how}"))
    };
    let one_by_one = "load such files one after another";
    let later_names: HashSet<String> =
        later.iter().map(|column| column.field.name().clone()).collect();
    let mut lacking = Vec::new();
    for column in known.iter_mut().filter(|column| !later_names.contains(column.field.name())) {
        lacking.push(column.field.name().clone());
        column.is_sparse = true;
        column.field = Arc::new(Field::clone(&column.field).with_nullable(true));
    }

    let mut new = Vec::new();
    for (position, column) in later.into_iter().enumerate() {
        let name = column.field.name();
        let Some(merged) = find(known, name, position) else {
            new.push(name.clone());
            let field = Arc::new(Field::clone(&column.field).with_nullable(true));
            known.push(InputColumn { field, is_sparse: true, ..column });
            continue;
        };
        let Some(field) = wider_field(merged, &column) else {
            let how = format!(
                "`{name}` is {} here and {} there",
                column.field.data_type(),
                merged.field.data_type()
            );
            return Err(disagree(how).with_hint(one_by_one));
        };
        merged.field =
            Arc::new(field.with_nullable(merged.field.is_nullable() || column.field.is_nullable()));
        merged.nulls = merged.nulls.max(column.nulls);
        merged.obstacle = merged.obstacle.take().or(column.obstacle);
    }

    let is_misspelt = |name: &String| {
        known.iter().filter(|column| loosely(column.field.name()) == loosely(name)).count() > 1
    };
    let is_unrelated = new.len() == later_names.len();
    let mut unmatched: Vec<_> =
        lacking.iter().chain(&new).map(|name| format!("`{name}`")).collect();
    unmatched.sort();
    let error = disagree(format!("only one of them has {}", brief(unmatched)));
    if is_unrelated || new.iter().any(is_misspelt) {
        return Err(error.with_hint(one_by_one));
    }
    if lacking.is_empty() || new.is_empty() {
        return Ok(None);
    }
    Ok(Some(error.with_hint(
        "under any --schema-evolution but none, the input has the columns of all its files",
    )))
}

/// The field that holds the values of both columns, if they differ in width at most.
fn wider_field(a: &InputColumn, b: &InputColumn) -> Option<Field> {
    use DataType as D;
    let decimal = |column: &InputColumn| match column.new_type(Nested::Json)? {
        ColumnType::Decimal { precision, scale } => Some((precision - scale, scale)),
        _ => None,
    };
    let first = a.field.data_type();
    let second = b.field.data_type();
    if first.is_null() {
        return Some(Field::clone(&b.field));
    }
    let data_type = match (first, second) {
        _ if second.is_null() || hold_same_values(a, b) => first.clone(),
        _ if first.is_integer() && second.is_integer() => wider_integer(first, second)?,
        _ if first.is_floating() && second.is_floating() => D::Float64,
        (D::Timestamp(unit, zone), D::Timestamp(other_unit, other_zone))
            if zone.is_some() == other_zone.is_some() =>
        {
            D::Timestamp(*unit.max(other_unit), zone.clone())
        }
        _ => {
            let ((whole, scale), (other_whole, other_scale)) = decimal(a).zip(decimal(b))?;
            let scale = scale.max(other_scale);
            match whole.max(other_whole) + scale {
                precision @ ..=38 => D::Decimal128(precision, scale as i8),
                precision @ ..=76 => D::Decimal256(precision, scale as i8),
                _ => return None,
            }
        }
    };
    Some(Field::clone(&a.field).with_data_type(data_type))
}

fn wider_integer(a: &DataType, b: &DataType) -> Option<DataType> {
    if a.is_signed_integer() == b.is_signed_integer() {
        return Some(if a.primitive_width() < b.primitive_width() { b } else { a }.clone());
    }
    let signed_width = |ty: &DataType| {
        ty.primitive_width().map(|width| if ty.is_signed_integer() { width } else { 2 * width })
    };
    let width = signed_width(a).max(signed_width(b));
    [DataType::Int16, DataType::Int32, DataType::Int64]
        .into_iter()
        .find(|ty| ty.primitive_width() == width)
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

/// `batch` with the `columns` in their order, and then any that say what is [`OMITTED`]. A sparse column
/// that it lacks is omitted in every row.
pub(super) fn in_order(batch: RecordBatch, columns: &[InputColumn]) -> Result<RecordBatch> {
    let fields = batch.schema_ref().fields();
    if fields.iter().map(|field| field.name()).eq(columns.iter().map(|column| column.field.name()))
    {
        return Ok(batch);
    }
    let rows = batch.num_rows();
    let given = fields.iter().cloned().zip(batch.columns().iter().cloned());
    let (mut marks, given): (Vec<_>, Vec<_>) =
        given.partition(|(field, _)| field.name().starts_with(OMITTED));
    let mut by_name: HashMap<&str, _> =
        given.iter().map(|column| (column.0.name().as_str(), column)).collect();
    if by_name.len() < given.len() {
        return Err(undeclared_columns());
    }

    let mut ordered = Vec::new();
    for InputColumn { field, is_sparse, .. } in columns {
        match by_name.remove(field.name().as_str()) {
            Some(column) => ordered.push(column.clone()),
            None if *is_sparse && field.is_nullable() => {
                ordered.push((field.clone(), new_null_array(field.data_type(), rows)));
                let mark =
                    Field::new(format!("{OMITTED}{}", field.name()), DataType::Boolean, false);
                marks.push((
                    Arc::new(mark),
                    Arc::new(BooleanArray::from(vec![true; rows])) as ArrayRef,
                ));
            }
            None => return Err(undeclared_columns()),
        }
    }
    if !by_name.is_empty() {
        return Err(undeclared_columns());
    }
    let (fields, arrays): (Vec<_>, Vec<_>) = ordered.into_iter().chain(marks).unzip();
    RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays).map_err(Error::internal)
}

pub(super) fn undeclared_columns() -> Error {
    Error::input("a batch has other columns than its stream declares")
}
